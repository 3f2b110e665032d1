"""Decides whether a Fusion is worth taking, by the bytes that it and Inductor's kernels would move.

Both read each input and write each result once. They differ in what they read again:

- Inductor keeps a row of up to 1024 contiguous elements in registers, or of 64 others. It reads a longer row
  again for each reduction that depends on another, and again to store elements. A sum across rows, and the
  exchange of a row's halves, are kernels of their own, which read their inputs again. Its kernels for rows of
  over 16,384 elements count a quarter more: none in bench/recorded.csv is within that of xorlane's.
- xorlane keeps a row of up to 256 KiB in registers. It reads a longer one once for each stage, where a
  softmax is one stage, and again to store elements.
- Nothing is fused across xorlane's kernel. A tensor that goes in or out, and that Inductor would not have
  stored, is written and read once more.

A kernel counts as 4 MiB, which a GPU moves in about the time of a launch. The Fusion must save
16 MiB, since a call of an op from Python also takes longer than Inductor's own launch.
"""

from collections.abc import Iterable
from typing import NamedTuple

from . import nodes, terms
from .nodes import bytes_of
from .pieces import Extent, Left, Piece, Use
from .results import Fusion
from .translate import Translation, axes_in_memory

_KERNEL_BYTES = 4 << 20
LEAST_SAVING = 16 << 20
_LONG_ROW = 16384
_INDUCTOR_HOLDS, _INDUCTOR_HOLDS_STRIDED = 1024, 64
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


def under_inductor(fusion: Fusion, lead: Use) -> Traffic:
    piece, steps = fusion.piece, fusion.piece.steps
    verbs = [use for use, step in steps.items() if step.is_reduction and step.extent is Extent.row]
    sums = [use for use, step in steps.items() if step.is_reduction and step.extent is Extent.column]
    stores = [use for use in fusion.results if steps[use].extent is Extent.element]
    limit = _INDUCTOR_HOLDS if _is_contiguous(piece, lead) else _INDUCTOR_HOLDS_STRIDED
    has_partners = piece.has_partners
    if piece.hint_of(piece.frame.columns) > limit:
        depths = {steps[use].depth for use in verbs}
        sweeps = [*([use for use in verbs if steps[use].depth == depth] for depth in depths), stores]
    else:
        sweeps = [verbs, stores] if has_partners else [verbs + stores]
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


def under_xorlane(fusion: Fusion, translation: Translation) -> Traffic:
    piece, steps = fusion.piece, fusion.piece.steps
    read = _bytes(piece.inputs)
    if _is_contiguous(piece, translation.tensors[0]):
        is_held = read <= _HELD_BYTES * piece.hint_of(piece.frame.rows)
    else:
        is_held = piece.hint_of(piece.frame.columns) <= _HELD_STRIDED
    extents = {steps[use].extent for use in fusion.results}
    sweeps = 1 if is_held else max(stages_of(translation) + (max(extents) > Extent.row), 1)
    # The kernel that Inductor adds for an input reads about as much as it writes.
    made = [use for use in translation.tensors if piece.is_whole(use) and not nodes.is_stored(use.node)]
    passed = [
        use for use in fusion.results if steps[use].extent is Extent.element and not nodes.is_stored(use.node)
    ]
    extra = 2 * _bytes(made) + _bytes(passed)
    return Traffic(
        sweeps * read + _bytes(fusion.results) + extra, 1 + (Extent.column in extents) + bool(made)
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
