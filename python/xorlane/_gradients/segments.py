"""The gradients of the built-in functions when their rows are segments.

A framework's own functions cannot pass a segment's value to its elements in one read, so these rules are row
operations. Those are differentiated in turn for the next order. They have no forward mode.
"""

import math
from functools import partial
from typing import Any

import xorlane
from xorlane import row

from .._function import function_of
from .rules import Array, Library, by_factor, rule

_segment_rule = partial(rule, of_segments=True)

_REDUCTIONS = {
    "sum": row.sum,
    "prod": row.prod,
    "mean": row.mean,
    "logsumexp": row.logsumexp,
    "max": row.max,
    "min": row.min,
}


@xorlane.row_operation
def segment_reduction(x: row.Value, *, kind: str = "sum", correction: float = 0.0) -> row.Value:
    if kind == "var":
        return row.var(x) * row.cols / row.maximum(row.cols - correction, 0)
    return row.sum(x * x) if kind == "sum_of_squares" else _REDUCTIONS[kind](x)


def _of_reduction(kind: str, xp: Library, grad: Array, **given: Any) -> Array:
    backward = function_of(segment_reduction).backward.function
    options = given | {"kind": kind, "keepdims": True, "_wanted": 1, "_by_element": 1}
    return backward.native.call((grad,), options)[0]


def _of_linear(kind: str, xp: Library, grad: Array, *, shape: Any, lead_dtype: Any, **given: Any) -> Array:
    """The kernel never reads `x`, so the forward pass need not keep it."""
    return _of_reduction(kind, xp, grad, x=xp.unwritten(grad, shape, lead_dtype), **given)


_ALONG = ("axis", "segments", "batch_invariant")
for _kind in ("sum", "mean"):
    _segment_rule("x", getattr(xorlane, _kind), also=_ALONG)(partial(_of_linear, _kind))
for _kind in ("prod", "sum_of_squares", "logsumexp", "max", "min"):
    _segment_rule("x", getattr(xorlane, _kind), also=(*_ALONG, "x"))(partial(_of_reduction, _kind))
_segment_rule("x", xorlane.var, also=(*_ALONG, "x", "correction"))(partial(_of_reduction, "var"))


@xorlane.row_operation
def segment_softmax_gradient(
    y: row.Value, grad: row.Value, kept: row.Value, factor: row.ByRow, *, log: bool = False
) -> row.Value:
    grad = row.where(kept != 0, grad, 0)
    p = row.where(kept != 0, row.exp(y) if log else y, 0)
    return factor * (grad - p * row.sum(grad) if log else p * (grad - row.sum(p * grad)))


def _of_logits(
    log: bool, xp: Library, grad: Array, result: Array, factor: Any, mask: Any, **given: Any
) -> Array:
    kept = 1 if mask is None else mask if mask.dtype == xp.bool else mask != -math.inf
    return segment_softmax_gradient(result, grad, kept, factor, log=log, **given)


def _of_x(
    log: bool,
    xp: Library,
    grad: Array,
    *,
    result: Array,
    scale: Any,
    temperature: Any,
    lead_dtype: Any,
    **given: Any,
) -> Array:
    if hasattr(temperature, "ndim"):
        temperature = xp.wide(temperature)
    factor = scale if scale is not None else 1.0 if temperature is None else 1 / temperature
    return _of_logits(log, xp, grad, result, factor, dtype=lead_dtype, **given)


def _of_mask(log: bool, xp: Library, grad: Array, *, result: Array, **given: Any) -> Array:
    return _of_logits(log, xp, grad, result, 1.0, dtype=xp.promote_types(result.dtype, xp.float32), **given)


def _of_factor(log: bool, xp: Library, grad: Array, *, x: Array, temperature: Any, **given: Any) -> Array:
    shares = by_factor(xp, _of_mask(log, xp, grad, **given), x, None)
    of_scale = xorlane.sum(shares, **{name: given[name] for name in _ALONG})
    return of_scale if temperature is None else -of_scale / xp.wide(temperature) ** 2


for _function, _log in ((xorlane.softmax, False), (xorlane.log_softmax, True)):
    _segment_rule("x", _function, also=(*_ALONG, "mask"))(partial(_of_x, _log))
    _segment_rule("mask", _function, also=(*_ALONG, "mask"))(partial(_of_mask, _log))
    for _name in ("scale", "temperature"):
        _segment_rule(_name, _function, also=(*_ALONG, "mask", "result"))(partial(_of_factor, _log))


@_segment_rule("x", xorlane.topk)
def _of_topk(
    xp: Library, grad: Array, _: Any, *, indices: Array, segments: Array, shape: Any, axes: list[int]
) -> Array:
    (axis,) = axes
    starts = xp.aligned(xp.clip(segments[:-1], 0, shape[axis]), [axis], grad.ndim)
    flat = (*shape[:axis], grad.shape[axis] * grad.shape[axis + 1], *shape[axis + 1 :])
    columns = xp.where(indices >= 0, indices + starts, -1)
    return xp.scattered(grad.reshape(flat), columns.reshape(flat), shape, axis)
