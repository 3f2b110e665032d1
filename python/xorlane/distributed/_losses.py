"""Log-probabilities and cross-entropy over a sharded vocabulary.

Each rank summarises its shard in a few numbers for each row, and one all-gather exchanges the summaries.
Every rank then combines them with the same plain PyTorch ops. So autograd reaches the rank's own summary, and
the backward pass needs no exchange.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

import xorlane

from .._core import ArgumentError
from .._results import TokenLogprobs
from ..torch._call import check_devices, records
from ._exchange import Group, checked_dim, checked_widths, gather, logs_of_shares
from ._summary import shard_summary
from ._unused_rows import probed, with_probe
from ._whole_call import WholeCall


class _Shard:
    """This rank's part of a checked call. Every tensor has the rank of the logits, and the axis last."""

    def __init__(
        self,
        public: Any,
        logits: Tensor,
        axis: int,
        group: Group,
        widths: Sequence[int] | None,
        **arguments: Any,
    ) -> None:
        check_devices(public.__name__, logits, **arguments)
        self.dim, self.group, self.rank = checked_dim(axis, logits, group), group, dist.get_rank(group)
        widths = checked_widths(widths, logits, self.dim, group)
        self.logits = logits.movedim(self.dim, -1)
        self.first, self.width, self.cols = sum(widths[: self.rank]), widths[self.rank], sum(widths)
        self.call = WholeCall(public, logits, self.dim, self.cols, **arguments)
        self.lengths = self.call.with_axis_last("lengths")
        self.own_lengths = None if self.lengths is None else self.lengths - self.first

    def holds(self, tokens: Tensor) -> Tensor:
        return (tokens >= self.first) & (tokens < self.first + self.width)

    def exchange(self, **parts: Tensor | None) -> tuple[dict[str, Tensor], Tensor | None]:
        """Gathers each part from all ranks, along a new first dim. Only this rank's entries have gradients.

        Also returns the probe that _unused_rows.py describes.
        """
        given = {name: part for name, part in parts.items() if part is not None}
        own = torch.cat([part.expand(*self.logits.shape[:-1], -1) for part in given.values()], -1)
        each = gather(own.detach(), self.group)
        each[self.rank], probe = with_probe(own)
        stacked = torch.stack(each).split([part.shape[-1] for part in given.values()], -1)
        return dict(zip(given, stacked, strict=True)), probe


class _WholeRow:
    """Combines the shards' summaries into the whole row's log-probabilities and logsumexp."""

    def __init__(
        self,
        shard: _Shard,
        tokens: Tensor,
        weight: Tensor | None,
        entropy: bool,
        total: bool,
        others: dict[str, Tensor],
        **options: Any,
    ) -> None:
        own = shard_summary(
            shard.logits,
            tokens - shard.first,
            weight,
            -1,
            entropy,
            total,
            lengths=shard.own_lengths,
            **options,
        )
        by_row = {
            name: None if x is None else x.unsqueeze(-1)
            for name, x in own._asdict().items()
            if name != "logprobs"
        }
        holds = shard.holds(tokens).expand_as(own.logprobs)
        real = own.logprobs.dtype
        parts = {"logprobs": own.logprobs, "holds": holds.to(real)} | {
            name: x.to(real) for name, x in others.items()
        }
        parts, self.probe = shard.exchange(**parts, **by_row)
        self.parts = parts

        maxima, temperature = parts["maximum"].detach(), options.get("temperature")
        peak, is_empty = maxima.amax(0), maxima == -math.inf
        gaps = maxima - peak
        if temperature is not None:  # A temperature of 0 must not turn a gap of 0 into NaN.
            gaps, peak = (x.where(x == 0, x / temperature) for x in (gaps, peak))
        self.shares, log_sum = logs_of_shares(gaps + parts["log_sum"].where(~is_empty, 0))
        self.logs_of_maxima = gaps - log_sum
        self.logsumexp = peak + log_sum.where(peak.isfinite(), 0)
        logprobs = (parts["logprobs"] + self.shares).where(~is_empty, self.shares)
        self.is_token = (tokens >= 0) & (tokens < shard.cols)
        self.logprobs = logprobs.where(parts["holds"] > 0, 0).sum(0)

    def entropy(self) -> Tensor:
        counts = self.shares != -math.inf
        shares, own = self.shares.where(counts, 0), self.parts["entropy"].where(counts, 0)
        return (shares.exp() * (own - shares)).where(counts, 0).sum(0)


def _token_ranks(shard: _Shard, tokens: Tensor) -> Tensor:
    """Computes each token's rank. One exchange spreads the token's logit, and another sums the shards'
    counts.
    """
    logits, cols = shard.logits.detach(), torch.arange(shard.width, device=tokens.device)
    is_visible = True if shard.own_lengths is None else cols < shard.own_lengths
    tokens = tokens.expand(*logits.shape[:-1], -1)
    own = logits.new_zeros(tokens.shape)
    if shard.width:
        own = logits.gather(-1, (tokens - shard.first).clamp(0, shard.width - 1).long()).where(
            shard.holds(tokens), 0
        )
    bounds = torch.stack(gather(own, shard.group)).sum(0)
    bounds = bounds if shard.lengths is None else bounds.where(tokens < shard.lengths, -math.inf)
    counts = torch.empty_like(tokens, dtype=torch.int64)
    for place in range(tokens.shape[-1]):
        counts[..., place] = xorlane.sum((logits >= bounds[..., place, None]) & is_visible)
    return torch.stack(gather(counts, shard.group)).sum(0)


def _refuse_gradients(**given: Any) -> None:
    for name, x in given.items():
        if records([x]):
            raise ArgumentError(f"this call has no gradient for `{name}`; detach it")


def token_logprobs(
    logits: Tensor,
    tokens: Tensor,
    axis: int = -1,
    *,
    group: Group = None,
    widths: Sequence[int] | None = None,
    temperature: float | Tensor | None = None,
    softcap: float = 0.0,
    lengths: Tensor | None = None,
    entropy: bool = False,
    rank: bool = False,
) -> TokenLogprobs:  # type: ignore[type-arg]
    """Gives every rank what `xorlane.token_logprobs` gives for the whole row, under the same shape rules.

    Tokens and lengths count in the whole row. With `widths`, each rank's width, the call takes one exchange,
    and `rank` takes two more. Without `widths`, an earlier exchange finds them and waits for the GPU.
    """
    _refuse_gradients(temperature=temperature)
    if isinstance(temperature, Tensor) and temperature.ndim == 0 and temperature.is_cpu:
        temperature = temperature.to(logits.device)
    options = {"temperature": temperature, "softcap": softcap, "entropy": entropy, "rank": rank}
    shard = _Shard(
        xorlane.token_logprobs, logits, axis, group, widths, tokens=tokens, lengths=lengths, **options
    )
    places, temperature = shard.call.with_axis_last("tokens"), shard.call.with_axis_last("temperature")
    whole = _WholeRow(shard, places, None, entropy, False, {}, temperature=temperature, softcap=softcap)

    def like_tokens(x: Tensor) -> Tensor:
        return x.movedim(-1, shard.dim).reshape(shard.call.results.logprobs.shape)

    return TokenLogprobs(
        like_tokens(probed(whole.logprobs, whole.probe).where(whole.is_token, math.nan)),
        probed(whole.logsumexp, whole.probe).squeeze(-1),
        probed(whole.entropy(), whole.probe).squeeze(-1) if entropy else None,
        like_tokens(_token_ranks(shard, places).where(whole.is_token, 0)) if rank else None,
    )


def _weights_of(shard: _Shard, weight: Tensor | None, targets: Tensor) -> dict[str, Tensor]:
    """Returns this shard's part of each target's weight, and of the sum of each row's weights."""
    ends = (
        targets.new_full([1] * targets.ndim, shard.width)
        if shard.own_lengths is None
        else shard.own_lengths.clamp(0, shard.width)
    )
    if weight is None:
        return {"weight": shard.holds(targets), "all_weights": ends}
    padded = torch.nn.functional.pad(weight.double(), (1, 0))
    own = (targets - shard.first + 1).where(shard.holds(targets), 0)
    return {
        "weight": padded.take_along_dim(own.long(), -1),
        "all_weights": padded.cumsum(-1).take_along_dim(ends.long(), -1),
    }


def cross_entropy(
    logits: Tensor,
    targets: Tensor,
    axis: int = -1,
    *,
    group: Group = None,
    widths: Sequence[int] | None = None,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    z_loss: float = 0.0,
    softcap: float = 0.0,
    weight: Tensor | None = None,
    lengths: Tensor | None = None,
) -> Tensor:
    """Gives every rank what `xorlane.cross_entropy` gives for the whole row, under the same shape rules.

    `weight` has only this shard's classes. With `widths`, each rank's width, the call takes one exchange.
    Without `widths`, an earlier exchange finds them and waits for the GPU.
    """
    _refuse_gradients(weight=weight)
    arrays = {"targets": targets, "weight": weight, "lengths": lengths}
    options = {
        "ignore_index": ignore_index,
        "label_smoothing": label_smoothing,
        "z_loss": z_loss,
        "softcap": softcap,
    }
    shard = _Shard(xorlane.cross_entropy, logits, axis, group, widths, **arrays, **options)
    targets, weight = shard.call.with_axis_last("targets"), shard.call.with_axis_last("weight")
    weight = None if weight is None else weight.expand(*weight.shape[:-1], shard.width)
    is_ignored = targets == ignore_index
    length = (
        torch.full_like(targets, shard.cols) if shard.lengths is None else shard.lengths.clamp(0, shard.cols)
    )
    weights = _weights_of(shard, weight, targets)
    whole = _WholeRow(shard, targets, weight, False, label_smoothing > 0, weights, softcap=softcap)

    losses = -(1 - label_smoothing) * whole.logprobs * whole.parts["weight"].sum(0)
    if label_smoothing:
        counts = whole.parts["all_weights"]
        logs = whole.parts["total"] + counts.detach() * whole.logs_of_maxima.where(counts != 0, 0)
        losses = losses - label_smoothing * logs.sum(0) / length.clamp(min=1)
    if z_loss:
        losses = losses + z_loss * whole.logsumexp**2
    losses = probed(losses, whole.probe)
    return losses.where((targets >= 0) & (targets < length), math.nan).where(~is_ignored, 0).squeeze(-1)
