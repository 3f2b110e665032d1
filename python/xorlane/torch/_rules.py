"""How a built-in function's gradient is stated, and what the rules share.

A rule takes the gradient of each result, and by keyword what it needs of the forward call, which alone is
saved: any parameter, `result` or a field of the results, the first array's `shape` and `lead_dtype`, the
reduced `axes`, the names of the inputs whose gradients are `wanted`, and whether each result is `used`. The
gradient of a result that is not used is zeros. Every tensor has the first array's rank. What a rule returns
is summed to its input's shape.

While gradients are being recorded, a rule is a formula, from which PyTorch derives the next one.
"""

import functools
import inspect
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import torch
from torch import Tensor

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
    # Added to PyTorch's error when a tensor that the rule needs has been changed in place.
    advice: str = ""


RULES: dict[Function, list[Rule]] = defaultdict(list)


def rule(names: str, *functions: Any, also: Sequence[str] = (), **options: Any) -> Callable[[F], F]:
    """For the inputs of those names, with spaces between. `also` names what the rule takes as `**options`."""

    def register(gradient: F) -> F:
        own = inspect.signature(gradient).parameters.values()
        needs = [each.name for each in own if each.kind is each.KEYWORD_ONLY and each.default is each.empty]
        for function in functions:
            RULES[function_of(function)].append(Rule(names.split(), gradient, [*needs, *also], **options))
        return gradient

    return register


def wide(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def zero_unused_rows(gradient: Tensor, *grads: Tensor | None, axis: int | None = None) -> Tensor:
    """Gives zeros for each row all of whose `grads` are 0, where 0 times its NaN or infinity would be NaN.

    `axis` is needed only if one of `grads` has several elements a row.
    """

    def by_row(x: Tensor) -> Tensor:
        return x if axis is None or x.ndim == 0 else x.any(axis, keepdim=True)

    is_used = functools.reduce(operator.or_, [by_row(grad != 0) for grad in grads if grad is not None])
    if torch.is_grad_enabled():  # A finite 0 keeps its derivative with respect to `grads`.
        is_used = is_used | gradient.isfinite()
    return gradient.where(is_used, 0)


def times_factor(x: Tensor, scale: Factor, temperature: Factor) -> Tensor:
    return x * scale if scale is not None else x / temperature if temperature is not None else x


def by_factor(of_logits: Tensor, x: Tensor, temperature: Tensor | None) -> Tensor:
    """The gradient of a scale or a temperature, from that of the scaled logits. One of -inf has none."""
    of_scale = wide(of_logits) * x.where(x.isfinite(), 0)
    return of_scale if temperature is None else -of_scale / wide(temperature) ** 2


def scattered(grad: Tensor, indices: Tensor, shape: torch.Size, axis: int) -> Tensor:
    """Padding, whose index is -1, has no gradient."""
    whole = grad.new_zeros(shape)
    return (
        whole.scatter_add(axis, indices.long().clamp(min=0), grad.where(indices >= 0, 0))
        if whole.numel()
        else whole
    )
