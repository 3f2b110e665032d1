"""Chooses the values by row that a forward pass saves for its backward pass.

Each verb of a backward pass is a sweep over the row. A verb that reads no incoming gradient can run in the
forward pass instead, which usually has it anyway, and be stored as one number for each row. For a
cross-entropy, the saved values are the maximum and its probability. The backward pass is then
g * (exp(x - max) * probability - (col == target)), which has no verb, and reads the logits once.
"""

from collections.abc import Collection, Sequence

from .._graph import Extent, Form, Kind, Node, above, depths, in_order
from .._opcodes import steps, verbs


def _is_result_of_verb(node: Node) -> bool:
    """Whether this is a float by row that comes straight from a verb."""
    if node.kind is not Kind.real or node.extent is not Extent.row:
        return False
    if node.op is steps.CONVERT:
        return node.parts[0].is_stage
    return node.op.form is Form.member or (node.is_stage and node.op not in verbs.WITH_MEMBERS)


def _unrepeatable(nodes: Sequence[Node]) -> set[Node]:
    """The extremes in which a backward pass might find no tie.

    It looks for the elements that equal the extreme. If those come from a verb that it runs again, under
    another schedule, their last bits may differ from the forward pass's.
    """
    after_verbs = above(nodes, lambda node: node.op.form is Form.verb or node.op.is_scan)
    compared = {part for node in nodes if node.op is steps.EQUAL for part in node.parts}
    return {node for node in compared if _is_result_of_verb(node) and node.operands[0] in after_verbs}


def worth_saving(gradients: Sequence[Node], later: Collection[Node], stages: int) -> list[Node]:
    """The values that `gradients` need, and that a forward pass can compute within its `stages`.

    The forward pass does not have the inputs in `later`. The members by element must be spelt out.
    """
    nodes = in_order(gradients)
    unknown, depth = above(nodes, {*later, *_unrepeatable(nodes)}.__contains__), depths(nodes)
    known = {
        node for node in nodes if node not in unknown and depth[node] <= stages and _is_result_of_verb(node)
    }
    return [node for node in in_order(gradients, known) if node in known]


def compared_with(saved: Sequence[Node]) -> list[Node]:
    """The values by element whose maximum or minimum is saved.

    A backward pass must compute them just as the forward pass did, since x - max(x) must be 0 at the maximum
    however large x is.
    """
    return [node.operands[0] for node in saved if node.op in (verbs.MAX, verbs.MIN, verbs.PEAK)]
