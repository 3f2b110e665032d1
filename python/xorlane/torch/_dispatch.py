"""Calls a function's PyTorch op. torch.compile traces this code, so it must not read native objects."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from .._core import ArgumentError, Role
from .._frameworks import SEEDS
from .._frameworks.integrations import register_dispatcher
from .._function import Function
from .._schedule import Schedule
from .._types import name_of
from . import _ops  # noqa: F401
from ._call import as_tuple, check_devices, records, refuse_tangents
from ._digest import digest_of
from ._jagged import call_on_values, is_nested

_TENSORS = (Tensor, torch.fx.Proxy)
_NUMBERS = (int, float, torch.SymInt, torch.SymFloat)


def _tensor(function: Function, slot: int, value: Any) -> Any:
    if not isinstance(value, _TENSORS):
        if not hasattr(value, "__dlpack__"):
            function.refuse(slot, value)
        return torch.from_dlpack(value)
    return value


def _is_number(value: Any) -> bool:
    """Under torch.compile, NumPy's scalars are arrays."""
    if isinstance(value, (*_NUMBERS, *_TENSORS)):
        return isinstance(value, _NUMBERS)
    return getattr(value, "ndim", None) == 0 or not hasattr(value, "__dlpack__")


def _number(function: Function, slot: int, value: Any) -> Any:
    if isinstance(value, _NUMBERS):
        return value
    if not hasattr(value, "__float__"):
        function.refuse(slot, value)
    return int(value) if isinstance(value, Integral) else float(value)


def _integer(function: Function, slot: int, value: Any) -> Any:
    if isinstance(value, (int, torch.SymInt)):
        return value
    if not hasattr(value, "__index__") or getattr(value, "ndim", 0) > 0:
        function.refuse(slot, value)
    return int(value)


def _arguments(function: Function, slot: int, value: Any, lead: Any) -> list[Any]:
    """Converts the value of one parameter into the op's arguments for it."""
    parameter = function.parameters[slot]
    role = parameter.role
    if role is Role.array_or_number:
        if value is None and parameter.default is None:
            return [None, None]
        if _is_number(value):
            return [None, _number(function, slot, value)]
        if isinstance(value, Tensor) and value.ndim == 0 and value.is_cpu and lead.is_cuda:
            value = value.to(lead.device)
        return [_tensor(function, slot, value), None]
    if value is None and (parameter.default is None or role is Role.axes):
        return [None]
    if role is Role.array:
        return [_tensor(function, slot, value)]
    if role is Role.number:
        return [_number(function, slot, value)]
    if role is Role.axes:
        return [
            [_integer(function, slot, each) for each in (value if isinstance(value, Sequence) else [value])]
        ]
    if role is Role.axis or role is Role.k:
        return [_integer(function, slot, value)]
    if role is Role.schedule:
        return [value._text if isinstance(value, Schedule) else function.refuse(slot, value)]
    if parameter.kind is not None:
        return [parameter.checked(value)]
    dtype = getattr(torch, name_of(value), None) if isinstance(value, str) else value
    if not isinstance(dtype, torch.dtype):
        raise ArgumentError(f"{function.name}: `{parameter.name}`: {value!r} is not one of PyTorch's types")
    return [dtype]


def dispatch(function: Function, values: list[Any]) -> Any:
    lead, out_slot = values[function.lead], function.slots["out"]
    out = values[out_slot]
    is_single = function.result_type is None
    outs = [] if out is None else [out] if is_single or not isinstance(out, (tuple, list)) else list(out)
    if not isinstance(lead, _TENSORS):
        if records(values + outs):
            raise ArgumentError(f"{function.name}: only a call on a tensor can record a gradient; detach it")
        for parameter, value in zip(function.parameters, values, strict=True):
            if any([isinstance(x, Tensor) and x.is_meta for x in as_tuple(value)]):
                raise ArgumentError(f"{function.name}: `{parameter.name}` is on meta, but the input is not")
        return function.native.run(
            tuple([x.resolve_neg() if isinstance(x, Tensor) else x for x in values]), {}
        )
    if is_nested(lead):
        return call_on_values(dispatch, function, values)
    for parameter, value in zip(function.parameters, values, strict=True):
        if is_nested(value):
            raise ArgumentError(f"{function.name}: `{parameter.name}` is nested, but the input is not")
    if type(lead).__name__ == "DTensor":
        from . import _sharding  # noqa: F401

    # We draw the seed outside the op, so that the op is a pure function.
    if function.seed >= 0 and values[function.seed] is None:
        values[function.seed] = torch.randint(SEEDS, (), device=lead.device)
    by_slot = [
        [] if slot == out_slot else _arguments(function, slot, x, lead) for slot, x in enumerate(values)
    ]
    arguments = [each for own in by_slot for each in own]
    if torch.compiler.is_dynamo_compiling():
        arguments.append(digest_of(function, by_slot))
    if out is not None:
        if len(outs) != function.result_count:
            function.refuse(out_slot, out)
        refuse_tangents(function, arguments)
        if records(arguments + outs):
            raise ArgumentError(
                f"{function.name}: a call with `out` would not record a gradient; leave it out, detach the "
                "tensors, or use torch.no_grad()"
            )
    if outs and not any([each is None for each in outs]):
        written = [_tensor(function, out_slot, each) for each in outs]
        getattr(torch.ops.xorlane, function.op_name + "_out").default(*written, *arguments)
        return out if is_single else _packed(function, outs)
    results = getattr(torch.ops.xorlane, function.op_name).default(*arguments)
    if is_single:
        return results
    parts = [results[i] for i in range(function.result_count)] if function.result_count > 1 else [results]
    for i, each in enumerate(outs):
        if each is not None:
            check_devices(function.name, parts[i], out=each)
            parts[i] = each.copy_(parts[i])
    return _packed(function, parts)


def _packed(function: Function, parts: list[Any]) -> Any:
    if function.result_type is tuple or function.result_type is None:
        return tuple(parts)
    # An op returns an empty boolean tensor for a result that is None. A torch.fx proxy has no type, so it
    # stays.
    given = [
        None if may_lack and isinstance(x, Tensor) and x.dtype == torch.bool else x
        for x, may_lack in zip(parts, function.may_lack, strict=True)
    ]
    return function.result_type(*given)


register_dispatcher("torch", dispatch)
