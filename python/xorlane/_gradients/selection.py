"""The gradients of top-k, sorting and routing."""

from collections.abc import Sequence
from typing import Any

import xorlane

from .rules import Array, Library, by_factor, rule, times_factor


@rule("x", xorlane.sort)
@rule("x", xorlane.topk, applies=lambda call: call["payload"] is None)
def _of_topk(xp: Library, grad: Array, _: Any, *, indices: Array, shape: Sequence[int], axis: int) -> Array:
    return xp.scattered(grad, indices, shape, axis)


@rule("x", xorlane.topk, also=("lengths", "largest"))
def _of_topk_with_payload(
    xp: Library, grad: Array, _: Any, *, x: Array, k: int, axis: int, **options: Any
) -> Array:
    return xp.scattered(grad, xorlane.topk_indices(x, k, axis, **options), x.shape, axis)


def _of_tempered(
    xp: Library, grad: Array, of_total: Array, logits: Array, indices: Array, axis: int, **options: Any
) -> Array:
    chosen = xp.where(indices >= 0, xp.wide(grad), 0)
    p = xorlane.softmax(logits, axis, dtype=chosen.dtype, masked_rows="zero", **options)
    return xp.scattered(chosen, indices, logits.shape, axis) + p * (
        of_total - chosen.sum(axis, keepdims=True)
    )


_TEMPERED = ("indices", "axis", "lengths")


@rule("logits", xorlane.topk_logprobs, also=(*_TEMPERED, "logits"))
def _of_topk_logprobs(
    xp: Library, grad: Array, _: Any, of_total: Array, *, temperature: Any, **saved: Any
) -> Array:
    of_tempered = _of_tempered(xp, grad, of_total, temperature=temperature, **saved)
    return xp.cleared(times_factor(of_tempered, None, temperature), grad, of_total)


@rule("temperature", xorlane.topk_logprobs, also=_TEMPERED)
def _of_its_temperature(
    xp: Library, grad: Array, _: Any, of_total: Array, *, logits: Array, temperature: Array, **saved: Any
) -> Array:
    of_tempered = _of_tempered(xp, grad, of_total, logits, temperature=temperature, **saved)
    return xp.cleared(by_factor(xp, of_tempered, logits, temperature), grad, of_total)


@rule("logits", xorlane.route_experts)
def _of_routing(
    xp: Library,
    grad: Array,
    _: Any,
    *,
    logits: Array,
    weights: Array,
    indices: Array,
    axis: int,
    scoring: str,
    renormalize: bool,
    scale: float,
    padding: Array | None,
) -> Array:
    if padding is not None:  # Such a row has no experts, and its logits and its gradient may hold anything.
        grad, logits, indices = (xp.where(padding == 0, each, 0) for each in (grad, logits, indices))
    grad, weights = xp.wide(grad), xp.wide(weights)
    mean = (weights * grad).sum(axis, keepdims=True) / (scale or 1)
    of_logs = weights * (grad - mean if renormalize else grad)
    if scoring != "softmax":
        x = xp.wide(xp.take(logits, indices, axis))
        low = xp.clip(x, min=-40)  # Below -40, the slope of log(sqrt(softplus(x))) is a half.
        softplus = xp.logaddexp(low, xp.zeros_like(low))
        of_logs = of_logs * (xp.sigmoid(-x) if scoring == "sigmoid" else xp.sigmoid(low) / (2 * softplus))
    whole = xp.scattered(of_logs, indices, logits.shape, axis)
    if scoring == "softmax" and not renormalize:
        whole = whole - xorlane.softmax(logits, axis, dtype=grad.dtype) * of_logs.sum(axis, keepdims=True)
    return xp.cleared(whole, grad)


@rule("bias", xorlane.route_experts)
def _of_routing_bias(xp: Library, grad: Array, _: Any) -> None:
    """The bias only chooses the experts, so it has no gradient."""
