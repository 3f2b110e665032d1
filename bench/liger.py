"""Liger's kernels for the jobs that it has. Its backward passes are given their saved statistics."""

from functools import cache, partial
from typing import Any

import torch
import triton
from job_list import EPSILON, Run
from liger_kernel.ops import cross_entropy, fused_add_rms_norm, layer_norm, rms_norm
from torch import Tensor


def _cross_entropy(
    has_gradient: bool, logits: Tensor, targets: Tensor, softcap: float = 0, label_smoothing: float = 0
) -> Any:
    """Through the kernel, since the wrapper waits for the GPU. The gradient overwrites the logits."""
    rows, cols = logits.shape
    losses = logits.new_empty(rows, dtype=torch.float32)
    unused = {
        "weight_ptr": None,
        "z_loss_ptr": None,
        "token_accuracy_ptr": None,
        "predicted_tokens_ptr": None,
    }
    off = ("RETURN_Z_LOSS", "RETURN_TOKEN_ACCURACY", "RETURN_PREDICTED_TOKENS", "HAS_WEIGHT")
    cross_entropy.liger_cross_entropy_kernel[(rows,)](
        X_ptr=logits,
        X_stride=cols,
        Y_ptr=targets,
        Y_stride=1,
        loss_ptr=losses,
        loss_stride=1,
        token_accuracy_stride=0,
        predicted_tokens_stride=0,
        n_cols=cols,
        n_non_ignore=rows,
        sum_non_ignore_weight=rows,
        ignore_index=-100,
        weight_sum=0.0,
        lse_square_scale=0.0,
        label_smoothing=float(label_smoothing),
        reduction="none",
        softcap=softcap or None,
        BLOCK_SIZE=min(cross_entropy.MAX_FUSED_SIZE, triton.next_power_of_2(cols)),
        HAS_SOFTCAPPING=bool(softcap),
        HAS_GRADIENTS=has_gradient,
        num_warps=32,
        **unused,
        **dict.fromkeys(off, False),
    )
    return (losses, logits) if has_gradient else losses


@cache
def _rms_statistics(x: Tensor, weight: Tensor) -> Any:
    return rms_norm.rms_norm_forward(x, weight, EPSILON, 0.0, "gemma", None)[2:]


@cache
def _layer_statistics(x: Tensor, weight: Tensor) -> Any:
    return layer_norm.layer_norm_forward(x, weight, weight, EPSILON)[2:4]


def _rms_backward(grad: Tensor, x: Tensor, weight: Tensor) -> Any:
    factors, block, warps, mode = _rms_statistics(x, weight)
    return rms_norm.rms_norm_backward(grad, x, weight, factors, 0.0, mode, block, warps, False, None)


def forget_statistics() -> None:
    _rms_statistics.cache_clear()
    _layer_statistics.cache_clear()


JOBS: dict[str, Run] = {
    "cross_entropy": partial(_cross_entropy, False),
    "cross_entropy_grad": partial(_cross_entropy, True),
    "rms_norm": lambda x, weight: rms_norm.rms_norm_forward(x, weight, EPSILON, 0.0, "gemma", None)[0],
    "layer_norm": lambda *tensors: layer_norm.layer_norm_forward(*tensors, EPSILON)[0],
    "add_rms_norm": lambda *tensors: fused_add_rms_norm.fused_add_rms_norm_forward(
        *tensors, EPSILON, 0.0, "gemma"
    )[:2],
    "rms_norm_backward": _rms_backward,
    "layer_norm_backward": lambda grad, x, weight: layer_norm.layer_norm_backward(
        grad, x, weight, weight, *_layer_statistics(x, weight)
    ),
}
