"""A linear layer and its cross-entropy, a chunk of rows at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import xorlane

from .._core import ArgumentError
from ._call import records
from ._functional import count_of, reduced

# Each chunk reads and writes the weight's whole gradient. With fewer rows that would outlast its products.
_CHUNK_ROWS = 2048
_HAS_WIDE_PRODUCTS = hasattr(torch.ops.aten.addmm, "dtype_out")


def _add_product(total: Tensor, a: Tensor, b: Tensor) -> None:
    """In f32, so that many chunks lose no more than one."""
    if a.dtype == total.dtype:
        total.addmm_(a, b)
    elif a.is_cuda and _HAS_WIDE_PRODUCTS:
        torch.addmm(total, a, b, total.dtype, out=total)
    else:
        total += a @ b


def _refuse_second_gradient() -> None:
    if torch.is_grad_enabled():
        raise ArgumentError("linear_cross_entropy has no second gradient, so it refuses `create_graph`")


@dataclass(frozen=True)
class _Chunks:
    rows: int
    options: dict[str, Any]

    def run(
        self, inputs: Sequence[Any], targets: Tensor, wanted: Sequence[bool], scales: Tensor | None = None
    ) -> tuple[Tensor, list[Any]]:
        """Each row's loss, and the gradients of their sum, in which each row counts by its scale."""
        hidden, weight, bias = inputs
        real = torch.promote_types(hidden.dtype, torch.float32)
        losses = hidden.new_empty(len(hidden), dtype=real)
        of_hidden = hidden.new_empty(hidden.shape) if wanted[0] else None
        of_weight, of_bias = (
            x.new_zeros(x.shape, dtype=real) if wants else None
            for x, wants in zip(inputs[1:], wanted[1:], strict=True)
        )
        for first in range(0, len(hidden), self.rows):
            rows = slice(first, first + self.rows)
            logits = functional.linear(hidden[rows], weight, bias)
            if any(wanted):
                scale = 1.0 if scales is None else scales[rows]
                xorlane.cross_entropy_grad(
                    logits, targets[rows], scale=scale, out=(losses[rows], logits), **self.options
                )
            else:
                xorlane.cross_entropy(logits, targets[rows], out=losses[rows], **self.options)
            if of_hidden is not None:
                of_hidden[rows] = logits @ weight
            if of_weight is not None:
                _add_product(of_weight, logits.t(), hidden[rows])
            if of_bias is not None:
                of_bias += logits.sum(0, dtype=real)
            del logits  # Or the next chunk's would be made beside it.
        return losses, [of_hidden, of_weight, of_bias]


class _Total(torch.autograd.Function):
    """The gradients of a sum are known but for a factor, so they come with the loss, from the same logits."""

    @staticmethod
    def forward(ctx: Any, chunks: _Chunks, targets: Tensor, *inputs: Any) -> Tensor:
        losses, gradients = chunks.run(inputs, targets, ctx.needs_input_grad[2:])
        ctx.save_for_backward(*gradients)
        ctx.dtype = inputs[0].dtype
        return losses.sum()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
        _refuse_second_gradient()

        def scaled(x: Tensor) -> Tensor:
            return torch.mul(x, grad.view(1), out=torch.empty_like(x, dtype=ctx.dtype))

        return None, None, *(None if x is None else scaled(x) for x in ctx.saved_tensors)


class _Each(torch.autograd.Function):
    """Each row will have a factor of its own, so the backward pass makes the logits again."""

    @staticmethod
    def forward(ctx: Any, chunks: _Chunks, targets: Tensor, *inputs: Any) -> Tensor:
        ctx.save_for_backward(targets, *inputs)
        ctx.chunks = chunks
        return chunks.run(inputs, targets, [False] * 3)[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
        _refuse_second_gradient()
        targets, *inputs = ctx.saved_tensors
        with torch.autocast(grad.device.type, enabled=False):
            return None, None, *ctx.chunks.run(inputs, targets, ctx.needs_input_grad[2:], grad)[1]


@torch.compiler.disable
def linear_cross_entropy(
    hidden: Tensor,
    weight: Tensor,
    targets: Tensor,
    *,
    bias: Tensor | None = None,
    reduction: str = "mean",
    class_weight: Tensor | None = None,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    z_loss: float = 0.0,
    softcap: float = 0.0,
    chunk_rows: int | None = None,
) -> Tensor:
    """The cross-entropy of `hidden @ weight.T + bias`, in f32. Only `chunk_rows` of its rows exist at once.

    `hidden` is [..., width], `weight` [vocabulary, width] and `targets` [...]. By default a chunk has up to
    2048 rows, and at most a quarter of a batch of 512 or more. The other options are
    `xorlane.cross_entropy`'s.
    """
    if weight.ndim != 2 or hidden.shape != (*targets.shape, weight.shape[1]):
        raise ArgumentError(
            f"linear_cross_entropy: `hidden`, `weight` and `targets` have the shapes {list(hidden.shape)}, "
            f"{list(weight.shape)} and {list(targets.shape)}, but must have [..., width], "
            "[vocabulary, width] and [...]"
        )
    if chunk_rows is not None and chunk_rows < 1:
        raise ArgumentError(f"linear_cross_entropy: `chunk_rows` must be 1 or more, not {chunk_rows}")
    if records([class_weight]):
        raise ArgumentError("linear_cross_entropy has no gradient for `class_weight`; detach it")
    options = {
        "ignore_index": ignore_index,
        "label_smoothing": label_smoothing,
        "z_loss": z_loss,
        "softcap": softcap,
    }
    chunks = _Chunks(
        chunk_rows or min(max(-(-targets.numel() // 512) * 128, 128), _CHUNK_ROWS),
        options | {"weight": class_weight},
    )

    device = hidden.device.type
    inputs = [hidden.reshape(targets.numel(), weight.shape[1]), weight, bias]
    if torch.is_autocast_enabled(device) and hidden.dtype != torch.float64:
        inputs = [x if x is None else x.to(torch.get_autocast_dtype(device)) for x in inputs]
    if len(types := {x.dtype for x in inputs if x is not None}) > 1:
        raise ArgumentError(f"linear_cross_entropy: outside autocast, its floats need one type, not {types}")
    with torch.autocast(device, enabled=False):
        function = _Total if reduction in ("mean", "sum") and records(inputs) else _Each
        losses = function.apply(chunks, targets.reshape(-1), *inputs)
    if reduction == "none":
        return losses.view(targets.shape)
    count = count_of(targets, ignore_index, class_weight, losses.dtype)
    result = reduced(losses, reduction, count.where(count != 0, 1))
    # As in PyTorch, the mean of no rows is NaN, but its gradients are 0.
    return result.where(count != 0, torch.nan) if reduction == "mean" else result
