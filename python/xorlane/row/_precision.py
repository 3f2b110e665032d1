"""Picks each float step's cheapest form whose error the results do not show.

A walk from the results down finds what each Node's users need of it. A result of 16 bits hides an error of a
few f32 ulps, so the steps under it may use the GPU's approximate instructions. A comparison or a rounding
hides none: floor(x / 3) must be 1 for x = 3. docs/python-operations.md lists the error of each form.

Nothing here applies to a body that has an f64.
"""

import enum
import itertools
import math
from collections import Counter
from collections.abc import Collection, Sequence

from ._graph import Extent, Kind, Node, above, in_order, rewritten
from ._opcodes import lowered, steps, verbs, words
from ._opcodes.steps import as_real

_HALVES = ("float16", "bfloat16")
# These give NaN just beyond the end of their domain, as sqrt(1 - y) does if y is an ulp above 1.
_HAVE_AN_EDGE = frozenset([steps.SQRT, steps.RSQRT, steps.LOG, steps.LOG2, steps.POW])
# Smaller groups have too few elements to repay the reciprocal that they share.
_LEAST_SHARING_GROUP = 8


class _Need(enum.IntEnum):
    rough = 0
    keeps_sign = 1  # The value may be rough, but the operands of a difference under it may not.
    exact = 2


def _tests_for_special(node: Node) -> bool:
    """Whether a step only asks if a value is NaN or infinite, which no small error changes."""
    is_for_infinity = node.op in steps.COMPARISONS and any(abs(x.number or 0) == math.inf for x in node.parts)
    return is_for_infinity or node.op is steps.ISNAN


def _sees_small_errors(node: Node) -> bool:
    """Whether a step can jump when an operand moves by an ulp."""
    return not (node.op.is_continuous or (node.op is steps.CAST and node.attribute == "float32"))


def _needs(nodes: Sequence[Node], results: Sequence[tuple[Node, str]]) -> dict[Node, _Need]:
    needs = dict.fromkeys(nodes, _Need.rough)
    needs |= {node: _Need.exact for node, dtype in results if dtype not in _HALVES}
    for node in itertools.filterfalse(_tests_for_special, reversed(nodes)):
        need = needs[node]
        # An extreme is subtracted from elements, or compared with them, perhaps in a backward pass.
        finds_extreme = node.is_stage and node.op in (verbs.EXPONENTIALS, verbs.MAX, verbs.MIN)
        is_difference = need is _Need.keeps_sign and node.op in (steps.SUBTRACT, steps.NEGATE)
        if _sees_small_errors(node) or is_difference or node.op is steps.LOG1P or finds_extreme:
            need = _Need.exact
        elif node.op in _HAVE_AN_EDGE:
            need = max(need, _Need.keeps_sign)
        for part in node.parts:
            needs[part] = max(needs[part], need)
    return needs


def _quotient(a: Node, b: Node, *, corrects: bool, is_rough: bool = False) -> Node:
    """a / b by the reciprocal of b, which many elements share. First a power of two scales both, so that the
    reciprocal of a tiny or a huge b is in range.
    """
    a, b = as_real(a), as_real(b)
    literal = b.parts[0].number if b.op is steps.CONVERT else b.number
    if literal is not None and abs(math.frexp(literal)[0]) == 0.5:
        return a / b  # The C++ compiler multiplies by a power of two's reciprocal.
    if literal is None or not 2**-20 < abs(literal) < 2**20:
        unit = lowered.UNIT_FOR(b)
        a, b = a * unit, b * unit
    inverse = lowered.RECIPROCAL(b) if is_rough and literal is None else 1 / b
    return lowered.CORRECTED_QUOTIENT(a, b, inverse) if corrects else a * inverse


def _divides_elements(node: Node) -> bool:
    return node.op is steps.DIVIDE and node.kind is Kind.real and node.extent is Extent.element


def has_f64(roots: Sequence[Node]) -> bool:
    return any(node.op is steps.CAST and node.attribute == "float64" for node in in_order(roots))


def _capping(logits: Node) -> Node | None:
    """The tanh of logits that have the form c * tanh(y), with c the same for the whole row."""
    parts = [x for x in logits.parts if x.extent is Extent.element] if logits.op is steps.MULTIPLY else []
    return parts[0] if len(parts) == 1 and parts[0].op is steps.TANH else None


def divided_logits(roots: Sequence[Node]) -> set[Node]:
    """Each `logits / temperature` under a softmax that is not also compared, rounded or returned.
    Likewise the quotient and the tanh of a softcap.
    """
    nodes = in_order(roots)
    compared: set[Node] = set()  # A comparison or a rounding by element sees these, with no verb in between.
    for node in itertools.filterfalse(_tests_for_special, reversed(nodes)):
        if node.is_step and node.extent is Extent.element and (node in compared or _sees_small_errors(node)):
            compared.update(node.parts)
    seen = compared | set(roots)
    logits = {node.parts[0] for node in nodes if node.op is verbs.EXPONENTIALS} - seen
    caps = {cap for node in logits if (cap := _capping(node))} - seen
    logits |= {cap.parts[0] for cap in caps} - seen
    return caps | {x for x in logits if _divides_elements(x) and x.parts[1].extent is not Extent.element}


def tempered(roots: Sequence[Node], logits: Collection[Node]) -> list[Node]:
    """Gives those `divided_logits` their quicker forms, whatever the results' types.

    The reciprocal's error is the same for the whole row, so it acts like half an ulp of the temperature.
    """

    def rule(node: Node, original: Node) -> Node | None:
        if original not in logits:
            return None
        if node.op is steps.TANH:
            return lowered.QUICK_TANH(as_real(node.parts[0]))
        return _quotient(*node.parts, corrects=False)

    return rewritten(roots, rule)


def _fused(node: Node, is_free: Sequence[bool]) -> Node | None:
    """a * b + c as one instruction. A sum of two products stays, so that a * a - b * b is 0 for a = b."""
    products = [part.op is steps.MULTIPLY and part.kind is Kind.real for part in node.parts]
    if sum(products) != 1 or not is_free[which := products.index(True)]:
        return None
    (a, b), c = map(as_real, node.parts[which].parts), as_real(node.parts[1 - which])
    if node.op is steps.ADD:
        return steps.FMA(a, b, c)
    return steps.FMA(-a, b, c) if which else steps.FMA(a, b, -c)


def varying_values(nodes: Sequence[Node]) -> set[Node]:
    """The values that may differ between neighbouring elements, as a group's maximum does not."""
    found: set[Node] = set()
    for node in nodes:
        is_shared = found.isdisjoint(node.parts) if node.is_step else node.group_size >= _LEAST_SHARING_GROUP
        if node.extent is Extent.element and not is_shared and node.op is not words.ONCE_IN_GROUPS:
            found.add(node)
    return found


def _of_probabilities(nodes: Sequence[Node]) -> set[Node]:
    """The softmaxes, their weighted sums with weights by row, and the logarithms of those."""
    found: set[Node] = set()
    for node in nodes:
        parts = [part for part in node.parts if part.extent is Extent.element]
        mixes = (
            node.op in (steps.ADD, steps.MULTIPLY, steps.LOG, steps.LOG2)
            and parts
            and found.issuperset(parts)
        )
        if mixes or node.op in (verbs.SOFTMAX, lowered.ROOT_OF_EXP):
            found.add(node)
    return found


def cheapened(results: Sequence[tuple[Node, str]], f32_inputs: Collection[Node]) -> list[Node]:
    """`results` has each root with the name of the type that it is stored in."""
    roots = [node for node, _ in results]
    nodes = in_order(roots)
    needs = _needs(nodes, results)
    uses = Counter([*roots, *(part for node in nodes for part in node.parts)])
    varying, fine = varying_values(nodes), above(nodes, f32_inputs.__contains__)
    probabilities = _of_probabilities(nodes)

    def rule(node: Node, original: Node) -> Node | None:
        is_rough = needs[original] is not _Need.exact and node.kind is Kind.real
        if _divides_elements(node) and original in varying and original.parts[1] not in varying:
            return _quotient(*node.parts, corrects=not is_rough, is_rough=is_rough)
        # Near 1 the rough logarithm's error is absolute. Only an f32 input can lie that near and be exact,
        # and a probability has a greater error of its own.
        if node.op in (steps.LOG, steps.LOG2) and (
            (is_rough and original not in fine) or original in probabilities
        ):
            power = lowered.ROUGH_LOG2(*node.parts)
            return power * math.log(2) if node.op is steps.LOG else power
        if not is_rough:
            return None
        if node.op is steps.EXP:
            root = lowered.ROOT_OF_EXP(*node.parts)
            return root * root
        if node.op is steps.TANH:
            return lowered.QUICK_TANH(as_real(node.parts[0]))
        if node.op is steps.RSQRT:
            return lowered.ROUGH_RSQRT(*node.parts)
        if node.op is lowered.SIGMOID:
            return lowered.ROUGH_SIGMOID(*node.parts)
        if node.op in (steps.ADD, steps.SUBTRACT):
            return _fused(node, [uses[x] == 1 and needs[x] is not _Need.exact for x in original.parts])
        return None

    return rewritten(roots, rule)
