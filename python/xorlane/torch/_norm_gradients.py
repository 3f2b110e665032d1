"""The norms' gradients."""

from typing import Any

import torch
from torch import Tensor

import xorlane

from ._call import aligned
from ._rules import rule, wide


def _normed(is_centred: bool, x: Tensor, axis: int, eps: float) -> tuple[Tensor, Tensor]:
    """Returns the normalised rows, and each row's factor, 1 / sqrt(mean(x**2) + eps)."""
    x = wide(x) - wide(x).mean(axis, keepdim=True) if is_centred else wide(x)
    # We divide each row by a constant near its greatest magnitude, so that no square overflows or vanishes.
    unit = x.detach().abs().amax(axis, keepdim=True) if x.numel() else x.new_ones(())
    unit = (unit + eps**0.5).clamp(min=torch.finfo(x.dtype).tiny)
    factor = ((x / unit).square().mean(axis, keepdim=True) + eps / unit / unit).rsqrt() / unit
    return x * factor, factor


def _by_formula(
    is_centred: bool, grad: Tensor, x: Tensor, weight: Tensor | None, axis: int, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    normed, factor = _normed(is_centred, x, axis, eps)
    weighted = wide(grad) if weight is None else wide(grad) * weight
    across = weighted - normed * (weighted * normed).mean(axis, keepdim=True)
    dx = factor * (across - weighted.mean(axis, keepdim=True) if is_centred else across)
    return dx, grad * normed, wide(grad)


def _takes_kernel(x: Tensor, axis: int, *summed: Tensor | None) -> bool:
    """Whether the backward kernel applies. It sums over all rows, so all rows must share each of `summed`."""
    others = [dim for dim in range(x.ndim) if dim != axis % x.ndim]
    are_shared = all([each is None or all([each.shape[dim] == 1 for dim in others]) for each in summed])
    return are_shared and x.ndim > 0 and not torch.is_grad_enabled()


def _along(axis: int, dx: Tensor, *vectors: Tensor | None) -> tuple[Tensor | None, ...]:
    return dx, *(None if each is None else aligned(each, [axis % dx.ndim], dx.ndim) for each in vectors)


_RMS = ("weight", "axis", "eps", "weight_offset", "batch_invariant", "wanted")


def _of_rms(
    grad: Tensor,
    of_total: Tensor | None,
    x: Tensor,
    weight: Tensor | None,
    axis: int,
    wanted: set[str],
    **options: Any,
) -> tuple[Any, ...]:
    dweight = "weight" in wanted
    if _takes_kernel(x, axis, weight if dweight else None):
        return _along(
            axis,
            *xorlane.rms_norm_backward(
                grad, x, weight, axis, grad_total=of_total, dweight=dweight, **options
            ),
        )
    offset = None if weight is None else wide(weight) + options["weight_offset"]
    dx, of_weight, _ = _by_formula(False, grad, x, offset, axis, options["eps"])
    return dx if of_total is None else dx + of_total, of_weight


@rule("x weight", xorlane.rms_norm, also=_RMS)
def _of_rms_norm(grad: Tensor, *, x: Tensor, **saved: Any) -> tuple[Any, ...]:
    return _of_rms(grad, None, x, **saved)


@rule("x residual weight", xorlane.add_rms_norm, also=_RMS)
def _of_add_rms_norm(
    grad: Tensor, of_total: Tensor, *, total: Tensor, used: list[bool], **saved: Any
) -> tuple[Any, ...]:
    if not used[0]:  # Only the total is used, so an infinity must not reach the gradient through the norm.
        return of_total, of_total, None if saved["weight"] is None else torch.zeros_like(saved["weight"])
    dx, dweight = _of_rms(grad, of_total, total, **saved)
    return dx, dx, dweight


@rule("x weight bias", xorlane.layer_norm, also=("eps", "batch_invariant"))
def _of_layer_norm(
    grad: Tensor,
    *,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    axis: int,
    wanted: set[str],
    **options: Any,
) -> tuple[Any, ...]:
    dweight, dbias = "weight" in wanted, "bias" in wanted
    if not _takes_kernel(x, axis, weight if dweight else None, bias if dbias else None):
        return _by_formula(True, grad, x, weight, axis, options["eps"])
    if weight is None and bias is not None and dbias:  # The kernel's sums have the weight's type.
        weight = torch.ones_like(bias)
    return _along(
        axis, *xorlane.layer_norm_backward(grad, x, weight, axis, dweight=dweight, dbias=dbias, **options)
    )
