"""RMS norm and layer norm, forward and backward, and the weighted sum that combines experts."""

from functools import partial

import torch
import xorlane
from torch import Tensor
from torch.nn import functional

from .job import Job, matrix, tensors, widened

EPSILON = 1e-6


def _rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, EPSILON)


def _rms_norm_fp8(x: Tensor, weight: Tensor, group: int = 0) -> tuple[Tensor, Tensor]:
    groups = _rms_norm(widened(x), widened(weight)).view(len(x), -1, group or x.shape[1])
    scales = groups.abs().amax(2) / torch.finfo(torch.float8_e4m3fn).max
    return (groups / scales[:, :, None]).view(x.shape).to(torch.float8_e4m3fn), scales


def _norm_backward(is_centred: bool, grad: Tensor, x: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
    def centred(y: Tensor) -> Tensor:
        return y - y.mean(1, keepdim=True) if is_centred else y

    spread = centred(widened(x))
    factor = ((spread * spread).mean(1, keepdim=True) + EPSILON).rsqrt()
    normed, weighted = spread * factor, widened(grad) * weight
    dx = factor * (centred(weighted) - normed * (normed * weighted).mean(1, keepdim=True))
    sums = [(normed * grad).sum(0), *([widened(grad).sum(0)] if is_centred else [])]
    return tuple(each.to(x.dtype) for each in (dx, *sums))


JOBS = {
    "rms_norm": Job(tensors(1, 1), partial(xorlane.rms_norm, eps=EPSILON), _rms_norm),
    "layer_norm": Job(
        tensors(1, 2),
        partial(xorlane.layer_norm, eps=EPSILON),
        lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias, EPSILON),
    ),
    "add_rms_norm": Job(
        tensors(2, 1),
        partial(xorlane.add_rms_norm, eps=EPSILON),
        lambda x, residual, weight: (_rms_norm(total := x + residual, weight), total),
    ),
    "rms_norm_fp8": Job(tensors(1, 1), partial(xorlane.rms_norm_fp8, eps=EPSILON), _rms_norm_fp8),
    "rms_norm_backward": Job(
        tensors(2, 1), partial(xorlane.rms_norm_backward, eps=EPSILON), partial(_norm_backward, False)
    ),
    "layer_norm_backward": Job(
        tensors(2, 1), partial(xorlane.layer_norm_backward, eps=EPSILON), partial(_norm_backward, True)
    ),
    "weighted_sum": Job(
        lambda case: [matrix(case), torch.rand(case.shape[:2])],
        xorlane.weighted_sum,
        lambda x, weights: (x * weights[:, :, None]).sum(1).to(x.dtype),
    ),
}
