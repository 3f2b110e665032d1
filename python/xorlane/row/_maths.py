"""The elementwise functions of `xorlane.row`."""

from collections.abc import Callable

from .._types import TYPE_NAMES, DType, code_of, name_of
from ._graph import Kind, Op, is_trial
from ._opcodes import steps
from ._values import Number, Value, apply, condition, node_of, real


def _of_one(op: Op) -> Callable[[Number], Value]:
    def function(x: Number, /) -> Value:
        return apply(op, real(x))

    function.__name__ = function.__qualname__ = op.name
    function.__doc__ = f"C's `{op.name}`, applied to each value. An integer is first converted to a float."
    return function


def _rounding(op: Op, direction: str) -> Callable[[Number], Value]:
    def function(x: Number, /) -> Value:
        if node_of(x).kind >= Kind.real:
            return apply(op, x)
        if is_trial.get():  # An operation's name is a hash of this text, which must not depend on the type.
            return apply(
                op, apply(steps.CONVERT, x, attribute=steps.Conversion("cast<Real>({0})", Kind.unknown))
            )
        return Value(node_of(x)) + 0

    function.__name__ = function.__qualname__ = op.name
    function.__doc__ = f"Rounds a float {direction}. An integer stays as it is."
    return function


atan, cos, sin, tanh = map(_of_one, (steps.ATAN, steps.COS, steps.SIN, steps.TANH))
ceil, floor = _rounding(steps.CEIL, "up"), _rounding(steps.FLOOR, "down")
trunc, rint = _rounding(steps.TRUNC, "towards zero"), _rounding(steps.RINT, "to nearest, with ties to even")
exp, exp2, expm1, erf = map(_of_one, (steps.EXP, steps.EXP2, steps.EXPM1, steps.ERF))
log, log2, log1p = map(_of_one, (steps.LOG, steps.LOG2, steps.LOG1P))
sqrt, rsqrt = map(_of_one, (steps.SQRT, steps.RSQRT))
isfinite, isinf, isnan = map(_of_one, (steps.ISFINITE, steps.ISINF, steps.ISNAN))


def abs(x: Number, /) -> Value:
    """The absolute value."""
    return apply(steps.ABS, x)


def sigmoid(x: Number, /) -> Value:
    """1 / (1 + exp(-x))."""
    return 1 / (1 + exp(-real(x)))


def copysign(x: Number, sign: Number, /) -> Value:
    """The magnitude of `x`, with the sign of `sign`."""
    return apply(steps.COPYSIGN, real(x), real(sign))


def fma(a: Number, b: Number, c: Number, /) -> Value:
    """a * b + c, rounded once."""
    return apply(steps.FMA, real(a), real(b), real(c))


def maximum(a: Number, b: Number, /) -> Value:
    """The greater of two values. NaN propagates."""
    return apply(steps.MAXIMUM, a, b)


def minimum(a: Number, b: Number, /) -> Value:
    """The lesser of two values. NaN propagates."""
    return apply(steps.MINIMUM, a, b)


def clamp(x: Number, low: Number, high: Number) -> Value:
    """`x`, limited to the range from `low` to `high`. NaN stays NaN."""
    return apply(steps.CLAMP, x, low, high)


def cast(x: Number, dtype: DType) -> Value:
    """Rounds to a float type, or truncates to an integer type and saturates. A result then has that type.

    A result by element that is cast to "float4_e2m1fn" is stored as uint8, with two columns in each byte.
    """
    is_float4 = name_of(dtype).removesuffix("_x2") in (steps.FLOAT4, "f4e2m1fn")
    name = steps.FLOAT4 if is_float4 else TYPE_NAMES[code_of(dtype)]
    return condition(x) if name == "bool" else apply(steps.CAST, x, attribute=name)
