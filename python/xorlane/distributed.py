"""Softmax, logsumexp and top-k of rows that are cut across the ranks of a torch.distributed group.

Each rank passes its own shard of `axis`, in the order of the ranks. Shards may differ in width, and may be
empty. Ranks exchange only two numbers a row, or k candidates. No call records a gradient.
"""

import math
from collections.abc import Sequence
from typing import TypeAlias

import torch
import torch.distributed as dist

from . import _softmax, _topk
from ._arguments import dim_of
from ._core import ArgumentError
from ._types import TYPE_NAMES, DType, code_of, is_float

__all__ = ["log_softmax", "logsumexp", "softmax", "topk"]

Group: TypeAlias = dist.ProcessGroup | None


def _checked_dim(axis: int, x: torch.Tensor, group: Group) -> int:
    if dist.get_rank(group) < 0:
        raise ArgumentError("this process is not in the group")
    if x.ndim == 0:
        raise ArgumentError("a shard needs an axis, and this one is a scalar")
    if x.requires_grad and torch.is_grad_enabled():
        raise ArgumentError(
            "this call would not record a gradient; detach the tensor, or use torch.no_grad()"
        )
    return dim_of(axis, x.ndim)


def _gather(x: torch.Tensor, group: Group) -> list[torch.Tensor]:
    """Each rank's `x`. It travels as bytes, so that any back end takes any type."""
    own = x.contiguous().view(-1).view(torch.uint8)
    parts = [torch.empty_like(own) for _ in range(dist.get_world_size(group))]
    if x.numel():
        dist.all_gather(parts, own, group=group)
    return [part.view(x.dtype).view(x.shape) for part in parts]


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
    if x.shape[dim]:  # One read gives both: the maximum's log-probability is minus the log of the sum.
        logprob, index, _ = _topk.topk_logprobs(x, 1, dim, dtype=own.dtype)
        own[0] = x.gather(dim, index.clamp(0, x.shape[dim] - 1))  # In a warm-up, `index` is not written.
        own[1] = -logprob.where(own[0].isfinite(), 0)
    maxima, logs = torch.stack(_gather(own, group), 1)
    peak = maxima.amax(0)
    shares = maxima - peak + logs
    # The greatest share's own 1 stays out of the sum, so that the others count however small they are.
    top, best = shares.max(0, keepdim=True)
    rest = (shares - top).exp().scatter(0, best, 0).sum(0).log1p()
    return peak + (top[0] + rest).where(peak.isfinite(), 0), shares[dist.get_rank(group)] - top[0] - rest


def logsumexp(x: torch.Tensor, axis: int = -1, *, group: Group = None, dtype: DType = None) -> torch.Tensor:
    """The whole row's, on every rank. For a loss, ask for a `dtype` of 32 bits: in bf16, 40.08 is 40."""
    dim = _checked_dim(axis, x, group)
    return _totals(x, dim, group)[0].squeeze(dim).to(_result_type(x, dtype))


def softmax(x: torch.Tensor, axis: int = -1, *, group: Group = None, dtype: DType = None) -> torch.Tensor:
    """This rank's shard of the whole row's softmax."""
    out = torch.empty_like(x, dtype=_result_type(x, dtype))
    _, share = _totals(x, _checked_dim(axis, x, group), group)
    return torch.mul(_softmax.softmax(x, axis, dtype=share.dtype, masked_rows="zero"), share.exp(), out=out)


def log_softmax(x: torch.Tensor, axis: int = -1, *, group: Group = None, dtype: DType = None) -> torch.Tensor:
    """This rank's shard of the whole row's log-softmax."""
    out = torch.empty_like(x, dtype=_result_type(x, dtype))
    _, share = _totals(x, _checked_dim(axis, x, group), group)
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
    dim, rank = _checked_dim(axis, x, group), dist.get_rank(group)
    if widths is None:
        widths = torch.cat(_gather(torch.tensor([x.shape[dim]], device=x.device), group)).tolist()
    if len(widths) != dist.get_world_size(group) or widths[rank] != x.shape[dim]:
        raise ArgumentError(
            f"`widths` is {widths}, but must have each rank's; rank {rank} has {x.shape[dim]}"
        )
    if not 0 <= k <= sum(widths):
        raise ArgumentError(f"k is {k}, but must be from 0 to the {sum(widths)} elements of a whole row")

    def candidates(own: torch.Tensor) -> torch.Tensor:
        """A narrow shard is padded for the exchange alone."""
        padded = own.new_zeros((*own.shape[:dim], k, *own.shape[dim + 1 :]))
        padded.narrow(dim, 0, own.shape[dim]).copy_(own)
        parts = zip(_gather(padded, group), widths, strict=True)
        return torch.cat([part.narrow(dim, 0, min(k, width)) for part, width in parts], dim)

    values, indices = _topk.topk(x, min(k, x.shape[dim]), dim, largest=largest)
    # Equal candidates lie in the order of their indices, so ties break as in the whole row.
    first = sum(widths[:rank])
    return _topk.topk(candidates(values), k, dim, largest=largest, payload=candidates(indices + first))
