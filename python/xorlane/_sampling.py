"""The sampler. docs/sampling.md has its rules."""

from collections.abc import Mapping
from typing import Any

from ._function import operation
from ._options import Drawing, Weighing
from ._results import CheckedSample, Verdict
from ._types import A, Array, Unpack
from ._variants import Result, launch

_TOKENS = Result("int64", "index_dtype")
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


def _launch(name: str, logits: Array, options: Mapping[str, Any], **own: Any) -> Any:
    settings = {
        in_spec if given.dtype is None else f"{in_spec}ByRow": given
        for option, in_spec in _SETTINGS.items()
        if (given := options.get(option)) is not None
    }
    as_named = {option: options[option] for option in ("allowed", "seen", "counts", "lengths", "joint")}
    return launch(name, logits=logits, **own, **as_named, **settings)


@operation
def sample(logits: A, axis: int = -1, **options: Unpack[Drawing]) -> A:
    """Draws a token from each row of logits along `axis`.

    Each setting is a number, or an array with one for each row. They apply in this order: `allowed`, the
    penalties, `temperature`, `min_p`, `top_k` and `top_p`. A row that cannot be drawn from, such as one with
    a NaN, gives the first token that its masks permit.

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
    return _launch("sample", logits, options, tokens=_TOKENS, valid=Result("bool", None))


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
    **options: Unpack[Drawing],
) -> Verdict[A]:
    """Verifies the drafts of speculative decoding.

    For each sequence, `tokens` has the accepted drafts, then one more token, then -1s, and `accepted` counts
    the accepted drafts. `logits` is B x (n + 1) x V, and `draft_tokens` is B x n. `draft_probs`, B x n x V,
    has the distributions that the drafts were drawn from; without it, each draft counts as certain.
    `draft_counts` says how many of the n drafts each sequence has. Each setting is given for a sequence, and
    step j uses the position plus j.

    >>> logits = np.float32([[[0, 9], [0, 9], [9, 0]]])
    >>> xorlane.verify_drafts(logits, np.int32([[1, 0]]), temperature=0)
    Verdict(tokens=array([[ 1,  1, -1]]), accepted=array([1]))
    """
    drafts = {"draftTokens": draft_tokens, "draftProbs": draft_probs, "draftCounts": draft_counts}
    return _launch("verifyDrafts", logits, options, tokens=_TOKENS, accepted=_TOKENS, step=True, **drafts)
