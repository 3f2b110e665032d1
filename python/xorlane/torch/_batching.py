"""The ops' rules for vmap. Where it can, the batch becomes one more dim of rows, so one launch serves it."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch

from .._core import ArgumentError, Per
from .._function import Function
from ._call import Call, aligned, as_tuple
from ._schema import Schema

BatchDims = Sequence[int | None]


def _one_by_one(op: Any, size: int, arguments: Sequence[Any], dims: BatchDims) -> tuple[Any, ...]:
    def sample(i: int) -> list[Any]:
        return [x if dim is None else x.select(dim, i) for x, dim in zip(arguments, dims, strict=True)]

    each = [as_tuple(op(*sample(i))) for i in range(size)]
    return tuple(torch.stack(parts) for parts in zip(*each, strict=True))


def _at_once(op: Any, call: Call, schema: Schema, size: int, arguments: list[Any], dims: BatchDims) -> Any:
    for slot in call.variant.inputs:
        place = schema.places[slot]
        x, dim = arguments[place], dims[place]
        x = x.unsqueeze(0) if dim is None else x.movedim(dim, 0)
        x = aligned(x, [0, *(own + 1 for own in call.input_dims(slot))], call.rank + 1)
        is_whole = call.variant.inputs[slot].per is Per.element or slot == call.function.seed
        arguments[place] = x.expand(size, *x.shape[1:]) if is_whole else x
    arguments[schema.places[call.function.slots["axis"]]] = call.batched_axis()

    def unaligned(x: torch.Tensor, result: Any) -> torch.Tensor:
        """A result by place, such as a token's log-probability, lacks the axis if the tokens lacked it."""
        is_short = result and result[0].per is Per.place and len(call.result_dims(result[0])) < call.rank
        return x.squeeze(call.axes[0] + 1) if is_short else x

    return tuple(map(unaligned, as_tuple(op(*arguments)), call.variant.results))


def call_batched(op: Any, function: Function, schema: Schema, info: Any, in_dims: Any, *given: Any) -> Any:
    arguments = schema.filled(given)
    dims = [dim if isinstance(dim, int) else None for dim in in_dims] + [None] * (len(arguments) - len(given))
    samples = [
        x if dim is None else SimpleNamespace(shape=x.shape[:dim] + x.shape[dim + 1 :], dtype=x.dtype)
        for x, dim in zip(arguments, dims, strict=True)
    ]
    call = Call(function, schema.values(samples))
    if is_at_once := call.takes_batches():
        call.check()
        results = _at_once(op, call, schema, info.batch_size, arguments, dims)
    else:
        results = _one_by_one(op, info.batch_size, arguments, dims)
    out_dims = tuple(0 if result or not is_at_once else None for result in call.variant.results)
    return (results, out_dims) if function.result_count > 1 else (results[0], out_dims[0])


def call_batched_into(batched: Callable[..., Any], count: int, info: Any, in_dims: Any, *given: Any) -> Any:
    if None in in_dims[:count]:
        raise ArgumentError("under vmap, `out` must have the batch dim too")
    results, _ = batched(info, in_dims[count:], *given[count:])
    for out, dim, result in zip(given, in_dims, as_tuple(results), strict=False):
        out.movedim(dim, 0).copy_(result)
    return None, None
