"""The opcodes of scans. A scan's gradient is a scan in the other direction.

Take y[i] = combine(y[i - 1], x[i]), and call its slopes with respect to the two arguments A[i] and B[i].
Element i passes u[i] = A[i] * (g[i] + u[i + 1]) back to the one before it, and x[i] gets the same with B[i].
The u are a linear recurrence, and so a scan of pairs. If the state has several numbers, A and B are matrices,
and the scan carries only those of their entries that can be other than 0.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from .._graph import (
    INPUT,
    Cost,
    Extent,
    Form,
    Kind,
    Leaf,
    Node,
    Only,
    Op,
    Share,
    Type,
    in_order,
    literal,
    promoted,
    rewritten,
)
from .._integers import BOOLEAN, I64, U64, Bounds
from .._lambdas import as_lambda
from .._lines import inline
from .steps import EQUAL, EXP, ISFINITE, ISNAN, LESS, NOT_EQUAL, ONE, OR, WHERE, Derivative
from .verbs import COL, COLS, arguments_of, for_each_element, wrapping

Numbers = Sequence[Node]


class Order(NamedTuple):
    """The attribute of a built-in scan."""

    reverse: bool = False
    exclusive: bool = False

    @property
    def text(self) -> str:
        options = ["kReverse"] * self.reverse + ["kExclusive"] * self.exclusive
        return f"<{' | '.join(options)}>" if options else ""


@dataclass(frozen=True)
class Scan:
    """The attribute of a scan with any `combine`, which is a graph from `a` and `b` to `combined`. The Node's
    parts are the elements' numbers, and its value is the number `which` of the state.
    """

    order: Order
    identity: tuple[Node, ...]
    a: tuple[Node, ...]
    b: tuple[Node, ...]
    combined: tuple[Node, ...]
    which: int = 0


def order_of(node: Node) -> Order:
    return node.attribute.order if isinstance(node.attribute, Scan) else node.attribute


def state_size(node: Node) -> int:
    """The size of a scan's state, counted in f32s."""
    is_wide = any(part.type.is_wide or part.kind is Kind.integer for part in node.parts)
    if isinstance(node.attribute, Scan):
        return len(node.parts) * (1 + is_wide)
    if (bounds := node.parts[0].bounds) is not None:
        return 4 if bounds.type == "i128" else 2
    return (1 + is_wide) * (1 + (node.op in (CUMPROD, LOGCUMSUMEXP)))


def _arguments(elements: Numbers) -> tuple[tuple[Node, ...], ...]:
    def type_of(x: Node) -> Type:
        bounds = x.bounds and (BOOLEAN if x.kind is Kind.boolean else U64 if x.bounds.is_uint64 else I64)
        return Type(Extent.number, x.kind, bounds, x.type.is_wide or x.kind is Kind.integer)

    return tuple(
        tuple(INPUT(attribute=Leaf(f"{name}{i}", type_of(x))) for i, x in enumerate(elements))
        for name in "ab"
    )


def scanned(
    elements: Numbers, identity: Sequence[float], combine: Callable[[Numbers, Numbers], Numbers], order: Order
) -> list[Node]:
    """A Node for each number of the state. Integers among the elements must have 64 bits."""
    a, b = _arguments(elements)
    scan = Scan(order, tuple(map(literal, identity)), a, b, tuple(combine(a, b)))
    return [SCAN(*map(for_each_element, elements), attribute=replace(scan, which=i)) for i in range(len(a))]


# Derivatives


def _sum(terms: Iterable[Node]) -> Node | None:
    listed = list(terms)
    return functools.reduce(operator.add, listed) if listed else None


def _recurrence(matrix: dict[tuple[int, int], Node], terms: dict[int, Node], order: Order) -> dict[int, Node]:
    """Solves u[i] = matrix[i] @ u[i - 1] + terms[i]. Both dicts leave out zeros."""
    rows = sorted({*terms, *itertools.chain(*matrix)})
    if len(rows) == 1 and [each.number for each in matrix.values()] == [1]:
        return {rows[0]: CUMSUM(for_each_element(terms[rows[0]]), attribute=order)}
    filled = {*matrix, *zip(rows, rows, strict=True)}  # What a product of such matrices can fill.
    for k, i, j in itertools.product(rows, repeat=3):
        if (i, k) in filled and (k, j) in filled:
            filled.add((i, j))
    places = [*sorted(filled), *((i, -1) for i in rows)]  # The terms are the last column.

    def combine(first: Numbers, then: Numbers) -> Numbers:
        a, b = dict(zip(places, first, strict=True)), dict(zip(places, then, strict=True))
        products = ([b[i, k] * a[k, j] for k in rows if (i, k) in b and (k, j) in a] for i, j in places)
        return [
            functools.reduce(operator.add, each + [b[i, j]] * (j < 0))
            for (i, j), each in zip(places, products, strict=True)
        ]

    elements = [(terms.get(i) if j < 0 else matrix.get((i, j))) or literal(0.0) for i, j in places]
    found = scanned(elements, [float(i == j) for i, j in places], combine, order)
    return dict(zip(rows, found[len(filled) :], strict=True))


def _shares(g: Node, scan: Scan, elements: Numbers, before: Numbers) -> Sequence[Share]:
    """`before` has the state that comes before each element."""
    from .._backward.differentiate import gradients_of  # That module needs the opcodes.

    floats = [x for x in (*scan.a, *scan.b) if x.kind >= Kind.real]
    given = dict(zip((*scan.a, *scan.b), (*before, *elements), strict=True))
    slopes: dict[int, dict[Node, Node]] = {}
    waiting = [scan.which]
    while waiting:
        if (j := waiting.pop()) not in slopes:
            slopes[j] = gradients_of([(scan.combined[j], ONE)], floats)
            waiting += [i for i, a in enumerate(scan.a) if a in slopes[j]]

    def slope(j: int, of: Node) -> Node:
        return rewritten([slopes[j][of]], lambda node, original: given.get(original))[0]

    matrix = {(i, j): slope(j, scan.a[i]) for i in slopes for j in slopes if scan.a[i] in slopes[j]}
    own = {scan.which: g}
    terms = own if scan.order.exclusive else {i: x * g for (i, j), x in matrix.items() if j == scan.which}
    totals = _recurrence(matrix, terms, Order(not scan.order.reverse, exclusive=True)) if terms else {}
    if not scan.order.exclusive:
        totals[scan.which] = g + totals[scan.which] if scan.which in totals else g

    def share(i: int, b: Node) -> Node | None:
        used = [j for j in totals if b in slopes[j]]
        found = _sum(slope(j, b) * totals[j] for j in used)
        if found is None or set(scan.a).isdisjoint(in_order([slopes[j][b] for j in used])):
            return found
        # The first state is the first element itself. A slope at the identity, such as -inf, may be NaN.
        return WHERE(EQUAL(COL, COLS - 1 if scan.order.reverse else 0), totals.get(i, 0.0), found)

    return [share(i, b) for i, b in enumerate(scan.b)]


def _of_scan(g: Node, y: Node, *elements: Node) -> Sequence[Share]:
    earlier = replace(y.attribute, order=y.attribute.order._replace(exclusive=True))
    before = [SCAN(*elements, attribute=replace(earlier, which=i)) for i in range(len(elements))]
    return _shares(g, y.attribute, elements, before)


def _turned(y: Node) -> Order:
    return Order(not y.attribute.reverse, y.attribute.exclusive)


def _of_cumsum(g: Node, y: Node, x: Node) -> Sequence[Share]:
    return (CUMSUM(for_each_element(g), attribute=_turned(y)),)


def _of_cumprod(g: Node, y: Node, x: Node) -> Sequence[Share]:
    """Nothing is divided by x, which may be 0."""
    order = y.attribute
    (later,) = _recurrence(
        {(0, 0): x}, {0: g if order.exclusive else x * g}, Order(not order.reverse, True)
    ).values()
    return (CUMPROD(x, attribute=order._replace(exclusive=True)) * (later if order.exclusive else g + later),)


def _of_extreme(g: Node, y: Node, x: Node) -> Sequence[Share]:
    """Each result's gradient goes to the latest element that equals it, as in PyTorch."""

    def since_record(a: Numbers, b: Numbers) -> Numbers:
        return OR(a[0], b[0]), WHERE(b[0], b[1], a[1] + b[1])

    order = y.attribute
    is_record = OR(EQUAL(x, y.op(x, attribute=Order(order.reverse))), ISNAN(x))
    passed = g if order.exclusive else WHERE(is_record, 0.0, g)
    _, later = scanned([is_record, passed], [False, 0.0], since_record, Order(not order.reverse, True))
    return (Only(is_record, later if order.exclusive else g + later),)


def _of_logcumsumexp(g: Node, y: Node, x: Node) -> Sequence[Share]:
    """The sum of g * exp(x - y) over the later results. It is held as a sum and the least y, so that no
    exponential overflows.
    """

    def rescaled(a: Numbers, b: Numbers) -> Numbers:
        is_first = LESS(a[0], b[0])
        low, high = ([WHERE(is_first, p, q) for p, q in zip(*pair, strict=True)] for pair in ((a, b), (b, a)))
        return low[0], low[1] + high[1] * EXP(WHERE(ISFINITE(low[0]), low[0] - high[0], 0.0))

    least, total = scanned([y, g], [math.inf, 0.0], rescaled, _turned(y))
    return (Only(NOT_EQUAL(x, -math.inf), total * EXP(x - least)),)


def gradient_of_scan(y: Node, g: Node) -> Node:
    """The gradient of a built-in scan's operand."""
    assert y.op.derivative is not None
    (share,) = y.op.derivative(g, y, *y.parts)
    assert share is not None
    return WHERE(*share, 0.0) if isinstance(share, Only) else share


# Opcodes. The costs are for each element.


def _built_in(
    name: str,
    derivative: Derivative,
    bounds: Callable[[Bounds], Bounds | None],
    cost: Cost = Cost(7),  # noqa: B008
    is_continuous: bool = False,
) -> Op:
    def type(node: Node) -> Type:
        usual, own = promoted(node), node.parts[0].bounds
        return Type(
            Extent.element, usual.kind, own and bounds(own), usual.is_wide or usual.kind is Kind.integer
        )

    return Op(
        name,
        lambda node: f"{name}{node.attribute.text}({{0}})",
        derivative,
        cost,
        type,
        Form.value,
        is_continuous=is_continuous,
        is_scan=True,
    )


CUMSUM: Op = _built_in("cumsum", _of_cumsum, wrapping, is_continuous=True)
CUMPROD: Op = _built_in("cumprod", _of_cumprod, wrapping, Cost(14, 2))
CUMMAX, CUMMIN = (_built_in(name, _of_extreme, Bounds.of_its_type) for name in ("cummax", "cummin"))
LOGCUMSUMEXP = _built_in("logcumsumexp", _of_logcumsumexp, wrapping, Cost(48, 5), is_continuous=True)

_SEVERAL = Op("several", lambda node: f"several({arguments_of(node)})", cost=Cost(0))


def _text_of(node: Node, combine: Callable[[Scan, Node], str]) -> str:
    scan = node.attribute
    identity = ", ".join(each.text for each in scan.identity)
    function = combine(scan, _SEVERAL(*scan.combined))
    return f"scanSeveral{scan.order.text}({function}, several({identity}), {arguments_of(node)})"


def _lambda_of(scan: Scan, result: Node) -> str:
    arguments = [*scan.a, *scan.b]
    return as_lambda([step for step in in_order([result]) if step not in arguments], arguments, result)


def _type_of_scan(node: Node) -> Type:
    scan: Scan = node.attribute
    return replace(scan.a[scan.which].type, extent=Extent.element)


SCAN: Op = Op(
    "scan",
    lambda node: f"{_text_of(node, lambda _, result: inline(result))}[{node.attribute.which}]",
    _of_scan,
    Cost(20),
    _type_of_scan,
    Form.value,
    is_scan=True,
)

# For printing, the numbers of one scan become parts of one value.
_WHOLE_SCAN = Op(
    "whole_scan", lambda node: _text_of(node, _lambda_of), type=_type_of_scan, form=Form.value, is_scan=True
)
_NUMBER = Op(
    "number",
    lambda node: f"itemOf<{node.attribute[0]}>({{0}})",
    cost=Cost(0),
    type=lambda node: node.attribute[1],
)


def with_scans_joined(roots: Sequence[Node]) -> list[Node]:
    def rule(node: Node, _: Node) -> Node | None:
        if node.op is not SCAN:
            return None
        whole = _WHOLE_SCAN(*node.parts, attribute=replace(node.attribute, which=0))
        return _NUMBER(whole, attribute=(node.attribute.which, node.type))

    return rewritten(roots, rule)
