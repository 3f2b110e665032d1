"""Describes and checks the arguments of a call of an op."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .. import _call
from .._core import ArgumentError, Operand, Per, Role, Types
from .._frameworks import framework_of
from .._function import Function
from .._types import Placeholder

_FRAMEWORK = framework_of(Tensor)  # This refuses a PyTorch that is too old, before anything else can fail.


class Call(_call.Call):
    integers = (int, torch.SymInt)

    def __init__(self, function: Function, values: Sequence[Any]) -> None:
        super().__init__(function, values, _FRAMEWORK)

    def check(self) -> None:
        """Checks the shapes that the caller wrote. Under vmap and DTensor, the kernel sees other shapes."""
        values = list(self.values)
        extents = [extent for slot in self.variant.inputs for extent in values[slot].shape]
        # Even a Placeholder's own checks would add guards on a symbolic size, which torch.export refuses.
        if any(isinstance(each, (torch.SymInt, torch.SymFloat)) for each in (*extents, *values)):
            return
        for slot in self.variant.inputs:
            values[slot] = Placeholder(tuple(values[slot].shape), values[slot].dtype)
        _call.checked_call(self.function, values)

    def empty_result(self, operand: Operand, dtype: torch.dtype) -> Tensor:
        """Allocates a result as the native call does, but with sizes that may be symbolic."""
        is_packed = operand.types is Types.e2m1x2
        if operand.per is Per.element and is_packed == (
            self.variant.inputs[self.function.lead].types is Types.e2m1x2
        ):
            return torch.empty_like(self.lead, dtype=dtype)
        if operand.name in self.variant.extents:
            return self.lead.new_empty([self.variant.extents[operand.name](self.lead.numel())], dtype=dtype)

        def extent(dim: int) -> Any:
            whole, group = self.shape[dim], self.variant.group_size
            if dim not in self.axes and operand.name in self.variant.likes:
                return self.values[self.variant.likes[operand.name]].shape[dim]
            if dim in self.axes and operand.per is Per.element:
                return whole // 2 if is_packed else whole
            if dim not in self.axes or operand.per is Per.column:
                return whole
            if operand.per is Per.place:
                k = next((self[each.name] for each in self.function.parameters if each.role is Role.k), whole)
                return k if self._places is None else self._places[dim]
            return 1 if operand.per is Per.row else (whole + group - 1) // group

        shape = [extent(dim) for dim in self.result_dims(operand)]
        if self.variant.offsets is not None:
            self.check()
            axis = self.axes[0]
            shape[axis : axis + (operand.per is Per.row)] = [self.segment_count]
        return self.lead.new_empty(shape, dtype=dtype)


def check_devices(function: str, lead: Tensor, /, **others: Any) -> None:
    """Refuses a tensor on another device than `lead`.

    PyTorch sends a call with any meta tensor to the meta kernel, which would leave the results unwritten.
    """
    for name, x in others.items():
        if isinstance(x, Tensor) and x.device != lead.device:
            raise ArgumentError(f"{function}: `{name}` is on {x.device}, but the input is on {lead.device}")


def aligned(x: Tensor, dims: Sequence[int], rank: int) -> Tensor:
    """Returns a view of `x` with `rank` dims, of which its own lie at `dims`."""
    for dim in range(rank):
        if dim not in dims:
            x = x.unsqueeze(dim)
    return x


def as_tuple(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, (tuple, list)) else (results,)


def records(values: Sequence[Any]) -> bool:
    """Whether autograd would record a call on these values."""
    return torch.is_grad_enabled() and any([isinstance(x, Tensor) and x.requires_grad for x in values])


def refuse_tangents(function: Function, values: Sequence[Any]) -> None:
    if forward_ad._current_level >= 0:
        for x in values:
            if isinstance(x, Tensor) and forward_ad.unpack_dual(x).tangent is not None:
                raise ArgumentError(f"{function.name} has no forward-mode gradient; detach the tensor")
