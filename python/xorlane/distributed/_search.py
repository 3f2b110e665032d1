"""Exact search over keys that are sharded across ranks."""

from typing import Literal

import torch
from torch import Tensor

from .. import _topk
from .._products import functions
from .._results import Neighbours
from ._exchange import Group, gather
from ._rows import checked_without_gradient


def _order_of(costs: Tensor, indices: Tensor) -> Tensor:
    """Returns integers that rank as the costs do, with NaN after them and a missing place after NaN."""
    bits = costs.view(torch.int32).long()
    ordered = torch.where(bits < 0, -(bits & 0x7FFFFFFF), bits)
    return ordered.where(~costs.isnan(), 1 << 31).where(indices >= 0, 1 << 32)


def nearest(
    queries: Tensor,
    keys: Tensor,
    k: int,
    *,
    metric: Literal["l2", "inner_product", "cosine"] = "l2",
    allowed: Tensor | None = None,
    group: Group = None,
) -> Neighbours[Tensor]:
    """Exactly what `xorlane.nearest` gives for all ranks' keys, on every rank, from one exchange.

    Every rank passes the same queries, and its own keys. `allowed` has a bit for each of its own keys.
    """
    for x in (queries, keys):
        checked_without_gradient(-1, x, group)
    distances, indices = functions.nearest(queries, keys, k, metric=metric, allowed=allowed)
    # A rank's message is its number of keys, and then each winner's distance and index in one word.
    winners = distances.view(torch.int32).long() << 32 | indices & 0xFFFFFFFF
    messages = torch.stack(
        gather(torch.cat([winners.new_full((1,), keys.shape[-2]), winners.flatten()]), group)
    )
    counts, winners = messages[:, 0], messages[:, 1:].view(len(messages), *indices.shape).movedim(0, -2)
    distances, indices = (winners >> 32).int().view(torch.float32).flatten(-2), winners.int().long()
    indices = (indices + (counts.cumsum(0) - counts).unsqueeze(1)).where(indices >= 0, -1).flatten(-2)
    # Equal candidates lie in the order of their indices, so ties break as among all the keys.
    places = _topk.topk_indices(
        _order_of(distances if metric == "l2" else -distances, indices), k, largest=False
    )
    return Neighbours(distances.gather(-1, places), indices.gather(-1, places))
