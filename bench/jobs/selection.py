"""Top-k, sorts, and the forms of top-k that also compute scores: routers and log-probabilities."""

from functools import partial
from typing import Any

import torch
import xorlane
from torch import Tensor
from torch.nn import functional

from ..case import Case
from .job import DTYPES, TOLERANCES, Check, Job, Run, in_float64, is_close, matrix, tensors, widened

_ROUTED_SCALE = 2.5
_TEMPERATURE = 0.7


def _topk(x: Tensor, k: int, axis: int = -1) -> tuple[Tensor, ...]:
    return tuple(x.sort(axis, descending=True) if k == x.shape[axis] else x.topk(k, axis))


def _check_topk(is_sorted: bool, formula: Run, case: Case, inputs: list[Tensor]) -> Check:
    """The results are the indices, perhaps after the values. Ties may go either way."""
    (x,), axis = inputs, case.axis
    wanted = _topk(x, **case.options)[0]

    def check(results: list[Tensor]) -> bool:
        indices = results[-1].long()
        if indices.min() < 0 or indices.max() >= x.shape[axis]:
            return False
        values = x.gather(axis, indices)
        ordered = values if is_sorted else values.sort(axis, descending=True).values
        are_distinct = indices.sort(axis).values.diff(dim=axis).ne(0).all()
        return bool(
            ordered.equal(wanted) and are_distinct and (len(results) == 1 or results[0].equal(values))
        )

    return check


def _with_bias(case: Case) -> list[Tensor]:
    return [matrix(case), torch.randn(case.shape[-1]) / 10]


def _our_biased_router(logits: Tensor, bias: Tensor, **options: Any) -> Any:
    return xorlane.route_experts(logits, bias=bias, scoring="sigmoid", renormalize=True, **options)


def _grouped_router(
    logits: Tensor, bias: Tensor, k: int, groups: int, top_groups: int
) -> tuple[Tensor, Tensor]:
    """DeepSeek-V3's router, which first keeps the groups of experts whose two best scores are largest."""
    scores = widened(logits).sigmoid()
    by_group = (scores + bias).view(len(logits), groups, -1)
    totals = by_group.topk(2).values.sum(2, keepdim=True)
    is_kept = totals >= totals.topk(top_groups, 1).values[:, -1:]
    experts = by_group.where(is_kept, -torch.inf).view_as(logits).topk(k).indices
    return functional.normalize(scores.gather(1, experts), 1) * _ROUTED_SCALE, experts


def _router(
    logits: Tensor, bias: Tensor | float = 0, *, k: int, scoring: str, renormalize: bool = False
) -> tuple[Tensor, Tensor]:
    scores = widened(logits).softmax(1) if scoring == "softmax" else widened(logits).sigmoid()
    experts = (scores + bias).argsort(dim=1, descending=True, stable=True)[:, :k]
    weights = scores.gather(1, experts)
    return functional.normalize(weights, 1) if renormalize else weights, experts


def _routed(case: Case) -> list[Tensor]:
    """Each token's distinct experts, for a case of tokens x k. They are int32, whatever the case's type."""
    tokens, k = case.shape
    return [torch.rand(tokens, case.options["count"]).topk(k).indices.int()]


def grouped_by_expert(experts: Tensor, count: int, block: int) -> tuple[Tensor, ...]:
    """For experts that are all from 0 to `count` - 1. Nothing here waits for the GPU."""
    choices, device = experts.numel(), experts.device
    ordered, indices = experts.flatten().long().sort(stable=True)
    sizes = ordered.new_zeros(count).scatter_add_(0, ordered, torch.ones_like(ordered))
    gaps = -sizes % block
    ends = (sizes + gaps).cumsum(0)
    slots = ordered.new_full((choices + count * (block - 1),), choices)
    slots[torch.arange(choices, device=device) + (gaps.cumsum(0) - gaps)[ordered]] = indices
    block_experts = torch.searchsorted(ends, torch.arange(0, len(slots), block, device=device), right=True)
    return slots, block_experts.masked_fill(block_experts == count, -1), ends[-1:]


def _check_equal(formula: Run, case: Case, inputs: list[Tensor]) -> Check:
    wanted = formula(*inputs, **case.options)
    return lambda results: all(got.long().equal(each) for got, each in zip(results, wanted, strict=True))


def _check_router(formula: Run, case: Case, inputs: list[Tensor]) -> Check:
    """One row in a thousand may differ, since float32 and float64 can order two close scores differently."""

    def by_expert(weights: Tensor, experts: Tensor) -> Tensor:
        return weights.new_zeros(case.shape).scatter(1, experts.long(), weights).double()

    wanted = by_expert(*formula(*in_float64(inputs), **case.options))
    allowed = TOLERANCES[DTYPES[case.dtype]] * wanted.norm(dim=1)
    return lambda results: bool(
        ((by_expert(*results) - wanted).norm(dim=1) <= allowed).double().mean() >= 0.999
    )


def _topk_logprobs(logits: Tensor, k: int) -> tuple[Tensor, ...]:
    scaled = widened(logits) / _TEMPERATURE
    return *scaled.log_softmax(1).topk(k), scaled.logsumexp(1)


def _check_logprobs(formula: Run, case: Case, inputs: list[Tensor]) -> Check:
    values, _, logsumexp = formula(*in_float64(inputs), **case.options)
    check_indices = _check_topk(True, formula, case, inputs)
    return lambda results: (
        is_close(case, results[0], values)
        and check_indices([results[1]])
        and is_close(case, results[2], logsumexp)
    )


_topk_job = partial(Job, tensors(1), checker=partial(_check_topk, True), suits_torch_compile=False)

JOBS = {
    "topk": _topk_job(xorlane.topk, _topk),
    "topk_int32": _topk_job(partial(xorlane.topk, index_dtype="int32"), _topk),
    "topk_indices": _topk_job(
        partial(xorlane.topk_indices, sorted=False, index_dtype="int32"),
        lambda x, k, axis=-1: x.topk(k, axis, sorted=False).indices,
        checker=partial(_check_topk, False),
    ),
    "topk_logprobs": Job(
        tensors(1), partial(xorlane.topk_logprobs, temperature=_TEMPERATURE), _topk_logprobs, _check_logprobs
    ),
    "route": Job(tensors(1), xorlane.route_experts, _router, _check_router),
    "group_by_expert": Job(
        _routed,
        partial(xorlane.group_by_expert, index_dtype="int32"),
        grouped_by_expert,
        _check_equal,
        suits_torch_compile=False,
    ),
    "route_biased": Job(
        _with_bias, _our_biased_router, partial(_router, scoring="sigmoid", renormalize=True), _check_router
    ),
    "route_grouped": Job(
        _with_bias,
        partial(_our_biased_router, scale=_ROUTED_SCALE, index_dtype="int32"),
        _grouped_router,
        _check_router,
    ),
}
