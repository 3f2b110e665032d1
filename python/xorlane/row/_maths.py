"""The elementwise functions of `xorlane.row`."""

from collections.abc import Callable

from .._types import SHORT_TYPE_NAMES, TYPE_NAMES, DType, code_of, is_float
from ._graph import Kind, is_trial
from ._integers import Bounds
from ._values import Number, Value, apply, condition, node_of, real

_SHORT_NAMES = {name: short for short, name in SHORT_TYPE_NAMES.items()}


def _of_one(name: str, kind: Kind | None = None) -> Callable[[Number], Value]:
    def function(x: Number, /) -> Value:
        return apply(name + "({0})", real(x), kind=kind)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"C's `{name}`, applied to each value. An integer is first converted to a float."
    return function


def _rounding(name: str, direction: str) -> Callable[[Number], Value]:
    def function(x: Number, /) -> Value:
        if node_of(x).kind >= Kind.real:
            return apply(name + "({0})", x)
        if is_trial.get():  # An operation's name is a hash of this text, which must not depend on the type.
            return apply(name + "({0})", real(x), kind=Kind.unknown)
        return Value(node_of(x)) + 0

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Rounds a float {direction}. An integer stays as it is."
    return function


atan, cos, sin, tanh = _of_one("atan"), _of_one("cos"), _of_one("sin"), _of_one("tanh")
ceil, floor = _rounding("ceil", "up"), _rounding("floor", "down")
trunc, rint = _rounding("trunc", "towards zero"), _rounding("rint", "to nearest, with ties to even")
exp, exp2, expm1, erf = _of_one("exp"), _of_one("exp2"), _of_one("expm1"), _of_one("erf")
log, log2, log1p = _of_one("log"), _of_one("log2"), _of_one("log1p")
sqrt, rsqrt = _of_one("sqrt"), _of_one("rsqrt")
isfinite = _of_one("isfinite", Kind.boolean)
isinf = _of_one("isinf", Kind.boolean)
isnan = _of_one("isnan", Kind.boolean)


def abs(x: Number, /) -> Value:
    """The absolute value."""
    return apply("abs({0})", x)


def sigmoid(x: Number, /) -> Value:
    """1 / (1 + exp(-x))."""
    return 1 / (1 + exp(-real(x)))


def copysign(x: Number, sign: Number, /) -> Value:
    """The magnitude of `x`, with the sign of `sign`."""
    return apply("copysign({0}, {1})", real(x), real(sign))


def fma(a: Number, b: Number, c: Number, /) -> Value:
    """a * b + c, rounded once."""
    return apply("fma({0}, {1}, {2})", real(a), real(b), real(c))


def maximum(a: Number, b: Number, /) -> Value:
    """The greater of two values. NaN propagates."""
    return apply("max({0}, {1})", a, b)


def minimum(a: Number, b: Number, /) -> Value:
    """The lesser of two values. NaN propagates."""
    return apply("min({0}, {1})", a, b)


def clamp(x: Number, low: Number, high: Number) -> Value:
    """`x`, limited to the range from `low` to `high`. NaN stays NaN."""
    return apply("clamp({0}, {1}, {2})", x, low, high)


def cast(x: Number, dtype: DType) -> Value:
    """Rounds to a float type, or truncates to an integer type and saturates. A result then has that type."""
    name = TYPE_NAMES[code_of(dtype)]
    if name == "bool":
        return condition(x)
    text, details = f"cast<{_SHORT_NAMES[name]}>({{0}})", {"dtype": name, "is_wide": name.endswith("64")}
    if is_float(name):
        scalar = text if name == "float64" else f"Real({text})"
        return apply(text, x, kind=Kind.real, scalar=scalar, **details)
    bounds = Bounds.of_type(name).clamp(node_of(x).bounds)
    return apply(text, x, kind=Kind.integer, scalar=f"{bounds.type}({text})", bounds=bounds, **details)
