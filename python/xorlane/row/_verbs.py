"""Verbs: the functions that combine the elements of a row, such as `sum`, `argmax` and `softmax`.

Verbs that do not depend on each other share one sweep over the row, and a repeated verb runs once.
"""

import builtins
import contextvars
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from .._core import ArgumentError, Per
from ._advice import takes_no_axis
from ._graph import INPUT, Extent, Kind, Leaf, Node, Op, Type, in_order
from ._integers import I64, U64, Bounds
from ._opcodes import verbs
from ._opcodes.steps import CAST, CONVERT, FLOAT4, MULTIPLY, Conversion
from ._values import Number, Value, apply, condition, node_of, real, refuse_traced

_MOST_GROUP_COLUMNS = 1024

_ONLY_GROUP_VERBS = "`in_groups` takes sum, mean, prod, count, max, min or a fold"

# While `in_groups` traces its function, this is the size of a group. Otherwise it is 0.
group_size = contextvars.ContextVar("group_size", default=0)

col = Value(verbs.COL)
cols = Value(verbs.COLS)


def by_element(verb: str, x: Number) -> Value:
    """A verb's operand. A value by row is refused, because the user probably meant a sum across rows."""
    node = node_of(x)
    if node.extent is Extent.row and not node.type.stands_for_elements:
        raise TypeError(
            f"`{verb}` takes a value for each element, but this is one for each row. A verb runs along "
            "a row, and only row.sum_over_rows runs across rows"
        )
    return Value(verbs.for_each_element(node))


def _term(x: Node, total: Bounds | None) -> Value:
    """Converts an operand that comes from a uint64 to the total's type, since in C++ it decides the sign."""
    if total is None or x.bounds is None or not x.bounds.is_unsigned or x.bounds.type == total.type:
        return Value(x)
    code = total.type + "({0})"  # After a step, the conversion is not in the text that names the operation.
    return Value(CONVERT(x, attribute=Conversion("{0}" if x.is_step else code, Kind.integer, total, code)))


def _verb(op: Op, x: Number, *others: Number, attribute: Hashable = None) -> Value:
    parts = [by_element(op.name, x).node, *map(node_of, others)]
    if (size := group_size.get()) and op not in verbs.OVER_GROUPS:
        raise TypeError(
            f"{_ONLY_GROUP_VERBS}, and its function cannot apply another verb to a group. To use a verb of "
            "the whole row there, compute it before the function"
        )
    return Value(op(*parts, attribute=attribute, group_size=size))


@takes_no_axis
def sum(x: Number, /) -> Value:
    """The sum of each row. Integers wrap at 64 bits."""
    node = node_of(x)
    total = verbs.wrapping(node.bounds)
    is_dot = node.op is MULTIPLY and all(part.extent is Extent.element for part in node.parts)
    if is_dot and not group_size.get():
        return _verb(verbs.DOT, *(_term(part, total) for part in node.parts), attribute=total)
    return _verb(verbs.SUM, _term(node, total))


@takes_no_axis
def mean(x: Number, /) -> Value:
    """The mean of each row."""
    return _verb(verbs.MEAN, real(x))


@takes_no_axis
def prod(x: Number, /) -> Value:
    """The product of each row."""
    return _verb(verbs.PRODUCT, _term(node_of(x), verbs.wrapping(node_of(x).bounds)))


@takes_no_axis
def count(test: Number, /) -> Value:
    """The number of elements in each row for which `test` holds."""
    return _verb(verbs.COUNT, condition(test))


@takes_no_axis
def max(x: Number, /) -> Value:
    """The maximum of each row. NaN propagates."""
    return _verb(verbs.MAX, x)


@takes_no_axis
def min(x: Number, /) -> Value:
    """The minimum of each row. NaN propagates."""
    return _verb(verbs.MIN, x)


@takes_no_axis
def argmax(x: Number, /) -> Value:
    """The column of each row's first NaN, or else of its first maximum."""
    return _verb(verbs.ARGMAX, x)


@takes_no_axis
def argmin(x: Number, /) -> Value:
    """The column of each row's first NaN, or else of its first minimum."""
    return _verb(verbs.ARGMIN, x)


@takes_no_axis
def at(x: Number, index: Number, /) -> Value:
    """The element at each row's own index, or 0 outside the row."""
    if (node := node_of(index)).extent is Extent.element or node.kind is Kind.real:
        raise TypeError(
            "`at` takes one integer for each row; annotate the parameter as row.ByRow, and pass integers"
        )
    return _verb(verbs.AT, x, index)


def fold(x: Number, identity: float, combine: Callable[[Value, Value], Number]) -> Value:
    """Reduces each row with `combine(a, b)`, which must be associative and commutative.

    `combine` may use its two arguments and Python's numbers, but no other traced value.
    """
    kind = builtins.max(node_of(x).kind, node_of(identity).kind, Kind.integer)
    bounds = None
    if kind is Kind.integer:
        bounds = I64 if (own := node_of(x).bounds) is None else own.join(node_of(identity).bounds or own)
        bounds = U64 if bounds.is_uint64 else bounds.of_its_type() if bounds.type == "i128" else I64
    a, b = (INPUT(attribute=Leaf(name, Type(Extent.number, kind, bounds))) for name in "ab")
    combined = node_of(combine(Value(a), Value(b)))
    if any(not node.is_step and node not in (a, b) for node in in_order([combined])):
        raise TypeError(
            "`fold`'s combine may use its own two arguments and Python's numbers, but no other value"
        )
    traced = "i64" if kind is Kind.integer else "Real"
    state = bounds.type if bounds else "Real"
    elements = apply(
        CONVERT, x, attribute=Conversion(f"cast<{traced}>({{0}})", kind, bounds, state + "({0})")
    )
    return _verb(verbs.FOLD, elements, identity, attribute=verbs.Combine(a, b, combined))


@takes_no_axis
def var(x: Number, /, *, correction: Number = 0) -> Value:
    """Each row's sum of squared deviations, divided by its length minus `correction`.

    It stays accurate when the mean is much larger than the spread.
    """
    if node_of(correction).extent is not Extent.number:
        raise TypeError("`var` takes one correction for all rows")
    return apply(verbs.VARIANCE, _verb(verbs.MOMENTS, real(x)), correction)


@takes_no_axis
def centred(x: Number, /) -> Value:
    """Each element minus its row's mean, without rounding the mean first. It shares its sweep with `var`."""
    return apply(verbs.CENTRED, _verb(verbs.MOMENTS, real(x)))


class Exponentials:
    """The result of `exponentials`. All of its methods share one sweep over the row."""

    def __init__(self, x: Number, *ys: Number) -> None:
        self._sums = _verb(verbs.EXPONENTIALS, real(x), *ys)
        self._means = len(ys)

    def max(self) -> Value:
        return apply(verbs.PEAK, self._sums)

    def logsumexp(self) -> Value:
        return apply(verbs.LOGSUMEXP, self._sums)

    def log_sum(self) -> Value:
        """The logsumexp minus the maximum. Two of these subtract more accurately than two logsumexps."""
        return apply(verbs.LOG_SUM, self._sums)

    def mean(self, which: int = 0) -> Value:
        """The mean of `ys[which]`, weighted by the softmax of `x`. A logit of -inf adds nothing."""
        if which not in range(self._means):
            raise ArgumentError(
                f"there is no mean {which!r}: exponentials was given {self._means} values after x"
            )
        return apply(verbs.WEIGHTED_MEAN, self._sums, attribute=int(which))

    def softmax(self) -> Value:
        return apply(verbs.SOFTMAX, self._sums)

    def log_softmax(self) -> Value:
        return apply(verbs.LOG_SOFTMAX, self._sums)


def exponentials(x: Number, /, *ys: Number) -> Exponentials:
    """Finds in one sweep the maximum and logsumexp of `x`, and each `y`'s mean under the softmax of `x`."""
    return Exponentials(x, *ys)


@takes_no_axis
def logsumexp(x: Number, /) -> Value:
    """log(sum(exp(x))) of each row, without overflow."""
    return exponentials(x).logsumexp()


@takes_no_axis
def softmax(x: Number, /) -> Value:
    """The softmax of each row."""
    return exponentials(x).softmax()


@takes_no_axis
def log_softmax(x: Number, /) -> Value:
    """The logarithm of the softmax of each row."""
    return exponentials(x).log_softmax()


def in_groups(verb: Callable[[Value], Value], x: Value, size: int) -> Value:
    """Gives each element `verb(x)` of its group of `size` columns, a power of two up to 1024.

    The verb is sum, mean, prod, count, max, min or a fold, or a function that ends in one of those. In such a
    function every verb runs over the group, so compute a verb of the whole row before it.
    """
    refuse_traced("a group's size", size)
    if not isinstance(size, int) or size not in [
        1 << bits for bits in range(_MOST_GROUP_COLUMNS.bit_length())
    ]:
        raise ArgumentError(
            f"a group has a power of two of columns, up to {_MOST_GROUP_COLUMNS}; not {size!r}"
        )
    given = by_element("in_groups", x)
    outer = group_size.set(size)
    try:
        node = node_of(verb(given))
    finally:
        group_size.reset(outer)
    if not node.group_size:
        raise TypeError(f"{_ONLY_GROUP_VERBS}, or a function that ends in one of those")
    return Value(node)


@dataclass(frozen=True)
class Stored:
    """A value together with the shape in which it is stored. It can be returned, but not computed with."""

    node: Node
    per: Per
    # Whether the result adds up integers across rows. A 16-bit float would not hold such a sum.
    is_count: bool = False

    @property
    def is_packed(self) -> bool:
        """Whether the value is stored as e2m1, two to a byte."""
        return self.per is Per.element and self.node.op is CAST and self.node.attribute == FLOAT4


def by_group(x: Value, /) -> Stored:
    """A result with one value for each group of `in_groups`: the value of `x` at the group's first column."""
    return Stored(node_of(x), Per.group)


@takes_no_axis
def sum_over_rows(x: Number, /) -> Stored:
    """A result with one value for each column: a float sum, whose order is the same on every run.

    A sum of integers or conditions is exact up to 2^24, or up to 2^53 after a cast to float64.
    """
    return Stored(real(x).node, Per.column, is_count=node_of(x).bounds is not None)
