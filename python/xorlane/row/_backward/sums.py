"""Adds up the shares of an input that a call broadcasts.

The kernel does as much of the sum as it can. For x of shape (8, 100), an input of shape (100,) gets a sum
down each column, and one of shape (8, 1) gets a sum along each row. One of shape (1,) gets the 8 sums along
the rows, which the framework adds. For x of shape (4, 8, 100), an input of shape (4, 1, 100) gets 4 sets of
sums down the columns, each over 8 rows. A Variant sees no shapes, so the call tells it in hidden options.
"""

import math
from collections.abc import Collection, Sequence

from ..._call import Call
from ..._core import Per
from .._graph import Extent, Node
from .._opcodes.verbs import total
from .._signature import Input
from .._verbs import Stored

# The hidden options with their defaults. Each is a mask with one bit for each input.
MASKS = {
    # The input's gradient is wanted.
    "_wanted": -1,
    # The kernel stores each element's share of the gradient.
    "_by_element": 0,
    # The input is annotated as by element or by column, but the call broadcasts it along the row.
    "_along_row": 0,
    # The kernel sums the shares along each row, or down each column, whatever the input's annotation.
    "_by_row": 0,
    "_by_column": 0,
    # The sums down the columns keep the dims of rows along which the input varies.
    "_in_sets": 0,
    # The framework sums the kernel's result further, so the kernel must not round it to the input's type.
    "_partial": 0,
    # For an array that `gather` reads, the kernel stores the indices in place of the gradient (see
    # tables.py).
    "_indices": 0,
}
_MASK_OF = {Per.element: "_by_element", Per.row: "_by_row", Per.column: "_by_column"}
_MOST_SETS = 1 << 16


def is_gathered(call: Call, slot: int) -> bool:
    return call.variant.inputs[slot].per in (Per.table, Per.lookup)


def _varying_dims(call: Call, slot: int) -> set[int]:
    return {
        dim for dim, extent in zip(call.input_dims(slot), call.values[slot].shape, strict=True) if extent != 1
    }


def _takes_sets(call: Call, kept: set[int]) -> bool:
    """Whether the kernel can keep those dims of rows. It reorders the rows for that, which would change their
    indices, and would scatter the accesses down an outer axis.
    """
    is_last = call.axes == list(range(call.rank - len(call.axes), call.rank))
    sets = math.prod(call.shape[dim] for dim in kept)
    return is_last and not call.variant.uses_row_index and 0 < sets <= _MOST_SETS


def masks_for(call: Call, slots: Sequence[int], *, in_sets: bool) -> dict[int, list[str]]:
    """The masks that have each input's bit. Without `in_sets`, a sum over some rows is the framework's."""
    masks: dict[int, list[str]] = {}
    for slot in slots:
        # All the sums in sets of one launch must keep the same dims.
        first = next((each for each in masks if "_in_sets" in masks[each]), slot)
        masks[slot] = _masks_of(call, slot, _varying_dims(call, first) - set(call.axes) if in_sets else None)
    return masks


def _masks_of(call: Call, slot: int, kept: set[int] | None) -> list[str]:
    # Only a result's gradient is by group, and it is never broadcast.
    if call.variant.inputs[slot].per is Per.group:
        return ["_wanted"]
    if is_gathered(call, slot):
        return ["_wanted", "_partial"]
    varying = _varying_dims(call, slot)
    broadcast = {dim for dim in range(call.rank) if dim not in varying and call.shape[dim] != 1}
    axes, is_by_row = set(call.axes), call.variant.inputs[slot].per is Per.row
    if call.variant.offsets is not None:  # The kernel sums only within each segment.
        per = Per.row if is_by_row else Per.element
        unsummed = broadcast - axes if is_by_row and varying & axes else broadcast
    elif is_by_row or (broadcast & axes and not varying & axes):
        per, unsummed = Per.row, broadcast - axes
    elif broadcast - axes and (
        varying <= axes or (varying - axes == kept and _takes_sets(call, varying - axes))
    ):
        per, unsummed = Per.column, broadcast & axes
    else:
        per, unsummed = Per.element, broadcast
    masks = ["_wanted", _MASK_OF[per]]
    if per is Per.column and varying - axes:
        masks.append("_in_sets")
    if broadcast & axes and not is_by_row:
        masks.append("_along_row")
    if unsummed:
        masks.append("_partial")
    return masks


def summed(of: Input, share: Node, masks: Collection[str], group_size: int) -> Stored:
    """What the kernel stores for an input's gradient."""
    per = next((per for per, mask in _MASK_OF.items() if mask in masks), of.per)
    if per is Per.group:
        return Stored(total(share, group_size), per)
    is_summed = of.per is Per.row and share.extent is not Extent.element
    return Stored(total(share) if per is Per.row and not is_summed else share, per)
