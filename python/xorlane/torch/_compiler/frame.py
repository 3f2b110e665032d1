"""The axes that one row operation runs over, and where each tensor's dims lie along them.

A graph views the same elements in many shapes. A norm sees [8, 512, 1024], a matrix product [4096, 1024],
and attention [8, 512, 16, 64]. A Frame has axes that are fine enough for all of those: here 8, 512, 16 and
64, of which the last two make up a row. A tensor's Placement lists the axes in each of its dims:

    [8, 512, 1024]   ((0,), (1,), (2, 3))
    [4096, 1024]     ((0, 1), (2, 3))
    [8, 512, 1]      ((0,), (1,), ())         one value for each row
    [1024]           ((2, 3),)                one value for each column

So a view changes only the Placement, and costs nothing in the kernel.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from .nodes import Size, size_of

Placement: TypeAlias = tuple[tuple[int, ...], ...]

_MOST_PARTNER_COLUMNS = 1024


class Misfit(Exception):
    """A tensor's dims do not lie along the Frame's axes."""


class TooCoarse(Exception):
    """A tensor would fit if one axis were cut in two. The search starts again with the finer `frame`."""

    def __init__(self, frame: "Frame") -> None:
        self.frame = frame


def axes_in(placement: Placement) -> list[int]:
    return [axis for dim in placement for axis in dim]


def broadcast(placement: Placement, shape: Sequence[Size]) -> Placement:
    """The Placement of an operand that is broadcast to a tensor with the given one."""
    last = placement[len(placement) - len(shape) :]
    return tuple(() if size == 1 else axes for size, axes in zip(shape, last, strict=True))


@dataclass(frozen=True)
class Frame:
    sizes: tuple[Size, ...]
    # The axes along which a row runs. The others number the rows.
    columns: tuple[int, ...]

    @staticmethod
    def of(shape: Sequence[Size], dims: Sequence[int]) -> "Frame":
        kept = [dim for dim, size in enumerate(shape) if size != 1]
        return Frame(tuple(shape[dim] for dim in kept), tuple(i for i, dim in enumerate(kept) if dim in dims))

    @property
    def axes(self) -> range:
        return range(len(self.sizes))

    @property
    def rows(self) -> tuple[int, ...]:
        return tuple(axis for axis in self.axes if axis not in self.columns)

    def size_of(self, axes: Sequence[int]) -> Size:
        return math.prod((self.sizes[axis] for axis in axes), start=size_of(1))

    def dims(self, *, merges_columns: bool) -> Placement:
        """The dims of the kernel's first array."""
        dims = [self.columns if merges_columns and axis in self.columns else (axis,) for axis in self.axes]
        return tuple(dict.fromkeys(dims))

    def _cut(self, axis: int, outer: Size) -> TooCoarse:
        sizes = (*self.sizes[:axis], outer, self.sizes[axis] / outer, *self.sizes[axis + 1 :])
        columns = {each + (each > axis) for each in self.columns} | (
            {axis + 1} if axis in self.columns else set()
        )
        return TooCoarse(Frame(sizes, tuple(sorted(columns))))

    def regroup(self, axes: Sequence[int], shape: Sequence[Size], *, uses_all: bool = True) -> Placement:
        """Deals the axes out to the dims of a shape, in order, as a reshape does."""
        waiting, placement = list(axes), []
        for size in shape:
            taken = []
            while size != 1:
                if not waiting:
                    raise Misfit
                own = self.sizes[waiting[0]]
                if not (size / own).is_integer:
                    raise self._cut(waiting[0], size) if (own / size).is_integer else Misfit
                size /= own
                taken.append(waiting.pop(0))
            placement.append(tuple(taken))
        if waiting and uses_all:
            raise Misfit
        return tuple(placement)

    def check_halves(self, axes: Sequence[int]) -> None:
        """Requires that `axes[0]` chooses a half of the dim with these axes, and is one bit of the column."""
        size = self.size_of(axes)
        if not axes or tuple(axes) != self.columns[-len(axes) :] or not size.is_Integer:
            raise Misfit
        if self.columns[-1] - self.columns[0] >= len(self.columns):
            raise Misfit  # `row.partner` works along one dim, so the columns must merge.
        if not 2 < size <= _MOST_PARTNER_COLUMNS or int(size).bit_count() != 1:
            raise Misfit
        if self.sizes[axes[0]] != 2:
            raise self._cut(axes[0], size_of(2))

    def doubled(self, placement: Placement, dim: int) -> Placement:
        """The Placement of a tensor whose half along `dim` has the given one."""
        count = len(placement[dim]) + 1
        if count > len(self.columns) or self.columns[-count] in axes_in(placement):
            raise Misfit
        axes = (self.columns[-count], *placement[dim])
        if self.sizes[axes[0]] != 2:
            raise Misfit
        self.check_halves(axes)
        return (*placement[:dim], axes, *placement[dim + 1 :])

    def halved(self, placement: Placement, dim: int) -> Placement:
        self.check_halves(placement[dim])
        return (*placement[:dim], placement[dim][1:], *placement[dim + 1 :])
