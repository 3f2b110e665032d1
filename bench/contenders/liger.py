"""Liger's cross-entropy and norms. Its backward passes get the statistics that its forward passes save."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from ..case import Case
from ..jobs.job import Run
from ..jobs.norms import EPSILON
from .contender import Contender


def _cross_entropy(
    ops: Any,
    logits: Tensor,
    targets: Tensor,
    *,
    has_gradient: bool,
    softcap: float = 0,
    label_smoothing: float = 0,
) -> Any:
    """Launches the kernel itself, as Liger's wrapper waits for the GPU. The gradient replaces the logits."""
    rows, cols = logits.shape
    losses = logits.new_empty(rows, dtype=torch.float32)
    unused = ("weight_ptr", "z_loss_ptr", "token_accuracy_ptr", "predicted_tokens_ptr")
    off = ("RETURN_Z_LOSS", "RETURN_TOKEN_ACCURACY", "RETURN_PREDICTED_TOKENS", "HAS_WEIGHT")
    ops.cross_entropy.liger_cross_entropy_kernel[(rows,)](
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
        BLOCK_SIZE=min(ops.cross_entropy.MAX_FUSED_SIZE, 1 << (cols - 1).bit_length()),
        HAS_SOFTCAPPING=bool(softcap),
        HAS_GRADIENTS=has_gradient,
        num_warps=32,
        **dict.fromkeys(unused),
        **dict.fromkeys(off, False),
    )
    return (losses, logits) if has_gradient else losses


def _rms_forward(ops: Any, x: Tensor, weight: Tensor) -> Any:
    return ops.rms_norm.rms_norm_forward(x, weight, EPSILON, 0.0, "gemma", None)


def _rms_backward(ops: Any) -> Run:
    saved = cache(lambda x, weight: _rms_forward(ops, x, weight)[2:])

    def run(grad: Tensor, x: Tensor, weight: Tensor) -> Any:
        factors, block, warps, mode = saved(x, weight)
        return ops.rms_norm.rms_norm_backward(grad, x, weight, factors, 0.0, mode, block, warps, False, None)

    return run


def _layer_backward(ops: Any) -> Run:
    saved = cache(lambda x, weight: ops.layer_norm.layer_norm_forward(x, weight, weight, EPSILON)[2:4])
    return lambda grad, x, weight: ops.layer_norm.layer_norm_backward(
        grad, x, weight, weight, *saved(x, weight)
    )


def _add_rms_norm(ops: Any, *inputs: Tensor) -> Any:
    return ops.fused_add_rms_norm.fused_add_rms_norm_forward(*inputs, EPSILON, 0.0, "gemma")[:2]


# Each takes the module `liger_kernel.ops`.
_CALLS: dict[str, Callable[[Any], Run]] = {
    "cross_entropy": lambda ops: partial(_cross_entropy, ops, has_gradient=False),
    "cross_entropy_grad": lambda ops: partial(_cross_entropy, ops, has_gradient=True),
    "rms_norm": lambda ops: lambda *inputs: _rms_forward(ops, *inputs)[0],
    "layer_norm": lambda ops: lambda *inputs: ops.layer_norm.layer_norm_forward(*inputs, EPSILON)[0],
    "add_rms_norm": lambda ops: partial(_add_rms_norm, ops),
    "rms_norm_backward": _rms_backward,
    "layer_norm_backward": _layer_backward,
}


class Liger(Contender):
    name = "Liger"
    package = "liger-kernel"
    compiles_on_first_call = True

    def takes(self, case: Case) -> bool:
        return case.operation in _CALLS

    def call(self, case: Case) -> Run:
        from liger_kernel import ops

        return partial(_CALLS[case.operation](ops), **case.options)
