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


def _totals(x: torch.Tensor, dim: int, group: Group) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Each row's maximum, and relative to it the logs of the whole row's sum and of this shard's."""
    own = x.new_zeros((2, *x.shape[:dim], 1, *x.shape[dim + 1 :]), dtype=_real_type(x))
    own[0] = -math.inf
    if x.shape[dim]:  # One read gives both: the maximum's log-probability is minus the log of the sum.
        logprob, index, _ = _topk.topk_logprobs(x, 1, dim, dtype=own.dtype)
        own[0] = x.gather(dim, index.clamp(0, x.shape[dim] - 1))  # In a warm-up, `index` is not written.
        own[1] = -logprob.where(own[0].isfinite(), 0)
    maxima, logs = torch.stack(_gather(own, group), 1)
    peak = maxima.amax(0)
    shares = maxima - peak + logs
    return peak, shares.logsumexp(0), shares[dist.get_rank(group)]


def logsumexp(x: torch.Tensor, axis: int = -1, *, group: Group = None) -> torch.Tensor:
    """The whole row's, on every rank."""
    dim = _checked_dim(axis, x, group)
    peak, total, _ = _totals(x, dim, group)
    return (peak + total.where(peak.isfinite(), 0)).squeeze(dim).to(x.dtype)


def softmax(x: torch.Tensor, axis: int = -1, *, group: Group = None) -> torch.Tensor:
    """This rank's shard of the whole row's softmax."""
    _, total, own = _totals(x, _checked_dim(axis, x, group), group)
    within = _softmax.softmax(x, axis, dtype=total.dtype, masked_rows="zero")
    return torch.mul(within, (own - total).exp(), out=torch.empty_like(x))


def log_softmax(x: torch.Tensor, axis: int = -1, *, group: Group = None) -> torch.Tensor:
    """This rank's shard of the whole row's log-softmax."""
    _, total, own = _totals(x, _checked_dim(axis, x, group), group)
    within = _softmax.log_softmax(x, axis, dtype=total.dtype, masked_rows="zero")
    return torch.add(within, own - total, out=torch.empty_like(x))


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
