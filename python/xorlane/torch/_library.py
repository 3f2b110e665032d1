"""PyTorch's side of the array functions that the gradient rules use."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._gradients.rules import Library
from ._call import aligned


class Torch(Library):
    def __init__(self, axes: Sequence[int]) -> None:
        # While autograd records a backward pass, PyTorch must be able to differentiate it.
        super().__init__(torch, axes, uses_kernels=not torch.is_grad_enabled())

    def astype(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        return x.to(dtype)

    def aligned(self, x: Tensor, dims: Sequence[int], rank: int) -> Tensor:
        return aligned(x, dims, rank)

    def constant(self, x: Tensor) -> Tensor:
        return x.detach()

    def sigmoid(self, x: Tensor) -> Tensor:
        return x.sigmoid()

    def full(self, like: Tensor, shape: Sequence[int], value: int, dtype: Any = None) -> Tensor:
        return like.new_full(shape, value, dtype=dtype)

    def unwritten(self, like: Tensor, shape: Sequence[int], dtype: Any) -> Tensor:
        return like.new_empty(shape, dtype=dtype)

    def take(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        return x.gather(axis, indices.long())

    def add_at(self, x: Tensor, indices: Tensor, terms: Tensor, axis: int, repeats: bool) -> Tensor:
        if not repeats:
            return x.scatter_add(axis, indices.long(), terms)
        # Unlike scatter_add, index_put adds in a fixed order on a GPU.
        places = [
            self.aligned(torch.arange(extent, device=x.device), [dim], x.ndim)
            for dim, extent in enumerate(indices.shape)
        ]
        places[axis] = indices.long()
        return x.index_put(tuple(places), terms, accumulate=True)

    def summed_to(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return x.sum_to_size(shape)
