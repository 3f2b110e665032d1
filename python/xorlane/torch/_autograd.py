"""Registers an op with autograd, which gets its gradients from the rules that PyTorch shares with JAX."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from .._core import FrozenError
from .._function import Function
from .._gradients.backprop import Backprop
from .._observing import Observer, observer
from .._products.rows import PARAMETERS
from . import _product_gradients
from ._call import Call, aligned, as_tuple, records, refuse_tangents
from ._library import Torch
from ._schema import Schema

_BACK_ENDS = (torch.DispatchKey.CPU, torch.DispatchKey.CUDA)
# Each function's op below autograd. It takes the dispatch keys and the op's arguments.
_BELOW: dict[Function, Callable[[Any, Sequence[Any]], Any]] = {}


def _run_saving(call: Call, slots: Sequence[int], keys: Any, arguments: Sequence[Any]) -> list[Any] | None:
    """Runs a user's operation so that it also saves values for its backward pass, if that is worth it.

    Under torch.func it does not, since the outer levels must see the operation's own op.
    """
    backward = call.function.backward
    if not (backward and backward.saving) or torch._C._are_functorch_transforms_active():
        return None
    if (values := backward.saving_values(call, slots)) is None:
        return None
    *own, digest = arguments
    # A warm-up with gradients must also serve later calls without, and the other way round.
    if (observer.get() or Observer()).rehearsal is not None:
        _BELOW[call.function](keys, arguments)
    try:
        return list(_BELOW[backward.saving](keys, [*own, values[-1], digest]))
    except FrozenError:
        return None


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

    _BELOW[function] = below

    def by_place(ctx: Any, gradients: dict[int, Tensor]) -> tuple[Tensor | None, ...]:
        found = {schema.places[slot]: x for slot, x in gradients.items()}
        return tuple(found.get(place) for place in range(len(ctx.needs_input_grad)))

    def forward(ctx: Any, *given: Any) -> Any:
        *arguments, keys = given
        call, count = Call(function, schema.values(arguments)), function.result_count
        slots = [slot for slot in call.variant.inputs if call.values[slot].requires_grad]
        # Autograd has turned off both reverse and forward mode here, but the outer levels of torch.func need
        # them.
        with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):
            made = _run_saving(call, slots, keys, schema.filled(arguments)) or as_tuple(
                below(keys, arguments)
            )
        results, saved = made[:count], [x for x in made[count:] if x.dtype != torch.bool]

        ctx.backprop = Backprop(call, slots, aligned)
        needed = ctx.backprop.needed(call.values, results, saved)
        # A result that `ctx` held by itself would form a reference cycle with its own graph.
        ctx.names = [name for name, x in needed.items() if isinstance(x, Tensor)]
        ctx.save_for_backward(*map(needed.pop, ctx.names))
        ctx.needed, ctx.results = needed, [SimpleNamespace(shape=x.shape, dtype=x.dtype) for x in results]
        ctx.set_materialize_grads(False)  # Autograd's own zeros would not be DTensors.
        return tuple(results) if count > 1 else results[0]

    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        try:
            tensors = ctx.saved_tensors
        except RuntimeError as error:
            if "modified by an inplace operation" in str(error):
                error.args = (" ".join([str(error), *(rule.advice for rule in ctx.backprop.rules)]).strip(),)
            raise
        needed = ctx.needed | dict(zip(ctx.names, tensors, strict=True))
        return by_place(ctx, ctx.backprop.gradients(Torch(ctx.backprop.axes), grads, ctx.results, needed))

    def forward_of_products(ctx: Any, *given: Any) -> Any:
        *arguments, keys = given
        with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):
            results = below(keys, arguments)
        _product_gradients.forward(ctx, Call(function, schema.values(arguments)), as_tuple(results))
        return results

    def backward_of_products(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        return by_place(ctx, _product_gradients.backward(ctx, grads))

    has_products = function.parameters[-len(PARAMETERS) :] == PARAMETERS or function.op_name == "nearest"
    passes = (forward_of_products, backward_of_products) if has_products else (forward, backward)
    methods = {"forward": staticmethod(passes[0]), "backward": staticmethod(passes[1])}
    recorded: Any = type(function.op_name, (torch.autograd.function._SingleLevelFunction,), methods)

    def autograd(keys: Any, *arguments: Any) -> Any:
        refuse_tangents(function, arguments)
        if not records(arguments):
            return below(keys, arguments)
        with enable_single_level_autograd_function():
            return recorded.apply(*arguments, keys)

    library.impl(op, autograd, "Autograd", with_keyset=True)
