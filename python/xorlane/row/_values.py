"""The values that a row operation's function works on, and their operators."""

import math
import numbers
from typing import Any, NoReturn, TypeAlias

from .._core import ArgumentError
from . import _advice
from ._graph import Extent, Kind, Node
from ._integers import BOOLEAN, U64, Bounds, integer_step

Number: TypeAlias = "Value | float"

_MOST_MULTIPLICATIONS = 8
_FLIPPED: dict[str, Any] = {"scalar": "~u64({0})", "bounds": U64}
# NumPy's names for the operators, and the methods that serve when a Value is on their right.
_REFLECTED = {
    "add": "radd", "subtract": "rsub", "multiply": "rmul", "divide": "rtruediv", "true_divide": "rtruediv",
    "floor_divide": "rfloordiv", "remainder": "rmod", "power": "rpow", "bitwise_and": "rand",
    "bitwise_or": "ror", "bitwise_xor": "rxor", "left_shift": "rlshift", "right_shift": "rrshift",
    "less": "gt", "less_equal": "ge", "greater": "lt", "greater_equal": "le", "equal": "eq",
    "not_equal": "ne",
}  # fmt: skip


def _literal(text: str, kind: Kind, **details: Any) -> Node:
    return Node(text, (), Extent.number, kind, scalar=text, **details)


def _integer(whole: int) -> Node:
    if not -(2**63) <= whole < 2**64:
        raise ArgumentError(f"{whole} does not fit 64 bits")
    if abs(whole) >= 2**63:  # C++ has no literal for -2^63.
        text = f"{'i64' if whole < 0 else 'u64'}({abs(whole)}ULL)"
    else:
        text = str(whole) if abs(whole) < 2**31 else f"i64({whole}LL)"
    bounds = Bounds(whole, whole, is_unsigned=whole >= 2**63)
    return _literal(text, Kind.integer, bounds=bounds, is_operator=whole < 0, is_wide=bounds.is_unsigned)


def node_of(x: object) -> Node:
    if isinstance(x, Value):
        return x.node
    if isinstance(x, bool) or type(x).__name__ in ("bool", "bool_"):  # The names are those of NumPy's bool.
        return _literal("true" if x else "false", Kind.boolean, bounds=BOOLEAN)
    if isinstance(x, numbers.Integral):
        return _integer(int(x))
    if isinstance(x, numbers.Real):
        text = repr(float(x)).replace("inf", "kInfinity").replace("nan", "kNan")
        return _literal(f"Real({text})", Kind.real)
    advice = (
        "pass it as an argument" if hasattr(x, "__dlpack__") else "it takes numbers, and its own arguments"
    )
    raise TypeError(
        f"a row operation cannot compute with {'None' if x is None else type(x).__name__}; {advice}"
    )


def apply(text: str, *given: object, kind: Kind | None = None, **details: Any) -> "Value":
    """Adds a Node to the graph. `details` sets its fields.

    By default the Node is a scalar step with the greatest extent and kind of its parts. Arithmetic on
    conditions gives an integer.
    """
    parts = tuple(map(node_of, given))
    extent = details.pop("extent", max(part.extent for part in parts))
    kind = max(Kind.integer, *(part.kind for part in parts)) if kind is None else kind
    scalar, bounds = text, BOOLEAN if kind is Kind.boolean else None
    known = [part.bounds for part in parts if part.bounds]
    if kind < Kind.real and len(known) == len(parts) and "bounds" not in details:
        scalar, bounds = integer_step(text, known)
    usual: dict[str, Any] = {
        "scalar": scalar,
        "bounds": bounds,
        "is_wide": any(part.is_wide for part in parts),
        "stands_for_elements": any(part.stands_for_elements for part in parts),
    }
    return Value(Node(text, parts, extent, kind, **usual | details))


def real(x: Number) -> "Value":
    value = Value(node_of(x))
    return value if value.node.kind >= Kind.real else apply("cast<Real>({0})", x, kind=Kind.real)


def condition(x: Number) -> "Value":
    value = Value(node_of(x))
    return value if value.node.kind is Kind.boolean else value != 0


def where(test: Number, a: Number, b: Number) -> "Value":
    """`a` where `test` holds, and else `b`. Both are evaluated."""
    kind = max(node_of(a).kind, node_of(b).kind)
    chosen = apply("where({0}, {1}, {2})", condition(test), a, b, kind=max(kind, Kind.integer))
    return condition(chosen) if kind is Kind.boolean else chosen


def _binary(symbol: str, a: object, b: object, kind: Kind | None = None) -> "Value":
    return apply(f"{{0}} {symbol} {{1}}", a, b, kind=kind, is_operator=True)


def _bitwise(symbol: str, logical: str | None, a: object, b: object) -> "Value":
    kind = max(node_of(a).kind, node_of(b).kind)
    if kind is Kind.real:
        raise TypeError(_advice.for_bits_of_floats(symbol))
    return _binary(logical, a, b, kind) if kind is Kind.boolean and logical else _binary(symbol, a, b)


def _divide(a: Number, b: Number) -> "Value":
    return _binary("/", a if node_of(b).kind >= Kind.real else real(a), b)


def _floor_and_rest(a: Number, b: Number) -> tuple["Value", "Value"]:
    """Python's `//` and `%`. They round the quotient down, where C++ rounds it towards zero."""
    is_real = max(node_of(a).kind, node_of(b).kind) >= Kind.real
    rest = apply("fmod({0}, {1})", real(a), real(b)) if is_real else _binary("%", a, b)
    is_over = (rest != 0) & ((rest < 0) != (Value(node_of(b)) < 0))
    whole = apply("rint({0})", (a - rest) / b) if is_real else _binary("/", a, b)
    return whole - is_over, where(is_over, rest + b, rest)


def _widened(a: Number, b: Number) -> Number:
    """Widens `a` to 64 bits if both are integers, since even a product of two columns may overflow 32."""
    first, second = node_of(a), node_of(b)
    if first.kind is second.kind is Kind.integer and not (first.is_wide or second.is_wide):
        return apply("cast<i64>({0})", a, is_wide=True, scalar="({0})", bounds=first.bounds)
    return a


def _power(base: Number, exponent: Number) -> "Value":
    if isinstance(base, Value) and not isinstance(exponent, Value):
        if exponent in (0.5, -0.5):
            return apply("sqrt({0})" if exponent > 0 else "rsqrt({0})", real(base))
        if exponent in range(1, _MOST_MULTIPLICATIONS + 1):
            base = base if isinstance(exponent, numbers.Integral) else real(base)
            return math.prod([base] * (int(exponent) - 1), start=base)
    return apply("pow({0}, {1})", real(base), real(exponent))


def _as_scalar(x: Any) -> Any:
    """Unwraps the 0-d array that NumPy makes of a scalar before a comparison."""
    return x[()] if getattr(x, "ndim", None) == 0 else x


class Value:
    """A number, or one for each row or element, that is known only when the kernel runs."""

    def __init__(self, node: Node) -> None:
        self.node = node

    # fmt: off
    def __add__(self, b: Number) -> "Value": return _binary("+", self, b)
    def __radd__(self, a: Number) -> "Value": return _binary("+", a, self)
    def __sub__(self, b: Number) -> "Value": return _binary("-", self, b)
    def __rsub__(self, a: Number) -> "Value": return _binary("-", a, self)
    def __mul__(self, b: Number) -> "Value": return _binary("*", _widened(self, b), b)
    def __rmul__(self, a: Number) -> "Value": return _binary("*", _widened(a, self), self)
    def __truediv__(self, b: Number) -> "Value": return _divide(self, b)
    def __rtruediv__(self, a: Number) -> "Value": return _divide(a, self)
    def __floordiv__(self, b: Number) -> "Value": return _floor_and_rest(self, b)[0]
    def __rfloordiv__(self, a: Number) -> "Value": return _floor_and_rest(a, self)[0]
    def __mod__(self, b: Number) -> "Value": return _floor_and_rest(self, b)[1]
    def __rmod__(self, a: Number) -> "Value": return _floor_and_rest(a, self)[1]
    def __pow__(self, b: Number) -> "Value": return _power(self, b)
    def __rpow__(self, a: Number) -> "Value": return _power(a, self)
    def __and__(self, b: Number) -> "Value": return _bitwise("&", "&&", self, b)
    def __rand__(self, a: Number) -> "Value": return _bitwise("&", "&&", a, self)
    def __or__(self, b: Number) -> "Value": return _bitwise("|", "||", self, b)
    def __ror__(self, a: Number) -> "Value": return _bitwise("|", "||", a, self)
    def __xor__(self, b: Number) -> "Value": return _bitwise("^", "!=", self, b)
    def __rxor__(self, a: Number) -> "Value": return _bitwise("^", "!=", a, self)
    def __lshift__(self, b: Number) -> "Value": return _bitwise("<<", None, _widened(self, b), b)
    def __rlshift__(self, a: Number) -> "Value": return _bitwise("<<", None, _widened(a, self), self)
    def __rshift__(self, b: Number) -> "Value": return _bitwise(">>", None, self, b)
    def __rrshift__(self, a: Number) -> "Value": return _bitwise(">>", None, a, self)
    def __lt__(self, b: Number) -> "Value": return _binary("<", self, b, Kind.boolean)
    def __le__(self, b: Number) -> "Value": return _binary("<=", self, b, Kind.boolean)
    def __gt__(self, b: Number) -> "Value": return _binary(">", self, b, Kind.boolean)
    def __ge__(self, b: Number) -> "Value": return _binary(">=", self, b, Kind.boolean)
    def __eq__(self, b: object) -> "Value": return _binary("==", self, b, Kind.boolean)  # type: ignore[override]
    def __ne__(self, b: object) -> "Value": return _binary("!=", self, b, Kind.boolean)  # type: ignore[override]
    def __pos__(self) -> "Value": return self
    def __neg__(self) -> "Value": return apply("-{0}", self, is_operator=True)
    def __abs__(self) -> "Value": return apply("abs({0})", self)
    # fmt: on

    def __invert__(self) -> "Value":
        if self.node.kind is Kind.boolean:
            return apply("!{0}", self, kind=Kind.boolean, is_operator=True)
        if self.node.kind is Kind.real:
            raise TypeError(_advice.for_bits_of_floats("~"))
        # A uint64 flips its 64 bits, as in NumPy. Any other integer gives -x - 1.
        is_unsigned = self.node.bounds is not None and self.node.bounds.is_uint64
        return apply("{0} ^ {1}", self, -1, is_operator=True, **_FLIPPED if is_unsigned else {})

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a traced value is known only when the kernel runs, so it cannot decide `if` or `while`. Use "
            "row.where(test, a, b); &, | and ~ for `and`, `or` and `not`; and row.maximum(a, b) for max. A "
            "parameter of type bool or int is known when tracing, and can decide them"
        )

    def __iter__(self) -> NoReturn:
        raise TypeError(
            "a traced value cannot be iterated over; use a verb of xorlane.row: row.sum(x), not sum(x)"
        )

    def __len__(self) -> NoReturn:
        raise TypeError("a traced value has no len(); the row's length is row.cols")

    def __getitem__(self, index: object) -> NoReturn:
        raise TypeError("a traced value cannot be indexed; use row.at(x, index), or row.where with row.col")

    def __float__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(
            "a traced value is no Python number or array; use the functions of xorlane.row, such as "
            "row.sqrt(x) and row.cast(x, dtype). A loop's count must come from a parameter of type int"
        )

    __int__ = __index__ = __round__ = __array__ = __float__

    def __matmul__(self, other: object) -> NoReturn:
        raise TypeError(_advice.for_function("`@`", "dot"))

    __rmatmul__ = __matmul__

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a traced value has no `{name}`; {_advice.in_place_of(name)}")

    def __array_ufunc__(self, function: Any, method: str, *given: Any, **_: Any) -> Any:
        # A NumPy scalar on the left of an operator arrives here too.
        if method == "__call__" and function.__name__ in _REFLECTED and given[-1] is self:
            return getattr(self, f"__{_REFLECTED[function.__name__]}__")(_as_scalar(given[0]))
        raise TypeError(_advice.for_function(f"numpy.{function.__name__}", function.__name__))

    def __array_function__(self, function: Any, *_: Any) -> NoReturn:
        raise TypeError(_advice.for_function(f"numpy.{function.__name__}", function.__name__))

    @classmethod
    def __torch_function__(cls, function: Any, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(_advice.for_function(f"PyTorch's {function.__name__}", function.__name__))

    def __repr__(self) -> str:
        return f"<a traced value, by {self.node.extent.name}>"

    def advice(self, function: str) -> str:
        return f"inside a row operation, use the functions of xorlane.row in place of {function}"
