"""Scans: the functions that give each element the total of its row so far, such as `cumsum`.

With `reverse`, a scan starts at the row's last column. With `exclusive`, it leaves out each element itself,
so that the first one gets the identity.
"""

import numbers
from collections.abc import Callable, Sequence
from typing import Any, overload

from ._advice import takes_no_axis
from ._graph import Kind, Node, Op, in_order
from ._integers import I64, U64
from ._opcodes import scans
from ._opcodes.scans import Numbers, Order
from ._opcodes.steps import CONVERT, Conversion, as_real
from ._values import Number, Value, node_of, real
from ._verbs import by_element, group_size

_MOST_NUMBERS = 16


def _order(name: str, reverse: bool, exclusive: bool) -> Order:
    if group_size.get():
        raise TypeError(
            f"`{name}` runs along the whole row, so compute it before the function of `in_groups`"
        )
    if isinstance(reverse, Value) or isinstance(exclusive, Value):
        raise TypeError(f"`{name}` takes a bool for `reverse` and for `exclusive`, and not a traced value")
    return Order(bool(reverse), bool(exclusive))


def _widened(x: Node, kind: Kind = Kind.integer) -> Node:
    """Converts an element to a state's kind. An integer gets 64 bits."""
    kind = max(kind, x.kind)
    if kind is not Kind.integer:
        return x if kind is Kind.boolean else as_real(x)
    bounds = U64 if x.bounds and x.bounds.is_uint64 else I64
    return CONVERT(
        x, attribute=Conversion("cast<i64>({0})", kind, bounds, bounds.type + "({0})", widens=True)
    )


def _built_in(op: Op, x: Number, reverse: bool, exclusive: bool) -> Value:
    return Value(op(_widened(by_element(op.name, x).node), attribute=_order(op.name, reverse, exclusive)))


@takes_no_axis
def cumsum(x: Number, /, *, reverse: bool = False, exclusive: bool = False) -> Value:
    """The running sum. Integers wrap at 64 bits."""
    return _built_in(scans.CUMSUM, x, reverse, exclusive)


@takes_no_axis
def cumprod(x: Number, /, *, reverse: bool = False, exclusive: bool = False) -> Value:
    """The running product. Integers wrap at 64 bits."""
    return _built_in(scans.CUMPROD, x, reverse, exclusive)


@takes_no_axis
def cummax(x: Number, /, *, reverse: bool = False, exclusive: bool = False) -> Value:
    """The running maximum. NaN propagates."""
    return _built_in(scans.CUMMAX, x, reverse, exclusive)


@takes_no_axis
def cummin(x: Number, /, *, reverse: bool = False, exclusive: bool = False) -> Value:
    """The running minimum. NaN propagates."""
    return _built_in(scans.CUMMIN, x, reverse, exclusive)


@takes_no_axis
def logcumsumexp(x: Number, /, *, reverse: bool = False, exclusive: bool = False) -> Value:
    """log(cumsum(exp(x))), without overflow."""
    return _built_in(scans.LOGCUMSUMEXP, real(x), reverse, exclusive)


@overload
def scan(
    x: Number,
    identity: float,
    combine: Callable[[Value, Value], Number],
    *,
    reverse: bool = False,
    exclusive: bool = False,
) -> Value: ...
@overload
def scan(
    x: Sequence[Number],
    identity: Sequence[float],
    combine: Callable[[tuple[Value, ...], tuple[Value, ...]], Sequence[Number]],
    *,
    reverse: bool = False,
    exclusive: bool = False,
) -> tuple[Value, ...]: ...
def scan(x: Any, identity: Any, combine: Any, *, reverse: bool = False, exclusive: bool = False) -> Any:
    """Scans each row with `combine(a, b)`, which must be associative and need not commute.

    `a` stands for the elements that come earlier in the scan. If `x` is a tuple, so are `identity`, `a`, `b`,
    what `combine` returns, and the result. `combine` may use its two arguments and Python's numbers, but no
    other traced value. This is the recurrence h[i] = decay[i] * h[i - 1] + x[i]:

        _, h = row.scan((decay, x), (1, 0), lambda a, b: (a[0] * b[0], b[0] * a[1] + b[1]))
    """
    order, is_tuple = _order("scan", reverse, exclusive), isinstance(x, (tuple, list))
    count = len(x) if is_tuple else 1
    if not 0 < count <= _MOST_NUMBERS:
        raise TypeError(f"`scan` carries from 1 to {_MOST_NUMBERS} numbers, not {count}")

    def listed(what: str, given: Any) -> list[Any]:
        if isinstance(given, (tuple, list)) != is_tuple or (is_tuple and len(given) != count):
            wanted = f"a tuple of {count}" if is_tuple else "one number"
            raise TypeError(f"`scan` was given {wanted} to scan, so {what} must be {wanted} too")
        return list(given) if is_tuple else [given]

    def traced(a: Numbers, b: Numbers) -> Numbers:
        made = combine(*(tuple(map(Value, each)) if is_tuple else Value(each[0]) for each in (a, b)))
        combined = [node_of(each) for each in listed("what `combine` returns", made)]
        if any(not node.is_step and node not in (*a, *b) for node in in_order(combined)):
            raise TypeError(
                "`scan`'s combine may use its own two arguments and Python's numbers, but no other value. To "
                "use one, such as a discount, make it one of the numbers that are scanned"
            )
        return combined

    neutral = listed("`identity`", identity)
    if not all(isinstance(each, numbers.Real) for each in neutral):
        raise TypeError("`scan` takes Python's numbers as its identity")
    # Beside a value by element, a value by row is no mistake, and is repeated along the row.
    elements = [node_of(each) if is_tuple else by_element("scan", each).node for each in listed("x", x)]
    kinds = [node_of(each).kind for each in neutral]
    while True:  # A number of the state takes the widest kind that `combine` gives it.
        elements = [_widened(each, kind) for each, kind in zip(elements, kinds, strict=True)]
        found = scans.scanned(elements, neutral, traced, order)
        kinds = [each.kind for each in found[0].attribute.combined]
        if all(
            kind <= each.kind or each.kind is Kind.real for each, kind in zip(elements, kinds, strict=True)
        ):
            return tuple(map(Value, found)) if is_tuple else Value(found[0])
