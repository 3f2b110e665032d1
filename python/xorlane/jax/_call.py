"""A traced call: its results' shapes, its XLA custom call, and its batching rule."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from .. import _call, _core
from .._contexts import context_for
from .._core import ArgumentError, Per
from .._frameworks import NarrowPlaceholder, framework_of
from .._function import Function
from .._observing import Observer, observer
from .._types import Placeholder

if jax.__version_info__ < (0, 8, 3):
    raise ImportError(f"xorlane.jax needs JAX 0.8.3 or later, and this is {jax.__version__}")

Arrays = dict[int, Any]  # A call's arrays, by their slots.
Results = tuple[Any, ...]  # A result that the call does not have is None.

_TARGET = "xorlane"
for _platform, _handler in _core.xla_handlers().items():
    jax.ffi.register_ffi_target(_TARGET, _handler, platform=_platform)


def aligned(x: Any, dims: Sequence[int], rank: int) -> Any:
    """Returns `x` with `rank` dims, of which its own lie at `dims`."""
    return jnp.expand_dims(x, [dim for dim in range(rank) if dim not in dims])


def _own_gpu() -> int | None:
    """Returns the ordinal of this process's first GPU, or None if JAX runs on the CPU."""
    device = jax.local_devices()[0]
    return int(device.local_hardware_id) if device.platform == "gpu" else None


class Call(_call.Call):
    """Holds Placeholders and no arrays, because its methods may run under another trace than the one that
    made it.
    """

    def __init__(self, function: Function, values: Sequence[Any]) -> None:
        kind = Placeholder if jax.config.jax_enable_x64 else NarrowPlaceholder
        warm_up = (observer.get() or Observer()).rehearsal
        gpu = None if warm_up is None else _own_gpu()

        def placeholder(x: Any) -> Placeholder:
            if not all(isinstance(extent, int) for extent in x.shape):
                raise ArgumentError(
                    f"{function.name}: kernels are made for a shape, and {x.shape} is symbolic"
                )
            return kind(x.shape, x.dtype.name, gpu)

        stand_ins = [placeholder(x) if isinstance(x, jax.Array) else x for x in values]
        self._bound, made = _call.checked_call(function, stand_ins)
        self._text = _core.stored_call(self._bound)
        if warm_up is not None:
            warm_up.note(gpu, self._bound)
        super().__init__(function, stand_ins, framework_of(kind))
        self.results: Results = (made,) if function.result_type is None else tuple(made)

    def launch(self, arrays: Arrays) -> Results:
        launch = jax.custom_batching.custom_vmap(self._launch_one)
        launch.def_vmap(self._launch_batch)
        results: Results = launch(arrays)
        return results

    def _launch_one(self, arrays: Arrays) -> Results:
        # The shapes derive from the lead, so that in a `shard_map` the results vary over the same mesh axes.
        lead = arrays[self.function.lead]
        shapes = [jnp.zeros_like(lead, x.dtype, x.shape) for x in self.results if x is not None]
        if not any(x.size for x in shapes):  # Nothing would be launched, and XLA refuses an empty graph.
            made = iter(shapes)
            return tuple(None if x is None else next(made) for x in self.results)
        # Scratch memory is one more result, so XLA keeps it for as long as its graph may run. Memory from
        # XLA's scratch allocator would be freed when the capture ends.
        if scratch := self._scratch_bytes():
            shapes.append(jnp.zeros_like(lead, "uint8", (scratch,)))
        inputs = [arrays[slot] for slot in self.variant.inputs]
        made = iter(jax.ffi.ffi_call(_TARGET, shapes)(*inputs, call=self._text))
        return tuple(None if x is None else next(made) for x in self.results)

    def _scratch_bytes(self) -> int:
        try:
            return self._bound.scratch_bytes(context_for(_own_gpu()))
        # The program may be meant for another machine, where the handler allocates its own scratch memory.
        except _core.Error:
            return 0

    def _launch_batch(self, size: int, are_batched: Sequence[dict[int, bool]], arrays: Arrays) -> Any:
        (is_batched,) = are_batched
        if self.takes_batches():
            results = self._at_once(size, is_batched, arrays)
        else:
            batch = {slot: x for slot, x in arrays.items() if is_batched[slot]}
            results = jax.lax.map(lambda sample: self.launch(arrays | sample), batch)
        return results, jax.tree.map(lambda result: True, results)

    def _at_once(self, size: int, is_batched: dict[int, bool], arrays: Arrays) -> Results:
        batch = dict(arrays)
        for slot, operand in self.variant.inputs.items():
            x = arrays[slot] if is_batched[slot] else arrays[slot][None]
            x = aligned(x, [0, *(dim + 1 for dim in self.input_dims(slot))], self.rank + 1)
            is_whole = (operand.per is Per.element and not operand.broadcasts) or slot == self.function.seed
            batch[slot] = jnp.broadcast_to(x, (size, *x.shape[1:])) if is_whole else x
        values = [batch.get(slot, value) for slot, value in enumerate(self.values)]
        values[self.function.slots["axis"]] = self.batched_axis()
        results = Call(self.function, values).launch(batch)
        return tuple(
            None if x is None else x.reshape(size, *one.shape)
            for x, one in zip(results, self.results, strict=True)
        )
