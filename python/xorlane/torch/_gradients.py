"""The gradients of softmax, the reductions and selection."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

import xorlane

from ._rules import Factor, by_factor, rule, scattered, times_factor, wide, zero_unused_rows


def _sum(x: Tensor, axes: Sequence[int]) -> Tensor:
    return x.sum(tuple(axes), keepdim=True) if axes else x  # PyTorch would take no axes to mean all.


def _count(shape: Sequence[Any], axes: Sequence[int]) -> Any:
    return math.prod(shape[axis] for axis in axes)


# Softmax


def _kept(y: Tensor, axis: int, mask: Tensor | None, lengths: Tensor | None, causal: bool) -> Tensor:
    def places(dim: int) -> Tensor:
        """Returns the indices along `dim` counted from the end, so that the last is -1."""
        return torch.arange(-y.shape[dim], 0, device=y.device).view(-1, *[1] * (y.ndim - 1 - dim % y.ndim))

    kept = torch.ones_like(y, dtype=torch.bool)
    if mask is not None:
        kept = kept & (mask if mask.dtype == torch.bool else mask != -math.inf)
    if lengths is not None:
        kept = kept & (places(axis) + y.shape[axis] < lengths)
    return kept & (places(axis) <= places(axis - 1)) if causal else kept


def _of_logits(
    log: bool,
    grad: Tensor,
    y: Tensor,
    axis: int,
    scale: Factor = None,
    temperature: Factor = None,
    **options: Any,
) -> Tensor:
    if not torch.is_grad_enabled():
        backward = xorlane.log_softmax_backward if log else xorlane.softmax_backward
        return backward(y, grad, axis, scale=scale, temperature=temperature, **options)
    # Autograd is recording this gradient, so we use a formula that PyTorch can differentiate.
    kept = _kept(y, axis, options["mask"], options["lengths"], options["causal"])
    grad, p = wide(grad).where(kept, 0), (wide(y).exp() if log else wide(y)).where(kept, 0)
    if log:
        return times_factor(grad - p * grad.sum(axis, keepdim=True), scale, temperature)
    return times_factor(p * (grad - (p * grad).sum(axis, keepdim=True)), scale, temperature)


def _softmax_x(log: bool, grad: Tensor, *, result: Tensor, lead_dtype: torch.dtype, **options: Any) -> Tensor:
    return _of_logits(log, grad, result, dtype=lead_dtype, **options)


def _softmax_mask(log: bool, grad: Tensor, *, result: Tensor, **options: Any) -> Tensor:
    return _of_logits(log, grad, result, dtype=torch.promote_types(result.dtype, torch.float32), **options)


def _softmax_factor(
    log: bool, grad: Tensor, *, x: Tensor, temperature: Tensor | None, **options: Any
) -> Tensor:
    return by_factor(_softmax_mask(log, grad, **options), x, temperature)


_MASKS = ("axis", "mask", "lengths", "causal", "batch_invariant")
for _function, _log in ((xorlane.softmax, False), (xorlane.log_softmax, True)):
    rule("x", _function, also=(*_MASKS, "scale", "temperature"))(partial(_softmax_x, _log))
    rule("mask", _function, also=_MASKS)(partial(_softmax_mask, _log))
    for _name in ("scale", "temperature"):
        rule(_name, _function, also=(*_MASKS, "result"))(partial(_softmax_factor, _log))


# Reductions


@rule("x", xorlane.sum)
def _of_sum(grad: Tensor, *, shape: torch.Size) -> Tensor:
    return grad.expand(shape)


@rule("x", xorlane.mean)
def _of_mean(grad: Tensor, *, shape: torch.Size, axes: list[int]) -> Tensor:
    return (grad / _count(shape, axes)).expand(shape)


@rule("x", xorlane.sum_of_squares)
def _of_sum_of_squares(grad: Tensor, *, x: Tensor) -> Tensor:
    return zero_unused_rows(2 * grad * x, grad)


@rule("x", xorlane.var)
def _of_var(grad: Tensor, *, x: Tensor, axes: list[int], correction: float) -> Tensor:
    mean = xorlane.mean(x, axes, keepdims=True, dtype=torch.promote_types(x.dtype, torch.float32))
    factor = 2 * wide(grad) / torch.sym_max(_count(x.shape, axes) - correction, 0)
    return zero_unused_rows((x - mean) * factor, grad)


@rule("x", xorlane.logsumexp)
def _of_logsumexp(grad: Tensor, *, x: Tensor, axes: list[int]) -> Tensor:
    """Uses a softmax of `x`, because exp(x - result) would be too coarse with a 16-bit result."""
    p = _along_one(partial(xorlane.softmax, masked_rows="zero"), x, axes)
    return zero_unused_rows(grad * p, grad)


@rule("x", xorlane.prod)
def _of_prod(grad: Tensor, *, x: Tensor, axes: list[int]) -> Tensor:
    """Multiplies the products before and after each element. Dividing the result would fail at 0."""

    def before(row: Tensor, axis: int) -> Tensor:
        shifted = torch.cat([torch.ones_like(row.narrow(axis, 0, 1)), row], axis)
        return shifted.narrow(axis, 0, row.shape[axis]).cumprod(axis)

    def others(row: Tensor, axis: int) -> Tensor:
        return before(row, axis) * before(row.flip(axis), axis).flip(axis)

    if not x.numel():
        return torch.zeros_like(x)
    return zero_unused_rows(grad * _along_one(others, wide(x), axes), grad)


def _along_one(function: Callable[[Tensor, int], Tensor], x: Tensor, axes: list[int]) -> Tensor:
    """Applies a function of one axis to rows that span any number of axes."""
    if len(axes) == 1:
        return function(x, axes[0])
    last = list(range(x.ndim - len(axes), x.ndim))
    moved = x.movedim(axes, last)
    rows = moved.reshape(*moved.shape[: x.ndim - len(axes)], _count(x.shape, axes))
    return function(rows, -1).reshape(moved.shape).movedim(last, axes)


@rule("x", xorlane.max, xorlane.min)
def _of_extreme(grad: Tensor, *, x: Tensor, result: Tensor, axes: list[int]) -> Tensor:
    """The elements that tie for the maximum or the minimum share its gradient equally."""
    ties = (x == result) | x.isnan()
    return (grad / _sum(ties, axes)).where(ties, 0)


# Selection


@rule("x", xorlane.sort)
@rule("x", xorlane.topk, applies=lambda call: call["payload"] is None)
def _of_topk(grad: Tensor, _: Any, *, indices: Tensor, shape: torch.Size, axis: int) -> Tensor:
    return scattered(grad, indices, shape, axis)


@rule("x", xorlane.topk, also=("lengths", "largest"))
def _of_topk_with_payload(grad: Tensor, _: Any, *, x: Tensor, k: int, axis: int, **options: Any) -> Tensor:
    return scattered(grad, xorlane.topk_indices(x, k, axis, **options), x.shape, axis)


def _of_tempered(
    grad: Tensor, of_total: Tensor, logits: Tensor, indices: Tensor, axis: int, **options: Any
) -> Tensor:
    chosen = wide(grad).where(indices >= 0, 0)
    p = xorlane.softmax(logits, axis, dtype=chosen.dtype, masked_rows="zero", **options)
    return scattered(chosen, indices, logits.shape, axis) + p * (of_total - chosen.sum(axis, keepdim=True))


_TEMPERED = ("indices", "axis", "lengths")


@rule("logits", xorlane.topk_logprobs, also=(*_TEMPERED, "logits"))
def _of_topk_logprobs(grad: Tensor, _: Any, of_total: Tensor, *, temperature: Factor, **saved: Any) -> Tensor:
    of_tempered = _of_tempered(grad, of_total, temperature=temperature, **saved)
    return zero_unused_rows(times_factor(of_tempered, None, temperature), grad, of_total, axis=saved["axis"])


@rule("temperature", xorlane.topk_logprobs, also=_TEMPERED)
def _of_its_temperature(
    grad: Tensor, _: Any, of_total: Tensor, *, logits: Tensor, temperature: Tensor, **saved: Any
) -> Tensor:
    of_tempered = _of_tempered(grad, of_total, logits, temperature=temperature, **saved)
    return zero_unused_rows(by_factor(of_tempered, logits, temperature), grad, of_total, axis=saved["axis"])


@rule("logits", xorlane.route_experts)
def _of_routing(
    grad: Tensor,
    _: Any,
    *,
    logits: Tensor,
    weights: Tensor,
    indices: Tensor,
    axis: int,
    scoring: str,
    renormalize: bool,
    scale: float,
) -> Tensor:
    grad, weights = wide(grad), wide(weights)
    mean = (weights * grad).sum(axis, keepdim=True) / (scale or 1)
    of_logs = weights * (grad - mean if renormalize else grad)
    if scoring != "softmax":
        x = wide(logits.gather(axis, indices.long()))
        low = x.clamp(min=-40)  # Below -40, the slope of log(sqrt(softplus(x))) is a half.
        softplus = torch.logaddexp(low, torch.zeros_like(low))
        of_logs = of_logs * ((-x).sigmoid() if scoring == "sigmoid" else low.sigmoid() / (2 * softplus))
    whole = scattered(of_logs, indices, logits.shape, axis)
    if scoring == "softmax" and not renormalize:
        whole = whole - xorlane.softmax(logits, axis, dtype=grad.dtype) * of_logs.sum(axis, keepdim=True)
    return zero_unused_rows(whole, grad, axis=axis)


@rule("bias", xorlane.route_experts)
def _of_routing_bias(grad: Tensor, _: Any) -> None:
    """The bias only chooses the experts, so it has no gradient."""


# Combining


@rule("x", xorlane.weighted_sum)
def _of_experts(grad: Tensor, *, weights: Tensor, index: Tensor | None, shape: torch.Size) -> Tensor:
    if index is None:
        return (grad * weights).expand(shape)
    terms, index = torch.broadcast_tensors(wide(grad) * weights, index)
    is_entry = (index >= 0) & (index < shape[0])
    whole = terms.new_zeros(shape[0] + 1, shape[1])  # Skipped indices add to one extra entry.
    whole = whole.scatter_add(0, index.long().where(is_entry, shape[0]).flatten(0, -2), terms.flatten(0, -2))
    return whole[:-1].view(*[1] * (grad.ndim - 2), *shape)


@rule("weights", xorlane.weighted_sum)
def _of_their_weights(grad: Tensor, *, x: Tensor, index: Tensor | None) -> Tensor:
    if index is None:
        return wide(grad) * x
    entries = torch.nn.functional.pad(x.flatten(0, -2), (0, 0, 0, 1))
    is_entry = (index >= 0) & (index < x.shape[-2])
    return (wide(grad) * entries[index.where(is_entry, -1).squeeze(-1)]).where(is_entry, 0)
