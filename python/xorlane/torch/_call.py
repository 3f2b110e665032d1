"""An op's arguments, and what the operation's spec says of their shapes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .._arguments import dim_of
from .._core import ArgumentError, Operand, Per, Role
from .._frameworks import framework_of
from .._function import Function
from .._variants import OPERAND_ROLES


class Call:
    """`values` has one for each parameter. Of an array, only `shape` and `dtype` are read."""

    def __init__(self, function: Function, values: Sequence[Any]) -> None:
        self.function = function
        self.values = values
        self.lead = values[function.lead]

        items: list[Any] = []
        for parameter, value in zip(function.parameters, values, strict=True):
            if parameter.role in OPERAND_ROLES:
                number = int if isinstance(value, (int, torch.SymInt)) else float
                items.append(None if value is None else getattr(value, "dtype", number))
            elif parameter.role is Role.fixed:
                items.append(value)
            elif parameter.role is Role.out:
                items += [None] * function.result_count
        self.variant = function.variant(framework_of(Tensor), *items)
        self.shape = self.lead.shape
        if self.variant.gather is not None:
            self.shape = (*values[self.variant.gather].shape, *self.shape[1:])
        self.rank = len(self.shape)
        by_place = [values[slot] for slot, operand in self.variant.inputs.items() if operand.per is Per.place]
        self._places = by_place[0].shape if by_place else None
        axis = self["axis"]
        axes = range(self.rank) if axis is None else axis if isinstance(axis, Sequence) else [axis]
        # A scalar's axis is no dim.
        self.axes = sorted(dim_of(each, self.rank) for each in axes)[: self.rank]
        is_causal = "causal" in function.slots and not function.is_users and self["causal"]
        has_sequences = any(result and result[0].per is Per.sequence for result in self.variant.results)
        # Whether a row's result depends on its place along the dim before the axis, and among all rows.
        self.has_steps = is_causal or has_sequences
        self.shares_seed = function.seed >= 0 and not getattr(values[function.seed], "shape", ())

    def __getitem__(self, name: str) -> Any:
        return self.values[self.function.slots[name]]

    def input_dims(self, slot: int) -> list[int]:
        """The first array's dim along which each dim of this one lies."""
        operand, rank = self.variant.inputs[slot], len(self.values[slot].shape)
        dims = operand.lead_dims(rank, self.rank, self.axes)
        if rank > len(dims):
            name = self.function.parameters[slot].name
            raise ArgumentError(f"{self.function.name}: `{name}` has {rank} dims, but may have {len(dims)}")
        return dims[len(dims) - rank :]

    def result_dims(self, operand: Operand) -> list[int]:
        if operand.per is Per.place and self._places is not None:
            return operand.lead_dims(len(self._places), self.rank, self.axes)
        return operand.lead_dims(self.rank if self.variant.keeps_dims else -1, self.rank, self.axes)

    def empty_result(self, operand: Operand, dtype: torch.dtype) -> Tensor:
        """As the native call makes it, but with sizes that may be symbols."""
        if operand.per is Per.element:
            return torch.empty_like(self.lead, dtype=dtype)

        def extent(dim: int) -> Any:
            whole, group = self.shape[dim], self.variant.group_size
            if dim not in self.axes or operand.per is Per.column:
                return whole
            if operand.per is Per.place:
                return self["k"] if self._places is None else self._places[dim]
            return 1 if operand.per is Per.row else (whole + group - 1) // group

        return self.lead.new_empty([extent(dim) for dim in self.result_dims(operand)], dtype=dtype)


def aligned(x: Tensor, dims: Sequence[int], rank: int) -> Tensor:
    """A view of `rank` dims, in which those of `x` are at `dims`."""
    for dim in range(rank):
        if dim not in dims:
            x = x.unsqueeze(dim)
    return x


def as_tuple(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, (tuple, list)) else (results,)


def records(values: Sequence[Any]) -> bool:
    """Whether autograd would record a call on them."""
    return torch.is_grad_enabled() and any([isinstance(x, Tensor) and x.requires_grad for x in values])


def refuse_tangents(function: Function, values: Sequence[Any]) -> None:
    if forward_ad._current_level >= 0:
        for x in values:
            if isinstance(x, Tensor) and forward_ad.unpack_dual(x).tangent is not None:
                raise ArgumentError(f"{function.name} has no forward-mode gradient; detach the tensor")
