"""The sampler's rules in float64. Logits are a matrix, and each setting broadcasts to it."""

import numpy as np


def pack(bits):
    """Booleans along the last axis, as the words of a bitmask."""
    padded = np.pad(bits, [(0, 0)] * (bits.ndim - 1) + [(0, -bits.shape[-1] % 32)])
    return np.packbits(padded, -1, bitorder="little").view(np.int32)


def unpack(words, cols):
    tokens = np.arange(cols)
    return np.take(words.astype(np.int64), tokens // 32, -1, mode="clip") >> tokens % 32 & 1 == 1


def rounded(x):
    """The sampler ranks in float32."""
    return np.float32(x).astype(np.float64)


def is_allowed(cols, allowed=None, lengths=None, **_):
    return (allowed is None or unpack(allowed, cols)) & (lengths is None or np.arange(cols) < lengths)


def capped(logits, softcap=0, **_):
    x = rounded(logits)
    return np.where(x == -np.inf, x, softcap * np.tanh(x / softcap)) if softcap else x


@np.errstate(invalid="ignore")
def biased(x, bias_tokens=None, bias_values=None, **_):
    if bias_tokens is None:
        return x
    tokens, values = (np.broadcast_to(each, (len(x), each.shape[-1])) for each in (bias_tokens, bias_values))
    bias = np.zeros((len(x), x.shape[1] + 1))  # The last column takes what is no token.
    np.add.at(
        bias,
        (np.arange(len(x))[:, None], np.where((tokens >= 0) & (tokens < x.shape[1]), tokens, -1)),
        values,
    )
    return np.where(bias[:, :-1] == -np.inf, -np.inf, rounded(x + rounded(bias[:, :-1])))


def with_drafts(counts, drafts, cols):
    """The counts at each step, B x (n + 1) x V, for counts of B x 1 x V and drafts of B x n."""
    earlier = np.pad(drafts[..., None] == np.arange(cols), [(0, 0), (1, 0), (0, 0)]).cumsum(1)
    return earlier + (0 if counts is None else counts.clip(0))


def penalised(
    logits,
    allowed=None,
    lengths=None,
    counts=None,
    seen=None,
    repetition_penalty=1,
    frequency_penalty=0,
    presence_penalty=0,
    **others,
):
    x, cols = biased(capped(logits, **others), **others), logits.shape[1]
    counts = np.maximum(0 if counts is None else rounded(counts), 0)
    is_repeated = (counts > 0) | (seen is not None and unpack(seen, cols))
    factor = rounded(repetition_penalty)
    x = rounded(np.where(is_repeated, np.where(x > 0, x / factor, x * factor), x))
    x = rounded(rounded(x - rounded(frequency_penalty) * counts) - rounded(presence_penalty) * (counts > 0))
    return np.where(is_allowed(cols, allowed, lengths), x, -np.inf)


def is_usable(x):
    return x.max(1, keepdims=True) > -np.inf


def is_greedy(temperature=1, top_k=0, top_p=1, **others):
    has_infinity = penalised(**others).max(1, keepdims=True) == np.inf
    return has_infinity | (temperature == 0) | (top_k == 1) | (top_p <= 0)


@np.errstate(all="ignore")
def filtered_logs(
    logits, temperature=1, top_k=0, top_p=1, min_p=0, joint=False, min_p_last=False, nudge=0, **others
):
    """The log of `distribution`. A `nudge` moves top-p and min-p by that part, so that they keep more."""
    x = penalised(logits, **others)
    order = np.argsort(-x, 1, stable=True)
    ordered, places = np.take_along_axis(x, order, 1), np.arange(x.shape[1])
    is_certain = (np.asarray(temperature) == 0) | (ordered[:, :1] == np.inf)
    logs = np.where(is_certain, np.where(places == 0, 0, -np.inf), (ordered - ordered[:, :1]) / temperature)
    weights, in_top_k = np.exp(logs), (places < top_k) | (top_k <= 0)
    is_kept = in_top_k & (weights >= np.minimum(min_p * (1 - nudge), 1))
    whole = (weights * (joint or (in_top_k if min_p_last else is_kept))).sum(1, keepdims=True)
    before = weights.cumsum(1) - weights
    is_kept &= (before < top_p * whole * (1 + nudge)) | (top_p >= 1) | (places == 0)
    logs = np.where(is_kept, logs - np.log((weights * is_kept).sum(1, keepdims=True)), -np.inf)
    fallback = ((x != -np.inf).astype(int) + is_allowed(x.shape[1], **others)).argmax(1, keepdims=True)
    return np.where(
        is_usable(x), np.take_along_axis(logs, order.argsort(1), 1), np.log(1.0 * (places == fallback))
    )


def distribution(logits, **settings):
    return np.exp(filtered_logs(logits, **settings))
