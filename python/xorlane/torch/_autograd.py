"""Registers an op with autograd, using the rules in _rules.py or the user's own backward function."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from .._core import ArgumentError
from .._function import Function
from ..row._backward import gradients_by
from . import _gradients, _loss_gradients, _norm_gradients  # noqa: F401
from ._call import Call, aligned, as_tuple, records, refuse_tangents
from ._rules import RULES, Rule
from ._schema import Schema

_BACK_ENDS = (torch.DispatchKey.CPU, torch.DispatchKey.CUDA)


def _rules(call: Call, slots: Sequence[int]) -> list[Rule]:
    function = call.function
    if function.backward is not None:
        names = [function.parameters[slot].name for slot in slots]
        return [Rule(names, *gradients_by(function.backward, call, slots, aligned))]
    rules: list[Rule] = []
    for slot in slots:
        name = function.parameters[slot].name

        def refuse(*grads: Tensor, name: str = name) -> None:
            raise ArgumentError(function.lack_of_gradient(name))

        known = (rule for rule in RULES.get(function, ()) if name in rule.inputs and rule.applies(call))
        if (found := next(known, Rule([name], refuse, ()))) not in rules:
            rules.append(found)
    return rules


class _Saved:
    """Saves what a call's rules need. Each tensor comes back with the lead's rank, so that all broadcast."""

    def __init__(self, call: Call, results: Sequence[Tensor]) -> None:
        inputs = call.variant.inputs
        slots = [slot for slot in inputs if call.values[slot].requires_grad]
        self.rules = _rules(call, slots)
        self.wanted = {call.function.parameters[slot].name for slot in slots}
        self.rank, self.is_users = call.rank, call.function.is_users
        self.result_dims = [call.result_dims(result[0]) if result else [] for result in call.variant.results]
        self.results = [(result.shape, result.dtype) for result in results]
        self.inputs = {
            call.function.parameters[slot].name: (slot, call.input_dims(slot), call.values[slot].shape)
            for slot in inputs
        }

        known = {each.name: value for each, value in zip(call.function.parameters, call.values, strict=True)}
        dims: dict[str, Any] = {name: own for name, (_, own, _) in self.inputs.items()}
        if not call.function.is_users:
            known |= {
                "shape": call.lead.shape,
                "lead_dtype": call.lead.dtype,
                "axes": call.axes,
                "wanted": self.wanted,
                "used": None,  # The backward pass fills this in.
            }
            fields = getattr(call.function.result_type, "_fields", ("result",))
            known |= dict(zip(fields, results, strict=True))
            dims |= dict(zip(fields, self.result_dims, strict=True))
        needed = {name: known[name] for rule in self.rules for name in rule.needs}
        self.tensors = [value for value in needed.values() if isinstance(value, Tensor)]
        self.tensor_dims = {name: dims[name] for name, value in needed.items() if isinstance(value, Tensor)}
        self.others = {name: value for name, value in needed.items() if not isinstance(value, Tensor)}

    def gradients(self, grads: Sequence[Tensor | None], tensors: Sequence[Tensor]) -> dict[int, Tensor]:
        """Returns the inputs' gradients, by their slots."""
        known = self.others | {
            name: aligned(x, dims, self.rank)
            for (name, dims), x in zip(self.tensor_dims.items(), tensors, strict=True)
        }
        if not self.is_users:
            known["used"] = [grad is not None for grad in grads]
        some = next((grad for grad in grads if grad is not None), None)
        if some is None:
            return {}
        grads = [
            aligned(some.new_zeros(shape, dtype=dtype) if grad is None else grad, dims, self.rank)
            if dtype.is_floating_point or self.is_users
            else None
            for grad, dims, (shape, dtype) in zip(grads, self.result_dims, self.results, strict=True)
        ]
        found = {}
        for rule in self.rules:
            results = as_tuple(rule.gradients(*grads, **{name: known[name] for name in rule.needs}))
            for name, result in zip(rule.inputs, results, strict=True):
                if result is not None and name in self.wanted:
                    slot, dims, shape = self.inputs[name]
                    sizes = [shape[dims.index(dim)] if dim in dims else 1 for dim in range(self.rank)]
                    found[slot] = result.sum_to_size(sizes).reshape(shape)
        return found


def register(
    library: torch.library.Library, op: Any, function: Function, schema: Schema, kernel: Any
) -> None:
    """Registers the op's autograd kernel.

    torch.library.register_autograd would double a call's time, and would not work under torch.func.
    """

    def below(keys: Any, arguments: Sequence[Any]) -> Any:
        keys = keys & torch._C._after_autograd_keyset
        if keys.highestPriorityTypeId() in _BACK_ENDS:
            return kernel(*arguments)
        with torch._C._AutoDispatchBelowAutograd():
            return op.redispatch(keys, *arguments)

    def forward(ctx: Any, *given: Any) -> Any:
        *arguments, keys = given
        # Autograd has turned off both reverse and forward mode here, but the outer levels of torch.func need
        # them.
        with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):
            results = below(keys, arguments)
        ctx.saved = _Saved(Call(function, schema.values(arguments)), as_tuple(results))
        ctx.save_for_backward(*ctx.saved.tensors)
        del ctx.saved.tensors  # A saved result would form a reference cycle with its own graph.
        ctx.set_materialize_grads(False)  # Autograd's own zeros would not be DTensors.
        return results

    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        try:
            tensors = ctx.saved_tensors
        except RuntimeError as error:
            if "modified by an inplace operation" in str(error):
                error.args = (" ".join([str(error), *(rule.advice for rule in ctx.saved.rules)]).strip(),)
            raise
        found = {schema.places[slot]: x for slot, x in ctx.saved.gradients(grads, tensors).items()}
        return tuple(found.get(place) for place in range(len(ctx.needs_input_grad)))

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    recorded: Any = type(function.op_name, (torch.autograd.function._SingleLevelFunction,), methods)

    def autograd(keys: Any, *arguments: Any) -> Any:
        refuse_tangents(function, arguments)
        if not records(arguments):
            return below(keys, arguments)
        with enable_single_level_autograd_function():
            return recorded.apply(*arguments, keys)

    library.impl(op, autograd, "Autograd", with_keyset=True)
