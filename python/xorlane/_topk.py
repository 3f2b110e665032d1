"""Top-k and its fused forms. NaN ranks above +inf, -0 equals +0, and the lower index wins a tie."""

import operator
from typing import Literal

from ._arguments import dim_of, flag, split_scale
from ._core import ArgumentError, Schedule, Scores
from ._frameworks import Array, DType, framework_of
from ._launch import launch, planner_of
from ._replay import replayable

_TOP_K = planner_of("topK")


class _Results:
    """Makes the arrays for the best `k` of `x` along `axis`."""

    def __init__(self, x: Array, k: int, axis: int, lengths: Array | None) -> None:
        self._framework = framework_of(x)
        self._x = x
        self._k = operator.index(k)
        self.dim = dim_of(axis, x)
        cols = x.shape[self.dim] if x.ndim else 1
        if k < 0 or (k > cols and lengths is None):  # Before arrays of that size are asked for.
            raise ArgumentError(
                f"k is {k}, but must be from 0 to the {cols} elements of a row, unless `lengths` are given"
            )

    def _empty(self, along: tuple[int, ...], dtype: DType) -> Array:
        shape = self._x.shape
        return self._framework.empty(self._x, (*shape[: self.dim], *along, *shape[self.dim + 1 :]), dtype)

    def per_place(self, dtype: DType) -> Array:
        return self._empty((self._k,) if self._x.ndim else (), dtype)

    def per_row(self, dtype: DType) -> Array:
        return self._empty((), dtype)

    def indices(self, dtype: DType | None, payload: Array | None = None) -> Array:
        return self.per_place(dtype if dtype is not None else "int64" if payload is None else payload.dtype)

    def scores(self, dtype: DType | None) -> Array:
        return self.per_place(self._x.dtype if dtype is None else dtype)


def _order(largest: bool, sorted: bool) -> dict[str, float]:
    flag("sorted", sorted)  # The results are sorted all the same.
    return {"largest": flag("largest", largest)}


@replayable
def topk(
    x: Array,
    k: int,
    axis: int = -1,
    *,
    largest: bool = True,
    sorted: bool = True,
    lengths: Array | None = None,
    payload: Array | None = None,
    index_dtype: DType | None = None,
    schedule: Schedule | None = None,
) -> tuple[Array, Array]:
    """The best `k` values along `axis` and their indices (int64, or `index_dtype`), best first.

    `lengths` ends each row early; one shorter than `k` is padded with index -1. `payload`, an int32 or
    int64 vector along `axis` or an array that broadcasts to `x`, is returned in place of the indices.
    """
    results = _Results(x, k, axis, lengths)
    values, indices = results.per_place(x.dtype), results.indices(index_dtype, payload)
    tensors = {"input": x, "output": values, "indices": indices, "lengths": lengths, "payload": payload}
    launch(_TOP_K, schedule, False, [results.dim], _order(largest, sorted), **tensors)
    return values, indices


@replayable
def topk_indices(
    x: Array,
    k: int,
    axis: int = -1,
    *,
    largest: bool = True,
    sorted: bool = True,
    lengths: Array | None = None,
    payload: Array | None = None,
    index_dtype: DType | None = None,
    schedule: Schedule | None = None,
) -> Array:
    """As `topk`, without the values."""
    results = _Results(x, k, axis, lengths)
    indices = results.indices(index_dtype, payload)
    tensors = {"input": x, "indices": indices, "lengths": lengths, "payload": payload}
    launch(_TOP_K, schedule, False, [results.dim], _order(largest, sorted), **tensors)
    return indices


@replayable
def topk_logprobs(
    logits: Array,
    k: int,
    axis: int = -1,
    *,
    temperature: float | Array | None = None,
    lengths: Array | None = None,
    dtype: DType | None = None,
    index_dtype: DType | None = None,
    batch_invariant: bool = False,
    schedule: Schedule | None = None,
) -> tuple[Array, Array, Array]:
    """The `k` greatest log-probabilities, their indices and each row's logsumexp, from one read."""
    results = _Results(logits, k, axis, lengths)
    logprobs, indices = results.scores(dtype), results.indices(index_dtype)
    logsumexp = results.per_row(logprobs.dtype)
    factor, scales = split_scale(None, temperature)
    numbers = {"scores": Scores.log_probability.value, "scale": factor}
    tensors = {
        "output": logprobs,
        "indices": indices,
        "logSumExp": logsumexp,
        "lengths": lengths,
        "scales": scales,
    }
    launch(_TOP_K, schedule, batch_invariant, [results.dim], numbers, input=logits, **tensors)
    return logprobs, indices, logsumexp


@replayable
def route_experts(
    logits: Array,
    k: int,
    axis: int = -1,
    *,
    scoring: Literal["softmax", "sigmoid"] = "softmax",
    renormalize: bool = False,
    bias: Array | None = None,
    dtype: DType | None = None,
    index_dtype: DType | None = None,
    batch_invariant: bool = False,
    schedule: Schedule | None = None,
) -> tuple[Array, Array]:
    """The weights and indices of each token's best `k` experts, for `k` up to 32.

    `bias` is added to the weights to choose and order the experts, but not to those returned.
    `renormalize` divides the chosen weights by their sum.
    """
    if scoring not in ("softmax", "sigmoid"):
        raise ArgumentError(f'scoring is "softmax" or "sigmoid", not {scoring!r}')
    results = _Results(logits, k, axis, None)
    weights, indices = results.scores(dtype), results.indices(index_dtype)
    numbers = {"scores": Scores[scoring].value, "renormalize": flag("renormalize", renormalize)}
    tensors = {"input": logits, "output": weights, "indices": indices, "bias": bias}
    launch(_TOP_K, schedule, batch_invariant, [results.dim], numbers, **tensors)
    return weights, indices
