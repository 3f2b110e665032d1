"""The gradients of softmax and log-softmax."""

import math
from functools import partial
from typing import Any

import xorlane

from .rules import Array, Library, by_factor, rule, times_factor


def _kept(xp: Library, y: Array, axis: int, mask: Array | None, lengths: Array | None, causal: bool) -> Array:
    def from_end(dim: int) -> Array:
        return xp.columns(y, dim) - y.shape[dim]

    kept = xp.ones_like(y, dtype=xp.bool)
    if mask is not None:
        kept = kept & (mask if mask.dtype == xp.bool else mask != -math.inf)
    if lengths is not None:
        kept = kept & (xp.columns(y, axis) < lengths)
    return kept & (from_end(axis) <= from_end(axis - 1)) if causal else kept


def _of_logits(
    log: bool,
    xp: Library,
    grad: Array,
    y: Array,
    axis: int,
    scale: Any = None,
    temperature: Any = None,
    **options: Any,
) -> Array:
    if xp.uses_kernels:
        backward = xorlane.log_softmax_backward if log else xorlane.softmax_backward
        return backward(y, grad, axis, scale=scale, temperature=temperature, **options)
    kept = _kept(xp, y, axis, options["mask"], options["lengths"], options["causal"])
    grad, p = xp.where(kept, xp.wide(grad), 0), xp.where(kept, xp.exp(xp.wide(y)) if log else xp.wide(y), 0)
    along = axis if y.ndim else None
    if log:
        return times_factor(grad - p * grad.sum(along, keepdims=True), scale, temperature)
    return times_factor(p * (grad - (p * grad).sum(along, keepdims=True)), scale, temperature)


def _of_x(log: bool, xp: Library, grad: Array, *, result: Array, lead_dtype: Any, **options: Any) -> Array:
    return _of_logits(log, xp, grad, result, dtype=lead_dtype, **options)


def _of_mask(log: bool, xp: Library, grad: Array, *, result: Array, **options: Any) -> Array:
    return _of_logits(log, xp, grad, result, dtype=xp.promote_types(result.dtype, xp.float32), **options)


def _of_factor(log: bool, xp: Library, grad: Array, *, x: Array, temperature: Any, **options: Any) -> Array:
    return by_factor(xp, _of_mask(log, xp, grad, **options), x, temperature)


_MASKS = ("axis", "mask", "lengths", "causal", "batch_invariant")
for _function, _log in ((xorlane.softmax, False), (xorlane.log_softmax, True)):
    rule("x", _function, also=(*_MASKS, "scale", "temperature"), has_kernel=True)(partial(_of_x, _log))
    rule("mask", _function, also=_MASKS, has_kernel=True)(partial(_of_mask, _log))
    for _name in ("scale", "temperature"):
        rule(_name, _function, also=(*_MASKS, "result"), has_kernel=True)(partial(_of_factor, _log))
