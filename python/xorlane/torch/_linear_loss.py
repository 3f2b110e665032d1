"""Losses after a linear layer that never hold all the logits: cross-entropy, and any row operation."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

import xorlane

from .._arguments import describe
from .._core import ArgumentError, Per
from .._function import Function
from .._types import is_float
from ..row._backward.fused import with_gradients
from ._call import Call, aligned, check_devices, records
from ._functional import check_reduction, count_of, reduced
from ._linear_layers import Chunk, Layer, logits_type, losses_after


@dataclass(frozen=True)
class _CrossEntropy:
    """Its one other tensor is the targets."""

    options: dict[str, Any]

    def evaluate(self, chunk: Chunk) -> None:
        xorlane.cross_entropy(chunk.logits[0], chunk.others[0][chunk.rows], out=chunk.losses, **self.options)

    def differentiate(self, chunk: Chunk, scales: Tensor | None, of_others: Sequence[Tensor | None]) -> None:
        (logits,), targets = chunk.logits, chunk.others[0][chunk.rows]
        scale = 1.0 if scales is None else scales
        xorlane.cross_entropy_grad(logits, targets, scale=scale, out=(chunk.losses, logits), **self.options)

    def peaks(self, chunk: Chunk) -> Tensor:
        """The elements of a row's gradient are at most the row's loss, since 1 - p <= -log(p), and at most
        the greatest class weight. The z-loss z L^2 adds up to 2 z L, where z L^2 is at most the loss, and L
        is below 2^17.
        """
        sizes = chunk.losses.abs().nan_to_num().clamp(min=2**-80)
        if (weights := self.options["weight"]) is None:
            bounds = sizes.clamp(max=1)
        else:  # With weights of both signs, the terms of a loss may cancel.
            bounds = sizes.where(weights.min() >= 0, torch.inf).minimum(weights.abs().max())
        z = self.options["z_loss"]
        return bounds + 2 * z * (sizes / z).sqrt().clamp(max=2**17) if z else bounds

    def counts(self, others: Sequence[Tensor]) -> Tensor | None:
        return others[0].ne(self.options["ignore_index"])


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
    if records([class_weight]):
        raise ArgumentError("linear_cross_entropy has no gradient for `class_weight`; detach it")
    options = {
        "ignore_index": ignore_index,
        "label_smoothing": label_smoothing,
        "z_loss": z_loss,
        "softcap": softcap,
        "weight": class_weight,
    }
    layers, loss = [Layer(hidden, weight, bias)], _CrossEntropy(options)
    losses = losses_after(
        "linear_cross_entropy", layers, loss, [targets.reshape(-1)], reduction != "none", chunk_rows
    )
    if reduction == "none":
        return losses.view(targets.shape)
    count = count_of(targets, ignore_index, class_weight, losses.dtype)
    result = reduced(losses, reduction, count.where(count != 0, 1))
    # As in PyTorch, the mean of no rows is NaN, but its gradients are 0.
    return result.where(count != 0, torch.nan) if reduction == "mean" else result


class _RowOperation:
    """A user's operation as a loss. Its other tensors have the logits' rank, and need not have all their
    rows.

    `values` has the call's argument for each parameter, but for the slots in `layers` and `others`.
    """

    def __init__(
        self,
        function: Function,
        values: Sequence[Any],
        layers: list[int],
        others: list[int],
        rows: torch.Size,
    ) -> None:
        self._function, self._values, self._layers, self._others, self._rows = (
            function,
            values,
            layers,
            others,
            rows,
        )

    def _places(self, x: Tensor, rows: slice) -> tuple[Tensor, ...]:
        """The indices in `x` of a chunk's rows, which are counted in the flattened logits."""
        flat = torch.arange(*rows.indices(self._rows.numel()), device=x.device)
        return tuple(flat // self._rows[dim + 1 :].numel() % x.shape[dim] for dim in range(len(self._rows)))

    def _view(self, x: Tensor, rows: slice) -> Tensor | None:
        """A chunk's rows of `x` as a matrix, or one row that they all share. None if that takes a copy."""
        if x.shape[:-1].numel() == 1:
            return x.view(1, x.shape[-1])
        return x.flatten(0, -2)[rows] if x.shape[:-1] == self._rows and x.is_contiguous() else None

    def _call(self, chunk: Chunk) -> Call:
        given = dict(zip(self._layers, chunk.logits, strict=True))
        for slot, x in zip(self._others, chunk.others, strict=True):
            view = self._view(x, chunk.rows)
            given[slot] = x[self._places(x, chunk.rows)] if view is None else view
        return Call(self._function, [given.get(slot, value) for slot, value in enumerate(self._values)])

    def _learning(self, chunk: Chunk) -> dict[int, Tensor]:
        return {
            slot: x
            for slot, x, learns in zip(self._layers, chunk.logits, chunk.learns, strict=True)
            if learns
        }

    def evaluate(self, chunk: Chunk) -> None:
        names = [each.name for each in self._function.parameters]
        given = dict(zip(names, self._call(chunk).values, strict=True))
        out = chunk.losses if self._function.result_type is None else (chunk.losses,)
        self._function.native.call((), given | {"out": out})

    def differentiate(self, chunk: Chunk, scales: Tensor | None, of_others: Sequence[Tensor | None]) -> None:
        totals = {slot: x for slot, x in zip(self._others, of_others, strict=True) if x is not None}
        outs = self._learning(chunk) | dict.fromkeys(totals)
        grad = chunk.losses.new_ones(1) if scales is None else scales
        found = with_gradients(self._call(chunk), grad, chunk.losses[:, None], outs, aligned)
        for slot, total in totals.items():
            if (share := found[slot]) is None:
                continue
            if (view := self._view(total, chunk.rows)) is not None:
                view += share.sum_to_size(view.shape)
            else:
                share = share.sum_to_size(len(share), total.shape[-1]).to(total.dtype)
                total.index_put_(self._places(total, chunk.rows), share, accumulate=True)

    def peaks(self, chunk: Chunk) -> Tensor:
        """The lower limit keeps the factor for f16 from overflowing the other tensors' gradients."""
        outs, ones = dict.fromkeys(self._learning(chunk)), chunk.losses.new_ones(1)
        found = with_gradients(self._call(chunk), ones, None, outs, aligned)
        least = torch.full_like(chunk.losses, 2**-40)
        return functools.reduce(torch.fmax, (x[:, 0] for x in found.values() if x is not None), least)

    def counts(self, others: Sequence[Tensor]) -> Tensor | None:
        return None


def _layer(name: str, given: Any, first: Layer | None) -> Layer:
    is_tuple = isinstance(given, tuple) and len(given) in (2, 3)
    if not is_tuple or not all(isinstance(x, Tensor) or (i == 2 and x is None) for i, x in enumerate(given)):
        raise TypeError(
            f"linear_loss: `{name}` must be a layer's tensors: (hidden, weight) or (hidden, weight, bias)"
        )
    hidden, weight, bias = layer = Layer(*given)
    first = first or layer
    shapes = [list(x.shape) for x in layer if x is not None]
    if (
        weight.ndim != 2
        or hidden.shape[-1:] != weight.shape[1:]
        or (bias is not None and bias.shape != weight.shape[:1])
    ):
        raise ArgumentError(
            f"linear_loss: `{name}` has the shapes {shapes}, but must have [..., width], "
            "[vocabulary, width], and for a bias [vocabulary]"
        )
    if hidden.shape[:-1] != first.hidden.shape[:-1] or len(weight) != len(first.weight):
        raise ArgumentError(
            f"linear_loss: `{name}` has the shapes {shapes}, so its logits differ from the first layer's"
        )
    check_devices("linear_loss", first.hidden, **{f"{name}[{i}]": x for i, x in enumerate(layer)})
    return layer


@torch.compiler.disable
def linear_loss(
    operation: Any, /, *arguments: Any, reduction: str = "mean", chunk_rows: int | None = None, **options: Any
) -> Tensor:
    """A `row_operation`'s loss of logits that never all exist at once, in f32.

    The operation must give one float for each row. Pass its own arguments, with a tuple (hidden, weight) or
    (hidden, weight, bias) in the place of the logits `hidden @ weight.T + bias`. The first argument must be
    such a layer, and others may be, such as a teacher's. `reduction` is "mean", "sum" or "none", and
    `chunk_rows` is as in `linear_cross_entropy`.
    """
    function = getattr(operation, "_function", None)
    if function is None or not function.is_users:
        raise TypeError(f"linear_loss takes a xorlane.row_operation first, not {describe(operation)}")
    if taken := {"axis", "dim", "dtype", "keepdim", "keepdims", "out"} & set(options):
        raise TypeError(f"linear_loss has no option `{min(taken)}`")
    check_reduction(reduction)
    values, names = function.bind(arguments, options), [each.name for each in function.parameters]
    layers = {0: _layer(names[0], values[0], None)}
    layers |= {
        slot: _layer(names[slot], x, layers[0]) for slot, x in enumerate(values) if isinstance(x, tuple)
    }

    hidden, rows = layers[0].hidden, layers[0].hidden.shape[:-1]
    logits = SimpleNamespace(
        shape=(*rows, len(layers[0].weight)), dtype=logits_type("linear_loss", [*layers.values()])
    )
    call = Call(function, [logits if slot in layers else x for slot, x in enumerate(values)])
    call.check()
    (result, *more) = call.variant.results
    if more or result is None or result[0].per is not Per.row or not is_float(result[1]):
        raise ArgumentError(f"linear_loss: {function.name} must return one float for each row")
    if wrong := [names[slot] for slot in layers if call.variant.inputs[slot].per is not Per.element]:
        raise ArgumentError(f"linear_loss: `{wrong[0]}` is not by element, so it cannot be a layer")
    if call.variant.uses_row_index:
        raise ArgumentError(
            f"linear_loss: {function.name} uses row.index or row.random, which start again in each chunk"
        )
    others = {}
    for slot, operand in call.variant.inputs.items():
        if operand.per in (Per.table, Per.lookup):
            if records([values[slot]]):
                raise ArgumentError(f"linear_loss: `{names[slot]}` is gathered from, so it gets no gradient")
            if operand.per is Per.lookup and values[slot].ndim > 1:  # Each chunk takes its own rows of this.
                others[slot] = torch.as_tensor(values[slot])
        elif slot not in layers:
            others[slot] = aligned(torch.as_tensor(values[slot]), call.input_dims(slot), call.rank)
    check_devices(
        "linear_loss", hidden, **{names[slot]: x for slot, x in others.items() if values[slot].ndim}
    )

    constants = [None if slot in layers or slot in others else x for slot, x in enumerate(values)]
    loss = _RowOperation(function, constants, list(layers), list(others), rows)
    tensors = [x.to(hidden.device) for x in others.values()]
    losses = losses_after("linear_loss", [*layers.values()], loss, tensors, reduction != "none", chunk_rows)
    if reduction == "none":
        return losses.view(rows)
    result = reduced(losses, reduction, max(rows.numel(), 1))
    # As in PyTorch, the mean of no rows is NaN, but its gradients are 0.
    return result + torch.nan if reduction == "mean" and not rows.numel() else result
