"""The norms' gradients."""

from typing import Any

import xorlane

from .rules import Array, Library, rule


def _by_formula(
    xp: Library, is_centred: bool, grad: Array, x: Array, weight: Array | None, axis: int, eps: float
) -> tuple[Array, Array, Array]:
    def mean(x: Array) -> Array:
        return x.mean(axis, keepdims=True) if x.ndim else x

    x = xp.wide(x) - mean(xp.wide(x)) if is_centred else xp.wide(x)
    # We divide each row by a constant near its greatest magnitude, so that no square overflows or vanishes.
    unit = abs(xp.constant(x))
    unit = xp.amax(unit, axis, keepdims=True) if x.ndim and 0 not in x.shape else unit
    unit = xp.clip(unit + eps**0.5, min=xp.finfo(x.dtype).tiny)
    factor = (mean((x / unit) ** 2) + eps / unit / unit) ** -0.5 / unit
    normed = x * factor

    weighted = xp.wide(grad) if weight is None else xp.wide(grad) * weight
    across = weighted - normed * mean(weighted * normed)
    return factor * (across - mean(weighted) if is_centred else across), grad * normed, xp.wide(grad)


def _takes_kernel(xp: Library, x: Array, axis: int, *summed: Array | None) -> bool:
    """Whether the backward kernel applies. It sums over all rows, so all rows must share each of `summed`."""
    others = [dim for dim in range(x.ndim) if dim != axis % x.ndim]
    are_shared = all([each is None or all([each.shape[dim] == 1 for dim in others]) for each in summed])
    return are_shared and x.ndim > 0 and xp.uses_kernels


def _along(xp: Library, axis: int, dx: Array, *vectors: Array | None) -> tuple[Array | None, ...]:
    return dx, *(None if each is None else xp.aligned(each, [axis % dx.ndim], dx.ndim) for each in vectors)


_RMS = ("weight", "axis", "eps", "weight_offset", "batch_invariant", "wanted")


def _of_rms(
    xp: Library,
    grad: Array,
    of_total: Array | None,
    x: Array,
    weight: Array | None,
    axis: int,
    wanted: set[str],
    **options: Any,
) -> tuple[Any, ...]:
    dweight = "weight" in wanted
    if _takes_kernel(xp, x, axis, weight if dweight else None):
        made = xorlane.rms_norm_backward(
            grad, x, weight, axis, grad_total=of_total, dweight=dweight, **options
        )
        return _along(xp, axis, *made)
    offset = None if weight is None else xp.wide(weight) + options["weight_offset"]
    dx, of_weight, _ = _by_formula(xp, False, grad, x, offset, axis, options["eps"])
    return dx if of_total is None else dx + of_total, of_weight


@rule("x weight", xorlane.rms_norm, also=_RMS, has_kernel=True)
def _of_rms_norm(xp: Library, grad: Array, *, x: Array, **saved: Any) -> tuple[Any, ...]:
    return _of_rms(xp, grad, None, x, **saved)


@rule("x residual weight", xorlane.add_rms_norm, also=_RMS, has_kernel=True)
def _of_add_rms_norm(
    xp: Library, grad: Array, of_total: Array, *, total: Array, used: list[bool], **saved: Any
) -> tuple[Any, ...]:
    if not used[0]:  # Only the total is used, so an infinity must not reach the gradient through the norm.
        return of_total, of_total, None if saved["weight"] is None else xp.zeros_like(saved["weight"])
    dx, dweight = _of_rms(xp, grad, of_total if used[1] else None, total, **saved)
    return dx, dx, dweight


@rule("x weight bias", xorlane.layer_norm, also=("eps", "batch_invariant"), has_kernel=True)
def _of_layer_norm(
    xp: Library,
    grad: Array,
    *,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    axis: int,
    wanted: set[str],
    **options: Any,
) -> tuple[Any, ...]:
    dweight, dbias = "weight" in wanted, "bias" in wanted
    if not _takes_kernel(xp, x, axis, weight if dweight else None, bias if dbias else None):
        return _by_formula(xp, True, grad, x, weight, axis, options["eps"])
    if weight is None and bias is not None and dbias:  # The kernel's sums have the weight's type.
        weight = xp.ones_like(bias)
    made = xorlane.layer_norm_backward(grad, x, weight, axis, dweight=dweight, dbias=dbias, **options)
    return _along(xp, axis, *made)
