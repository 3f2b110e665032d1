"""Adds up the shares of an input that a call broadcasts.

The kernel does as much of the sum as it can. For x of shape (8, 100), an input of shape (100,) gets a sum
down each column, and one of shape (8, 1) gets a sum along each row. One of shape (1,) gets the 8 sums along
the rows, which the framework adds. A Variant sees no shapes, so the call tells it in hidden options.
"""

from collections.abc import Collection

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
    # The framework sums the kernel's result further, so the kernel must not round it to the input's type.
    "_partial": 0,
}
_MASK_OF = {Per.element: "_by_element", Per.row: "_by_row", Per.column: "_by_column"}


def masks_for(call: Call, slot: int) -> list[str]:
    """The masks that have the input's bit."""
    if call.variant.inputs[slot].per is Per.group:  # Only a result's gradient is, and it is never broadcast.
        return ["_wanted"]
    sizes = dict(zip(call.input_dims(slot), call.values[slot].shape, strict=True))
    varying = {dim for dim, extent in sizes.items() if extent != 1}
    broadcast = {dim for dim in range(call.rank) if dim not in varying and call.shape[dim] != 1}
    axes, is_by_row = set(call.axes), call.variant.inputs[slot].per is Per.row
    if is_by_row or (broadcast & axes and not varying & axes):
        per, unsummed = Per.row, broadcast - axes
    elif broadcast - axes and varying <= axes:
        per, unsummed = Per.column, broadcast & axes
    else:
        per, unsummed = Per.element, broadcast
    masks = ["_wanted", _MASK_OF[per]]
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
