"""The built-in functions' gradients.

A rule takes the gradient of each result, and by keyword what it needs of the forward call, which alone is
saved: any parameter, `result` or a field of the results, the first array's `shape` and `lead_dtype`, and the
reduced `axes`. Every tensor has the first array's rank. What a rule returns is summed to its input's shape.
"""

import inspect
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

import torch
from torch import Tensor

import xorlane

from .._function import Function, function_of
from ._call import Call

F = TypeVar("F", bound=Callable[..., Any])
Factor: TypeAlias = Tensor | float | None


@dataclass(frozen=True)
class Rule:
    inputs: Sequence[str]
    gradients: Callable[..., Any]
    needs: Sequence[str]
    applies: Callable[[Call], bool] = lambda call: True


RULES: dict[Function, list[Rule]] = defaultdict(list)


def _rule(name: str, *functions: Any, also: Sequence[str] = (), **options: Any) -> Callable[[F], F]:
    """For the input of that name. `also` names what the rule takes as `**options`."""

    def register(gradient: F) -> F:
        own = inspect.signature(gradient).parameters.values()
        needs = [each.name for each in own if each.kind is each.KEYWORD_ONLY and each.default is each.empty]
        for function in functions:
            RULES[function_of(function)].append(Rule([name], gradient, [*needs, *also], **options))
        return gradient

    return register


def _wide(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _sum(x: Tensor, axes: Sequence[int]) -> Tensor:
    return x.sum(tuple(axes), keepdim=True) if axes else x  # To PyTorch, no axes are all.


def _count(shape: Sequence[Any], axes: Sequence[int]) -> Any:
    return math.prod(shape[axis] for axis in axes)


def _scaled(x: Tensor, scale: Factor, temperature: Factor) -> Tensor:
    return x * scale if scale is not None else x / temperature if temperature is not None else x


def _by_factor(of_logits: Tensor, x: Tensor, temperature: Tensor | None) -> Tensor:
    """The gradient of a scale or a temperature, from that of the scaled logits. One of -inf has none."""
    of_scale = _wide(of_logits) * x.where(x.isfinite(), 0)
    return of_scale if temperature is None else -of_scale / _wide(temperature) ** 2


# Softmax


def _kept(y: Tensor, axis: int, mask: Tensor | None, lengths: Tensor | None, causal: bool) -> Tensor:
    def places(dim: int) -> Tensor:
        """Counted from the end, from -1 down."""
        return torch.arange(-y.shape[dim], 0, device=y.device).view(-1, *[1] * (y.ndim - 1 - dim % y.ndim))

    kept = torch.ones_like(y, dtype=torch.bool)
    if mask is not None:
        kept = kept & (mask if mask.dtype == torch.bool else mask != -math.inf)
    if lengths is not None:
        kept = kept & (places(axis) + y.shape[axis] < lengths)
    return kept & (places(axis) <= places(axis - 1)) if causal else kept


def _of_logits(
    log: bool,
    grad: Tensor,
    y: Tensor,
    axis: int,
    scale: Factor = None,
    temperature: Factor = None,
    **options: Any,
) -> Tensor:
    if not torch.is_grad_enabled():
        backward = xorlane.log_softmax_backward if log else xorlane.softmax_backward
        return backward(y, grad, axis, scale=scale, temperature=temperature, **options)
    # This gradient will have one of its own, which PyTorch derives from the formula.
    kept = _kept(y, axis, options["mask"], options["lengths"], options["causal"])
    grad, p = _wide(grad).where(kept, 0), (_wide(y).exp() if log else _wide(y)).where(kept, 0)
    if log:
        return _scaled(grad - p * grad.sum(axis, keepdim=True), scale, temperature)
    return _scaled(p * (grad - (p * grad).sum(axis, keepdim=True)), scale, temperature)


def _softmax_x(log: bool, grad: Tensor, *, result: Tensor, lead_dtype: torch.dtype, **options: Any) -> Tensor:
    return _of_logits(log, grad, result, dtype=lead_dtype, **options)


def _softmax_mask(log: bool, grad: Tensor, *, result: Tensor, **options: Any) -> Tensor:
    return _of_logits(log, grad, result, dtype=torch.promote_types(result.dtype, torch.float32), **options)


def _softmax_factor(
    log: bool, grad: Tensor, *, x: Tensor, temperature: Tensor | None, **options: Any
) -> Tensor:
    return _by_factor(_softmax_mask(log, grad, **options), x, temperature)


_MASKS = ("axis", "mask", "lengths", "causal", "batch_invariant")
for _function, _log in ((xorlane.softmax, False), (xorlane.log_softmax, True)):
    _rule("x", _function, also=(*_MASKS, "scale", "temperature"))(partial(_softmax_x, _log))
    _rule("mask", _function, also=_MASKS)(partial(_softmax_mask, _log))
    for _name in ("scale", "temperature"):
        _rule(_name, _function, also=(*_MASKS, "result"))(partial(_softmax_factor, _log))


# Reductions


@_rule("x", xorlane.sum)
def _of_sum(grad: Tensor, *, shape: torch.Size) -> Tensor:
    return grad.expand(shape)


@_rule("x", xorlane.mean)
def _of_mean(grad: Tensor, *, shape: torch.Size, axes: list[int]) -> Tensor:
    return (grad / _count(shape, axes)).expand(shape)


@_rule("x", xorlane.sum_of_squares)
def _of_sum_of_squares(grad: Tensor, *, x: Tensor) -> Tensor:
    return 2 * grad * x


@_rule("x", xorlane.var)
def _of_var(grad: Tensor, *, x: Tensor, axes: list[int], correction: float) -> Tensor:
    mean = xorlane.mean(x, axes, keepdims=True, dtype=torch.promote_types(x.dtype, torch.float32))
    return (x - mean) * (2 * _wide(grad) / torch.sym_max(_count(x.shape, axes) - correction, 0))


@_rule("x", xorlane.logsumexp)
def _of_logsumexp(grad: Tensor, *, x: Tensor, axes: list[int]) -> Tensor:
    """Not from the result, which in 16 bits is too coarse for that."""
    return grad * _along_one(partial(xorlane.softmax, masked_rows="zero"), x, axes)


@_rule("x", xorlane.prod)
def _of_prod(grad: Tensor, *, x: Tensor, axes: list[int]) -> Tensor:
    """With no division, so that it holds at 0."""

    def before(row: Tensor, axis: int) -> Tensor:
        shifted = torch.cat([torch.ones_like(row.narrow(axis, 0, 1)), row], axis)
        return shifted.narrow(axis, 0, row.shape[axis]).cumprod(axis)

    def others(row: Tensor, axis: int) -> Tensor:
        return before(row, axis) * before(row.flip(axis), axis).flip(axis)

    return grad * _along_one(others, _wide(x), axes) if x.numel() else torch.zeros_like(x)


def _along_one(function: Callable[[Tensor, int], Tensor], x: Tensor, axes: list[int]) -> Tensor:
    """Applies a function of one axis to rows that span any number."""
    if len(axes) == 1:
        return function(x, axes[0])
    last = list(range(x.ndim - len(axes), x.ndim))
    moved = x.movedim(axes, last)
    rows = moved.reshape(*moved.shape[: x.ndim - len(axes)], _count(x.shape, axes))
    return function(rows, -1).reshape(moved.shape).movedim(last, axes)


@_rule("x", xorlane.max, xorlane.min)
def _of_extreme(grad: Tensor, *, x: Tensor, result: Tensor, axes: list[int]) -> Tensor:
    """Ties share it."""
    ties = (x == result) | x.isnan()
    return (grad / _sum(ties, axes)).where(ties, 0)


# Selection


def _scattered(grad: Tensor, indices: Tensor, shape: torch.Size, axis: int) -> Tensor:
    """Padding, whose index is -1, has no gradient."""
    whole = grad.new_zeros(shape)
    return (
        whole.scatter_add(axis, indices.long().clamp(min=0), grad.where(indices >= 0, 0))
        if whole.numel()
        else whole
    )


@_rule("x", xorlane.topk, applies=lambda call: call["payload"] is None)
def _of_topk(grad: Tensor, _: Any, *, indices: Tensor, shape: torch.Size, axis: int) -> Tensor:
    return _scattered(grad, indices, shape, axis)


@_rule("x", xorlane.topk, also=("lengths", "largest"))
def _of_topk_with_payload(grad: Tensor, _: Any, *, x: Tensor, k: int, axis: int, **options: Any) -> Tensor:
    return _scattered(grad, xorlane.topk_indices(x, k, axis, **options), x.shape, axis)


def _of_tempered(
    grad: Tensor, of_total: Tensor, logits: Tensor, indices: Tensor, axis: int, **options: Any
) -> Tensor:
    chosen = _wide(grad).where(indices >= 0, 0)
    p = xorlane.softmax(logits, axis, dtype=chosen.dtype, masked_rows="zero", **options)
    return _scattered(chosen, indices, logits.shape, axis) + p * (of_total - chosen.sum(axis, keepdim=True))


_TEMPERED = ("indices", "axis", "lengths")


@_rule("logits", xorlane.topk_logprobs, also=(*_TEMPERED, "logits"))
def _of_topk_logprobs(grad: Tensor, _: Any, of_total: Tensor, *, temperature: Factor, **saved: Any) -> Tensor:
    return _scaled(_of_tempered(grad, of_total, temperature=temperature, **saved), None, temperature)


@_rule("temperature", xorlane.topk_logprobs, also=_TEMPERED)
def _of_its_temperature(
    grad: Tensor, _: Any, of_total: Tensor, *, logits: Tensor, temperature: Tensor, **saved: Any
) -> Tensor:
    return _by_factor(
        _of_tempered(grad, of_total, logits, temperature=temperature, **saved), logits, temperature
    )


@_rule("logits", xorlane.route_experts)
def _of_routing(
    grad: Tensor,
    _: Any,
    *,
    logits: Tensor,
    weights: Tensor,
    indices: Tensor,
    axis: int,
    scoring: str,
    renormalize: bool,
) -> Tensor:
    grad, weights = _wide(grad), _wide(weights)
    of_logs = weights * (grad - (weights * grad).sum(axis, keepdim=True) if renormalize else grad)
    if scoring == "sigmoid":
        of_logs = of_logs * (-_wide(logits.gather(axis, indices.long()))).sigmoid()
    chosen = _scattered(of_logs, indices, logits.shape, axis)
    if scoring == "sigmoid" or renormalize:
        return chosen
    return chosen - xorlane.softmax(logits, axis, dtype=grad.dtype) * of_logs.sum(axis, keepdim=True)


@_rule("bias", xorlane.route_experts)
def _of_routing_bias(grad: Tensor, _: Any) -> None:
    """It only chooses."""


# Norms


def _normed(is_centred: bool, x: Tensor, axis: int, eps: float) -> tuple[Tensor, Tensor]:
    """And the factor."""
    x = _wide(x) - _wide(x).mean(axis, keepdim=True) if is_centred else _wide(x)
    # A constant for each row, in units of which no square overflows or vanishes.
    unit = x.detach().abs().amax(axis, keepdim=True) if x.numel() else x.new_ones(())
    unit = (unit + eps**0.5).clamp(min=torch.finfo(x.dtype).tiny)
    factor = ((x / unit).square().mean(axis, keepdim=True) + eps / unit / unit).rsqrt() / unit
    return x * factor, factor


def _norm_x(
    is_centred: bool, grad: Tensor, *, x: Tensor, weight: Tensor | None, axis: int, eps: float
) -> Tensor:
    normed, factor = _normed(is_centred, x, axis, eps)
    grad = _wide(grad) if weight is None else _wide(grad) * weight
    across = grad - normed * (grad * normed).mean(axis, keepdim=True)
    return factor * (across - grad.mean(axis, keepdim=True) if is_centred else across)


def _norm_weight(is_centred: bool, grad: Tensor, *, x: Tensor, axis: int, eps: float) -> Tensor:
    return grad * _normed(is_centred, x, axis, eps)[0]


for _norm, _is_centred in ((xorlane.rms_norm, False), (xorlane.layer_norm, True)):
    _rule("x", _norm)(partial(_norm_x, _is_centred))
    _rule("weight", _norm)(partial(_norm_weight, _is_centred))
_rule("bias", xorlane.layer_norm)(lambda grad: _wide(grad))
