"""The gradient of an array that `gather` reads.

The backward operation stores the gradient of the gathered values, and in a second launch their indices. The
framework then adds each of those gradients to its place in an array of zeros.
"""

from collections.abc import Sequence

from ..._core import ArgumentError, Per
from ..._gradients.rules import Array, Library
from .._graph import Extent, Node, in_order
from .._opcodes.words import GATHER
from .._verbs import Stored


def gather_from(table: Node, roots: Sequence[Node]) -> Node | None:
    """The values that are gathered from `table`, if any."""
    found = [node for node in in_order(roots) if node.op is GATHER and node.parts[0] is table]
    if len(found) > 1:
        raise ArgumentError("an array that needs a gradient may be gathered at only one index; pass it twice")
    return next(iter(found), None)


def stored_like(value: Node, like: Node) -> Stored:
    return Stored(value, Per.element if like.extent is Extent.element else Per.row)


def scattered(
    xp: Library, terms: Array, indices: Array, shape: Sequence[int], per: Per, axes: Sequence[int]
) -> Array:
    """Adds up the gradient of a table or a lookup of `shape`. `terms` and `indices` have the lead's rank.

    A lookup that some rows share gets a list for each row, which the caller adds up.
    """
    axis = axes[0] if axes else 0
    count = shape[0] if per is Per.table or len(shape) == 1 else shape[axis]
    is_inside = (indices >= 0) & (indices < count)
    if 0 in shape:
        return xp.full(terms, shape, 0)
    if per is Per.lookup and len(shape) > 1:
        lists = [count if dim == axis else extent for dim, extent in enumerate(terms.shape)]
        return xp.scattered(terms, xp.where(is_inside, indices, -1), lists, axis, repeats=True)
    size = count
    if per is Per.table:
        if len(axes) > 1:
            raise ArgumentError("a table has a gradient only in a call along one axis")
        indices, size = indices * shape[1] + xp.columns(terms, axis) % shape[1], count * shape[1]
    places = xp.where(is_inside, indices, -1).reshape(-1)
    return xp.scattered(terms.reshape(-1), places, [size], 0, repeats=True).reshape(shape)
