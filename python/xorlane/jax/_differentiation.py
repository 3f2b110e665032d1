"""Gives a launch its derivatives.

A built-in function's rules (_gradients) are vector-Jacobian products. JAX wants the other product, for
forward mode, so we transpose the rules, and for reverse mode JAX transposes them back. Where a rule has a
backward kernel, that gives the first derivative in reverse mode, and the rule's formula gives the next. A
user's operation has a backward pass of every order, and no forward mode. So has a call with segments.
"""

import contextvars
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero, zero_from_primal

from .._gradients.backprop import Backprop
from .._gradients.rules import RULES
from ._call import Arrays, Call, Results, aligned
from ._library import Jax, Linear
from ._unused_rows import UnusedRows

# True while a rule's formula runs. The functions that it calls then go without their backward kernels, since
# those would forbid forward mode.
in_formula = contextvars.ContextVar("in_formula", default=False)


def _is_real(x: Any) -> bool:
    return x is not None and bool(jnp.issubdtype(x.dtype, jnp.floating))


def _is_zero(x: Any) -> bool:
    return isinstance(x, SymbolicZero)


class _Derivatives:
    """The derivatives of a call's results with respect to its arrays in `slots`."""

    def __init__(self, call: Call, slots: Iterable[int]) -> None:
        self._call, self._slots = call, list(slots)
        self._backprop = Backprop(call, self._slots, aligned)

    def _apply(
        self, method: Any, xp: Jax, arrays: Arrays, results: Results, grads: Results, saved: Results
    ) -> Arrays:
        values = [arrays.get(slot, value) for slot, value in enumerate(self._call.values)]
        outer = in_formula.set(not xp.uses_kernels)
        try:
            return dict(method(xp, grads, results, self._backprop.needed(values, results, saved)))
        finally:
            in_formula.reset(outer)

    def gradients(self, known: Sequence[Any], *, uses_kernels: bool) -> Arrays:
        arrays, results, grads, saved = known
        xp = Jax(self._call.axes, uses_kernels)
        found = self._apply(self._backprop.gradients, xp, arrays, results, grads, saved)
        return {slot: x.astype(arrays[slot].dtype) for slot, x in found.items()}

    def tangents(self, arrays: Arrays, results: Results, given: Arrays) -> Results:
        """Returns the tangent of each result that is a float, from those `given` of the arrays."""
        call, xp = self._call, Linear(self._call.axes)
        given = {slot: xp.wide(x).reshape(self._backprop.aligned_shape(slot)) for slot, x in given.items()}
        unused = UnusedRows(arrays[call.function.lead], call.axes)

        def rule(grads: Results) -> Arrays:
            shares = self._apply(self._backprop.shares, xp, arrays, results, grads, ())
            shape_of = unused.shape_of if xp.clears_unused_rows else jnp.shape
            return {
                slot: xp.summed_to(x, shape_of(given[slot])).astype(given[slot].dtype)
                for slot, x in shares.items()
            }

        shares, transposed = jax.vjp(
            rule, tuple(xp.wide(jnp.zeros_like(x)) if _is_real(x) else None for x in results)
        )
        watch = unused.watch_input if xp.clears_unused_rows else lambda x: x
        (found,) = transposed({slot: watch(given[slot]) for slot in shares})

        def finished(x: Any, result: Any, dims: Sequence[int]) -> Any:
            if x is not None and xp.clears_unused_rows:
                x = unused.watch_result(aligned(x, dims, call.rank)).reshape(x.shape)
            return None if x is None else x.astype(result.dtype)

        return tuple(map(finished, found, results, self._backprop.result_dims))


def _with_tangents(call: Call) -> Callable[[Arrays], Results]:
    launch: Any = jax.custom_jvp(call.launch)

    def derivative(primals: tuple[Arrays], tangents: tuple[Arrays]) -> tuple[Results, Results]:
        results = launch(*primals)
        given = {slot: x for slot, x in tangents[0].items() if not _is_zero(x) and _is_real(x)}
        found: Results = (None,) * len(results)
        if given and any(map(_is_real, results)):
            found = _Derivatives(call, given).tangents(primals[0], results, given)
        return results, tuple(
            zero_from_primal(result, True) if x is None and result is not None else x
            for x, result in zip(found, results, strict=True)
        )

    launch.defjvp(derivative, symbolic_zeros=True)
    return lambda arrays: tuple(launch(arrays))


def _by_kernels(derivatives: _Derivatives, given: Sequence[Any]) -> Arrays:
    """The gradients from the backward kernels, with the derivatives of the formulas."""
    function: Any = jax.custom_jvp(lambda known: derivatives.gradients(known, uses_kernels=True))

    def derivative(primals: tuple[Any], tangents: tuple[Any]) -> tuple[Any, Any]:
        leaves, tree = jax.tree.flatten(primals[0])
        varying = {i: x for i, x in enumerate(jax.tree.leaves(tangents[0])) if not _is_zero(x)}

        def formula(varied: dict[int, Any]) -> Any:
            known = tree.unflatten([varied.get(i, x) for i, x in enumerate(leaves)])
            return derivatives.gradients(known, uses_kernels=False)

        return function(*primals), jax.jvp(formula, ({i: leaves[i] for i in varying},), (varying,))[1]

    function.defjvp(derivative, symbolic_zeros=True)
    return dict(function(given))


def _reversible(call: Call, launch: Callable[[Arrays], Results]) -> Callable[[Arrays], Results]:
    """Gives `launch` a backward pass that runs kernels."""
    users, count = call.function.backward, len(call.results)
    # Its second argument is None, or else the results, if a launch has already made them.
    reversible: Any = jax.custom_vjp(lambda arrays, known: known or launch(arrays))

    def run_users(arrays: Arrays, wanted: Sequence[int], known: Results | None) -> Results:
        """Returns the results, and then the saved values."""
        if known is None and users and users.saving and (values := users.saving_values(call, wanted)):
            made = Call(users.saving, values).launch(jax.lax.stop_gradient(arrays))
            results = reversible(arrays, made[:count])  # The next order differentiates this call.
            return *results, *made[count:]
        return tuple(reversible(arrays, known))

    def forward(given: Arrays, known: Any) -> tuple[Results, Any]:
        arrays, known = jax.custom_derivatives.custom_vjp_primal_tree_values((given, known))
        # The slots are the keys of a dict, so that JAX keeps them static among the residuals.
        wanted = dict.fromkeys(slot for slot, x in given.items() if x.perturbed and _is_real(x.value))
        made = run_users(arrays, list(wanted), known) if users else launch(arrays)
        return made[:count], (wanted, arrays, made[:count], made[count:])

    def backward(residuals: Any, given: Results) -> tuple[Arrays, None]:
        wanted, arrays, results, saved = residuals
        grads = tuple(
            None if _is_zero(g) or not _is_real(x) else g for g, x in zip(given, results, strict=True)
        )
        found: Arrays = {}
        if wanted and any(grad is not None for grad in grads):
            derivatives, known = _Derivatives(call, wanted), (arrays, results, grads, saved)
            is_operation = users or call.variant.offsets is not None
            found = (
                derivatives.gradients(known, uses_kernels=True)
                if is_operation
                else _by_kernels(derivatives, known)
            )
        return {slot: found.get(slot) for slot in arrays}, None

    reversible.defvjp(forward, backward, symbolic_zeros=True)
    return lambda arrays: tuple(reversible(arrays, None))


def differentiable(call: Call, is_in_formula: bool) -> Callable[[Arrays], Results]:
    if (call.function.is_users or call.variant.offsets is not None) and any(map(_is_real, call.results)):
        return _reversible(call, call.launch)
    has_kernel = any(rule.has_kernel for rule in RULES.get(call.function, ()))
    launch = _with_tangents(call)
    return _reversible(call, launch) if has_kernel and not is_in_formula else launch
