"""Verbs: the functions that combine the elements of a row, such as `sum`, `argmax` and `softmax`.

Verbs that do not depend on each other share one sweep over the row, and a repeated verb runs once.
"""

import builtins
import contextvars
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from .._core import ArgumentError, Per
from ._advice import takes_no_axis
from ._graph import Extent, Kind, Node, in_order
from ._integers import COLUMN, I64, U64, Bounds
from ._print import inline
from ._values import Number, Value, apply, condition, node_of, real

_MOST_GROUP_COLUMNS = 1024

_GROUP_VERBS = ("sum", "mean", "product", "count", "max", "min", "fold")
_ONLY_GROUP_VERBS = "`in_groups` takes sum, mean, prod, count, max, min or a fold"

# While `in_groups` traces its function, this is the size of a group. Otherwise it is 0.
_group_size = contextvars.ContextVar("group_size", default=0)

col = Value(Node("row.col", (), Extent.element, Kind.integer, bounds=COLUMN))
cols = Value(Node("row.cols", (), Extent.number, Kind.integer, bounds=COLUMN))


def for_each_element(x: Number) -> Value:
    """`x` as a value by element. A number or a value by row is repeated along the row."""
    node = node_of(x)
    if node.extent is Extent.element:
        return Value(node)
    return apply("(void({1}), {0})", x, col, kind=node.kind, bounds=node.bounds)


def _by_element(verb: str, x: Number) -> Value:
    """A verb's operand. A value by row is refused, because the user probably meant a sum across rows."""
    node = node_of(x)
    if node.extent is Extent.row and not node.stands_for_elements:
        raise TypeError(
            f"`{verb}` takes a value for each element, but this is one for each row. A verb runs along "
            "a row, and only row.sum_over_rows runs across rows"
        )
    return for_each_element(x)


def _wrapping(terms: Bounds | None) -> Bounds | None:
    """The bounds of a sum or a product of such integers."""
    return terms and (U64 if terms.is_uint64 else I64)


def _term(x: Node, total: Bounds | None) -> Value:
    """Converts an operand that comes from a uint64 to the total's type, since in C++ it decides the sign."""
    if total is None or x.bounds is None or not x.bounds.is_unsigned or x.bounds.type == total.type:
        return Value(x)
    if x.scalar is None:
        return apply(total.type + "({0})", Value(x), bounds=total)
    return Value(replace(x, scalar=f"{total.type}({x.scalar})", bounds=total))


def _bounds_of(verb: str, x: Bounds | None) -> Bounds | None:
    """The bounds of a verb's integer result. Most verbs get the whole range of their C++ type."""
    if verb in ("count", "argmax", "argmin"):
        return COLUMN
    if x is None:
        return None
    return x.of_its_type() if verb in ("max", "min", "at", "fold") or x.type == "u64" else I64


def _verb(
    name: str,
    x: Number,
    *others: Number,
    state: int = 1,
    has_column: bool = False,
    kind: Kind | None = None,
    more: str = "",
    **details: Any,
) -> Value:
    parts = [_by_element(name, x).node, *map(node_of, others)]
    is_wide = any(part.is_wide or part.kind is not Kind.real for part in parts)
    width = 4 if parts[0].bounds is not None and parts[0].bounds.type == "i128" else 1 + is_wide
    kind = builtins.max(Kind.integer, *(part.kind for part in parts)) if kind is None else kind
    usual = {
        "extent": Extent.row,
        "verb": name,
        "state": state * width,
        "alignment": builtins.max(width, 2 if has_column else 1),  # A column in the state may be an i64.
        "scalar": None,
        "bounds": _bounds_of(name, parts[0].bounds) if kind is Kind.integer else None,
        "stands_for_elements": False,
    }
    text = ", ".join(f"{{{i}}}" for i in range(len(parts))) + more
    result = apply(text, *map(Value, parts), kind=kind, **usual | details)
    size = _group_size.get()
    return Value(_in_groups(result.node, size)) if size else result


def _in_groups(verb: Node, size: int) -> Node:
    if verb.verb not in _GROUP_VERBS:
        raise TypeError(
            f"{_ONLY_GROUP_VERBS}, and its function cannot apply another verb to a group. To use a verb of "
            "the whole row there, compute it before the function"
        )
    text = f"inGroups({verb.verb}Of({verb.text}))"
    return replace(verb, text=text, verb="", extent=Extent.element, group_size=size)


def _member(text: str, *given: Number, **details: Any) -> Value:
    """Calls a member function of a verb's result."""
    return apply(text, *given, scalar=None, **details)


@takes_no_axis
def sum(x: Number, /) -> Value:
    """The sum of each row. Integers wrap at 64 bits."""
    node = node_of(x)
    total = _wrapping(node.bounds)
    is_dot = node.text == "{0} * {1}" and all(part.extent is Extent.element for part in node.parts)
    if is_dot and not _group_size.get():
        return _verb("dot", *(_term(part, total) for part in node.parts), bounds=total)
    return _verb("sum", _term(node, total), bounds=COLUMN if node.kind is Kind.boolean else total)


@takes_no_axis
def mean(x: Number, /) -> Value:
    """The mean of each row."""
    return _verb("mean", real(x))


@takes_no_axis
def prod(x: Number, /) -> Value:
    """The product of each row."""
    return _verb("product", _term(node_of(x), _wrapping(node_of(x).bounds)))


@takes_no_axis
def count(test: Number, /) -> Value:
    """The number of elements in each row for which `test` holds."""
    return _verb("count", condition(test), kind=Kind.integer)


@takes_no_axis
def max(x: Number, /) -> Value:
    """The maximum of each row. NaN propagates."""
    return _verb("max", x)


@takes_no_axis
def min(x: Number, /) -> Value:
    """The minimum of each row. NaN propagates."""
    return _verb("min", x)


@takes_no_axis
def argmax(x: Number, /) -> Value:
    """The column of each row's first NaN, or else of its first maximum."""
    return _verb("argmax", x, state=4, has_column=True, kind=Kind.integer)


@takes_no_axis
def argmin(x: Number, /) -> Value:
    """The column of each row's first NaN, or else of its first minimum."""
    return _verb("argmin", x, state=4, has_column=True, kind=Kind.integer)


@takes_no_axis
def at(x: Number, index: Number, /) -> Value:
    """The element at each row's own index, or 0 outside the row."""
    if (node := node_of(index)).extent is Extent.element or node.kind is Kind.real:
        raise TypeError(
            "`at` takes one integer for each row; annotate the parameter as row.ByRow, and pass integers"
        )
    return _verb("at", x, index, kind=builtins.max(node_of(x).kind, Kind.integer))


def fold(x: Number, identity: float, combine: Callable[[Value, Value], Number]) -> Value:
    """Reduces each row with `combine(a, b)`, which must be associative and commutative.

    `combine` may use its two arguments and Python's numbers, but no other traced value.
    """
    kind = builtins.max(node_of(x).kind, node_of(identity).kind, Kind.integer)
    bounds = None
    if kind is Kind.integer:
        bounds = I64 if (own := node_of(x).bounds) is None else own.join(node_of(identity).bounds or own)
        bounds = U64 if bounds.is_uint64 else bounds.of_its_type() if bounds.type == "i128" else I64
    a, b = (Node(name, (), Extent.number, kind, bounds=bounds) for name in "ab")
    combined = node_of(combine(Value(a), Value(b)))
    if any(node.scalar is None and node not in (a, b) for node in in_order([combined])):
        raise TypeError(
            "`fold`'s combine may use its own two arguments and Python's numbers, but no other value"
        )
    traced = "i64" if kind is Kind.integer else "Real"
    state = bounds.type if bounds else "Real"
    function = f"[]({traced} a, {traced} b) {{{{ return {traced}({inline(combined)}); }}}}"
    elements = apply(f"cast<{traced}>({{0}})", x, kind=kind, scalar=f"{state}({{0}})", bounds=bounds)
    return _verb("fold", elements, identity, more=f", {function}", combine=(a, b, combined, state))


@takes_no_axis
def var(x: Number, /, *, correction: Number = 0) -> Value:
    """Each row's sum of squared deviations, divided by its length minus `correction`.

    It stays accurate when the mean is much larger than the spread.
    """
    if node_of(correction).extent is not Extent.number:
        raise TypeError("`var` takes one correction for all rows")
    return _member("{0}.variance({1})", _verb("moments", real(x), state=4), correction)


@takes_no_axis
def centred(x: Number, /) -> Value:
    """Each element minus its row's mean, without rounding the mean first. It shares its sweep with `var`."""
    return _member("{0}.centred()", _verb("moments", real(x), state=4), extent=Extent.element)


class Exponentials:
    """The result of `exponentials`. All of its methods share one sweep over the row."""

    def __init__(self, x: Number, *ys: Number) -> None:
        self._sums = _verb("exponentials", real(x), *ys, state=2 + len(ys), kind=Kind.real)
        self._means = len(ys)

    def max(self) -> Value:
        return _member("{0}.max()", self._sums)

    def logsumexp(self) -> Value:
        return _member("{0}.logSumExp()", self._sums, takes_logarithm=True)

    def log_sum(self) -> Value:
        """The logsumexp minus the maximum. Two of these subtract more accurately than two logsumexps."""
        return _member("{0}.logSum()", self._sums, takes_logarithm=True)

    def mean(self, which: int = 0) -> Value:
        """The mean of `ys[which]`, weighted by the softmax of `x`. A logit of -inf adds nothing."""
        if which not in range(self._means):
            raise ArgumentError(
                f"there is no mean {which!r}: exponentials was given {self._means} values after x"
            )
        return _member(f"{{0}}.mean({int(which)})", self._sums)

    def softmax(self) -> Value:
        return _member("{0}.probabilities()", self._sums, extent=Extent.element)

    def log_softmax(self) -> Value:
        return _member("{0}.logProbabilities()", self._sums, extent=Extent.element, takes_logarithm=True)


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
    if not isinstance(size, int) or size not in [
        1 << bits for bits in range(_MOST_GROUP_COLUMNS.bit_length())
    ]:
        raise ArgumentError(
            f"a group has a power of two of columns, up to {_MOST_GROUP_COLUMNS}; not {size!r}"
        )
    given = _by_element("in_groups", x)
    outer = _group_size.set(size)
    try:
        node = node_of(verb(given))
    finally:
        _group_size.reset(outer)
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


def by_group(x: Value, /) -> Stored:
    """A result with one value for each group of `in_groups`: the value of `x` at the group's first column."""
    return Stored(node_of(x), Per.group)


@takes_no_axis
def sum_over_rows(x: Number, /) -> Stored:
    """A result with one value for each column: a float sum, whose order is the same on every run.

    A sum of integers or conditions is exact up to 2^24, or up to 2^53 after a cast to float64.
    """
    return Stored(real(x).node, Per.column, is_count=node_of(x).bounds is not None)
