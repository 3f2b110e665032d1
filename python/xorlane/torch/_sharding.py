"""The ops' rules for DTensors. Each rank works on its own rows, and any other placement is first
redistributed.

Importing this module registers the rules. We import it only when DTensor is in use, because PyTorch's DTensor
modules take seconds to import.
"""

from types import SimpleNamespace
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

from .._core import Per
from .._function import Function
from ._call import Call, as_tuple
from ._ops import library
from ._schema import Schema


def _register(function: Function) -> None:
    schema = Schema(function)
    op = getattr(torch.ops.xorlane, function.op_name).default

    @register_sharding(op)  # type: ignore[untyped-decorator]
    def placements(*given: Any) -> list[Any]:
        likes = [
            SimpleNamespace(shape=x.shape, dtype=x.tensor_meta.dtype) if hasattr(x, "tensor_meta") else x
            for x in given
        ]
        call = Call(function, schema.values(likes))
        call.check()

        def sharded(dim: int | None) -> tuple[list[Any], list[Any]]:
            """Returns the placements of the results and the inputs when the lead is sharded along `dim`, or
            not at all.
            """

            def of_input(slot: int) -> Any:
                for own, along in enumerate(call.input_dims(slot)):
                    if along == dim and call.values[slot].shape[own] == call.shape[dim]:
                        return Shard(own)
                return Replicate()

            def of_result(operand: Any) -> Any:
                if dim is None:
                    return Replicate()
                if (like := call.variant.likes.get(operand.name)) is not None:
                    return Partial() if call.values[like].shape[dim] != call.shape[dim] else Shard(dim)
                return Partial() if operand.per is Per.column else Shard(call.result_dims(operand).index(dim))

            inputs = {schema.places[slot]: of_input(slot) for slot in call.variant.inputs}
            results = [of_result(result[0]) if result else Replicate() for result in call.variant.results]
            return results, [inputs.get(place) for place in range(len(given))]

        # A shard does not know its rows' global indices, which a shared seed or a page table needs.
        if call.depends_on_row_index or (call.looks_up and call.variant.gather is None):
            return [sharded(None)]
        whole = call.axes + ([call.axes[0] - 1] if call.has_steps else [])
        return [sharded(dim) for dim in (None, *range(call.rank)) if dim not in whole]

    def by_copy(_class: type, _op: Any, _types: Any, arguments: tuple[Any, ...], _options: Any) -> None:
        count = function.result_count
        for out, result in zip(arguments, as_tuple(op(*arguments[count:])), strict=False):
            out.copy_(result)

    torch.library.register_torch_dispatch(f"xorlane::{function.op_name}_out", DTensor, by_copy, lib=library)


Function.for_each(_register)
