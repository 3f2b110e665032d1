"""The sampler. docs/sampling.md has its rules."""

from collections.abc import Mapping
from typing import Any

from ._function import operation
from ._options import Drawing, Reporting, Verifying, Weighing
from ._results import CheckedSample, CheckedVerdict, ScoredSample, Verdict
from ._types import A, Array, Unpack
from ._variants import Result, launch

_TOKENS = Result("int64", "index_dtype")
_VALID = Result("bool", None)
_LOGPROBS = Result("float32", None)
_SETTINGS = {
    "seed": "seed",
    "position": "position",
    "temperature": "temperature",
    "top_k": "topK",
    "top_p": "topP",
    "min_p": "minP",
    "repetition_penalty": "repetitionPenalty",
    "frequency_penalty": "frequencyPenalty",
    "presence_penalty": "presencePenalty",
}
_OTHER_OPTIONS = {
    **{name: name for name in ("allowed", "seen", "counts", "lengths", "joint", "slots", "softcap")},
    "bias_tokens": "biasTokens",
    "bias_values": "biasValues",
    "min_p_last": "minPLast",
}


def _launch(name: str, logits: Array, options: Mapping[str, Any], **own: Any) -> Any:
    settings = {
        in_spec if given.dtype is None else f"{in_spec}ByRow": given
        for option, in_spec in _SETTINGS.items()
        if (given := options.get(option)) is not None
    }
    others = {in_spec: options[option] for option, in_spec in _OTHER_OPTIONS.items()}
    return launch(name, logits=logits, **own, **others, **settings)


def _verify(logits: Array, drafts: tuple[Array | None, ...], options: Verifying, **flags: Result) -> Any:
    own = dict(zip(("draftTokens", "draftProbs", "draftCounts"), drafts, strict=True))
    own |= {"draftLogits": options["draft_logits"], "segments": options["segments"]}
    return _launch(
        "verifyDrafts", logits, options, tokens=_TOKENS, accepted=_TOKENS, **flags, step=True, **own
    )


@operation
def sample(logits: A, axis: int = -1, **options: Unpack[Drawing]) -> A:
    """Draws a token from each row of logits along `axis`.

    Each setting is a number, or an array with one for each row. They apply in this order: `softcap`, the
    bias, the penalties, `allowed`, `temperature`, `min_p`, `top_k` and `top_p`. A row that cannot be drawn
    from, such as one with a NaN, gives the first token that its masks permit.

    >>> xorlane.sample(np.log(np.float32([[0.1, 0.6, 0.3]])), top_p=0.5, seed=7)
    array([1])
    """
    return _launch("sample", logits, options, tokens=_TOKENS)


@operation
def checked_sample(logits: A, axis: int = -1, **options: Unpack[Drawing]) -> CheckedSample[A]:
    """As `sample`, with a flag that is False for each row that has no usable token.

    Such a row is all masked, has a NaN, or has a setting that is NaN or out of range.

    >>> xorlane.checked_sample(np.float32([[1, 2], [1, np.nan]]), temperature=0)
    CheckedSample(tokens=array([1, 0]), valid=array([ True, False]))
    """
    return _launch("sample", logits, options, tokens=_TOKENS, valid=_VALID)


@operation
def sample_with_logprobs(
    logits: A, top_n: int = 0, axis: int = -1, **options: Unpack[Reporting]
) -> ScoredSample[A]:
    """As `checked_sample`, with each token's log-probability and rank, and the row's best `top_n` tokens.

    These come from the same read along `axis`. They are of the raw logits, which have had only `softcap` and
    `lengths`, or with `filtered` of the distribution that was drawn from. A rank counts the logits that are
    at least the token's. `top_n` is at most 256, and places with no possible token get -inf and -1.

    >>> scored = xorlane.sample_with_logprobs(np.log(np.float32([0.1, 0.6, 0.3])), 2, temperature=0)
    >>> scored.tokens, scored.ranks, scored.top_tokens, np.exp(scored.top_logprobs).round(3)
    (array(1), array(1), array([1, 2]), array([0.6, 0.3], dtype=float32))
    """
    return _launch(
        "sample",
        logits,
        options,
        tokens=_TOKENS,
        logprobs=_LOGPROBS,
        ranks=_TOKENS,
        topLogprobs=_LOGPROBS,
        topTokens=_TOKENS,
        valid=_VALID,
        filtered=options["filtered"],
    )


@operation
def sampling_probs(logits: A, axis: int = -1, **options: Unpack[Weighing]) -> A:
    """The distribution that `sample` draws from.

    >>> xorlane.sampling_probs(np.log(np.float32([0.5, 0.3, 0.2])), top_p=0.7).round(3)
    array([0.625, 0.375, 0.   ], dtype=float32)
    """
    return _launch("samplingProbs", logits, options, probs=Result("float32"))


@operation
def verify_drafts(
    logits: A,
    draft_tokens: Array,
    draft_probs: Array | None = None,
    axis: int = -1,
    *,
    draft_counts: Array | None = None,
    **options: Unpack[Verifying],
) -> Verdict[A]:
    """Verifies the drafts of speculative decoding.

    For each sequence, `tokens` has the accepted drafts, then one more token, then -1s, and `accepted` counts
    the accepted drafts. `logits` is B x (n + 1) x V, and `draft_tokens` is B x n. `draft_probs`, B x n x V,
    has the distributions that the drafts were drawn from; without it, each draft counts as certain.
    `draft_counts` says how many of the n drafts each sequence has. Each setting is given for a sequence, and
    step j uses the position plus j. With `slots` or `segments`, `counts` and `seen` have one row for each
    sequence, and a step's penalties also count the drafts before it.

    >>> logits = np.float32([[[0, 9], [0, 9], [9, 0]]])
    >>> xorlane.verify_drafts(logits, np.int32([[1, 0]]), temperature=0)
    Verdict(tokens=array([[ 1,  1, -1]]), accepted=array([1]))
    """
    return _verify(logits, (draft_tokens, draft_probs, draft_counts), options)


@operation
def checked_verify_drafts(
    logits: A,
    draft_tokens: Array,
    draft_probs: Array | None = None,
    axis: int = -1,
    *,
    draft_counts: Array | None = None,
    **options: Unpack[Verifying],
) -> CheckedVerdict[A]:
    """As `verify_drafts`, with a flag that is False for each sequence whose last token is not usable.

    That token's step had no distribution to draw from, or the sequence has no steps. `draft_tokens`,
    `draft_probs`, `draft_counts` and `axis` are as for `verify_drafts`.

    >>> logits = np.float32([[0, 9], [np.nan, 0], [9, 0]])
    >>> drafts, segments = np.int32([[1], [-1]]), np.int32([0, 2, 3])
    >>> xorlane.checked_verify_drafts(logits, drafts, segments=segments, temperature=0).valid
    array([False,  True])
    """
    return _verify(logits, (draft_tokens, draft_probs, draft_counts), options, valid=_VALID)
