"""Gathers scalar steps into regions, and prints each region as one `map` of straight-line code.

In the row language, each operator on values by element makes a new type that holds copies of its operands. A
hash that uses its state twice in each round would double that type with each round. In a region, the state is
a local variable:

    map([](auto t0) { const auto t1 = t0 * t0; return t1 + t1; }, row.in_x)
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from .._core import ArgumentError
from ._graph import Extent, Node, in_order
from ._lambdas import as_lambda

# These limits bound the compile time. The compiler expands a value by element in full at each of its uses.
_MOST_TERMS = 400
_MOST_EVALUATED_STEPS = 50_000
_MOST_ARGUMENTS = 32


def _shared_ends(nodes: Sequence[Node], roots: Sequence[Node], constants: Collection[Node]) -> set[Node]:
    """The numbers and values by row that are computed once and then passed to regions.

    Such a value is a result, or is used by a verb, by a step by element, or by more than one region.
    """
    users: dict[Node, set[Node | None]] = defaultdict(set, {root: {None} for root in roots})
    ends = set()
    for node in reversed(nodes):
        region: Node | None = None
        if node.scalar is not None and node.extent is not Extent.element:
            region = next(iter(users[node]))
            if region is None or len(users[node]) > 1:
                region = node
                if node not in constants:
                    ends.add(node)
        for part in node.parts:
            users[part].add(region)
    return ends


def _ends(nodes: Sequence[Node], roots: Sequence[Node]) -> set[Node]:
    """The Nodes that regions take as arguments. A step by element is repeated in each region that uses it."""
    constants: set[Node] = set()
    for node in nodes:
        if node.scalar is not None and all(part in constants for part in node.parts):
            constants.add(node)
    ends = _shared_ends(nodes, roots, constants) | {node for node in nodes if node.scalar is None}
    arguments: dict[Node, set[Node]] = {}
    for node in nodes:
        if node.scalar is None:
            continue
        while True:
            taken = {part: {part} if part in ends else arguments[part] for part in node.parts}
            arguments[node] = set().union(*taken.values())
            if len(arguments[node]) <= _MOST_ARGUMENTS:
                break
            ends.add(max(taken, key=lambda part: len(taken[part])))
    return ends


def _with_combine(fold: Node) -> str:
    """A fold's text, with straight-line code in place of the expression that was traced."""
    assert fold.combine is not None
    a, b, result, type = fold.combine
    steps = [node for node in in_order([result]) if node not in (a, b)]
    start, end = fold.text.index("[]("), fold.text.rindex("}}") + 2
    return fold.text[:start] + as_lambda(steps, [a, b], result, type) + fold.text[end:]


def _check_terms(roots: list[Node]) -> None:
    terms: dict[Node, int] = {}
    for node in in_order(roots):
        own = 1 + sum(terms[part] for part in node.parts)
        # A value by row is plain numbers, but the results of these two verbs hold their operands.
        terms[node] = own if node.extent is Extent.element or node.verb in ("moments", "exponentials") else 1
        if own > _MOST_TERMS and (node.extent is Extent.element or node.verb):
            raise ArgumentError(
                f"an expression by element has more than {_MOST_TERMS} terms. A softmax, log_softmax, "
                "centred or in_groups brings all the terms of its operand, each time that it is used"
            )


def as_regions(roots: list[Node]) -> list[Node]:
    """Returns the roots of an equivalent graph of operands, verbs, their members, literals and regions."""
    nodes = in_order(roots)
    ends = _ends(nodes, roots)
    needed = {*roots, *ends, *(part for node in nodes if node.scalar is None for part in node.parts)}
    own: dict[Node, Node] = {}
    evaluated = 0
    for node in nodes:
        if node not in needed:
            continue
        if node.scalar is None or not node.parts:
            text = _with_combine(node) if node.combine else node.text
            own[node] = replace(node, text=text, parts=tuple(own[part] for part in node.parts))
            continue
        region = in_order([node], ends)
        arguments = [each for each in region if each in ends and each is not node]
        steps = [each for each in region if each not in ends or each is node]
        if (evaluated := evaluated + len(steps)) > _MOST_EVALUATED_STEPS:
            raise ArgumentError(
                f"the function evaluates more than {_MOST_EVALUATED_STEPS} steps, where a step by element "
                "counts once for each verb or result that needs it"
            )
        places = "".join(f", {{{i}}}" for i in range(len(arguments)))
        text = f"map({as_lambda(steps, arguments, node)}{places})"
        own[node] = replace(node, text=text, parts=tuple(own[each] for each in arguments), is_operator=False)
    found = [own[root] for root in roots]
    _check_terms(found)
    return found
