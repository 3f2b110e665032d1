"""The gradients of the scans.

The backward kernels come from the derivatives of the row language's scans (row/_opcodes/scans.py). The
formulas, for higher orders, solve the same recurrence with the framework's own functions.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import xorlane
from xorlane import row

from ..row._opcodes.scans import gradient_of_scan
from .rules import Array, Library, rule

# For y[i] = combine(y[i - 1], x[i]) along the last axis, gives the slopes with respect to the two arguments.
Slopes = Callable[[Library, Array], tuple[Array, Array]]


@xorlane.row_operation
def scan_backward(x: row.Value, grad: row.Value, name: str = "cumprod", reverse: bool = False) -> row.Value:
    return row.Value(gradient_of_scan(getattr(row, name)(x, reverse=reverse).node, grad.node))


def _shifted(xp: Library, x: Array, by: int, fill: float) -> Array:
    """Moves the elements `by` columns to the right, or to the left if that is negative."""
    padding = xp.full_like(x[..., : abs(by)], fill)
    return xp.concatenate([padding, x[..., :-by]] if by > 0 else [x[..., -by:], padding], -1)


def _passed_back(xp: Library, grad: Array, slopes: Array) -> Array:
    """Solves total[i] = grad[i] + slopes[i + 1] * total[i + 1], over twice as many columns in each round."""
    slopes, reach = _shifted(xp, slopes, -1, 0), 1
    while reach < grad.shape[-1]:
        grad, slopes = grad + slopes * _shifted(xp, grad, -reach, 0), slopes * _shifted(xp, slopes, -reach, 0)
        reach *= 2
    return grad


def _of_product(xp: Library, x: Array) -> tuple[Array, Array]:
    return x, _shifted(xp, xorlane.cumprod(x), 1, 1)


def _of_extreme(scan: Callable[[Array], Array], xp: Library, x: Array) -> tuple[Array, Array]:
    is_record = xp.astype((x == scan(xp.constant(x))) | xp.isnan(x), x.dtype)
    return 1 - is_record, is_record


def _of_exponentials(xp: Library, x: Array) -> tuple[Array, Array]:
    y = xorlane.logcumsumexp(x)

    def share(part: Array) -> Array:
        is_empty = part == -math.inf
        return xp.where(is_empty, 0, xp.exp(xp.where(is_empty, 0, part) - xp.where(is_empty, 0, y)))

    return share(_shifted(xp, y, 1, -math.inf)), share(x)


def _of_scan(
    name: str,
    slopes: Slopes,
    xp: Library,
    grad: Array,
    *,
    x: Array,
    axis: int,
    reverse: bool,
    batch_invariant: bool,
) -> Array:
    if xp.uses_kernels:
        return scan_backward(x, grad, name, reverse, axis=axis, batch_invariant=batch_invariant)
    if x.ndim == 0:
        return grad
    x, grad = (
        xp.moveaxis(xp.wide(xp.flip(each, (axis,)) if reverse else each), axis, -1) for each in (x, grad)
    )
    of_earlier, of_own = slopes(xp, x)
    found = xp.moveaxis(_passed_back(xp, grad, of_earlier) * of_own, -1, axis)
    return xp.flip(found, (axis,)) if reverse else found


@rule("x", xorlane.cumsum, has_kernel=True)
def _of_cumsum(
    xp: Library, grad: Array, *, axis: int, reverse: bool, batch_invariant: bool, lead_dtype: Any
) -> Array:
    if xp.uses_kernels:
        return xorlane.cumsum(
            grad, axis, reverse=not reverse, batch_invariant=batch_invariant, dtype=lead_dtype
        )
    if grad.ndim == 0:
        return grad
    grad = xp.wide(grad)
    return grad.cumsum(axis) if reverse else xp.flip(xp.flip(grad, (axis,)).cumsum(axis), (axis,))


_SLOPES: dict[str, Slopes] = {
    "cumprod": _of_product,
    "cummax": functools.partial(_of_extreme, xorlane.cummax),
    "cummin": functools.partial(_of_extreme, xorlane.cummin),
    "logcumsumexp": _of_exponentials,
}
for _name, _slopes in _SLOPES.items():
    rule("x", getattr(xorlane, _name), has_kernel=True)(functools.partial(_of_scan, _name, _slopes))
