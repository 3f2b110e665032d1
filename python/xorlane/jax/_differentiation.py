"""Gives a launch its derivatives, from a backward kernel if there is one, or else from a formula."""

import inspect
from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from .._core import ArgumentError
from ..row._backward import gradients_by
from ._backward_kernels import KERNELS
from ._call import Arrays, Call, Results, aligned
from ._formulas import CLEARS_UNUSED_ROWS, FORMULAS
from ._unused_rows import UnusedRows


def _is_real(x: Any) -> bool:
    return x is not None and bool(jnp.issubdtype(x.dtype, jnp.floating))


def _with_derivatives_of(formula: Callable[..., Any], launch: Callable[[Any], Any]) -> Any:
    """Returns a function with the values of `launch` and the derivatives of `formula`.

    `launch` takes one argument, and `formula` takes that argument and the launch's results.
    """
    launched: Any = jax.custom_jvp(launch)

    def derivative(primals: tuple[Any], tangents: tuple[Any]) -> tuple[Any, Any]:
        results = launched(*primals)
        leaves, tree = jax.tree.flatten(primals[0])
        varying = {
            i: x for i, x in enumerate(jax.tree.leaves(tangents[0])) if not isinstance(x, SymbolicZero)
        }

        def of_varying(varied: dict[int, Any]) -> Any:
            return formula(tree.unflatten([varied.get(i, x) for i, x in enumerate(leaves)]), results)

        return results, jax.jvp(of_varying, ({i: leaves[i] for i in varying},), (varying,))[1]

    launched.defjvp(derivative, symbolic_zeros=True)
    return launched


class _Derivatives:
    """Calls a formula or a kernel rule with the arguments that it names, all with the lead's rank."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.function = call.function

    def _name(self, slot: int) -> str:
        return self.function.parameters[slot].name

    def _aligned(self, results: Sequence[Any]) -> list[Any]:
        call = self.call
        return [
            None if x is None or kind is None else aligned(x, call.result_dims(kind[0]), call.rank)
            for x, kind in zip(results, call.variant.results, strict=True)
        ]

    def _known(self, arrays: Arrays) -> dict[str, Any]:
        call = self.call
        given = {slot: aligned(x, call.input_dims(slot), call.rank) for slot, x in arrays.items()}
        return {self._name(slot): given.get(slot, value) for slot, value in enumerate(call.values)}

    def _apply(
        self, rule: Callable[..., Any], known: dict[str, Any], results: Results, *grads: Any, **more: Any
    ) -> Any:
        known = known | more | {"axes": tuple(self.call.axes), "results": self._aligned(results)}
        own = inspect.signature(rule).parameters.values()
        if all(each.kind is not each.VAR_KEYWORD for each in own):
            known = {each.name: known[each.name] for each in own if each.kind is each.KEYWORD_ONLY}
        return rule(*grads, **known)

    def formula(self, arrays: Arrays, results: Results) -> Results:
        if not any(map(_is_real, results)):
            return results
        if self.function not in FORMULAS:
            traced = (slot for slot, x in arrays.items() if isinstance(x, jax.core.Tracer) and _is_real(x))
            raise ArgumentError(self.function.lack_of_gradient(self._name(next(traced, self.function.lead))))
        known, unused = self._known(arrays), None
        if self.function in CLEARS_UNUSED_ROWS:
            unused = UnusedRows(arrays[self.function.lead], self.call.axes)
            for name in (self._name(slot) for slot, x in arrays.items() if _is_real(x)):
                known[name] = unused.watch_input(known[name])
        found = self._apply(FORMULAS[self.function], known, results)
        found = found if isinstance(found, tuple) else (found,)

        def like_result(i: int, aligned_result: Any) -> Any:
            x = found[i].reshape(aligned_result.shape)
            return (
                (x if unused is None else unused.watch_result(x))
                .reshape(results[i].shape)
                .astype(results[i].dtype)
            )

        return tuple(
            like_result(i, x) if _is_real(x) else results[i] for i, x in enumerate(self._aligned(results))
        )

    def by_formula(self, slots: Collection[int], arrays: Arrays, results: Results, grads: Results) -> Arrays:
        def reals(varied: Arrays) -> Results:
            made = self.formula(arrays | varied, results)
            return tuple(None if grad is None else x for x, grad in zip(made, grads, strict=True))

        found: Arrays = jax.vjp(reals, {slot: arrays[slot] for slot in slots})[1](grads)[0] if slots else {}
        return found

    def by_kernel(self, slots: Sequence[int], arrays: Arrays, results: Results, grads: Results) -> Arrays:
        names = [self._name(slot) for slot in slots]
        if self.function.backward is None:
            found = self._apply(
                KERNELS[self.function], self._known(arrays), results, *self._aligned(grads), wanted=names
            )
        else:
            gradients, needs = gradients_by(self.function.backward, self.call, slots, aligned)
            known = self._known(arrays)
            whole = [
                jnp.zeros_like(x) if grad is None else grad for x, grad in zip(results, grads, strict=True)
            ]
            made = gradients(*self._aligned(whole), **{name: known[name] for name in needs})
            found = {name: 0.0 if x is None else x for name, x in zip(names, made, strict=True)}

        def fitted(gradient: Any, slot: int) -> Any:
            like = aligned(arrays[slot], self.call.input_dims(slot), self.call.rank)
            gradient = jnp.broadcast_to(gradient, jnp.broadcast_shapes(jnp.shape(gradient), like.shape))
            shared = tuple(dim for dim, extent in enumerate(like.shape) if extent == 1)
            return gradient.sum(shared).reshape(arrays[slot].shape).astype(like.dtype)

        own = {
            slot: fitted(found[name], slot) for slot, name in zip(slots, names, strict=True) if name in found
        }
        if rest := [slot for slot in slots if slot not in own]:
            own |= self.by_formula(rest, arrays, results, grads)
        return own


def differentiable(call: Call) -> Callable[[Arrays], Results]:
    derivatives = _Derivatives(call)
    launch: Callable[[Arrays], Results] = _with_derivatives_of(derivatives.formula, call.launch)
    if call.function.backward is None and call.function not in KERNELS:
        return launch

    def forward(given: Arrays) -> tuple[Results, Any]:
        arrays = {slot: x.value for slot, x in given.items()}
        results = launch(arrays)
        # The slots are the keys of a dict, so that JAX keeps them static among the residuals.
        wanted = dict.fromkeys(slot for slot, x in given.items() if x.perturbed and _is_real(x.value))
        return results, (wanted, arrays, results)

    def backward(saved: Any, given: Results) -> tuple[Arrays]:
        wanted, arrays, results = saved
        grads = tuple(
            None if isinstance(grad, SymbolicZero) or not _is_real(x) else grad
            for grad, x in zip(given, results, strict=True)
        )
        found: Arrays = {}
        if wanted and any(grad is not None for grad in grads):
            found = _with_derivatives_of(
                lambda known, _: derivatives.by_formula(list(wanted), *known),
                lambda known: derivatives.by_kernel(list(wanted), *known),
            )((arrays, results, grads))
        return ({slot: found.get(slot) for slot in arrays},)

    reversible: Any = jax.custom_vjp(launch)
    reversible.defvjp(forward, backward, symbolic_zeros=True)
    return lambda arrays: tuple(reversible(arrays))
