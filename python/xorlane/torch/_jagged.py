"""Turns a call on a jagged nested tensor into a call on its values, with its offsets as `segments`."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._core import ArgumentError
from .._function import Function
from ._call import Call, as_tuple
from ._digest import constant_of, stand_ins_for


def is_nested(x: Any) -> bool:
    return isinstance(x, Tensor) and x.is_nested


def _values_of(function: Function, name: str, x: Tensor, lead: Tensor) -> Tensor:
    # The shape cannot say which dim is ragged, because torch.compile shows a symbolic size as an int.
    if x.layout != torch.jagged or x._ragged_idx != 1 or x.lengths() is not None:
        raise ArgumentError(
            f"{function.name}: the nested tensor `{name}` must have layout=torch.jagged, be ragged along "
            "dim 1, and have no gaps; try .contiguous()"
        )
    if x is not lead and x.shape[1] != lead.shape[1]:
        raise ArgumentError(f"{function.name}: `{name}` has other offsets than the input")
    return x.values()


@torch.compiler.assume_constant_result
def _kinds_of_results(op_name: str, constants: tuple[Any, ...]) -> tuple[str | None, ...]:
    variant = Call(Function._all[op_name], stand_ins_for(constants)).variant
    return tuple(result and result[0].per.name for result in variant.results)


def _jagged_like(lead: Tensor, values: Tensor) -> Tensor:
    """Keeps the known bounds on the lengths. Without them, PyTorch pads each sequence to the total length."""
    bounds = {name: getattr(lead, f"_maybe_{name}", None) for name in ("min_seqlen", "max_seqlen")}
    known = {name: bound for name, bound in bounds.items() if bound is not None}
    return torch.nested.nested_tensor_from_jagged(values, lead.offsets(), **known)


def call_on_values(
    dispatch: Callable[[Function, list[Any]], Any], function: Function, given: list[Any]
) -> Any:
    """A result with a value for each element is jagged too. One for each segment or column is dense."""
    lead = given[function.lead]
    if not function.takes_segments or given[function.slots["out"]] is not None:
        raise ArgumentError(
            f"{function.name} takes no nested tensor{' with `out`' * function.takes_segments}"
        )
    values = [
        _values_of(function, parameter.name, x, lead) if is_nested(x) else x
        for parameter, x in zip(function.parameters, given, strict=True)
    ]
    axis_slot, segments_slot = function.slots["axis"], function.slots["segments"]
    named = values[axis_slot]
    axes = list(named) if isinstance(named, Sequence) else [named or 0]
    for each in axes:
        if not hasattr(each, "__index__"):
            function.refuse(axis_slot, named)
        if not -lead.ndim <= each < lead.ndim:
            raise ArgumentError(f"{function.name}: a nested tensor of {lead.ndim} dims has no axis {each}")
    axes = [each % lead.ndim for each in axes]
    if values[segments_slot] is not None or 0 in axes:
        raise ArgumentError(
            f"{function.name}: a nested tensor has its own segments, so its rows cannot span dim 0"
        )
    if (
        axes == [2]
        and not function.is_users
        and "causal" in function.slots
        and given[function.slots["causal"]]
    ):
        raise ArgumentError(f"{function.name}: `causal` takes no queries along a nested tensor's ragged dim")
    if 1 in axes:
        values[segments_slot] = lead.offsets()
    values[axis_slot] = [each - 1 for each in axes] if isinstance(named, Sequence) else axes[0] - 1
    keeps_dims = "keepdims" in function.slots and values[function.slots["keepdims"]]
    results = dispatch(function, values)
    constants = tuple(constant_of(each, [x]) for each, x in zip(function.parameters, values, strict=True))
    wrapped = []
    for x, kind in zip(as_tuple(results), _kinds_of_results(function.op_name, constants), strict=True):
        if kind is None or kind == "column":
            wrapped.append(x)
        elif kind == "element" or 1 not in axes:
            wrapped.append(_jagged_like(lead, x))
        else:
            wrapped.append(x.unsqueeze(1) if keeps_dims else x)
    if function.result_type is None:
        return wrapped[0]
    return tuple(wrapped) if function.result_type is tuple else function.result_type(*wrapped)
