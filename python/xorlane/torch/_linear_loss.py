"""A linear layer and its cross-entropy, computed a chunk of rows at a time so that the whole logits never
exist.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._python_dispatch import _get_current_dispatch_mode, _pop_mode_temporarily

import xorlane

from .._core import ArgumentError
from ._call import check_devices, records
from ._functional import check_reduction, count_of, reduced

# Each chunk reads and writes the weight's whole gradient. With fewer rows, that traffic would take longer
# than the chunk's matrix products.
_CHUNK_ROWS = 2048
_HAS_WIDE_PRODUCTS = hasattr(torch.ops.aten.addmm, "dtype_out")


def _product(a: Tensor, b: Tensor) -> Tensor:
    """Returns a @ b. For f16 the product is in f32, since it may overflow f16 before it is scaled."""
    if a.dtype != torch.float16:
        return a @ b
    return torch.mm(a, b, torch.float32) if a.is_cuda and _HAS_WIDE_PRODUCTS else a.float() @ b.float()


def _add_product(total: Tensor, a: Tensor, b: Tensor) -> None:
    """Adds a @ b to `total` in f32, so that the rounding error does not grow with the number of chunks."""
    if a.dtype == total.dtype:
        total.addmm_(a, b)
    elif a.is_cuda and _HAS_WIDE_PRODUCTS:
        torch.addmm(total, a, b, total.dtype, out=total)
    else:
        total += _product(a, b)


def _refuse_second_gradient() -> None:
    if torch.is_grad_enabled():
        raise ArgumentError("linear_cross_entropy has no second gradient, so it refuses `create_graph`")


@contextlib.contextmanager
def _hidden_from_selective_checkpoints() -> Iterator[None]:
    """Hides our ops from a selective checkpoint, which would save every chunk's logits and then find them
    overwritten.
    """
    with contextlib.ExitStack() as stack:
        while type(_get_current_dispatch_mode()).__module__ == "torch.utils.checkpoint":
            stack.enter_context(_pop_mode_temporarily())
        yield


@dataclass(frozen=True)
class _Chunks:
    rows: int
    dtype: torch.dtype  # The type of the products' operands, and so of the logits and their gradient.
    options: dict[str, Any]

    def cast(self, inputs: Sequence[Any]) -> list[Any]:
        return [x if x is None else x.to(self.dtype) for x in inputs]

    def run(
        self, inputs: Sequence[Any], targets: Tensor, wanted: Sequence[bool], scales: Tensor | None = None
    ) -> tuple[Tensor, list[Any]]:
        """Returns each row's loss, and the `wanted` gradients of the losses' sum, weighted by `scales`."""
        hidden, weight, bias = inputs
        real = torch.promote_types(self.dtype, torch.float32)
        losses = hidden.new_empty(len(hidden), dtype=real)
        of_hidden = None
        if wanted[0]:
            of_hidden = hidden.new_empty(hidden.shape, dtype=real if self.dtype == torch.float16 else None)
        of_weight, of_bias = (
            x.new_zeros(x.shape, dtype=real) if wants else None
            for x, wants in zip(inputs[1:], wanted[1:], strict=True)
        )
        counts = targets != self.options["ignore_index"]
        counts = (counts if scales is None else counts & (scales != 0)).unsqueeze(1)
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
                of_hidden[rows] = _product(logits, weight)
            # NaN in an ignored row of `hidden` must not reach the weight's gradient.
            if of_weight is not None:
                _add_product(of_weight, logits.t(), hidden[rows].where(counts[rows], 0))
            if of_bias is not None:
                of_bias += logits.sum(0, dtype=real)
            del logits  # Otherwise two chunks of logits would exist at once.
        return losses, [of_hidden, of_weight, of_bias]

    def factor_for_f16(self, losses: Tensor, scales: Tensor) -> Tensor:
        """Returns a power of two that scales the greatest element of the logits' gradient to 2^14 or a little
        less.

        The elements of a row's gradient are at most the row's loss, since 1 - p <= -log(p), and at most the
        greatest class weight. The z-loss z L^2 adds up to 2 z L, where z L^2 is at most the loss, and L is
        below 2^17.
        """
        sizes = losses.abs().nan_to_num().clamp(min=2**-80)
        if (weights := self.options["weight"]) is None:
            bounds = sizes.clamp(max=1)
        else:  # With weights of both signs, the terms of a loss may cancel.
            bounds = sizes.where(weights.min() >= 0, torch.inf).minimum(weights.abs().max())
        if z := self.options["z_loss"]:
            bounds = bounds + 2 * z * (sizes / z).sqrt().clamp(max=2**17)
        greatest = (bounds * scales.abs()).nan_to_num(0, 0).max().clamp(min=2**-100)
        return (14 - greatest.log2().ceil()).exp2()


def _scaled(gradients: Sequence[Any], factor: Tensor, dtypes: Sequence[Any]) -> list[Any]:
    """Multiplies each gradient by `factor`, and only then rounds it to its input's type."""
    return [
        None if x is None else torch.mul(x, factor.view(1), out=torch.empty_like(x, dtype=dtype))
        for x, dtype in zip(gradients, dtypes, strict=True)
    ]


class _GradientsInForward(torch.autograd.Function):
    """Computes the gradients of a summed loss in the forward pass, from the same logits as the loss.

    The backward pass only multiplies them by one factor. That does not suit f16, where a probability of 1e-8
    would round to 0 before a loss scale could lift it.
    """

    @staticmethod
    def forward(ctx: Any, chunks: _Chunks, targets: Tensor, *inputs: Any) -> Tensor:
        losses, gradients = chunks.run(chunks.cast(inputs), targets, ctx.needs_input_grad[2:])
        ctx.save_for_backward(*gradients)
        ctx.dtypes = [x if x is None else x.dtype for x in inputs]
        return losses.sum()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
        _refuse_second_gradient()
        return None, None, *_scaled(ctx.saved_tensors, grad, ctx.dtypes)


class _GradientsInBackward(torch.autograd.Function):
    """Computes the logits again in the backward pass, when each row's factor is known."""

    @staticmethod
    def forward(ctx: Any, chunks: _Chunks, targets: Tensor, *inputs: Any) -> Tensor:
        losses, _ = chunks.run(cast := chunks.cast(inputs), targets, [False] * 3)
        ctx.save_for_backward(targets, losses, *cast)
        ctx.chunks, ctx.dtypes = chunks, [x if x is None else x.dtype for x in inputs]
        return losses.clone()  # The caller may change it in place.

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
        _refuse_second_gradient()
        targets, losses, *inputs = ctx.saved_tensors
        chunks, wanted = ctx.chunks, ctx.needs_input_grad[2:]
        with torch.autocast(_autocast_device(grad), enabled=False):
            if chunks.dtype != torch.float16 or not (len(losses) and len(inputs[1])):
                return None, None, *chunks.run(inputs, targets, wanted, grad)[1]
            factor = chunks.factor_for_f16(losses, grad)
            _, gradients = chunks.run(inputs, targets, wanted, grad * factor)
            return None, None, *_scaled(gradients, 1 / factor, ctx.dtypes)


def _autocast_device(x: Tensor) -> str:
    """The meta device has no autocast."""
    return "cuda" if x.is_cuda else "cpu"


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
    """The cross-entropy of the logits `hidden @ weight.T + bias`, in f32.

    Only `chunk_rows` rows of the logits exist at once. By default a chunk has up to 2048 rows, and at most a
    quarter of a batch of 512 or more. `hidden` is [..., width], `weight` is [vocabulary, width] and `targets`
    is [...]. `bias` and `class_weight` are [vocabulary]. The other options are those of
    `xorlane.cross_entropy`.
    """
    if weight.ndim != 2 or hidden.shape != (*targets.shape, weight.shape[1]):
        raise ArgumentError(
            f"linear_cross_entropy: `hidden`, `weight` and `targets` have the shapes {list(hidden.shape)}, "
            f"{list(weight.shape)} and {list(targets.shape)}, but must have [..., width], "
            "[vocabulary, width] and [...]"
        )
    vectors = {"bias": bias, "class_weight": class_weight}
    for name, x in vectors.items():
        if x is not None and x.shape != weight.shape[:1]:
            raise ArgumentError(
                f"linear_cross_entropy: `{name}` has shape {list(x.shape)}, but must have [{len(weight)}]"
            )
    check_devices("linear_cross_entropy", hidden, weight=weight, targets=targets, **vectors)
    check_reduction(reduction)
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
    device, dtype = _autocast_device(hidden), hidden.dtype
    inputs = [hidden.reshape(targets.numel(), weight.shape[1]), weight, bias]
    if torch.is_autocast_enabled(device) and dtype != torch.float64 and not hidden.is_meta:
        dtype = torch.get_autocast_dtype(device)
    elif len(types := {x.dtype for x in inputs if x is not None}) > 1:
        raise ArgumentError(f"linear_cross_entropy: outside autocast, its floats need one type, not {types}")
    rows = chunk_rows or min(max(-(-targets.numel() // 512) * 128, 128), _CHUNK_ROWS)
    chunks = _Chunks(rows, dtype, options | {"weight": class_weight})
    function = (
        _GradientsInForward
        if reduction != "none" and dtype != torch.float16 and records(inputs)
        else _GradientsInBackward
    )
    with torch.autocast(device, enabled=False), _hidden_from_selective_checkpoints():
        losses = function.apply(chunks, targets.reshape(-1), *inputs)
    if reduction == "none":
        return losses.view(targets.shape)
    count = count_of(targets, ignore_index, class_weight, losses.dtype)
    result = reduced(losses, reduction, count.where(count != 0, 1))
    # As in PyTorch, the mean of no rows is NaN, but its gradients are 0.
    return result.where(count != 0, torch.nan) if reduction == "mean" else result
