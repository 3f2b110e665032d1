"""Chooses which of a Piece's values its kernel stores, and where in the graph the kernel runs.

Inductor still has every node of the Piece, and computes any that the kernel does not store. So a value that
the rest of the graph needs is stored only if that moves fewer bytes. For example, the rest of a cross-entropy
gathers one log-probability from each row. The kernel stores each row's maximum and sum, and Inductor's gather
reads one logit.
"""

import functools
import math
from dataclasses import dataclass

from torch.fx import Node

from . import nodes
from .frame import axes_in
from .nodes import bytes_of
from .pieces import Extent, Left, Order, Piece, Use, frame_for, grown

_MOST_ARRAYS = 24


@dataclass(frozen=True)
class Fusion:
    """A Piece that is ready to replace its nodes. It has only the steps that its results need."""

    piece: Piece
    results: list[Use]
    # The nodes that the Piece grew over, of which Inductor keeps those that it still needs.
    members: list[Node]
    # The kernel runs just before this node.
    place: Node
    # The inputs that nothing else reads, once the kernel has replaced its nodes.
    private: set[Node]


class _Bar(Exception):
    """The Piece must grow again without this node."""

    def __init__(self, node: Node) -> None:
        self.node = node


def under(piece: Piece, roots: list[Use]) -> list[Use]:
    """The roots and all that they are computed from, in the Piece's order."""
    found = set(roots)
    for use in reversed(piece.steps):
        if use in found:
            found.update(piece.steps[use].uses)
    return [use for use in piece.steps if use in found]


def _can_store(piece: Piece, use: Use) -> bool:
    extent = piece.steps[use].extent
    if nodes.is_view(use.node):
        return False  # The kernel stores the view's base, which keeps the strides that the graph expects.
    if extent is Extent.row:
        return sorted(axes_in(use.placement)) == list(piece.frame.rows)
    return extent is Extent.column or (extent is Extent.element and piece.is_whole(use))


def _needed_early(piece: Piece, outside: dict[Node, list[Node]]) -> set[Node]:
    """The members that the graph needs before the kernel can run. Inductor must compute those."""
    position, members = piece.order.position, piece.members
    last = max(piece.inputs, key=lambda use: position[use.node])
    inputs = {use.node for use in piece.inputs}
    early = set()
    for node, use in members.items():
        users = [user for user in outside[node] if piece.order.of_user(user) <= position[last.node]]
        if not users and node not in inputs:
            continue
        below = under(piece, [use])
        if any(piece.steps[each].is_reduction for each in below):
            culprits = [piece.brought_by[last], node, piece.brought_by[use]]
            if node in inputs:
                culprits[0] = next(piece.brought_by[each] for each in piece.inputs if each.node is node)
            raise _Bar(next((each for each in culprits if each is not piece.seed), piece.seed))
        read = {each.node for each in below if piece.steps[each].text is None and piece.is_whole(each)}
        if not nodes.is_view(node) and piece.is_whole(use) and sum(map(bytes_of, read)) > 3 * bytes_of(node):
            raise _Bar(
                node
            )  # Storing it costs less than reading its operands again, as in a long residual sum.
        for each in reversed(below):
            is_computed = piece.steps[each].text is not None and not nodes.is_view(each.node)
            if is_computed and piece.is_whole(each) and nodes.is_stored(each.node):
                raise _Bar(each.node)  # It is in memory by then, so the kernel reads it.
        early |= {each.node for each in below}
    return early


def _results(piece: Piece, outside: dict[Node, list[Node]], early: set[Node]) -> list[Use]:
    members, stored = piece.members, set[Use]()

    def may_store(use: Use) -> bool:
        return members.get(use.node) == use and use.node not in early and _can_store(piece, use)

    @functools.cache
    def recomputing(use: Use) -> float:
        """The bytes that Inductor would move to compute a value from its operands."""
        step = piece.steps[use]
        return math.inf if step.is_reduction else sum(map(getting, step.uses))

    def getting(use: Use) -> float:
        if piece.steps[use].text is None or use in stored:
            return bytes_of(use.node) if nodes.is_tensor(use.node) else 0
        return min(2 * bytes_of(use.node) if may_store(use) else math.inf, recomputing(use))

    def provide(use: Use, seen: set[Use], *, is_gathered: bool) -> None:
        step = piece.steps[use]
        if step.text is None or use in stored or use in seen:
            return
        seen.add(use)
        is_cheaper = 2 * bytes_of(use.node) <= recomputing(use) and not (
            is_gathered and step.extent is Extent.element
        )
        if may_store(use) and is_cheaper:
            stored.add(use)
            recomputing.cache_clear()
        elif step.is_reduction:
            raise _Bar(use.node)
        else:
            for each in step.uses:
                provide(each, seen, is_gathered=is_gathered)

    def is_read_from_memory(node: Node) -> bool:
        readers = [reader for reader in nodes.readers_of(node) if reader not in members]
        return any(nodes.reads_memory(each) or nodes.pads_for_products(each) for each in readers)

    stored.update(use for node, use in members.items() if may_store(use) and is_read_from_memory(node))
    for node, use in reversed(members.items()):
        if outside[node] and node not in early:
            provide(use, set(), is_gathered=all(nodes.name_of(user) == "gather" for user in outside[node]))
    return [use for use in piece.steps if use in stored]


def _fusion(piece: Piece) -> Fusion:
    members, order = piece.members, piece.order
    if not piece.inputs:
        raise Left("it reads no tensor")
    outside = {node: [user for user in nodes.users_of(node) if user not in members] for node in members}
    early = _needed_early(piece, outside)
    results = _results(piece, outside, early)
    needed = under(piece, results)
    if sum(piece.steps[use].text is None for use in needed) + len(results) > _MOST_ARRAYS:
        raise _Bar(next(reversed(piece.brought_by.values())))
    users = [nodes.maker_of(user) for node in members if node not in early for user in outside[node]]
    after_all = max(members, key=order.position.__getitem__).next
    place = min([*users, after_all], key=order.position.__getitem__)
    stored = {use.node for use in results}

    @functools.cache
    def is_read(node: Node) -> bool:
        return any(x not in members or (x not in stored and is_read(x)) for x in nodes.users_of(node))

    piece.steps = {use: piece.steps[use] for use in needed}
    return Fusion(
        piece, results, list(members), place, {use.node for use in piece.inputs if not is_read(use.node)}
    )


def fusion_for(seed: Node, order: Order) -> Fusion:
    frame, barred = frame_for(seed), set[Node]()
    while seed not in barred:
        piece = grown(seed, frame, order, barred)
        try:
            return _fusion(piece)
        except _Bar as bar:
            frame = piece.frame
            barred.add(seed if bar.node in barred else bar.node)
    raise Left("its operands and its users do not fit one kernel")
