"""Counts a body's instructions and live values for the schedule, and keeps costly values between sweeps.

A value by element is computed again in each sweep that uses it. For `layer_norm(dropout(x) + residual)`, both
the sweep for the moments and the one that stores would compute that sum. If a held row keeps it instead, it
takes the registers that the two 16-bit inputs took.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ._graph import INPUT, Extent, Form, Kind, Node, above, depths, in_order, rewritten
from ._opcodes.words import KEEP, ONCE_IN_GROUPS
from ._precision import varying_values

# A multiprocessor issues 8 ordinary instructions in the time of one special function.
_SPECIAL_SLOTS = 8
# A member by row, such as a logsumexp, finishes its verb with a logarithm or a division.
_MEMBER_BY_ROW = 12
# A step on values by group is computed once for a vector of about this many elements.
_SHARING_ELEMENTS = 8
# Keeping values must save this many instructions for each element, and this many for each byte that it adds.
_LEAST_SAVING = 4
_SAVING_FOR_A_BYTE = 4
_MOST_KEPT = 2
_MOST_COUNTED = 1 << 20  # The most that a spec takes.
# The search takes quadratic time, and a body of more Nodes than this is called out of line anyway.
_MOST_SEARCHED = 400


class BodyCost(NamedTuple):
    """The fields of C++'s `BodyCost`."""

    per_element: int
    per_row: int
    live_bytes: int


def _stays(node: Node) -> bool:
    """Whether a held row computes this value by element only once."""
    return node.op.form is Form.value or node.group_size > 0


def _sweeps(roots: Sequence[Node]) -> list[set[Node]]:
    """The verbs and the values by element that each sweep of a held row evaluates or reads, in order."""
    verbs: dict[int, list[Node]] = defaultdict(list)
    for node, depth in depths(in_order(roots)).items():
        if node.is_stage:
            verbs[depth].append(node)
    stored = [root for root in roots if root.extent is Extent.element]
    sweeps: list[set[Node]] = []
    held: set[Node] = set()
    for waiting in [*(verbs[depth] for depth in sorted(verbs)), stored]:
        sweeps.append(seen := set())
        while waiting:
            if (node := waiting.pop()) not in seen:
                seen.add(node)
                waiting += [x for x in node.operands if x.extent is Extent.element and node not in held]
        held |= set(filter(_stays, seen))
    return sweeps


def cost_of(roots: Sequence[Node], sizes: Mapping[Node, int], real_bytes: int) -> BodyCost:
    """`sizes` has the bytes of an element of each input by element."""
    nodes, sweeps = in_order(roots), _sweeps(roots)
    varying = varying_values(nodes)
    instructions = special = 0.0
    live_bytes = 0
    earlier: set[Node] = set()
    for i, sweep in enumerate(sweeps):
        for node in sweep:
            if node.op is INPUT:
                instructions += 1  # It is widened, or it is the column.
            elif node not in earlier:
                share = 1 if node in varying or node.op.form is Form.verb else 1 / _SHARING_ELEMENTS
                instructions += share * node.op.cost.instructions
                special += share * node.op.cost.special
        later = set().union(*sweeps[i + 1 :])
        earlier |= {node for node in sweep if _stays(node) and node.op is not INPUT}
        kept = sum(real_bytes for node in earlier & later if node in varying)
        live_bytes = max(live_bytes, kept + sum(size for node, size in sizes.items() if node in later))
    by_row = [node for node in nodes if node.extent is Extent.row and not node.is_stage]
    counts = (
        round(
            max(instructions + sum(x.extent is Extent.element for x in roots), _SPECIAL_SLOTS * special, 1)
        ),
        sum(_MEMBER_BY_ROW if node.op.form is Form.member else node.op.cost.instructions for node in by_row),
        max(live_bytes - sum(sizes.values()), 0),
    )
    return BodyCost(*(min(count, _MOST_COUNTED) for count in counts))


def with_group_operands_kept(roots: Sequence[Node]) -> list[Node]:
    """Keeps a costly value that both a group's fold and a later step need, as y in `y / in_groups(max, y)`.

    The two are in one sweep, but in different regions, and the compiler does not merge special functions.
    """
    nodes = in_order(roots)
    ends = {node for node in nodes if not node.is_step or node.extent is not Extent.element}
    folded = set(in_order([x for node in nodes if node.group_size for x in node.parts], ends)) - ends
    costly = above([node for node in nodes if node in folded], lambda node: node.op.cost.special)
    later = {*roots, *(x for node in nodes if node not in folded and not node.group_size for x in node.parts)}
    kept = {node for node in costly & later & varying_values(nodes) if node.kind is Kind.real}
    kept = kept if len(kept) <= _MOST_KEPT else set()
    return rewritten(roots, lambda node, original: KEEP(node) if original in kept else None)


def with_groups_shared(roots: Sequence[Node]) -> list[Node]:
    """Computes the steps on a group's values, such as a scale and its reciprocal, once for the group."""
    nodes = in_order(roots)
    varying = varying_values(nodes)
    used = {*roots, *(part for node in nodes if node in varying or not node.is_step for part in node.parts)}
    shared = {node for node in used - varying if node.is_step and node.extent is Extent.element}
    return rewritten(roots, lambda node, original: ONCE_IN_GROUPS(node) if original in shared else None)


def with_values_kept(roots: Sequence[Node], sizes: Mapping[Node, int], real_bytes: int) -> list[Node]:
    """Keeps the values that several sweeps compute, if that saves enough instructions for the registers."""

    def price(candidate: Sequence[Node]) -> int:
        cost = cost_of(candidate, sizes, real_bytes)
        return cost.per_element + _SAVING_FOR_A_BYTE * cost.live_bytes

    def keeping(kept: Node) -> list[Node]:
        return rewritten(roots, lambda node, original: KEEP(node) if original is kept else None)

    for _ in range(_MOST_KEPT if len(in_order(roots)) <= _MOST_SEARCHED else 0):
        sweeps = _sweeps(roots)
        steps = [node for node in in_order(roots) if node.is_step and node.kind is Kind.real]
        shared = [node for node in steps if sum(node in sweep for sweep in sweeps) > 1]
        best = min(map(keeping, shared), key=price, default=None)
        if best is None or price(best) > price(roots) - _LEAST_SAVING:
            break
        roots = best
    return list(roots)
