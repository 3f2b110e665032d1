"""The exchanges between ranks."""

from collections.abc import Sequence
from typing import TypeAlias

import torch
import torch.distributed as dist

from .._arguments import dim_of
from .._core import ArgumentError

Group: TypeAlias = dist.ProcessGroup | None


def checked_dim(axis: int, x: torch.Tensor, group: Group) -> int:
    if dist.get_rank(group) < 0:
        raise ArgumentError("this process is not in the group")
    if x.ndim == 0:
        raise ArgumentError("a shard needs an axis, and this one is a scalar")
    return dim_of(axis, x.ndim)


def gather(x: torch.Tensor, group: Group) -> list[torch.Tensor]:
    """Returns every rank's `x`. The tensors travel as bytes, so that every back end takes every type."""
    own = x.contiguous().view(-1).view(torch.uint8)
    parts = [torch.empty_like(own) for _ in range(dist.get_world_size(group))]
    if x.numel():
        dist.all_gather(parts, own, group=group)
    return [part.view(x.dtype).view(x.shape) for part in parts]


def checked_widths(widths: Sequence[int] | None, x: torch.Tensor, dim: int, group: Group) -> Sequence[int]:
    rank = dist.get_rank(group)
    if widths is None:
        widths = torch.cat(gather(torch.tensor([x.shape[dim]], device=x.device), group)).tolist()
    if len(widths) != dist.get_world_size(group) or widths[rank] != x.shape[dim]:
        raise ArgumentError(
            f"`widths` is {widths}, but must have each rank's; rank {rank} has {x.shape[dim]}"
        )
    return widths


def logs_of_shares(logs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """From the logs of the ranks' sums along dim 0, returns the logs of their shares and their total."""
    # The greatest term, which is 1, stays out of the sum, so that log1p keeps the others however small they
    # are.
    top, best = logs.max(0, keepdim=True)
    rest = (logs - top).exp().scatter(0, best, 0).sum(0).log1p()
    return logs - top - rest, top[0] + rest
