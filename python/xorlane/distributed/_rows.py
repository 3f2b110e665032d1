"""Softmax, logsumexp and top-k. Ranks exchange only two numbers for each row, or k candidates."""

import math
from collections.abc import Sequence

import torch
import torch.distributed as dist

from .. import _softmax, _topk
from .._core import ArgumentError
from .._types import TYPE_NAMES, DType, code_of, is_float
from ._exchange import Group, checked_dim, checked_widths, gather, logs_of_shares
from ._whole_call import WholeCall


def checked_without_gradient(axis: int, x: torch.Tensor, group: Group) -> int:
    if x.requires_grad and torch.is_grad_enabled():
        raise ArgumentError(
            "this call would not record a gradient; detach the tensor, or use torch.no_grad()"
        )
    return checked_dim(axis, x, group)


def _real_type(x: torch.Tensor) -> torch.dtype:
    if not x.is_floating_point():
        raise ArgumentError(f"the shard has type {x.dtype}, but must have a float type")
    return torch.promote_types(x.dtype, torch.float32)


def _result_type(x: torch.Tensor, dtype: DType) -> torch.dtype:
    if dtype is None:
        return x.dtype
    if not is_float(dtype):
        raise ArgumentError(f"`dtype` is {dtype}, but must be a float type")
    result: torch.dtype = getattr(torch, TYPE_NAMES[code_of(dtype)])
    return result


def _totals(x: torch.Tensor, dim: int, group: Group) -> tuple[torch.Tensor, torch.Tensor]:
    """Each row's logsumexp, and the log of this shard's share of its sum."""
    own = x.new_zeros((2, *x.shape[:dim], 1, *x.shape[dim + 1 :]), dtype=_real_type(x))
    own[0] = -math.inf
    # One read gives the maximum and the sum, because the maximum's log-probability is -log(sum).
    if x.shape[dim]:
        logprob, index, _ = _topk.topk_logprobs(x, 1, dim, dtype=own.dtype)
        own[0] = x.gather(dim, index)
        own[1] = -logprob.where(own[0].isfinite(), 0)
    maxima, logs = torch.stack(gather(own, group), 1)
    peak = maxima.amax(0)
    shares, total = logs_of_shares(maxima - peak + logs)
    return peak + total.where(peak.isfinite(), 0), shares[dist.get_rank(group)]


def logsumexp(x: torch.Tensor, axis: int = -1, *, group: Group = None, dtype: DType = None) -> torch.Tensor:
    """Gives every rank the whole row's logsumexp.

    For a loss, ask for a `dtype` of 32 bits, because bf16 rounds 40.08 to 40.
    """
    dim = checked_without_gradient(axis, x, group)
    return _totals(x, dim, group)[0].squeeze(dim).to(_result_type(x, dtype))


def softmax(x: torch.Tensor, axis: int = -1, *, group: Group = None, dtype: DType = None) -> torch.Tensor:
    """This rank's shard of the whole row's softmax."""
    out = torch.empty_like(x, dtype=_result_type(x, dtype))
    _, share = _totals(x, checked_without_gradient(axis, x, group), group)
    return torch.mul(_softmax.softmax(x, axis, dtype=share.dtype, masked_rows="zero"), share.exp(), out=out)


def log_softmax(x: torch.Tensor, axis: int = -1, *, group: Group = None, dtype: DType = None) -> torch.Tensor:
    """This rank's shard of the whole row's log-softmax."""
    out = torch.empty_like(x, dtype=_result_type(x, dtype))
    _, share = _totals(x, checked_without_gradient(axis, x, group), group)
    return torch.add(_softmax.log_softmax(x, axis, dtype=share.dtype, masked_rows="zero"), share, out=out)


def topk(
    x: torch.Tensor,
    k: int,
    axis: int = -1,
    *,
    largest: bool = True,
    group: Group = None,
    widths: Sequence[int] | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Exactly what `xorlane.topk` gives for the whole row, on every rank, with indices into the whole row.

    Giving each rank's width spares an exchange that waits for the GPU.
    """
    dim, rank = checked_without_gradient(axis, x, group), dist.get_rank(group)
    widths = checked_widths(widths, x, dim, group)
    WholeCall(_topk.topk, x, dim, sum(widths), k=k, largest=largest)

    def candidates(own: torch.Tensor) -> torch.Tensor:
        """Gathers every rank's candidates. A shard narrower than k is padded for the exchange only."""
        padded = own.new_zeros((*own.shape[:dim], k, *own.shape[dim + 1 :]))
        padded.narrow(dim, 0, own.shape[dim]).copy_(own)
        parts = zip(gather(padded, group), widths, strict=True)
        return torch.cat([part.narrow(dim, 0, min(k, width)) for part, width in parts], dim)

    values, indices = _topk.topk(x, min(k, x.shape[dim]), dim, largest=largest)
    # Equal candidates lie in the order of their indices, so ties break as in the whole row.
    first = sum(widths[:rank])
    return _topk.topk(candidates(values), k, dim, largest=largest, payload=candidates(indices + first))
