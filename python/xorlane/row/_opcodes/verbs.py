"""The opcodes of verbs, which combine the elements of a row or of a group, and of their results' members.

A verb's cost is for each element. In a verb's derivative, `g` is the gradient of the row's or the group's one
result. A member's derivative skips the verb, and gives the shares of the verb's operands.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._graph import (
    INPUT,
    ONE_INSTRUCTION,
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
    promoted,
)
from .._integers import COLUMN, I64, U64, Bounds
from .._lambdas import as_lambda
from .._lines import inline
from .steps import (
    DIVIDE,
    EQUAL,
    ISNAN,
    MAXIMUM,
    MULTIPLY,
    NEGATE,
    NOT_EQUAL,
    ONE,
    OR,
    WHERE,
    Derivative,
    as_real,
)

COL = INPUT(attribute=Leaf("row.col", Type(Extent.element, Kind.integer, COLUMN)))
COLS = INPUT(attribute=Leaf("row.cols", Type(Extent.number, Kind.integer, COLUMN)))

# A number or a value by row, repeated along the row. The second part is COL.
REPEAT = Op(
    "repeat",
    "(void({1}), {0})",
    lambda g, y, x, col: (g, None),
    Cost(0),
    lambda node: replace(node.parts[0].type, extent=Extent.element),
    is_continuous=True,
)


def for_each_element(x: Node) -> Node:
    return x if x.extent is Extent.element else REPEAT(x, COL)


def _outer_factor(x: Node) -> int | None:
    """If x is a value by element times or over a value by row, or is negated: which part is that element."""
    by_element = [part.extent is Extent.element for part in x.parts]
    if x.op in (NEGATE, MULTIPLY, DIVIDE) and x.kind is Kind.real and by_element in ([True], [True, False]):
        return 0
    return 1 if x.op is MULTIPLY and x.kind is Kind.real and by_element == [False, True] else None


def total(x: Node, group_size: int = 0) -> Node:
    """The sum of a float over each row or group. Factors by row stay outside the sum."""
    outside: list[tuple[Node, int]] = []
    while (which := _outer_factor(x)) is not None:
        outside.append((x, which))
        x = as_real(x.parts[which])
    if group_size:
        result = SUM(for_each_element(x), group_size=group_size)
    elif x.extent is not Extent.element:
        result = x * as_real(COLS)
    else:
        result = DOT(*x.parts) if x.op is MULTIPLY else SUM(x)
    for step, which in reversed(outside):
        result = step.with_parts(result if i == which else part for i, part in enumerate(step.parts))
    return result


def _count(test: Node, like: Node) -> Node:
    return as_real(COUNT(test, group_size=like.group_size))


def arguments_of(node: Node) -> str:
    return ", ".join(f"{{{i}}}" for i in range(len(node.parts)))


def _verb(
    name: str,
    derivative: Derivative | None,
    cost: Cost = ONE_INSTRUCTION,
    *,
    kind: Callable[[Node], Kind | None] = lambda node: None,
    bounds: Callable[[Node], Bounds | None] = lambda node: None,
    text: Callable[[Node], str] = arguments_of,
    is_continuous: bool = True,
    **more: Any,
) -> Op:
    """`bounds` gives the range of a result that is an integer."""

    def type(node: Node) -> Type:
        usual = promoted(node, kind(node))
        extent = Extent.element if node.group_size else Extent.row
        return Type(extent, usual.kind, bounds(node) if usual.kind is Kind.integer else None, usual.is_wide)

    return Op(name, text, derivative, cost, type, Form.verb, is_continuous=is_continuous, **more)


def state_of(verb: Node) -> tuple[int, int]:
    """The size and the alignment of a verb's state, counted in f32s. An i64 takes 2, and an i128 takes 4."""
    is_wide = any(part.type.is_wide or part.kind is not Kind.real for part in verb.parts)
    first = verb.parts[0].bounds
    width = 4 if first is not None and first.type == "i128" else 1 + is_wide
    count = verb.op.state if isinstance(verb.op.state, int) else verb.op.state(verb)
    return count * width, max(width, 2 if verb.op.has_column else 1)  # A column may be an i64.


def wrapping(terms: Bounds | None) -> Bounds | None:
    """The bounds of a sum or a product of such integers."""
    return terms and (U64 if terms.is_uint64 else I64)


def _like_its_operand(node: Node) -> Bounds | None:
    return (bounds := node.parts[0].bounds) and bounds.of_its_type()


# Folds


def _bounds_of_sum(node: Node) -> Bounds | None:
    return COLUMN if node.parts[0].kind is Kind.boolean else wrapping(node.parts[0].bounds)


def _bounds_of_product(node: Node) -> Bounds | None:
    return (bounds := node.parts[0].bounds) and (bounds.of_its_type() if bounds.type == "u64" else I64)


def _of_product(g: Node, y: Node, x: Node) -> Sequence[Share]:
    """Each element's slope is the product of the others, which y / x would not give beside a zero.

    `lone` is the sum of the zeros. Its value is 0, but it makes the second derivative right.
    """
    is_zero = EQUAL(x, 0)
    zeros, lone = _count(is_zero, y), total(WHERE(is_zero, x, 0.0), y.group_size)
    factors = WHERE(is_zero, 1.0, x)
    others = WHERE(is_zero, zeros - 1, zeros)
    of_zeros = WHERE(EQUAL(others, 0), 1.0, WHERE(EQUAL(others, 1), WHERE(is_zero, lone - x, lone), 0.0))
    return (g * (y.with_parts([factors]) / factors * of_zeros),)


def _ties(g: Node, extreme: Node, x: Node) -> Only:
    """The elements that tie for the extreme share its gradient evenly, and so do a row's NaNs."""
    ties = OR(EQUAL(x, extreme), ISNAN(x))
    return Only(ties, g / _count(ties, extreme))


def _of_extreme(g: Node, y: Node, x: Node) -> Sequence[Share]:
    return (_ties(g, y, x),)


def _of_mean(g: Node, y: Node, x: Node) -> Sequence[Share]:
    return (g / total(ONE, y.group_size),)


def _integer(node: Node) -> Kind:
    return Kind.integer


@dataclass(frozen=True)
class Combine:
    """The attribute of a fold: the two arguments of the user's function, and its result."""

    a: Node
    b: Node
    result: Node


def _text_of_fold(node: Node) -> str:
    type = "i64" if node.attribute.a.kind is Kind.integer else "Real"
    return f"{{0}}, {{1}}, []({type} a, {type} b) {{{{ return {type}({inline(node.attribute.result)}); }}}}"


def _code_of_fold(node: Node) -> str:
    a, b, result = node.attribute.a, node.attribute.b, node.attribute.result
    steps = [step for step in in_order([result]) if step not in (a, b)]
    return "{0}, {1}, " + as_lambda(steps, [a, b], result, a.bounds.type if a.bounds else "Real")


SUM = _verb("sum", lambda g, y, x: (g,), bounds=_bounds_of_sum)
# The attribute is the bounds of a sum of integers.
DOT = _verb("dot", lambda g, y, a, b: (g * b, g * a), bounds=lambda node: node.attribute)
MEAN = _verb("mean", _of_mean)
PRODUCT = _verb("product", _of_product, bounds=_bounds_of_product)
COUNT = _verb("count", None, kind=_integer, bounds=lambda node: COLUMN)
MAX = _verb("max", _of_extreme, bounds=_like_its_operand)
MIN = _verb("min", _of_extreme, bounds=_like_its_operand)
FOLD = _verb(
    "fold",
    None,
    Cost(4),
    bounds=_like_its_operand,
    text=_text_of_fold,
    code=_code_of_fold,
    is_continuous=False,
)
OVER_GROUPS = frozenset([SUM, MEAN, PRODUCT, COUNT, MAX, MIN, FOLD])


# Positions

ARGMAX, ARGMIN = (
    _verb(name, None, Cost(3), kind=_integer, bounds=lambda node: COLUMN, state=4, has_column=True)
    for name in ("argmax", "argmin")
)
AT = _verb(
    "at",
    lambda g, y, x, index: (Only(EQUAL(COL, index), g), None),
    Cost(2),
    kind=lambda node: max(node.parts[0].kind, Kind.integer),
    bounds=_like_its_operand,
)


def member(
    name: str,
    text: str | Callable[[Node], str],
    derivative: Derivative | None,
    by_element: Cost | None = None,
) -> Op:
    """A member that gives a value by element has a cost `by_element`."""

    def type(node: Node) -> Type:
        return replace(promoted(node), extent=Extent.row if by_element is None else Extent.element)

    return Op(name, text, derivative, by_element or ONE_INSTRUCTION, type, Form.member, is_continuous=True)


# Moments


def _of_variance(g: Node, y: Node, x: Node, correction: Node) -> Sequence[Share]:
    freedom = MAXIMUM(as_real(COLS) - correction, 0.0)
    return g * 2 / freedom * CENTRED(y.parts[0]), g * y / freedom


MOMENTS = _verb("moments", None, Cost(4), state=4)
VARIANCE = member("variance", "{0}.variance({1})", _of_variance)
CENTRED = member("centred", "{0}.centred()", lambda g, y, x: (g - total(g) / as_real(COLS),), Cost(2))


# Exponentials. A logit of -inf has a probability of 0, and gets no gradient.


def _weighted(member: Node, factor: Node) -> Only:
    """The softmax times `factor`."""
    sums = member.parts[0]
    return Only(NOT_EQUAL(sums.parts[0], -math.inf), SOFTMAX(sums) * factor)


def _of_logits(shares: Callable[[Node, Node, Node], Share]) -> Derivative:
    """For a member that does not depend on the values whose means are taken."""
    return lambda g, y, x, *others: (shares(g, y, x), *[None] * len(others))


def _of_softmax(g: Node, y: Node, x: Node) -> Share:
    return _weighted(y, g - total(WHERE(*_weighted(y, g), 0.0)))


def _of_log_softmax(g: Node, y: Node, x: Node) -> Share:
    is_finite, pull = _weighted(y, total(g))
    return Only(is_finite, g - pull)


def _of_log_sum(g: Node, y: Node, x: Node) -> Share:
    return WHERE(*_weighted(y, g), 0.0) - WHERE(*_ties(g, PEAK(y.parts[0]), x), 0.0)


def _of_weighted_mean(g: Node, y: Node, x: Node, *values: Node) -> Sequence[Share]:
    own = [_weighted(y, g) if i == y.attribute else None for i in range(len(values))]
    return _weighted(y, g * (values[y.attribute] - y)), *own


EXPONENTIALS = _verb(
    "exponentials", None, Cost(8, 1), kind=lambda node: Kind.real, state=lambda node: 1 + len(node.parts)
)
PEAK = member("peak", "{0}.max()", _of_logits(_ties))
LOGSUMEXP = member("logsumexp", "{0}.logSumExp()", _of_logits(lambda g, y, x: _weighted(y, g)))
LOG_SUM = member("log_sum", "{0}.logSum()", _of_logits(_of_log_sum))
# The attribute says which of the values after the logits it is the mean of.
WEIGHTED_MEAN = member("weighted_mean", lambda node: f"{{0}}.mean({node.attribute})", _of_weighted_mean)
SOFTMAX = member("softmax", "{0}.probabilities()", _of_logits(_of_softmax), Cost(5, 1))
LOG_SOFTMAX = member("log_softmax", "{0}.logProbabilities()", _of_logits(_of_log_softmax), Cost(2))
WITH_MEMBERS = frozenset([MOMENTS, EXPONENTIALS])
LOGARITHMS = frozenset([LOGSUMEXP, LOG_SUM, LOG_SOFTMAX])
