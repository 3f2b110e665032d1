"""The gradients of the reductions, and of `weighted_sum`."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import xorlane

from .rules import Array, Library, rule


def _count(shape: Sequence[Any], axes: Sequence[int]) -> Any:
    return math.prod(shape[axis] for axis in axes)


def _along_last(xp: Library, function: Callable[[Array], Array], x: Array, axes: list[int]) -> Array:
    """Applies a function of the last axis to rows that span any number of axes."""
    last = list(range(x.ndim - len(axes), x.ndim))
    moved = xp.moveaxis(x, axes, last)
    rows = moved.reshape(*moved.shape[: x.ndim - len(axes)], _count(x.shape, axes))
    return xp.moveaxis(function(rows).reshape(moved.shape), last, axes)


@rule("x", xorlane.sum)
def _of_sum(xp: Library, grad: Array, *, shape: Sequence[int]) -> Array:
    return xp.broadcast_to(grad, shape)


@rule("x", xorlane.mean)
def _of_mean(xp: Library, grad: Array, *, shape: Sequence[int], axes: list[int]) -> Array:
    return xp.broadcast_to(grad / _count(shape, axes), shape)


@rule("x", xorlane.sum_of_squares)
def _of_sum_of_squares(xp: Library, grad: Array, *, x: Array) -> Array:
    return xp.cleared(2 * grad * x, grad)


@rule("x", xorlane.var)
def _of_var(xp: Library, grad: Array, *, x: Array, axes: list[int], correction: float) -> Array:
    mean = xorlane.mean(x, axes, keepdims=True, dtype=xp.promote_types(x.dtype, xp.float32))
    factor = 2 * xp.wide(grad) / max(_count(x.shape, axes) - correction, 0)
    return xp.cleared((x - mean) * factor, grad)


@rule("x", xorlane.logsumexp)
def _of_logsumexp(xp: Library, grad: Array, *, x: Array, axes: list[int]) -> Array:
    """Uses a softmax of `x`, because exp(x - result) would be too coarse with a 16-bit result."""
    softmax = partial(xorlane.softmax, masked_rows="zero")
    return xp.cleared(
        grad * (softmax(x, *axes) if len(axes) == 1 else _along_last(xp, softmax, x, axes)), grad
    )


@rule("x", xorlane.prod)
def _of_prod(xp: Library, grad: Array, *, x: Array, axes: list[int]) -> Array:
    """Multiplies the products before and after each element. Dividing the result would fail at 0."""

    def before(rows: Array) -> Array:
        return xp.cumprod(xp.concatenate([xp.ones_like(rows[..., :1]), rows[..., :-1]], -1), rows.ndim - 1)

    def others(rows: Array) -> Array:
        return before(rows) * xp.flip(before(xp.flip(rows, (-1,))), (-1,))

    return (
        xp.zeros_like(x)
        if 0 in x.shape
        else xp.cleared(grad * _along_last(xp, others, xp.wide(x), axes), grad)
    )


@rule("x", xorlane.max, xorlane.min)
def _of_extreme(xp: Library, grad: Array, *, x: Array, result: Array, axes: list[int]) -> Array:
    """The elements that tie for the maximum or the minimum share its gradient equally, and so do NaNs."""
    ties = (x == result) | xp.isnan(x)
    count = ties.sum(tuple(axes), keepdims=True) if axes else ties  # PyTorch would take no axes to mean all.
    return xp.where(ties, xp.astype(xp.wide(grad) / count, x.dtype), 0)


@rule("x", xorlane.weighted_sum)
def _of_experts(
    xp: Library, grad: Array, *, weights: Array, index: Array | None, shape: Sequence[int]
) -> Array:
    if index is None:
        return xp.broadcast_to(grad * weights, shape)
    terms = xp.wide(grad) * weights
    whole = (*index.shape[:-1], shape[1])
    index = xp.where((index >= 0) & (index < shape[0]), index, -1)
    terms, index = (
        xp.broadcast_to(x, whole).reshape(math.prod(whole[:-1]), shape[1]) for x in (terms, index)
    )
    return xp.scattered(terms, index, shape, 0).reshape(*[1] * (grad.ndim - 2), *shape)


@rule("weights", xorlane.weighted_sum)
def _of_their_weights(xp: Library, grad: Array, *, x: Array, index: Array | None) -> Array:
    if index is None:
        return xp.wide(grad) * x
    entries = xp.concatenate([x.reshape(x.shape[-2:]), xp.full(x, (1, x.shape[-1]), 0)])
    is_entry = (index >= 0) & (index < x.shape[-2])
    return xp.where(is_entry, xp.wide(grad) * entries[xp.where(is_entry, index, -1)[..., 0]], 0)
