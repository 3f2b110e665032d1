"""Describes a call by its shapes alone, for the frameworks' transforms, such as autograd and vmap."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from ._arguments import dim_of
from ._core import ArgumentError, BoundCall, Operand, Per, Role, SpecialShape, Types
from ._frameworks import Framework
from ._function import Function
from ._observing import Observer, Rehearsal, observing
from ._products.rows import shape_of_products
from ._variants import OPERAND_ROLES, Variant

# `align(x, dims, rank)` returns a view with `rank` dims, in which the dims of `x` lie at `dims`.
Align = Callable[[Any, Sequence[int], int], Any]


def _is_table(operand: Operand) -> bool:
    """Whether the operand's dims need not be the lead's."""
    return operand.special in (SpecialShape.table, SpecialShape.offsets) or operand.per in (
        Per.table,
        Per.lookup,
    )


def checked_call(function: Function, values: Sequence[Any]) -> tuple[BoundCall, Any]:
    """Runs every check of a call on Placeholders. Returns the call and its Placeholder results."""
    with observing(Observer(rehearsal := Rehearsal())):
        results = function.native.run(tuple(values), {})
    ((call,),) = rehearsal.calls.values()
    call.check()
    return call, results


class Call:
    """Says how the dims of a call's arrays and results correspond to those of the lead, its first array.

    `values` has one value for each parameter. Only the `shape` and `dtype` of an array are read.
    """

    integers: ClassVar[tuple[type, ...]] = (int,)

    def __init__(self, function: Function, values: Sequence[Any], framework: Framework | None) -> None:
        self.function = function
        self.values = values
        self.lead = values[function.lead]
        self._framework = framework
        self.variant = self.variant_for(function, values)
        self.shape = self.lead.shape
        if self.variant.gather is not None:
            self.shape = (*values[self.variant.gather].shape, *self.shape[1:])
        names = {operand.name for operand in self.variant.inputs.values()}
        if not function.is_users and "segments" in names and self["draft_tokens"].shape[1:]:
            requests, drafts, *_ = self["draft_tokens"].shape
            self.shape = (requests, drafts + 1, *self.shape[1:])
        if self.variant.keys is not None:
            self.shape = shape_of_products(self.lead, values[self.variant.keys])
        self.rank = len(self.shape)
        by_place = [values[slot] for slot, operand in self.variant.inputs.items() if operand.per is Per.place]
        self._places = by_place[0].shape if by_place else None
        axis = self["axis"] if "axis" in function.slots else -1
        axes = range(self.rank) if axis is None else axis if isinstance(axis, Sequence) else [axis]
        # A scalar has no dims, so its list of axes is empty.
        self.axes = sorted(dim_of(each, self.rank) for each in axes)[: self.rank]
        if self.variant.inputs[function.lead].types is Types.e2m1x2:
            self.shape = tuple(
                extent * (2 if dim in self.axes else 1) for dim, extent in enumerate(self.shape)
            )
        is_causal = "causal" in function.slots and not function.is_users and self["causal"]
        has_sequences = any(
            result and result[0].special is SpecialShape.sequence for result in self.variant.results
        )
        # `has_steps` says that a row's result depends on its index along the dim before the axis, as a causal
        # mask's does. `looks_up` says that the call reads a page table, gathers entries by an index, or has
        # other arrays whose dims do not follow from the lead's, as those of src/jit/call/sampler_views.h.
        self.has_steps = is_causal or has_sequences
        has_table = any(map(_is_table, self.variant.inputs.values()))
        has_views = not function.is_users and (
            bool(names & {"slots", "segments"}) or (has_sequences and "biasTokens" in names)
        )
        self.looks_up = (
            has_table or has_views or bool(self.variant.extents) or self.variant.gather is not None
        )

    def variant_for(self, function: Function, values: Sequence[Any]) -> Variant:
        items: list[Any] = []
        for parameter, value in zip(function.parameters, values, strict=True):
            if parameter.role in OPERAND_ROLES:
                number = int if isinstance(value, self.integers) else float
                items.append(None if value is None else getattr(value, "dtype", number))
            elif parameter.role is Role.fixed:
                items.append(value)
            elif parameter.role is Role.out:
                items += [None] * function.result_count
        return function.variant(self._framework, *items)

    def __getitem__(self, name: str) -> Any:
        return self.values[self.function.slots[name]]

    @property
    def depends_on_row_index(self) -> bool:
        """Whether a row's results depend on its index, as they do if several rows may have one seed."""
        if self.variant.uses_row_index:
            return True
        slot = self.function.seed
        if slot not in self.variant.inputs:
            return slot >= 0
        own = dict(zip(self.input_dims(slot), self.values[slot].shape, strict=True))
        requests = self.variant.inputs[slot].lead_dims(-1, self.rank, self.axes)
        return not own or any(own.get(dim) != self.shape[dim] for dim in requests)

    def input_dims(self, slot: int) -> list[int]:
        """For each dim of the array in `slot`, the lead's dim that it lies along, or -1 for none."""
        operand, rank = self.variant.inputs[slot], len(self.values[slot].shape)
        if _is_table(operand):
            return [-1] * rank
        if self.variant.keys is not None and (
            slot == self.function.lead or operand.special is SpecialShape.by_key
        ):
            own = self.rank - (2 if slot == self.function.lead else 1)
            depth = [-1] if slot in (self.function.lead, self.variant.keys) else []
            return [*range(self.rank - 2), own, *depth][-rank:] if rank else []
        dims = operand.lead_dims(rank, self.rank, self.axes)
        if rank > len(dims):
            name = self.function.parameters[slot].name
            raise ArgumentError(f"{self.function.name}: `{name}` has {rank} dims, but may have {len(dims)}")
        return dims[len(dims) - rank :]

    @property
    def segment_count(self) -> Any:
        """The number of segments, or None if the rows are not segments."""
        if self.variant.offsets is None:
            return None
        return math.prod(self.values[self.variant.offsets].shape) - 1

    def result_dims(self, operand: Operand) -> list[int]:
        if operand.per is Per.place and self._places is not None:
            return operand.lead_dims(len(self._places), self.rank, self.axes)
        keeps_dims = (
            operand.name in self.variant.likes if operand.per is Per.column else self.variant.keeps_dims
        )
        return operand.lead_dims(self.rank if keeps_dims else -1, self.rank, self.axes)

    def takes_batches(self) -> bool:
        """Whether one launch can serve a batch of such calls, with the batch as one more dim of rows."""
        sums_rows = any(result and result[0].per is Per.column for result in self.variant.results)
        has_no_rows = self.rank == 0 or (self.has_steps and self.axes == [0])
        has_products = self.variant.keys is not None
        return not (sums_rows or self.depends_on_row_index or has_no_rows or self.looks_up or has_products)

    def batched_axis(self) -> int | list[int]:
        """The value of `axis` after a batch dim is put in front."""
        axes = [axis + 1 for axis in self.axes]
        return axes if self.function.parameters[self.function.slots["axis"]].role is Role.axes else axes[0]
