"""Queries and keys, and float64 references for their products."""

import numpy as np
import pytest
import xorlane
from support import noise

# The instructions that a call may ask for, with the types that each takes without TF32.
INSTRUCTIONS = ["automatic", "mma", "fma"]


def integers(shape, dtype, seed=0):
    """Small integers, whose products are exact in every type and instruction, and often tie."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def pair(queries, keys, depth, dtype, make=noise):
    return make((*np.atleast_1d(queries), depth), dtype, seed=1), make(
        (*np.atleast_1d(keys), depth), dtype, seed=2
    )


def scores(queries, keys):
    with np.errstate(all="ignore"):
        return queries.astype(np.float64) @ keys.astype(np.float64).swapaxes(-1, -2)


def on_products(function, **own):
    """Returns `function` with the queries and the keys as its first two arguments, for a back end to call."""

    def call(queries, keys, *arguments, bias=None, **options):
        return function(xorlane.products(queries, keys, bias=bias, **own), *arguments, **options)

    return call


def skip_unless_it_has(on, instruction):
    if instruction == "mma" and on.warp != 32:
        pytest.skip("only NVIDIA's GPUs have mma.sync")


def best(costs, k, excluded=False):
    """The indices of the k least costs, with NaN last and -1 in place of what is excluded or missing."""
    excluded = np.broadcast_to(excluded, costs.shape)
    order = np.lexsort((costs, excluded))
    order = np.where(np.take_along_axis(excluded, order, -1), -1, order)[..., :k]
    return np.concatenate([order, np.full((*order.shape[:-1], k - order.shape[-1]), -1)], -1)
