"""A loss and two norms, with the signatures of torch.nn.functional."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import xorlane

from .._core import ArgumentError
from ._call import check_devices

_HALVES = (torch.float16, torch.bfloat16)


def _is_autocast(x: Tensor) -> bool:
    return x.dtype in _HALVES and torch.is_autocast_enabled("cuda" if x.is_cuda else "cpu")


def check_reduction(reduction: str) -> None:
    if reduction not in ("none", "mean", "sum"):
        raise ArgumentError(f'`reduction` is "none", "mean" or "sum", not {reduction!r}')


def reduced(losses: Tensor, reduction: str, count: Tensor | int) -> Tensor:
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.sum() / count


def count_of(targets: Tensor, ignore_index: int, weight: Tensor | None, dtype: torch.dtype) -> Tensor:
    """Returns what a mean divides by: the count of the targets that are not ignored, or the sum of their
    weights.
    """
    is_counted = targets != ignore_index
    if weight is None or not weight.numel():
        return is_counted.sum()
    return weight[targets.clamp(0, len(weight) - 1)].where(is_counted, 0).sum(dtype=dtype)


def _with_probabilities(
    x: Tensor, target: Tensor, weight: Tensor | None, dim: int, smoothing: float
) -> Tensor:
    if not 0 <= smoothing <= 1:
        raise ArgumentError(f"cross_entropy: `label_smoothing` must be from 0 to 1; not {smoothing}")
    logs = xorlane.log_softmax(x, dim, dtype=torch.promote_types(x.dtype, torch.float32))
    shares = target.to(logs.dtype) * (1 - smoothing) + smoothing / max(x.shape[dim], 1)
    shares = shares if weight is None else shares * weight.view(-1, *[1] * (x.ndim - 1 - dim))
    return -(logs * shares).sum(dim)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    **options: Any,
) -> Tensor:
    """As `torch.nn.functional.cross_entropy`, but a target that is out of range gives NaN.

    With classes as targets it also takes `z_loss`, `softcap` and `xorlane.cross_entropy`'s other options.
    """
    if size_average is not None or reduce is not None:
        reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
    check_reduction(reduction)
    dim = min(input.ndim - 1, 1)
    if dim < 0 or (weight is not None and weight.shape != input.shape[dim : dim + 1]):
        raise ArgumentError(
            f"cross_entropy: `input` needs a dim of classes, and a `weight` one for each; "
            f"`input` has shape {list(input.shape)}"
        )
    check_devices("cross_entropy", input, target=target, weight=weight)
    rows = input.shape[:dim] + input.shape[dim + 1 :]
    if target.is_floating_point() and target.shape == input.shape and ignore_index < 0 and not options:
        losses = _with_probabilities(input, target, weight, dim, label_smoothing)
        result = reduced(losses, reduction, losses.numel())
    elif not target.is_floating_point() and (target.shape == rows or (dim == 0 and target.shape == (1,))):
        target = target.long() if target.dtype == torch.uint8 else target
        losses = xorlane.cross_entropy(
            input,
            target,
            dim,
            weight=weight,
            ignore_index=ignore_index,
            label_smoothing=label_smoothing,
            **options,
        )
        count = count_of(target, ignore_index, weight, losses.dtype) if reduction == "mean" else 1
        result = reduced(losses, reduction, count)
    else:
        raise ArgumentError(
            f"cross_entropy: `target` is {target.dtype} of shape {list(target.shape)}, but must be integers "
            f"of shape {list(rows)}, or else floats of shape {list(input.shape)} with no `ignore_index` or "
            "further option"
        )
    return result if _is_autocast(input) else result.to(input.dtype)


def ends_with(x: Tensor, shape: Sequence[int]) -> bool:
    return 0 < len(shape) <= x.ndim and x.shape[-len(shape) :] == tuple(shape)


def default_eps(x: Tensor) -> float:
    return float(torch.finfo(torch.promote_types(x.dtype, torch.float32)).eps)


def _normalised(
    norm: Any, x: Tensor, shape: Sequence[int], vectors: Sequence[Tensor | None], **options: Any
) -> Tensor:
    shape = [shape] if isinstance(shape, int) else list(shape)
    if not ends_with(x, shape):
        raise ArgumentError(
            f"{norm.__name__}: `normalized_shape` is {shape}, but the input has shape {list(x.shape)}"
        )
    for each in vectors:
        if each is not None and list(each.shape) != shape:
            raise ArgumentError(
                f"{norm.__name__}: a weight or bias has shape {list(each.shape)}, but must have {shape}"
            )
    flat = [None if each is None else each.flatten(-len(shape)) for each in (x, *vectors)]
    return norm(*flat, **options).contiguous().view(x.shape)


_WIDENS_RMS_NORM = torch._C._dispatch_has_kernel_for_dispatch_key("aten::rms_norm", "AutocastCUDA")


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
    *,
    weight_offset: float = 0.0,
) -> Tensor:
    """As `torch.nn.functional.rms_norm`. `weight_offset` is added to each weight."""
    if eps is not None and eps < 0 and not weight_offset:  # Our kernels refuse a negative eps.
        check_devices("rms_norm", input, weight=weight)
        return torch.rms_norm(input, normalized_shape, weight, eps)
    return _normalised(
        xorlane.rms_norm,
        input,
        normalized_shape,
        [weight],
        eps=default_eps(input) if eps is None else eps,
        weight_offset=weight_offset,
        dtype=torch.float32 if _WIDENS_RMS_NORM and input.is_cuda and _is_autocast(input) else None,
    )


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """As `torch.nn.functional.layer_norm`."""
    if eps < 0:  # Our kernels refuse a negative eps.
        check_devices("layer_norm", input, weight=weight, bias=bias)
        return torch.layer_norm(input, normalized_shape, weight, bias, eps)
    dtype = torch.float32 if input.is_cuda and _is_autocast(input) else None
    return _normalised(xorlane.layer_norm, input, normalized_shape, [weight, bias], eps=eps, dtype=dtype)
