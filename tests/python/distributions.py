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


def penalised(
    logits,
    allowed=None,
    lengths=None,
    counts=None,
    seen=None,
    repetition_penalty=1,
    frequency_penalty=0,
    presence_penalty=0,
    **_,
):
    x, cols = rounded(logits), logits.shape[1]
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
def distribution(logits, temperature=1, top_k=0, top_p=1, min_p=0, joint=False, nudge=0, **others):
    """A `nudge` moves top-p and min-p by that part, so that they keep more."""
    x = penalised(logits, **others)
    order = np.argsort(-x, 1, stable=True)
    ordered, places = np.take_along_axis(x, order, 1), np.arange(x.shape[1])
    is_certain = (np.asarray(temperature) == 0) | (ordered[:, :1] == np.inf)
    weights = np.where(is_certain, places == 0, np.exp((ordered - ordered[:, :1]) / temperature))
    narrowed = weights * (weights >= np.minimum(min_p * (1 - nudge), 1)) * ((places < top_k) | (top_k <= 0))
    whole = (weights if joint else narrowed).sum(1, keepdims=True)
    before = narrowed.cumsum(1) - narrowed
    kept = narrowed * ((before < top_p * whole * (1 + nudge)) | (top_p >= 1) | (places == 0))
    probs = np.empty_like(x)
    np.put_along_axis(probs, order, kept / kept.sum(1, keepdims=True), 1)
    fallback = ((x != -np.inf).astype(int) + is_allowed(x.shape[1], **others)).argmax(1, keepdims=True)
    return np.where(is_usable(x), probs, places == fallback)
