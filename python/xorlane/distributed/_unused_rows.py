"""Gives a gradient of zeros to each row whose results all have a gradient of 0.

The formulas that put the shards together are plain PyTorch, so in a row with NaN they turn a gradient of 0
into NaN. Two identities, one before the formulas and one after them, prevent that. The first also makes a
probe with one number a row, and the second sends back as its gradient whether the row's result is used.
"""

from typing import Any

import torch
from torch import Tensor


class _Before(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        return x.clone(), x.new_zeros((*x.shape[:-1], 1))

    @staticmethod
    def backward(ctx: Any, grad: Tensor, uses: Tensor) -> Tensor:
        return grad.where(uses != 0, 0)


class _After(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, result: Tensor, probe: Tensor) -> Tensor:
        return result.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        return grad, (grad != 0).any(-1, keepdim=True).to(grad.dtype)


def with_probe(x: Tensor) -> tuple[Tensor, Tensor | None]:
    """`x` is the input of the formulas, with its rows along the last dim."""
    return _Before.apply(x) if x.requires_grad else (x, None)


def probed(result: Tensor, probe: Tensor | None) -> Tensor:
    """Every result of the formulas must pass through this."""
    return result if probe is None else _After.apply(result, probe)
