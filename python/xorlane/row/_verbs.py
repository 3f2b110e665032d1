"""What goes along a row. Independent verbs share a sweep, and a repeated one runs once."""

import builtins
from collections.abc import Callable
from dataclasses import dataclass

from .._core import ArgumentError, Per
from ._graph import Extent, Kind, Node, in_order
from ._print import inline
from ._values import Number, Value, apply, condition, node_of, real

_MOST_GROUP_COLUMNS = 1024

col = Value(Node("row.col", (), Extent.element, Kind.integer))
cols = Value(Node("row.cols", (), Extent.number, Kind.integer))


def _verb(
    name: str, x: Number, *others: Number, state: int = 1, kind: Kind | None = None, more: str = ""
) -> Value:
    if (node := node_of(x)).extent is not Extent.element:
        given = "one for each row" if node.extent is Extent.row else "one number"
        raise TypeError(f"`{name}` takes a value for each element, but this is {given}")
    is_wide = any(part.is_wide or part.kind is not Kind.real for part in (node, *map(node_of, others)))
    text = ", ".join(f"{{{i}}}" for i in range(1 + len(others))) + more
    return apply(text, x, *others, kind=kind, extent=Extent.row, verb=name, state=state * (1 + is_wide))


def sum(x: Number, /) -> Value:
    """Of each row. Integers wrap at 64 bits."""
    node = node_of(x)
    if node.text == "{0} * {1}" and all(part.extent is Extent.element for part in node.parts):
        return _verb("dot", *map(Value, node.parts))
    return _verb("sum", x)


def mean(x: Number, /) -> Value:
    """Of each row."""
    return _verb("mean", real(x))


def prod(x: Number, /) -> Value:
    """Of each row."""
    return _verb("product", x)


def count(test: Number, /) -> Value:
    """Of the elements for which `test` holds."""
    return _verb("count", condition(test), kind=Kind.integer)


def max(x: Number, /) -> Value:
    """Of each row. NaN propagates."""
    return _verb("max", x)


def min(x: Number, /) -> Value:
    """Of each row. NaN propagates."""
    return _verb("min", x)


def argmax(x: Number, /) -> Value:
    """The column of each row's first NaN, or else of its first maximum."""
    return _verb("argmax", x, state=4, kind=Kind.integer)


def argmin(x: Number, /) -> Value:
    """The column of each row's first NaN, or else of its first minimum."""
    return _verb("argmin", x, state=4, kind=Kind.integer)


def at(x: Number, index: Number, /) -> Value:
    """The element at each row's own index, or 0 outside the row."""
    if (node := node_of(index)).extent is Extent.element or node.kind is Kind.real:
        raise TypeError(
            "`at` takes one integer for each row; annotate the parameter as row.ByRow, and pass integers"
        )
    return _verb("at", x, index, kind=builtins.max(node_of(x).kind, Kind.integer))


def fold(x: Number, identity: float, combine: Callable[[Value, Value], Number]) -> Value:
    """`combine(a, b)` is associative and commutative. It may use numbers, but no other traced value."""
    kind = builtins.max(node_of(x).kind, node_of(identity).kind, Kind.integer)
    a, b = (Node(name, (), Extent.number, kind) for name in "ab")
    combined = node_of(combine(Value(a), Value(b)))
    if any(node.text.startswith("row.") for node in in_order([combined])):
        raise TypeError(
            "`fold`'s combine may use its own two arguments and Python's numbers, but no other value"
        )
    state = "i64" if kind is Kind.integer else "Real"
    function = f"[]({state} a, {state} b) {{{{ return {state}({inline(combined)}); }}}}"
    return _verb("fold", apply(f"cast<{state}>({{0}})", x, kind=kind), identity, more=f", {function}")


def var(x: Number, /, *, correction: Number = 0) -> Value:
    """The sum of squared deviations over the count minus `correction`. It does not cancel."""
    if node_of(correction).extent is not Extent.number:
        raise TypeError("`var` takes one correction for all rows")
    return apply("{0}.variance({1})", _verb("moments", real(x), state=4), correction)


def centred(x: Number, /) -> Value:
    """Each element less its row's mean, which is not rounded on the way. It shares its sweep with `var`."""
    return apply("{0}.centred()", _verb("moments", real(x), state=4), extent=Extent.element)


class Exponentials:
    """What one sweep gives: see `exponentials`."""

    def __init__(self, x: Number, *ys: Number) -> None:
        self._sums = _verb("exponentials", real(x), *ys, state=2 + len(ys), kind=Kind.real)
        self._means = len(ys)

    def max(self) -> Value:
        return apply("{0}.max()", self._sums)

    def logsumexp(self) -> Value:
        return apply("{0}.logSumExp()", self._sums, takes_logarithm=True)

    def log_sum(self) -> Value:
        """The logsumexp less the maximum. The difference of two does not cancel."""
        return apply("{0}.logSum()", self._sums, takes_logarithm=True)

    def mean(self, which: int = 0) -> Value:
        """Of that `y`, under the softmax of `x`. A logit of -inf adds nothing."""
        if which not in range(self._means):
            raise ArgumentError(
                f"there is no mean {which!r}: exponentials was given {self._means} values after x"
            )
        return apply(f"{{0}}.mean({int(which)})", self._sums)

    def softmax(self) -> Value:
        return apply("{0}.probabilities()", self._sums, extent=Extent.element)

    def log_softmax(self) -> Value:
        return apply("{0}.logProbabilities()", self._sums, extent=Extent.element, takes_logarithm=True)


def exponentials(x: Number, /, *ys: Number) -> Exponentials:
    """In one sweep: the maximum and logsumexp of `x`, and the mean of each `y` under its softmax."""
    return Exponentials(x, *ys)


def logsumexp(x: Number, /) -> Value:
    """Of each row."""
    return exponentials(x).logsumexp()


def softmax(x: Number, /) -> Value:
    """Along each row."""
    return exponentials(x).softmax()


def log_softmax(x: Number, /) -> Value:
    """Along each row."""
    return exponentials(x).log_softmax()


def in_groups(verb: Callable[[Value], Value], x: Value, size: int) -> Value:
    """Gives each element `verb(x)` of its group of `size` columns, a power of two up to 1024.

    The verb is sum, mean, prod, count, max, min or a fold.
    """
    if not isinstance(size, int) or size not in [
        1 << bits for bits in range(_MOST_GROUP_COLUMNS.bit_length())
    ]:
        raise ArgumentError(
            f"a group has a power of two of columns, up to {_MOST_GROUP_COLUMNS}; not {size!r}"
        )
    node = node_of(verb(x))
    if node.verb == "dot":
        node = _verb("sum", Value(node.parts[0]) * Value(node.parts[1])).node
    if node.verb not in ("sum", "mean", "product", "count", "max", "min", "fold"):
        raise TypeError("`in_groups` takes sum, mean, prod, count, max, min or a fold")
    return apply(
        f"inGroups({node.verb}Of({node.text}))", *map(Value, node.parts), kind=node.kind, group_size=size
    )


@dataclass(frozen=True)
class Stored:
    """A result that has a shape of its own. It can only be returned."""

    node: Node
    per: Per


def by_group(x: Value, /) -> Stored:
    """A result with one value for each group of `in_groups`: that at its first column."""
    return Stored(node_of(x), Per.group)


def sum_over_rows(x: Number, /) -> Stored:
    """A result with one value for each column. The order of the sum is the same on every run."""
    return Stored(real(x).node, Per.column)
