"""Summarises a shard for the losses in one read, and finds its gradient in one more."""

from typing import Any, NamedTuple

from torch import Tensor

from .._function import operation
from .._gradients.losses import Logits
from .._gradients.rules import Library, rule
from .._losses import launch_on_logits, real_result
from .._options import Differentiating, ScoringTokens
from .._types import A, Array, Unpack
from .._variants import Result, dtype_of


class Summary(NamedTuple):
    """Statistics of one shard. `log_sum` is its logsumexp minus its maximum, which counts as a constant."""

    logprobs: Any
    maximum: Any
    log_sum: Any
    entropy: Any = None
    total: Any = None  # The sum of weight * (logit - maximum).


@operation
def shard_summary(
    logits: A,
    tokens: Array,
    weight: Array | None = None,
    axis: int = -1,
    entropy: bool = False,
    total: bool = False,
    **options: Unpack[ScoringTokens],
) -> Summary:
    real = real_result(logits)
    results = {
        "output": real,
        "maxima": real,
        "logSums": real,
        "entropy": real.only_if(entropy),
        "totals": real.only_if(total),
    }
    return launch_on_logits("tokenLogprobs", logits, options, tokens=tokens, weights=weight, **results)


@operation
def shard_summary_backward(
    logits: A,
    tokens: Array,
    of_logprobs: Array,
    of_log_sum: Array,
    of_entropy: Array | None = None,
    of_total: Array | None = None,
    weight: Array | None = None,
    axis: int = -1,
    **options: Unpack[Differentiating],
) -> A:
    return launch_on_logits(
        "tokenLogprobsBackward",
        logits,
        options,
        tokens=tokens,
        weights=weight,
        output=Result(dtype_of(logits)),
        gradient=of_logprobs,
        logSumExpGradient=of_log_sum,
        entropyGradient=of_entropy,
        totalGradient=of_total,
    )


@rule("logits", shard_summary, also=("axis", "softcap", "lengths", "temperature"))
def _of_summary(
    xp: Library,
    of_logprobs: Tensor,
    _: Any,
    of_log_sum: Tensor,
    of_entropy: Tensor | None,
    of_total: Tensor | None,
    *,
    logits: Tensor,
    tokens: Tensor,
    weight: Tensor | None,
    **options: Any,
) -> Tensor:
    if not xp.uses_kernels:
        raise NotImplementedError("xorlane.distributed has no gradients of gradients")
    if tokens.shape[options["axis"]] == 1:
        return shard_summary_backward(
            logits, tokens, of_logprobs, of_log_sum, of_entropy, of_total, weight, **options
        )
    return Logits(xp, logits, **options).gradient_of_logits(tokens, of_logprobs, of_log_sum, of_entropy)
