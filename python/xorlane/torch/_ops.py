"""Registers two ops for each function when it is imported: `torch.ops.xorlane.NAME` and `NAME_out`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree

from .. import _results
from .._core import Role
from .._function import Function
from . import _autograd, _batching
from ._call import Call, check_devices
from ._schema import Schema

library = torch.library.Library("xorlane", "FRAGMENT")


def _define(name: str, schema: str, kernel: Any, fake: Any) -> Any:
    library.define(name + schema, tags=[torch.Tag.pt2_compliant_tag])
    for device in ("CPU", "CUDA"):
        library.impl(name, kernel, device)
    op = getattr(torch.ops.xorlane, name).default
    torch.library.register_fake(op, fake, lib=library)
    return op


def _register(function: Function) -> None:
    schema, run = Schema(function), function.native.run
    count, out_slot = function.result_count, function.slots["out"]

    def packed(results: Any, lead: Tensor) -> Any:
        tensors = [lead.new_empty(0, dtype=torch.bool) if each is None else each for each in results]
        return tuple(tensors) if count > 1 else tensors[0]

    def kernel(*arguments: Any) -> Any:
        results = run(values := tuple(schema.values(arguments)), {})
        return results if function.result_type is None else packed(results, values[function.lead])

    def checked_values(arguments: Sequence[Any]) -> list[Any]:
        values = schema.values(arguments)
        for parameter, x in zip(function.parameters, values, strict=True):
            may_be_number = parameter.role is Role.array_or_number and isinstance(x, Tensor)
            if not (may_be_number and x.ndim == 0 and x.device.type == "cpu"):
                check_devices(function.name, values[function.lead], **{parameter.name: x})
        return values

    def fake(*arguments: Any) -> Any:
        call = Call(function, checked_values(arguments))
        return packed([result and call.empty_result(*result) for result in call.variant.results], call.lead)

    def out_kernel(*arguments: Any) -> None:
        values = schema.values(arguments[count:])
        values[out_slot] = arguments[0] if function.result_type is None else arguments[:count]
        run(tuple(values), {})

    def out_fake(*arguments: Any) -> None:
        lead = checked_values(arguments[count:])[function.lead]
        for out in arguments[:count]:
            check_devices(function.name, lead, out=out)

    op = _define(function.op_name, schema.functional, kernel, fake)
    out_op = _define(f"{function.op_name}_out", schema.out, out_kernel, out_fake)
    _autograd.register(library, op, function, schema, kernel)
    if hasattr(torch.library, "register_vmap"):  # From PyTorch 2.5 on.
        batched = partial(_batching.call_batched, op, function, schema)
        torch.library.register_vmap(op, batched, lib=library)
        torch.library.register_vmap(out_op, partial(_batching.call_batched_into, batched, count), lib=library)


Function.for_each(_register)
for _type in _results.ALL:  # torch.export.save must know the results' types.
    _pytree._register_namedtuple(_type, serialized_type_name=f"xorlane.{_type.__name__}")
