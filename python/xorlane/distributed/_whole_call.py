"""Checks a sharded call as the unsharded function would check the same call on whole rows."""

from typing import Any

from torch import Tensor

from .._call import checked_call
from .._core import ArgumentError
from .._function import function_of
from .._types import Placeholder
from ..torch._call import Call, aligned


class WholeCall:
    """The call of the unsharded function `public` that a sharded call stands for.

    `shard` is this rank's part of the first array, whose whole rows have `cols` elements along `dim`.
    `arguments` has the other arguments by name. A `weight` is sharded too, and every other array is whole.
    Arrays are replaced by Placeholders, so the native checks run and no kernel does.
    """

    def __init__(self, public: Any, shard: Tensor, dim: int, cols: int, **arguments: Any) -> None:
        function = function_of(public)
        self._arguments, self._dim = arguments, dim
        given = {
            name: Placeholder(tuple(x.shape), x.dtype) if isinstance(x, Tensor) else x
            for name, x in arguments.items()
        }
        lead = Placeholder((*shard.shape[:dim], cols, *shard.shape[dim + 1 :]), shard.dtype)
        values = function.bind([lead], given | {"axis": dim})
        if isinstance(weight := arguments.get("weight"), Tensor) and weight.ndim <= shard.ndim:
            slot = function.slots["weight"]
            shape = dict(zip(Call(function, values).input_dims(slot), weight.shape, strict=True))
            if shape.get(dim, 1) not in (1, shard.shape[dim]):
                raise ArgumentError(
                    f"{function.name}: `weight` has shape {list(weight.shape)}, but must have this shard's "
                    f"{shard.shape[dim]} classes"
                )
            values[slot] = Placeholder([cols if own == dim else n for own, n in shape.items()], weight.dtype)
        # The results are Placeholders with the shapes that the unsharded function gives.
        _, self.results = checked_call(function, values)
        self._call = Call(function, values)

    def with_axis_last(self, name: str) -> Any:
        """Returns an argument with the lead's rank and the axis last. A number or None is unchanged."""
        if not isinstance(x := self._arguments[name], Tensor):
            return x
        dims = self._call.input_dims(self._call.function.slots[name])
        return aligned(x, dims, self._call.rank).movedim(self._dim, -1)
