"""Makes the operations that compute an operation's gradients, and calls them for PyTorch's or JAX's autograd.

A backward pass is a traced operation like any other, so it is differentiated in turn for the next order.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ..._arguments import Parameter
from ..._call import Align, Call
from ..._contexts import is_frozen
from ..._core import ArgumentError, Per, Role
from ..._function import MOST_PARAMETERS, Function
from ..._gradients.rules import Library, Rule
from ..._observing import Observer, observer
from ..._types import is_float, name_of
from ..._variants import ARRAY_ROLES, Result, StandIn
from .._graph import Node, depths, in_order, rewritten
from .._opcodes.steps import ZERO
from .._opcodes.words import GATHER
from .._precision import divided_logits, has_f64, tempered
from .._results import Given, Output, Traced, launch_storing
from .._signature import Input
from .._simplify import members_spelt_out, recognised
from .._values import Value
from .._verbs import Stored
from .saving import compared_with, worth_saving
from .shares import Differentiated, Shares
from .sums import MASKS, is_gathered, masks_for, summed
from .tables import gather_from, scattered, stored_like

_MOST_OPERANDS = 24
_MOST_SAVED = 8
# In a shorter row, a saved f32 would add more than 3% to the bytes of one 16-bit input.
_LEAST_SAVING_COLUMNS = 64
# A backward pass has no use for these options of the forward call.
_UNNEEDED = ("out", "keepdims", "dtype", "schedule")


def _optional_arrays(prefix: str, count: int) -> list[Parameter]:
    return [Parameter(f"{prefix}_{i}", Role.array, None) for i in range(count)]


class Backward:
    """The backward pass of the Function `forward`, whose Variants `trace` traces.

    `function` takes the results' gradients, the forward call's arguments, the masks of sums.py, and then the
    results and the saved values that it needs. It has one result for each parameter that takes an array.
    """

    def __init__(
        self,
        forward: Function,
        trace: Callable[[Given], Traced],
        shares: Shares,
        op_name: str,
        *,
        verbs: int = 0,
        order: int = 1,
    ) -> None:
        self._forward, self._trace, self.shares = forward, trace, shares
        self._op_name, self._order = op_name, order
        self._suffix = f"_{order}" if order > 1 else ""
        # Saved values only stand in for verbs, so the next order differentiates those verbs instead.
        own = [each for each in forward.parameters if order == 1 or not each.name.startswith("_saved_")]
        # Exported programs pass the others by position, so `segments` comes last.
        last = [own.pop()] if forward.takes_segments else []
        self._own = [replace(each, is_keyword=True) for each in own]
        self.arrays = [slot for slot, each in enumerate(own) if each.role in ARRAY_ROLES]
        self._masks = [Parameter(name + self._suffix, Role.fixed, x, kind=int) for name, x in MASKS.items()]
        self.results = _optional_arrays("_result", forward.result_count if shares.takes_results else 0)
        room = MOST_PARAMETERS - len([*shares.grads, *own, *MASKS, *self.results])
        self.fits = room >= 0
        self._last = last if room > 0 else []
        room -= len(self._last)
        # No verb has more than three values to save.
        count = min(3 * verbs, _MOST_SAVED, room, _MOST_OPERANDS - forward.result_count)
        self.saved = _optional_arrays("_saved", count)

    @functools.cached_property
    def function(self) -> Function:
        name = f"{self._forward.name}.backward"
        if not self.fits:
            raise ArgumentError(f"{name} would have more than {MOST_PARAMETERS} parameters")
        function = Function(
            name,
            [*self.shares.grads, *self._own, *self._masks, *self.results, *self.saved, *self._last],
            {},
            lambda **given: launch_storing(f"{self._forward.name}_backward", self._with_saved(given), given),
            op_name=self._op_name,
            result_type=tuple,
            result_count=len(self.arrays),
            lead=len(self.shares.grads) + self._forward.lead,
            is_users=True,
            takes_segments=bool(self._last),
        )
        order = self._order + 1
        shares = Differentiated(function.result_count, f"_{order}")
        function.backward = Backward(
            function, self.traced, shares, f"{function.op_name}_gradient", order=order
        )
        return function

    @functools.cached_property
    def saving(self) -> Function | None:
        """The forward pass that also takes the mask `_wanted`, and has the saved values as more results."""
        if not self.saved:
            return None
        forward = self._forward
        return Function(
            forward.name,
            [*forward.parameters, self._masks[0]],
            {},
            lambda **given: launch_storing(forward.name, self._saving_forward(given), given),
            op_name=f"{self.function.op_name}_saving",
            result_type=tuple,
            result_count=forward.result_count + len(self.saved),
            is_users=True,
            takes_segments=forward.takes_segments,
        )

    # Tracing

    def traced_forward(self, given: Given) -> Traced:
        return self._trace({**given, "dtype": None, "out": [None] * self._forward.result_count})

    def _wanted(self, forward: Traced, given: Given) -> dict[Input, int]:
        """The inputs whose gradients are wanted, with their slots."""
        slots = {
            each: self._forward.slots[each.parameter.name]
            for each, x in forward.arrays(given)
            if is_float(x.dtype)
        }
        return {each: slot for each, slot in slots.items() if given["_wanted" + self._suffix] >> slot & 1}

    def _later_inputs(self, forward: Traced) -> list[Input]:
        """The results' gradients, and then the results if they are needed."""
        return [
            Input(
                parameter,
                f"{prefix}_{i}{self._suffix}",
                output.value.per if output else Per.element,
                is_packed=output is not None and output.value.is_packed,
            )
            for prefix, parameters in (("grad", self.shares.grads), ("result", self.results))
            for i, (parameter, output) in enumerate(zip(parameters, forward.outputs, strict=False))
        ]

    def _shares(self, forward: Traced, given: Given) -> dict[Input, Node]:
        values = [each.traced(given[each.parameter.name]) for each in self._later_inputs(forward)]
        count = len(self.shares.grads)
        # A result that the call does not pass is computed again.
        results = [
            Value(each.value.node) if x is None and each else x
            for x, each in zip(values[count:], forward.outputs, strict=False)
        ]
        return self.shares(forward, given, values[:count], results, list(self._wanted(forward, given)))

    def traced(self, given: Given) -> Traced:
        """The backward pass, with nothing saved."""
        forward = self.traced_forward(given)
        shares, wanted = self._shares(forward, given), self._wanted(forward, given)
        if not shares and not isinstance(self.shares, Differentiated):
            raise ArgumentError("it returns None for every input that needs a gradient")
        backward = Traced([*forward.inputs, *self._later_inputs(forward)], [], forward.group_size)
        outputs: dict[int, Output] = {}
        for each, share in (shares or {next(iter(wanted)): ZERO}).items():
            masks = [name for name in MASKS if given[name + self._suffix] >> wanted[each] & 1]
            self.shares.check(each, share, forward, "_along_row" in masks)
            own = given[each.parameter.name].dtype
            result = Result(
                backward.computing_type(given) if "_partial" in masks else own,
                None,
                like=given[each.parameter.name].slot if "_in_sets" in masks else -1,
            )
            if not each.is_gathered:
                outputs[wanted[each]] = Output(
                    summed(each, share, masks, forward.group_size), result, name_of(own)
                )
                continue
            table = each.traced(given[each.parameter.name]).node
            gathered = gather_from(table, forward.roots) or GATHER(table, -1)
            index = gathered.parts[1]
            outputs[wanted[each]] = (
                Output(stored_like(index, index), Result("int64", None))
                if "_indices" in masks
                else Output(stored_like(share, gathered), result, name_of(own))
            )
        return replace(backward, outputs=[outputs.get(slot) for slot in self.arrays])

    def _spelt_out(self, roots: Sequence[Node], forward: Traced, given: Given) -> list[Node]:
        """Both passes take this form before any value is saved, so that they agree on those values."""
        is_f32 = forward.computing_type(given) == "float32"
        logits = divided_logits(recognised(forward.roots)) if is_f32 else set()
        return members_spelt_out(tempered(recognised(roots), logits), every=True)

    def _saved_values(self, given: Given) -> list[Node]:
        """Depends only on what the forward call knows, so it assumes that every result has a gradient."""
        forward = self.traced_forward(given)
        later = self._later_inputs(forward)
        types = [each and each.result.dtype for each in forward.outputs] * 2
        given = {
            **given,
            **{each.parameter.name: StandIn(0, x) for each, x in zip(later, types, strict=False)},
        }
        room = _MOST_OPERANDS - len([*forward.arrays(given), *later, *self._wanted(forward, given)])
        if room <= 0 or has_f64(forward.roots):
            return []
        try:
            shares = list(self._shares(forward, given).values())
        except (ArgumentError, TypeError, NameError, NotImplementedError):
            return []  # The backward pass reports this, if it ever runs.
        unknown = [each.traced(given[each.parameter.name]).node for each in later]
        stages = max(depths(in_order(forward.roots)).values())
        found = worth_saving(self._spelt_out(shares, forward, given), unknown, stages)
        return found[: min(room, len(self.saved))]

    def _saving_forward(self, given: Given) -> Traced:
        forward, saved = self.traced_forward(given), self._saved_values(given)
        real = forward.computing_type(given)
        types = [name_of(given[each.parameter.name].dtype) for each in self._wanted(forward, given)]
        precision = real if real in types else next(iter(types), None)
        more = [Output(Stored(node, Per.row), Result(real, None), precision) for node in saved]
        forward = forward.with_roots(self._spelt_out(forward.roots, forward, given))
        unused = [None] * (len(self.saved) - len(saved))
        return replace(forward, outputs=[*forward.outputs, *more, *unused], is_tempered=True)

    def _with_saved(self, given: Given) -> Traced:
        backward = self.traced(given)
        inputs = [Input(each, f"saved_{i}", Per.row) for i, each in enumerate(self.saved) if given[each.name]]
        if not inputs:
            return backward
        saved = self._saved_values(given)
        if len(saved) != len(inputs):
            raise ArgumentError(f"its forward pass saves {len(saved)} values, and the call has {len(inputs)}")
        loaded = {
            node: each.traced(given[each.parameter.name]).node
            for node, each in zip(saved, inputs, strict=True)
        }
        roots = self._spelt_out(backward.roots, self.traced_forward(given), given)
        found = rewritten([*roots, *compared_with(saved)], lambda node, original: loaded.get(original))
        backward = backward.with_roots(found[: len(roots)])
        return replace(
            backward, inputs=[*backward.inputs, *inputs], exact=found[len(roots) :], is_tempered=True
        )

    # Calling

    def saving_values(self, call: Call, slots: Sequence[int]) -> list[Any] | None:
        """The arguments for `saving` in place of this forward call, or None if nothing should be saved.

        Saving may change the schedule, and so the results' last bits, which `batch_invariant` rules out.
        """
        columns = [call.shape[axis] for axis in call.axes]
        is_short = all(type(each) is int for each in columns) and math.prod(columns) < _LEAST_SAVING_COLUMNS
        if self.saving is None or is_short or call["batch_invariant"] or call["dtype"] is not None:
            return None
        values = [*call.values, sum(1 << slot for slot in slots if not is_gathered(call, slot))]
        variant = call.variant_for(self.saving, values)
        return values if variant.results[self._forward.result_count] else None

    @property
    def needs(self) -> list[str]:
        """The names of what `gradients` takes by keyword."""
        return [
            each.name
            for each in (*self._own, *self.results, *self.saved, *self._last)
            if each.name not in _UNNEEDED
        ]

    def gradients(
        self,
        call: Call,
        slots: Sequence[int],
        aligned: Align,
        fused: Function | None = None,
        more: Sequence[str] = (),
    ) -> Callable[..., list[Any]]:
        """Returns a function that computes the gradients of the inputs in `slots`.

        That function takes the results' gradients by position, and what `needs` lists by keyword. Every array
        must have the rank of the first input. It makes one launch, unless that would have too many operands.
        `fused` takes the place of the backward operation (see fused.py), and every input is in the masks
        `more`.
        """
        if call.variant.offsets is not None and not self._last:
            raise ArgumentError(f"{self._forward.name}.backward has no room for the parameter `segments`")
        fastest, for_any_batch = (
            {slot: [*names, *more] for slot, names in masks_for(call, slots, in_sets=in_sets).items()}
            for in_sets in (True, False)
        )
        axes, rank = call.axes, call.rank

        def launch(*given: Any) -> list[Any]:
            """A kernel that sums in sets serves one batch size, but a frozen Context must serve them all. A
            warm-up covers both kernels, since a freeze may or may not follow.
            """
            if fastest == for_any_batch or is_frozen():
                return launch_with(for_any_batch, *given)
            found = launch_with(fastest, *given)
            return launch_with(for_any_batch, *given) if (observer.get() or Observer()).rehearsal else found

        def launch_with(
            masks: dict[int, list[str]], slots: Sequence[int], grads: tuple[Any, ...], given: dict[str, Any]
        ) -> list[Any]:
            bits = {
                name + self._suffix: sum(1 << slot for slot in slots if name in masks[slot]) for name in MASKS
            }
            made = (fused or self.function).native.call(grads, given | bits | {"keepdims": True})
            results = dict(zip(self.arrays, made, strict=fused is None))

            def of(slot: int) -> Any:
                # A PyTorch op returns an empty tensor of booleans in place of None.
                if (result := results[slot]) is None or name_of(result.dtype) == "bool":
                    return None
                return (
                    aligned(result, axes, rank)
                    if "_by_column" in masks[slot] and "_in_sets" not in masks[slot]
                    else result
                )

            return [of(slot) for slot in slots]

        def gradients(*grads: Any, **given: Any) -> list[Any]:
            room = max(_MOST_OPERANDS - sum(hasattr(x, "ndim") for x in (*grads, *given.values())), 1)
            room = len(slots) if fused else room  # A second launch would find the logits overwritten.
            return [
                x
                for first in range(0, len(slots), room)
                for x in launch(slots[first : first + room], grads, given)
            ]

        return gradients

    def rules(self, call: Call, slots: Sequence[int], aligned: Align) -> list[Rule]:
        """One rule for the ordinary inputs in `slots`, and one for each that `gather` reads."""
        names, axes = [each.name for each in call.function.parameters], call.axes

        def of_inputs(own: Sequence[int]) -> Rule:
            gradients = self.gradients(call, own, aligned)
            return Rule(
                [names[slot] for slot in own],
                lambda xp, /, *grads, **known: gradients(*grads, **known),
                self.needs,
            )

        def of_table(slot: int) -> Rule:
            if call.variant.offsets is not None:
                raise ArgumentError(f"{call.function.name}: with segments, `{names[slot]}` has no gradient")
            launches = [self.gradients(call, [slot], aligned, more=more) for more in ([], ["_indices"])]
            shape, per = call.values[slot].shape, call.variant.inputs[slot].per

            def gradient(xp: Library, /, *grads: Any, **known: Any) -> Any:
                known |= {each.name: None for each in self.saved}  # They were chosen for the other inputs.
                (terms,), (indices,) = (launch(*grads, **known) for launch in launches)
                return None if terms is None else scattered(xp, terms, indices, shape, per, axes)

            return Rule([names[slot]], gradient, self.needs)

        plain = [slot for slot in slots if not is_gathered(call, slot)]
        return [
            *([of_inputs(plain)] if plain else []),
            *(of_table(slot) for slot in slots if slot not in plain),
        ]


def attach(forward: Function, backward: Backward) -> None:
    """Makes the first order's operations at once, since a stored PyTorch graph looks them up by name."""
    if backward.fits:
        forward.backward_name = (backward.saving or backward.function).op_name
    forward.backward = backward
