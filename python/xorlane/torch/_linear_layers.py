"""Runs linear layers and a loss of their logits a chunk of rows at a time, so that the whole logits never
exist.

For each chunk, a matrix product makes each layer's logits, and the loss's kernel overwrites them with their
gradient. Two more products turn that into the chunk's part of the gradients of the hidden states and of the
weight. _linear_loss.py has the losses.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._python_dispatch import _get_current_dispatch_mode, _pop_mode_temporarily

from .._core import ArgumentError
from ._call import records

# Each chunk reads and writes the weight's whole gradient. With fewer rows, that traffic would take longer
# than the chunk's matrix products.
_CHUNK_ROWS = 2048
_HAS_WIDE_PRODUCTS = hasattr(torch.ops.aten.addmm, "dtype_out")


class Layer(NamedTuple):
    hidden: Tensor
    weight: Tensor
    bias: Tensor | None = None


class Chunk(NamedTuple):
    rows: slice
    logits: list[Tensor]  # Those of each layer.
    learns: list[bool]  # Whether each layer needs a gradient.
    others: Sequence[Tensor]  # The loss's other tensors, for all rows.
    losses: Tensor  # Takes the chunk's losses.


class Loss(Protocol):
    def evaluate(self, chunk: Chunk) -> None:
        """Writes the losses."""

    def differentiate(self, chunk: Chunk, scales: Tensor | None, of_others: Sequence[Tensor | None]) -> None:
        """Writes the losses, and finds the gradients of their sum, weighted by `scales`.

        It overwrites the logits of each layer that learns, and adds to each of `of_others` that is not None.
        """

    def peaks(self, chunk: Chunk) -> Tensor:
        """For each row, a bound on the elements of the logits' gradient. The losses are already written."""

    def counts(self, others: Sequence[Tensor]) -> Tensor | None:
        """Whether each row has a loss, or None if all have."""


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


@contextlib.contextmanager
def _hidden_from_selective_checkpoints() -> Iterator[None]:
    """Hides our ops from a selective checkpoint, which would save every chunk's logits and then find them
    overwritten.
    """
    with contextlib.ExitStack() as stack:
        while type(_get_current_dispatch_mode()).__module__ == "torch.utils.checkpoint":
            stack.enter_context(_pop_mode_temporarily())
        yield


class _LayerGradients:
    """Adds up one layer's gradients. Those that are not wanted are None."""

    def __init__(self, layer: Layer, wanted: Sequence[bool], real: torch.dtype) -> None:
        self._layer, hidden = layer, layer.hidden
        kept_as = real if hidden.dtype == torch.float16 else None
        self.all = [
            hidden.new_empty(hidden.shape, dtype=kept_as) if wanted[0] else None,
            *(_zeros(x, real) if wants else None for x, wants in zip(layer[1:], wanted[1:], strict=True)),
        ]

    def add(self, rows: slice, of_logits: Tensor, counts: Tensor | None) -> None:
        (of_hidden, of_weight, of_bias), hidden = self.all, self._layer.hidden[rows]
        if of_hidden is not None:
            of_hidden[rows] = _product(of_logits, self._layer.weight)
        if of_weight is not None:
            # NaN in an ignored row of `hidden` must not reach the weight's gradient.
            _add_product(
                of_weight, of_logits.t(), hidden if counts is None else hidden.where(counts[rows, None], 0)
            )
        if of_bias is not None:
            of_bias += of_logits.sum(0, dtype=of_bias.dtype)


def _zeros(like: Any, dtype: torch.dtype) -> Tensor:
    zeros: Tensor = like.new_zeros(like.shape, dtype=dtype)
    return zeros


@dataclass(frozen=True)
class _Chunks:
    """Its methods take flat lists, as autograd does: three tensors for each layer, and then the loss's
    others.
    """

    name: str
    loss: Loss
    layers: int
    rows: int
    dtype: torch.dtype  # The type of the products' operands, and so of the logits and their gradient.

    def _parted(self, flat: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        return [Layer(*flat[3 * i : 3 * i + 3]) for i in range(self.layers)], list(flat[3 * self.layers :])

    def cast(self, inputs: Sequence[Any]) -> list[Any]:
        layers, others = self._parted(inputs)
        return [*(x if x is None else x.to(self.dtype) for layer in layers for x in layer), *others]

    def learns(self, wanted: Sequence[bool]) -> list[bool]:
        return [any(each) for each in self._parted(wanted)[0]]

    def _each(self, inputs: Sequence[Any], wanted: Sequence[bool], visit: Callable[[Chunk], None]) -> Tensor:
        """Visits each chunk, and returns the losses. A chunk's logits are freed before the next are made."""
        layers, others = self._parted(inputs)
        losses: Tensor = inputs[0].new_empty(
            len(inputs[0]), dtype=torch.promote_types(self.dtype, torch.float32)
        )
        for first in range(0, len(losses), self.rows):
            rows = slice(first, first + self.rows)
            logits = [functional.linear(hidden[rows], weight, bias) for hidden, weight, bias in layers]
            visit(Chunk(rows, logits, self.learns(wanted), others, losses[rows]))
            del logits
        return losses

    def losses(self, inputs: Sequence[Any], wanted: Sequence[bool]) -> tuple[Tensor, Tensor | None]:
        """Returns each row's loss, and the `peaks` of the loss if a backward pass in f16 will need them."""
        peaks: list[Tensor] = []

        def visit(chunk: Chunk) -> None:
            self.loss.evaluate(chunk)
            if self.dtype == torch.float16 and any(chunk.learns) and chunk.logits[0].numel():
                peaks.append(self.loss.peaks(chunk))

        return self._each(inputs, wanted, visit), torch.cat(peaks) if peaks else None

    def gradients(
        self, inputs: Sequence[Any], wanted: Sequence[bool], scales: Tensor | None = None
    ) -> tuple[Tensor, list[Any]]:
        """Returns each row's loss, and the `wanted` gradients of the losses' sum, weighted by `scales`."""
        (layers, others), (for_layers, for_others) = self._parted(inputs), self._parted(wanted)
        real = torch.promote_types(self.dtype, torch.float32)
        of_layers = [_LayerGradients(*each, real) for each in zip(layers, for_layers, strict=True)]
        of_others = [
            _zeros(x, torch.promote_types(x.dtype, real)) if wants else None
            for x, wants in zip(others, for_others, strict=True)
        ]
        counts = self.loss.counts(others)
        if scales is not None:
            counts = scales != 0 if counts is None else counts & (scales != 0)

        def visit(chunk: Chunk) -> None:
            self.loss.differentiate(chunk, None if scales is None else scales[chunk.rows], of_others)
            for each, of_logits in zip(of_layers, chunk.logits, strict=True):
                each.add(chunk.rows, of_logits, counts)

        return self._each(inputs, wanted, visit), [*(x for each in of_layers for x in each.all), *of_others]

    def refuse_second_gradient(self) -> None:
        if torch.is_grad_enabled():
            raise ArgumentError(f"{self.name} has no second gradient, so it refuses `create_graph`")


def _factor_for_f16(peaks: Tensor, scales: Tensor) -> Tensor:
    """Returns a power of two that scales the greatest element of the logits' gradient to 2^14 or a little
    less.
    """
    greatest = (peaks * scales.abs()).nan_to_num(0, 0).max().clamp(min=2**-100)
    return (14 - greatest.log2().ceil()).exp2()


def _scaled(gradients: Sequence[Any], factor: Tensor, dtypes: Sequence[Any]) -> list[Any]:
    """Multiplies each gradient by `factor`, and only then rounds it to its input's type."""
    return [
        None if x is None else torch.mul(x, factor.view([1] * x.ndim), out=torch.empty_like(x, dtype=dtype))
        for x, dtype in zip(gradients, dtypes, strict=True)
    ]


class _GradientsInForward(torch.autograd.Function):
    """Computes the gradients of a summed loss in the forward pass, from the same logits as the loss.

    The backward pass only multiplies them by one factor. That does not suit f16, where a probability of 1e-8
    would round to 0 before a loss scale could lift it.
    """

    @staticmethod
    def forward(ctx: Any, chunks: _Chunks, *inputs: Any) -> Tensor:
        losses, gradients = chunks.gradients(chunks.cast(inputs), ctx.needs_input_grad[1:])
        ctx.save_for_backward(*gradients)
        ctx.chunks, ctx.dtypes = chunks, [x if x is None else x.dtype for x in inputs]
        return losses.sum()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
        ctx.chunks.refuse_second_gradient()
        return None, *_scaled(ctx.saved_tensors, grad, ctx.dtypes)


class _GradientsInBackward(torch.autograd.Function):
    """Computes the logits again in the backward pass, when each row's factor is known."""

    @staticmethod
    def forward(ctx: Any, chunks: _Chunks, *inputs: Any) -> Tensor:
        losses, peaks = chunks.losses(cast := chunks.cast(inputs), ctx.needs_input_grad[1:])
        ctx.save_for_backward(peaks, *cast)
        ctx.chunks, ctx.dtypes = chunks, [x if x is None else x.dtype for x in inputs]
        return losses

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
        chunks, wanted = ctx.chunks, ctx.needs_input_grad[1:]
        chunks.refuse_second_gradient()
        peaks, *inputs = ctx.saved_tensors
        with torch.autocast(_autocast_device(grad), enabled=False):
            if peaks is None:
                return None, *chunks.gradients(inputs, wanted, grad)[1]
            factor = _factor_for_f16(peaks, grad)
            return None, *_scaled(chunks.gradients(inputs, wanted, grad * factor)[1], 1 / factor, ctx.dtypes)


def _autocast_device(x: Tensor) -> str:
    """The meta device has no autocast."""
    return "cuda" if x.is_cuda else "cpu"


def logits_type(name: str, layers: Sequence[Layer]) -> torch.dtype:
    hidden = layers[0].hidden
    device = _autocast_device(hidden)
    if torch.is_autocast_enabled(device) and hidden.dtype != torch.float64 and not hidden.is_meta:
        return torch.get_autocast_dtype(device)
    if len(types := {x.dtype for layer in layers for x in layer if x is not None}) > 1:
        raise ArgumentError(f"{name}: outside autocast, its floats need one type, not {types}")
    return hidden.dtype


def losses_after(
    name: str,
    layers: Sequence[Layer],
    loss: Loss,
    others: Sequence[Tensor],
    sums: bool,
    chunk_rows: int | None,
) -> Tensor:
    """Returns each row's loss, as a vector. With `sums`, it may return only their sum."""
    if chunk_rows is not None and chunk_rows < 1:
        raise ArgumentError(f"{name}: `chunk_rows` must be 1 or more, not {chunk_rows}")
    count, dtype = layers[0].hidden.shape[:-1].numel(), logits_type(name, layers)
    flat = [(hidden.reshape(count, hidden.shape[-1]), weight, bias) for hidden, weight, bias in layers]
    inputs = [*(x for layer in flat for x in layer), *others]
    chunks = _Chunks(
        name, loss, len(layers), chunk_rows or min(max(-(-count // 512) * 128, 128), _CHUNK_ROWS), dtype
    )
    with (
        torch.autocast(_autocast_device(layers[0].hidden), enabled=False),
        _hidden_from_selective_checkpoints(),
    ):
        if not records(inputs):
            return chunks.losses(chunks.cast(inputs), [False] * len(inputs))[0]
        function = _GradientsInForward if sums and dtype != torch.float16 else _GradientsInBackward
        losses: Tensor = function.apply(chunks, *inputs)
        return losses
