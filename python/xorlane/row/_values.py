"""The values that a row operation's function works on, and their operators."""

import math
import numbers
from collections.abc import Hashable
from typing import Any, NoReturn, TypeAlias

from .._core import ArgumentError, Per
from . import _advice
from ._graph import Kind, Node, Op, literal
from ._opcodes import steps
from ._opcodes.steps import CONVERT, Conversion, as_real

Number: TypeAlias = "Value | float"

_MOST_MULTIPLICATIONS = 8
# NumPy's names for the operators, and the methods that serve when a Value is on their right.
_REFLECTED = {
    "add": "radd", "subtract": "rsub", "multiply": "rmul", "divide": "rtruediv", "true_divide": "rtruediv",
    "floor_divide": "rfloordiv", "remainder": "rmod", "power": "rpow", "bitwise_and": "rand",
    "bitwise_or": "ror", "bitwise_xor": "rxor", "left_shift": "rlshift", "right_shift": "rrshift",
    "less": "gt", "less_equal": "ge", "greater": "lt", "greater_equal": "le", "equal": "eq",
    "not_equal": "ne",
}  # fmt: skip


def node_of(x: object) -> Node:
    if isinstance(x, Value):
        return x.node
    if isinstance(x, bool) or type(x).__name__ in ("bool", "bool_"):  # The names are those of NumPy's bool.
        return literal(bool(x))
    if isinstance(x, numbers.Real):
        return literal(int(x) if isinstance(x, numbers.Integral) else float(x))
    if isinstance(getattr(x, "node", None), Node) and getattr(x, "per", None) in (Per.table, Per.lookup):
        raise TypeError(
            "a table or a lookup has a shape of its own, so only row.gather(table, index) can read it"
        )
    advice = (
        "pass it as an argument" if hasattr(x, "__dlpack__") else "it takes numbers, and its own arguments"
    )
    raise TypeError(
        f"a row operation cannot compute with {'None' if x is None else type(x).__name__}; {advice}"
    )


def apply(op: Op, *given: object, attribute: Hashable = None) -> "Value":
    """Adds a Node to the graph."""
    return Value(op(*map(node_of, given), attribute=attribute))


def refuse_traced(what: str, x: object) -> None:
    """For a number that is compiled into the kernel."""
    if isinstance(x, Value):
        raise ArgumentError(
            f"{what} must be known when the function is traced, but this one is a traced value. If it is a "
            "parameter, annotate it as `int` or give it an int default, as in `def f(x, *, size: int)`"
        )


def real(x: Number) -> "Value":
    return Value(as_real(node_of(x)))


def condition(x: Number) -> "Value":
    value = Value(node_of(x))
    return value if value.node.kind is Kind.boolean else value != 0


def where(test: Number, a: Number, b: Number) -> "Value":
    """`a` where `test` holds, and else `b`. Both are evaluated."""
    chosen = apply(steps.WHERE, condition(test), a, b)
    return condition(chosen) if max(node_of(a).kind, node_of(b).kind) is Kind.boolean else chosen


def _bitwise(op: Op, logical: Op | None, a: object, b: object) -> "Value":
    kind = max(node_of(a).kind, node_of(b).kind)
    if kind is Kind.real:
        raise TypeError(_advice.for_bits_of_floats(str(op.text).split()[1]))
    return apply(logical if kind is Kind.boolean and logical else op, a, b)


def _divide(a: Number, b: Number) -> "Value":
    return apply(steps.DIVIDE, a if node_of(b).kind >= Kind.real else real(a), b)


def _floor_and_rest(a: Number, b: Number) -> tuple["Value", "Value"]:
    """Python's `//` and `%`. They round the quotient down, where C++ rounds it towards zero."""
    is_real = max(node_of(a).kind, node_of(b).kind) >= Kind.real
    rest = apply(steps.FMOD, real(a), real(b)) if is_real else apply(steps.REMAINDER, a, b)
    is_over = (rest != 0) & ((rest < 0) != (Value(node_of(b)) < 0))
    whole = apply(steps.RINT, (a - rest) / b) if is_real else apply(steps.DIVIDE, a, b)
    return whole - is_over, where(is_over, rest + b, rest)


def _widened(a: Number, b: Number) -> Number:
    """Widens `a` to 64 bits if both are integers, since even a product of two columns may overflow 32."""
    first, second = node_of(a).type, node_of(b).type
    if first.kind is second.kind is Kind.integer and not (first.is_wide or second.is_wide):
        to_64_bits = Conversion("cast<i64>({0})", Kind.integer, first.bounds, "({0})", widens=True)
        return apply(CONVERT, a, attribute=to_64_bits)
    return a


def _shifted_left(a: Number, count: Number) -> "Value":
    return _bitwise(steps.SHIFT_LEFT, None, _widened(a, count), count)


def _power(base: Number, exponent: Number) -> "Value":
    if isinstance(base, Value) and not isinstance(exponent, Value):
        if exponent in (0.5, -0.5):
            return apply(steps.SQRT if exponent > 0 else steps.RSQRT, real(base))
        if exponent in range(1, _MOST_MULTIPLICATIONS + 1):
            base = base if isinstance(exponent, numbers.Integral) else real(base)
            return math.prod([base] * (int(exponent) - 1), start=base)
    return apply(steps.POW, real(base), real(exponent))


def _as_scalar(x: Any) -> Any:
    """Unwraps the 0-d array that NumPy makes of a scalar before a comparison."""
    return x[()] if getattr(x, "ndim", None) == 0 else x


class Value:
    """A number, or one for each row or element, that is known only when the kernel runs."""

    def __init__(self, node: Node) -> None:
        self.node = node

    # fmt: off
    def __add__(self, b: Number) -> "Value": return apply(steps.ADD, self, b)
    def __radd__(self, a: Number) -> "Value": return apply(steps.ADD, a, self)
    def __sub__(self, b: Number) -> "Value": return apply(steps.SUBTRACT, self, b)
    def __rsub__(self, a: Number) -> "Value": return apply(steps.SUBTRACT, a, self)
    def __mul__(self, b: Number) -> "Value": return apply(steps.MULTIPLY, _widened(self, b), b)
    def __rmul__(self, a: Number) -> "Value": return apply(steps.MULTIPLY, _widened(a, self), self)
    def __truediv__(self, b: Number) -> "Value": return _divide(self, b)
    def __rtruediv__(self, a: Number) -> "Value": return _divide(a, self)
    def __floordiv__(self, b: Number) -> "Value": return _floor_and_rest(self, b)[0]
    def __rfloordiv__(self, a: Number) -> "Value": return _floor_and_rest(a, self)[0]
    def __mod__(self, b: Number) -> "Value": return _floor_and_rest(self, b)[1]
    def __rmod__(self, a: Number) -> "Value": return _floor_and_rest(a, self)[1]
    def __pow__(self, b: Number) -> "Value": return _power(self, b)
    def __rpow__(self, a: Number) -> "Value": return _power(a, self)
    def __and__(self, b: Number) -> "Value": return _bitwise(steps.BIT_AND, steps.AND, self, b)
    def __rand__(self, a: Number) -> "Value": return _bitwise(steps.BIT_AND, steps.AND, a, self)
    def __or__(self, b: Number) -> "Value": return _bitwise(steps.BIT_OR, steps.OR, self, b)
    def __ror__(self, a: Number) -> "Value": return _bitwise(steps.BIT_OR, steps.OR, a, self)
    def __xor__(self, b: Number) -> "Value": return _bitwise(steps.BIT_XOR, steps.NOT_EQUAL, self, b)
    def __rxor__(self, a: Number) -> "Value": return _bitwise(steps.BIT_XOR, steps.NOT_EQUAL, a, self)
    def __lshift__(self, b: Number) -> "Value": return _shifted_left(self, b)
    def __rlshift__(self, a: Number) -> "Value": return _shifted_left(a, self)
    def __rshift__(self, b: Number) -> "Value": return _bitwise(steps.SHIFT_RIGHT, None, self, b)
    def __rrshift__(self, a: Number) -> "Value": return _bitwise(steps.SHIFT_RIGHT, None, a, self)
    def __lt__(self, b: Number) -> "Value": return apply(steps.LESS, self, b)
    def __le__(self, b: Number) -> "Value": return apply(steps.LESS_OR_EQUAL, self, b)
    def __gt__(self, b: Number) -> "Value": return apply(steps.GREATER, self, b)
    def __ge__(self, b: Number) -> "Value": return apply(steps.GREATER_OR_EQUAL, self, b)
    def __eq__(self, b: object) -> "Value": return apply(steps.EQUAL, self, b)  # type: ignore[override]
    def __ne__(self, b: object) -> "Value": return apply(steps.NOT_EQUAL, self, b)  # type: ignore[override]
    def __pos__(self) -> "Value": return self
    def __neg__(self) -> "Value": return apply(steps.NEGATE, self)
    def __abs__(self) -> "Value": return apply(steps.ABS, self)
    # fmt: on

    def __invert__(self) -> "Value":
        if self.node.kind is Kind.boolean:
            return apply(steps.NOT, self)
        if self.node.kind is Kind.real:
            raise TypeError(_advice.for_bits_of_floats("~"))
        # A uint64 flips its 64 bits, as in NumPy. Any other integer gives -x - 1.
        is_unsigned = self.node.bounds is not None and self.node.bounds.is_uint64
        return apply(steps.FLIP_64_BITS if is_unsigned else steps.BIT_XOR, self, -1)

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
