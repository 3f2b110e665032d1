"""Each differentiable function, written in JAX's own ops. Only a formula's derivatives are used, never its
value.

A formula takes by keyword any of the function's parameters, the reduced `axes`, and the launch's `results`.
Every array has the lead's rank. The formula returns a value for each result that has a float type.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

import xorlane

from .._function import Function, function_of

F = TypeVar("F", bound=Callable[..., Any])
Axes = tuple[int, ...]


def registry(rules: dict[Function, Callable[..., Any]]) -> Callable[[Any], Callable[[F], F]]:
    """Returns a decorator that stores a rule in `rules` under a public function."""

    def register(function: Any, rule: F) -> F:
        rules[function_of(function)] = rule
        return rule

    return lambda function: partial(register, function)


FORMULAS: dict[Function, Callable[..., Any]] = {}
formula = registry(FORMULAS)
# These functions give a gradient of zeros to a row whose results all have a gradient of 0, even if the row
# holds NaN, as they do in PyTorch. The other reductions need no help for that.
CLEARS_UNUSED_ROWS = {
    function_of(each)
    for each in (
        xorlane.cross_entropy,
        xorlane.token_logprobs,
        xorlane.topk_logprobs,
        xorlane.route_experts,
        xorlane.logsumexp,
        xorlane.prod,
        xorlane.sum_of_squares,
        xorlane.var,
    )
}


def _wide(x: Any) -> Any:
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def _taken(x: Any, indices: Any, axis: int) -> Any:
    """An index out of range, such as padding's -1, has no gradient."""
    is_inside = (indices >= 0) & (indices < x.shape[axis])
    return jnp.where(is_inside, jnp.take_along_axis(x, jnp.where(is_inside, indices, 0), axis), 0)


class _Logits:
    """The softmax of rows after their lengths, cap, scale and masks. A masked logit has no gradient and no
    NaN.
    """

    def __init__(self, x: Any, axes: Axes, options: dict[str, Any]) -> None:
        def places(dim: int) -> Any:
            return jax.lax.broadcasted_iota(jnp.int32, x.shape, dim)

        self.axes = axes
        self.is_visible = jnp.ones(x.shape, bool)
        if (lengths := options.get("lengths")) is not None:
            self.is_visible = places(axes[0]) < lengths
        if options.get("causal"):
            keys, queries = axes[0], axes[0] - 1
            self.is_visible &= places(keys) - x.shape[keys] <= places(queries) - x.shape[queries]
        z = jnp.where(self.is_visible, _wide(x), 0)
        if softcap := options.get("softcap"):
            z = softcap * jnp.tanh(z / softcap)
        kept = self.is_visible & (z != -jnp.inf)
        z = jnp.where(kept, z, 0)
        if (scale := options.get("scale")) is not None:
            z = z * scale
        if (temperature := options.get("temperature")) is not None:
            z = z / temperature
        if (mask := options.get("mask")) is not None:
            kept &= mask if mask.dtype == bool else mask != -jnp.inf
            z = z if mask.dtype == bool else z + jnp.where(kept, mask, 0)

        top = jax.lax.stop_gradient(z).max(axes, keepdims=True, where=kept, initial=-jnp.inf)
        top = jnp.where(jnp.isfinite(top), top, 0)
        total = self.sum(jnp.where(kept, jnp.exp(jnp.where(kept, z - top, 0)), 0))
        self.log_total = top + jnp.log(jnp.where(total > 0, total, 1))
        self.logs = jnp.where(kept, z - self.log_total, 0)
        self.p = jnp.where(kept, jnp.exp(self.logs), 0)

    def sum(self, x: Any) -> Any:
        return x.sum(self.axes, keepdims=True)


# Softmax and the reductions


def _extreme(extreme: Callable[..., Any], *, x: Any, axes: Axes) -> Any:
    """The elements that tie for the maximum or the minimum share its gradient, and so do a row's NaNs."""
    ties = (x == extreme(jax.lax.stop_gradient(x), axes, keepdims=True)) | jnp.isnan(x)
    return jnp.where(ties, _wide(x), 0).sum(axes) / ties.sum(axes)


formula(xorlane.softmax)(lambda *, x, axes, **options: _Logits(x, axes, options).p)
formula(xorlane.log_softmax)(lambda *, x, axes, **options: _Logits(x, axes, options).logs)
formula(xorlane.logsumexp)(lambda *, x, axes: _Logits(x, axes, {}).log_total)
formula(xorlane.sum)(lambda *, x, axes: _wide(x).sum(axes))
formula(xorlane.mean)(lambda *, x, axes: _wide(x).mean(axes))
formula(xorlane.prod)(lambda *, x, axes: _wide(x).prod(axes))
formula(xorlane.max)(partial(_extreme, jnp.max))
formula(xorlane.min)(partial(_extreme, jnp.min))
formula(xorlane.sum_of_squares)(lambda *, x, axes: (_wide(x) ** 2).sum(axes))
formula(xorlane.var)(lambda *, x, axes, correction: jnp.var(_wide(x), axes, correction=correction))


# Selection


@formula(xorlane.topk)
def _topk(*, x: Any, k: int, axes: Axes, results: Any, payload: Any, lengths: Any, largest: bool) -> Any:
    if not axes:
        return x
    if payload is None:
        return _taken(x, results[1], axes[0])
    return _taken(x, xorlane.topk_indices(x, k, axes[0], lengths=lengths, largest=largest), axes[0])


@formula(xorlane.topk_logprobs)
def _topk_logprobs(*, logits: Any, axes: Axes, results: Any, **options: Any) -> Any:
    row = _Logits(logits, axes, options)
    return _taken(row.logs, results[1], axes[0]), None, row.log_total


formula(xorlane.sort)(lambda *, x, axes, results: _taken(x, results[1], axes[0]) if axes else x)


def _log_of_sqrt_softplus(x: Any) -> Any:
    """Far below 0 the softplus is exp(x), which would underflow."""
    return jnp.where(x < -40, x, jnp.log(jax.nn.softplus(jnp.maximum(x, -40)))) / 2


@formula(xorlane.route_experts)
def _route_experts(
    *, logits: Any, axes: Axes, results: Any, scoring: str, renormalize: bool, scale: float
) -> Any:
    of_each = jax.nn.log_sigmoid if scoring == "sigmoid" else _log_of_sqrt_softplus
    logs = _Logits(logits, axes, {}).logs if scoring == "softmax" else of_each(_wide(logits))
    chosen = _taken(logs, results[1], axes[0])
    return scale * (jax.nn.softmax(chosen, axes) if renormalize else jnp.exp(chosen))


@formula(xorlane.weighted_sum)
def _weighted_sum(*, x: Any, weights: Any, index: Any, axes: Axes) -> Any:
    if index is not None:
        entries = x.reshape(x.shape[-2:])
        is_entry = (index >= 0) & (index < len(entries))
        x = jnp.where(is_entry, entries[jnp.where(is_entry, index, 0)[..., 0]], 0)
    return (_wide(x) * weights).sum(axes)


# Losses


@formula(xorlane.token_logprobs)
def _token_logprobs(*, logits: Any, tokens: Any, axes: Axes, **options: Any) -> Any:
    row = _Logits(logits, axes, options)
    return _taken(row.logs, tokens, axes[0]), row.log_total, -row.sum(row.p * row.logs)


@formula(xorlane.cross_entropy)
def _cross_entropy(*, logits: Any, targets: Any, axes: Axes, weight: Any, **options: Any) -> Any:
    is_counted = targets != options["ignore_index"]
    row = _Logits(jnp.where(is_counted, logits, 0), axes, options)
    terms = -row.logs if weight is None else -row.logs * weight
    mean = row.sum(terms) / jnp.maximum(row.sum(row.is_visible), 1)
    smoothing = options["label_smoothing"]
    loss = (1 - smoothing) * _taken(terms, targets, axes[0]) + smoothing * mean
    return jnp.where(is_counted, loss + options["z_loss"] * row.log_total**2, 0)


# Norms


def _normed(x: Any, axes: Axes, eps: float, weight: Any, weight_offset: float = 0) -> Any:
    normed = x * jax.lax.rsqrt((x * x).mean(axes, keepdims=True) + eps)
    return normed * ((1 if weight is None else _wide(weight)) + weight_offset)


@formula(xorlane.rms_norm)
def _rms_norm(*, x: Any, axes: Axes, eps: float, weight: Any, weight_offset: float) -> Any:
    return _normed(_wide(x), axes, eps, weight, weight_offset)


@formula(xorlane.add_rms_norm)
def _add_rms_norm(*, x: Any, residual: Any, axes: Axes, eps: float, weight: Any, weight_offset: float) -> Any:
    total = _wide(x) + residual
    return _normed(total, axes, eps, weight, weight_offset), total


@formula(xorlane.layer_norm)
def _layer_norm(*, x: Any, axes: Axes, eps: float, weight: Any, bias: Any) -> Any:
    normed = _normed(_wide(x) - _wide(x).mean(axes, keepdims=True), axes, eps, weight)
    return normed if bias is None else normed + bias
