"""The registry of the built-in functions' gradient rules, and the helpers that the rules share.

A rule takes the gradient of each result by position. An unused result's gradient is zeros. By keyword, the
rule names what it needs from the forward call, and only that is saved. It may name any parameter, `result` or
a field of the results, the lead's `shape` and `lead_dtype`, the reduced `axes`, `wanted` (the names of the
inputs that need gradients), and `used` (a flag for each result). Every tensor has the lead's rank. What a
rule returns is summed to its input's shape.

While autograd is recording the backward pass, a rule must use differentiable ops and no backward kernel, so
that PyTorch can derive the next order.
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
    """Registers a rule for the inputs in `names`, separated by spaces. `also` lists what it takes as
    `**options`.
    """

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
    """Returns the gradient of a scale or a temperature from that of the scaled logits. A logit of -inf adds
    nothing.
    """
    of_scale = wide(of_logits) * x.where(x.isfinite(), 0)
    return of_scale if temperature is None else -of_scale / wide(temperature) ** 2


def scattered(grad: Tensor, indices: Tensor, shape: torch.Size, axis: int) -> Tensor:
    """Scatters the gradients of selected elements into zeros of `shape`. Padding, whose index is -1, is
    skipped.
    """
    whole = grad.new_zeros(shape)
    return (
        whole.scatter_add(axis, indices.long().clamp(min=0), grad.where(indices >= 0, 0))
        if whole.numel()
        else whole
    )
