"""The passes that make a traced graph cheaper without making it less accurate. _precision.py has the rest."""

from collections.abc import Sequence

from ._graph import Extent, Form, Kind, Node, above, in_order, rewritten
from ._integers import COLUMN
from ._opcodes import lowered, steps, verbs
from ._opcodes.steps import CONVERT, Conversion, as_real

# `at` of a function becomes the function of at most this many `at`s.
_MOST_FETCHED = 4


def _sigmoid_of(node: Node) -> Node | None:
    """The x of 1 / (1 + exp(-x))."""
    if node.op is steps.DIVIDE and node.parts[0].number == 1 and (sum := node.parts[1]).op is steps.ADD:
        for one, power in (sum.parts, sum.parts[::-1]):
            if one.number == 1 and power.op is steps.EXP and power.parts[0].op is steps.NEGATE:
                return as_real(power.parts[0].parts[0])
    return None


def _times_sigmoid(node: Node) -> Node | None:
    """Writes a / (1 + exp(x)) as a * sigmoid(-x), whose derivative is not 0 * inf for a large x."""
    if node.op is steps.DIVIDE and (sum := node.parts[1]).op is steps.ADD:
        for one, power in (sum.parts, sum.parts[::-1]):
            if one.number == 1 and power.op is steps.EXP:
                return as_real(node.parts[0]) * lowered.SIGMOID(-as_real(power.parts[0]))
    return None


def recognised(roots: Sequence[Node], *, for_derivative: bool = False) -> list[Node]:
    """Replaces a formula by the function that it spells out, which has a better form or derivative.

    exp(log_softmax(x)) is differentiated as it is written, since its gradient then shares the log-softmax's
    sum.
    """

    def rule(node: Node, _: Node) -> Node | None:
        if node.op is steps.EXP and node.parts[0].op is verbs.LOG_SOFTMAX and not for_derivative:
            return verbs.SOFTMAX(*node.parts[0].parts)
        if node.op is steps.LOG and node.parts[0].op is verbs.SOFTMAX:
            return verbs.LOG_SOFTMAX(*node.parts[0].parts)
        if x := _sigmoid_of(node):
            return lowered.SIGMOID(x)
        return _times_sigmoid(node) if for_derivative else None

    return rewritten(roots, rule)


def without_last_cast(root: Node, stored_as: str) -> Node:
    """A store rounds a float to its type, so a cast to that type just before it does nothing."""
    is_idle = (
        root.op is steps.CAST and root.attribute == stored_as and root.kind is root.parts[0].kind is Kind.real
    )
    return root.parts[0] if is_idle and stored_as != "float64" else root


def spelt_out(node: Node) -> Node | None:
    """Writes a member by element as steps on its verb's operand and on members by row, with the same bits.

    For example, a log-softmax is (x - max) - log_sum.
    """
    if node.op.form is not Form.member or node.extent is not Extent.element:
        return None
    verb = node.parts[0]
    if node.op is verbs.CENTRED:
        return (verb.parts[0] - lowered.PIVOT(verb)) - lowered.MEAN_FROM_PIVOT(verb)
    distance = verb.parts[0] - verbs.PEAK(verb)
    if node.op is verbs.LOG_SOFTMAX:
        return distance - verbs.LOG_SUM(verb)
    root = lowered.ROOT_OF_EXP(distance)
    return root * lowered.PEAK_SHARE(verb) * root


def members_spelt_out(roots: Sequence[Node], *, every: bool = False) -> list[Node]:
    """Spells out the members by element, each of which would hold a copy of its whole operand in C++.

    Unless `every` is set, the softmax of a verb that gives no logarithm stays, because it reuses the verb's
    exponentials where they fit in registers. It stays only if it has no other beneath it, so that the copies
    cannot multiply.
    """
    nodes = in_order(roots)
    needs_steps = {node.parts[0] for node in nodes if node.op in verbs.LOGARITHMS}
    needs_steps |= above(nodes, lambda node: node.op is verbs.SOFTMAX or node.group_size)

    def rule(node: Node, original: Node) -> Node | None:
        stays = node.op is verbs.SOFTMAX and not every and original.parts[0] not in needs_steps
        return None if stays else spelt_out(node)

    return rewritten(roots, rule)


def _element_at(leaf: Node, index: Node, inside: Node) -> Node:
    """A value by element at an index, in the type that the steps above it expect."""
    if (written := spelt_out(leaf)) and (found := _function_at(written, index)):
        return found
    found = steps.WHERE(inside, index, 0) if leaf is verbs.COL else verbs.AT(leaf, index)
    if leaf.bounds is None:
        return found
    type = "bool" if leaf.kind is Kind.boolean else leaf.bounds.type
    return CONVERT(found, attribute=Conversion(type + "({0})", leaf.kind, leaf.bounds))


def _function_at(x: Node, index: Node) -> Node | None:
    """`at(x, index)` as steps by row, or None if x is made of too many values by element."""
    ends = {node for node in in_order([x]) if not node.is_step or node.extent is not Extent.element}
    nodes = [node for node in in_order([x], ends) if node.extent is Extent.element]
    if sum(node in ends for node in nodes) > _MOST_FETCHED:
        return None
    inside = steps.AND(steps.GREATER_OR_EQUAL(index, 0), steps.LESS(index, verbs.COLS))
    own: dict[Node, Node] = {}
    for node in nodes:
        parts = [own.get(part, part) for part in node.parts]
        if node in ends:
            own[node] = _element_at(node, index, inside)
        else:
            own[node] = parts[0] if node.op is verbs.REPEAT else node.with_parts(parts)
    return steps.WHERE(inside, own[x], 0.0)


def fetching(roots: Sequence[Node]) -> list[Node]:
    """Turns `at(f(x), i)` into `f(at(x, i))`. One thread fetches an input's element from memory, whereas any
    other value is computed for every column, and each column is compared with the index.
    """

    def rule(node: Node, _: Node) -> Node | None:
        if node.op is verbs.AT and node.kind is Kind.real and (x := node.parts[0]).op.form is not Form.value:
            return None if x.group_size else _function_at(*node.parts)
        return None

    return rewritten(roots, rule)


def narrow_comparisons(roots: Sequence[Node]) -> list[Node]:
    """Compares `row.col` with a 64-bit index by row in 32 bits, once the index is clamped for the row."""

    def narrowed(index: Node) -> Node:
        if index.extent is Extent.element or index.bounds is None or index.bounds.type == COLUMN.type:
            return index
        return steps.CLAMP(index, -1, verbs.COLS)

    def rule(node: Node, _: Node) -> Node | None:
        is_test = node.op in steps.COMPARISONS and verbs.COL in node.parts
        return node.with_parts(map(narrowed, node.parts)) if is_test else None

    return rewritten(roots, rule)
