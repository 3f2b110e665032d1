"""Gathers scalar steps into regions, and prints each region as one `map` of straight-line code.

In the row language, each operator on values by element makes a new type that holds copies of its operands. A
hash that uses its state twice in each round would double that type with each round. In a region, the state is
a local variable:

    map([](auto t0) { const auto t1 = t0 * t0; return t1 + t1; }, row.in_x)
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

from .._core import ArgumentError
from ._graph import Extent, Form, Node, Op, in_order
from ._lambdas import as_lambda

# These limits bound the compile time.
_MOST_EVALUATED_STEPS = 50_000
_MOST_ARGUMENTS = 32

# The attribute is the region's text and type, and the parts are its arguments.
REGION = Op("region", lambda node: node.attribute[0], type=lambda node: node.attribute[1], form=Form.value)


def _shared_ends(nodes: Sequence[Node], roots: Sequence[Node], constants: Collection[Node]) -> set[Node]:
    """The numbers and values by row that are computed once and then passed to regions.

    Such a value is a result, or is used by a verb, by a step by element, or by more than one region.
    """
    users: dict[Node, set[Node | None]] = defaultdict(set, {root: {None} for root in roots})
    ends = set()
    for node in reversed(nodes):
        region: Node | None = None
        if node.is_step and node.extent is not Extent.element:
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
        if node.is_step and all(part in constants for part in node.parts):
            constants.add(node)
    ends = _shared_ends(nodes, roots, constants) | {node for node in nodes if not node.is_step}
    arguments: dict[Node, set[Node]] = {}
    for node in nodes:
        if not node.is_step:
            continue
        while True:
            taken = {part: {part} if part in ends else arguments[part] for part in node.parts}
            arguments[node] = set().union(*taken.values())
            if len(arguments[node]) <= _MOST_ARGUMENTS:
                break
            ends.add(max(taken, key=lambda part: len(taken[part])))
    return ends


def as_regions(roots: list[Node]) -> list[Node]:
    """Returns the roots of an equivalent graph of operands, verbs, their members, literals and regions."""
    nodes = in_order(roots)
    ends = _ends(nodes, roots)
    needed = {*roots, *ends, *(part for node in nodes if not node.is_step for part in node.parts)}
    own: dict[Node, Node] = {}
    evaluated = 0
    for node in nodes:
        if node not in needed:
            continue
        if not node.is_step or not node.parts:
            own[node] = node.with_parts(own[part] for part in node.parts)
            continue
        region = [*in_order(node.parts, ends), node]
        arguments = [each for each in region if each in ends and each is not node]
        steps = [each for each in region if each not in ends or each is node]
        if (evaluated := evaluated + len(steps)) > _MOST_EVALUATED_STEPS:
            raise ArgumentError(
                f"the function evaluates more than {_MOST_EVALUATED_STEPS} steps, where a step by element "
                "counts once for each verb or result that needs it"
            )
        places = "".join(f", {{{i}}}" for i in range(len(arguments)))
        text = f"map({as_lambda(steps, arguments, node)}{places})"
        own[node] = REGION(*(own[each] for each in arguments), attribute=(text, node.type))
    return [own[root] for root in roots]
