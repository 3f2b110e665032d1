"""Turns a call on a jagged nested tensor into a call on its values, with its offsets as `segments`."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._core import ArgumentError, Per
from .._function import Function
from ._call import Call, as_tuple
from ._digest import constant_of, stand_ins_for


def is_nested(x: Any) -> bool:
    return isinstance(x, Tensor) and x.is_nested


def _values_of(function: Function, name: str, x: Tensor, lead: Tensor) -> Tensor:
    if (
        x.layout != torch.jagged
        or isinstance(x.shape[-1 if x.ndim < 2 else 1], int)
        or x.lengths() is not None
    ):
        raise ArgumentError(
            f"{function.name}: the nested tensor `{name}` must have layout=torch.jagged, be ragged along "
            "dim 1, and have no gaps; try .contiguous()"
        )
    if x is not lead and x.shape[1] != lead.shape[1]:
        raise ArgumentError(f"{function.name}: `{name}` has other offsets than the input")
    return x.values()


@torch.compiler.assume_constant_result
def _are_by_element(op_name: str, constants: tuple[Any, ...]) -> tuple[bool, ...]:
    variant = Call(Function._all[op_name], stand_ins_for(constants)).variant
    return tuple(result is not None and result[0].per is Per.element for result in variant.results)


def call_on_values(
    dispatch: Callable[[Function, list[Any]], Any], function: Function, given: list[Any]
) -> Any:
    """A result with a value for each element is jagged too. One with a value for each segment is dense."""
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
    axes = [each % lead.ndim for each in (named if isinstance(named, Sequence) else [named or 0])]
    if values[segments_slot] is not None or 0 in axes:
        raise ArgumentError(
            f"{function.name}: a nested tensor has its own segments, so its rows cannot span dim 0"
        )
    if 1 in axes:
        values[segments_slot] = lead.offsets()
    values[axis_slot] = [each - 1 for each in axes] if isinstance(named, Sequence) else axes[0] - 1
    keeps_dims = "keepdims" in function.slots and values[function.slots["keepdims"]]
    results = dispatch(function, values)
    constants = tuple(constant_of(each, [x]) for each, x in zip(function.parameters, values, strict=True))
    by_element = _are_by_element(function.op_name, constants) if 1 in axes else [True] * function.result_count
    wrapped = [
        torch.nested.nested_tensor_from_jagged(x, lead.offsets())
        if is_jagged
        else x.unsqueeze(1)
        if keeps_dims
        else x
        for x, is_jagged in zip(as_tuple(results), by_element, strict=True)
    ]
    if function.result_type is None:
        return wrapped[0]
    return tuple(wrapped) if function.result_type is tuple else function.result_type(*wrapped)
