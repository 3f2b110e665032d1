"""JAX's side of the array functions that the gradient rules use."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from .._gradients.rules import Library
from ._call import aligned


class Jax(Library):
    def __init__(self, axes: Sequence[int], uses_kernels: bool = False) -> None:
        super().__init__(jnp, axes, uses_kernels)

    def astype(self, x: Any, dtype: Any) -> Any:
        return x.astype(dtype)

    def aligned(self, x: Any, dims: Sequence[int], rank: int) -> Any:
        return aligned(x, dims, rank)

    def constant(self, x: Any) -> Any:
        return jax.lax.stop_gradient(x)

    def sigmoid(self, x: Any) -> Any:
        return jax.nn.sigmoid(x)

    def full(self, like: Any, shape: Sequence[int], value: int, dtype: Any = None) -> Any:
        return jnp.full_like(like, value, dtype, tuple(shape))

    def take(self, x: Any, indices: Any, axis: int) -> Any:
        return jnp.take_along_axis(x, indices, axis)

    def add_at(self, x: Any, indices: Any, terms: Any, axis: int, repeats: bool) -> Any:
        places = list(jnp.indices(indices.shape, sparse=True))
        places[axis] = indices
        return x.at[tuple(places)].add(terms)

    def summed_to(self, x: Any, shape: Sequence[int]) -> Any:
        x = jnp.broadcast_to(x, jnp.broadcast_shapes(x.shape, tuple(shape)))
        shared = tuple(dim for dim, extent in enumerate(shape) if extent == 1 != x.shape[dim])
        return self.wide(x).sum(shared, keepdims=True) if shared else x


class Linear(Jax):
    """For a rule that will be transposed. `cleared` is not linear, so it only notes that it was called."""

    clears_unused_rows = False

    def cleared(self, gradient: Any, *grads: Any) -> Any:
        self.clears_unused_rows = True
        return gradient
