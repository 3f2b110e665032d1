"""Rows that are segments. A case's shape is the entries by their features.

The segments' lengths are log-normal, as a graph's degrees roughly are. The option `mean` is their mean, and
`skew` is the standard deviation of their logarithm.
"""

from typing import Any

import torch
import xorlane
from torch import Tensor

from ..case import Case
from .job import Check, Job, Run, matrix, widened


def segment_count(case: Case) -> int:
    return max(int(case.shape[0] / case.options["mean"]), 1)


def _inputs(case: Case) -> list[Tensor]:
    shares = torch.randn(segment_count(case), dtype=torch.float64).mul(case.options["skew"]).exp()
    offsets = torch.cat([shares.new_zeros(1), shares.cumsum(0)]) * (case.shape[0] / shares.sum())
    return [matrix(case).squeeze(1), offsets.round().long()]


def _ours(function: Run) -> Run:
    def run(x: Tensor, offsets: Tensor, *, mean: float, skew: float, **options: Any) -> Any:
        return function(x, 0, segments=offsets, **options)

    return run


def _reduced(x: Tensor, how: str, offsets: Tensor) -> Tensor:
    return torch.segment_reduce(widened(x), how, offsets=offsets, unsafe=True)


def _reduction(how: str) -> Run:
    return lambda x, offsets, **_: _reduced(x, how, offsets).to(x.dtype)


def _softmax(x: Tensor, offsets: Tensor, **_: float) -> Tensor:
    owners = torch.repeat_interleave(offsets.diff(), output_size=len(x))
    weights = (x - _reduced(x, "max", offsets)[owners]).exp()
    return (weights / _reduced(weights, "sum", offsets)[owners]).to(x.dtype)


def _check_max(formula: Run, case: Case, inputs: list[Tensor]) -> Check:
    """An empty segment's maximum is -inf, which has no relative error."""
    wanted = formula(*inputs)
    return lambda results: bool(results[0].equal(wanted))


JOBS = {
    "segment_sum": Job(_inputs, _ours(xorlane.sum), _reduction("sum"), suits_torch_compile=False),
    "segment_max": Job(_inputs, _ours(xorlane.max), _reduction("max"), _check_max, suits_torch_compile=False),
    "segment_softmax": Job(_inputs, _ours(xorlane.softmax), _softmax),
}
