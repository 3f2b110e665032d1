"""Decides whether a Fusion is worth taking, by the bytes that it and Inductor's kernels would move.

Both read each input and write each result once. They differ in what they read again:

- Inductor keeps a row of up to 1024 contiguous elements in registers, or of 64 others. It reads a longer row
  again for each reduction that depends on another, but for a softmax's sum, and to store elements that depend
  on the last. That is free for up to 8192 elements that it only multiplies and adds, because the row is still
  in the cache. A sum across rows, the exchange of a row's halves, and a store of 8-bit floats each read their
  inputs again. Its kernels for rows of over 16,384 elements count a quarter more: none in bench/recorded.csv
  is within that of xorlane's.
- xorlane keeps a row of up to 256 KiB in registers. It reads a longer one once for each stage, where a
  softmax is one stage, and again to store elements.
- Nothing is fused across xorlane's kernel. A tensor that goes in or out, and that Inductor would not have
  stored, is written and read once more. An input that it would have stored in passing is read once more.

A kernel counts as 4 MiB, which a GPU moves in about the time of a launch. The Fusion must save
16 MiB, since a call of an op from Python also takes longer than Inductor's own launch.
"""

import re
from collections.abc import Container, Iterable
from typing import NamedTuple

from torch.fx import Node

from . import nodes, terms
from .nodes import bytes_of
from .pieces import Extent, Left, Piece, Use
from .results import Fusion
from .table import EXP, FLOAT8, SUBTRACT
from .translate import Translation, axes_in_memory

_KERNEL_BYTES = 4 << 20
LEAST_SAVING = 16 << 20
_LONG_ROW = 16384
INDUCTOR_HOLDS, _INDUCTOR_HOLDS_STRIDED = 1024, 64
_INDUCTOR_CACHES = 8192
_COSTLY = re.compile(r"row\.(atan|cos|erf|exp|log|sigmoid|sin|tanh)")
_HELD_BYTES, _HELD_STRIDED = 256 << 10, 1024


class Traffic(NamedTuple):
    bytes: int
    kernels: int

    @property
    def cost(self) -> int:
        return self.bytes + self.kernels * _KERNEL_BYTES

    def __str__(self) -> str:
        return f"{self.bytes / 2**20:,.1f} MiB in {self.kernels} kernel{'s' * (self.kernels != 1)}"


def _bytes(uses: Iterable[Use]) -> int:
    return sum(map(bytes_of, {use.node for use in uses if nodes.is_tensor(use.node)}))


def _read_for(piece: Piece, roots: list[Use]) -> int:
    """The bytes that a sweep reads to compute these values. Earlier reductions are already known."""
    found, waiting = set[Use](), [x for root in roots for x in piece.steps[root].uses]
    while waiting:
        if (use := waiting.pop()) not in found and not piece.steps[use].is_reduction:
            found.add(use)
            waiting += piece.steps[use].uses
    return _bytes(use for use in found if piece.steps[use].text is None)


def _is_contiguous(piece: Piece, lead: Use) -> bool:
    return axes_in_memory(lead)[-1] in piece.frame.columns


def _only_adds(piece: Piece) -> bool:
    """Whether the Piece is like an RMS norm, whose second read costs Inductor next to nothing."""
    for step in piece.steps.values():
        if step.is_reduction and step.text not in (terms.SUM, terms.MEAN, terms.SUM_OVER_ROWS):
            return False
        if step.extent is Extent.element and step.text and _COSTLY.match(step.text):
            return False
    return True


def _is_online_softmax(piece: Piece, use: Use) -> bool:
    """Whether a verb is `sum(exp(x - max(x)))`, which Inductor computes in the sweep of that maximum."""
    for text in (terms.SUM, EXP, SUBTRACT):
        if piece.steps[use].text != text:
            return False
        use = piece.steps[use].uses[-1]
    return piece.steps[use].text == terms.MAX


def under_inductor(fusion: Fusion, lead: Use) -> Traffic:
    piece, steps = fusion.piece, fusion.piece.steps
    verbs = [use for use, step in steps.items() if step.is_reduction and step.extent is Extent.row]
    sums = [use for use, step in steps.items() if step.is_reduction and step.extent is Extent.column]
    stores = [use for use in fusion.results if steps[use].extent is Extent.element]
    limit = INDUCTOR_HOLDS if _is_contiguous(piece, lead) else _INDUCTOR_HOLDS_STRIDED
    has_partners = piece.has_partners
    if limit == INDUCTOR_HOLDS and _only_adds(piece):
        limit = _INDUCTOR_CACHES
    quantises = any(nodes.value_of(use.node).dtype in FLOAT8 for use in stores)
    if piece.hint_of(piece.frame.columns) > limit:
        # A store is made in the first sweep after the reductions that it needs.
        depths = {use: steps[use].depth + (use in stores) for use in [*verbs, *stores]}
        online = {depths[use] for use in verbs if _is_online_softmax(piece, use)}
        depths = {use: depth - sum(each <= depth for each in online) for use, depth in depths.items()}
        sweeps = [[use for use in depths if depths[use] == depth] for depth in set(depths.values())]
    else:
        sweeps = [verbs, stores] if has_partners or quantises else [verbs + stores]
    read = sum(_read_for(piece, sweep) for sweep in [*sweeps, sums])
    moved = read + _bytes(fusion.results)
    if verbs and piece.hint_of(piece.frame.columns) > _LONG_ROW:
        moved += moved // 4
    return Traffic(moved, bool(verbs or stores) + has_partners + 2 * bool(sums))


def stages_of(translation: Translation) -> int:
    depths: dict[terms.Term, int] = {}
    for term in terms.in_order(translation.results):
        depths[term] = max((depths[part] for part in term.parts), default=0) + term.is_verb
    return max(depths.values())


def _would_be_fused(node: Node, piece: Piece) -> bool:
    """Whether Inductor would compute a stored input in the kernel of the reduction, and so not read it."""
    base, position = nodes.base_of(node), piece.order.position
    earlier = [x for x in nodes.readers_of(base) if position[nodes.maker_of(x)] < position[piece.seed]]
    return nodes.is_inlined(base) and not any(nodes.reads_memory(x) or nodes.reduction_of(x) for x in earlier)


def under_xorlane(fusion: Fusion, translation: Translation, *, padded: Container[Node]) -> Traffic:
    piece, steps = fusion.piece, fusion.piece.steps
    read = _bytes(piece.inputs)
    if _is_contiguous(piece, translation.tensors[0]):
        is_held = read <= _HELD_BYTES * piece.hint_of(piece.frame.rows)
    else:
        is_held = piece.hint_of(piece.frame.columns) <= _HELD_STRIDED
    extents = {steps[use].extent for use in fusion.results}
    sweeps = 1 if is_held else max(stages_of(translation) + (max(extents) > Extent.row), 1)
    # The kernel that Inductor adds for an input reads about as much as it writes.
    inputs = [use for use in translation.tensors if piece.is_whole(use)]
    made = [use for use in inputs if not nodes.is_stored(use.node)]
    apart = [use for use in inputs if use not in made and _would_be_fused(use.node, piece)]
    passed = [
        use for use in fusion.results if steps[use].extent is Extent.element and not nodes.is_stored(use.node)
    ]
    extra = 2 * _bytes(made) + _bytes(apart) + _bytes(use for use in passed if use.node not in padded)
    return Traffic(
        sweeps * read + _bytes(fusion.results) + extra, 1 + (Extent.column in extents) + bool(made or apart)
    )


def check_layouts(fusion: Fusion, translation: Translation, *, may_reorder_images: bool) -> None:
    """Leaves a kernel whose accesses would not be coalesced."""
    piece = fusion.piece
    arrays = [use for use in (*translation.tensors, *fusion.results) if piece.is_whole(use)]
    dense = [use for use in arrays if bytes_of(use.node) >= piece.hint_of(piece.frame.axes)]
    if len({axes_in_memory(use)[-1] for use in dense}) > 1:
        raise Left("its tensors are contiguous along different dims")
    if may_reorder_images and any(nodes.value_of(nodes.base_of(use.node)).ndim == 4 for use in arrays):
        raise Left("Inductor has yet to choose the layout of the images around convolutions")
