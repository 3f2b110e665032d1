"""Rows of logits, settings and schedules for the sampler's tests, and a chi-square test of draws."""

import math

import numpy as np
from distributions import pack
from xorlane import Schedule, identity_1d

# Several chunks of 128 tokens, the last one partial, and room for a top-k beyond the sorted list's 256.
COLS = 700


def row_of(kind, cols=COLS, seed=0):
    random = np.random.default_rng(seed)
    noise = random.standard_normal(cols)
    rows = {
        "peaked": 20 - 1.3 * np.log(1 + random.permutation(cols)) + 0.3 * noise,
        "flat": 0.5 * noise,
        "tied": np.round(1.5 * noise),
        "equal": np.full(cols, 1e10),
        "masked": np.where(random.random(cols) < 0.9, -np.inf, noise),
    }
    return rows[kind].astype(np.float32)


KINDS = ("peaked", "flat", "tied", "equal", "masked")
FILTERS = {
    "none": {},
    "temperature": {"temperature": 1.7},
    "a small k": {"top_k": 20},
    "a large k": {"top_k": 301},
    "top-p": {"top_p": 0.9013},
    "a small top-p": {"top_p": 0.2117, "temperature": 2.5},
    "min-p": {"min_p": 0.11},
    "a small k and top-p": {"top_k": 41, "top_p": 0.8013, "temperature": 1.3},
    "a large k and top-p": {"top_k": 301, "top_p": 0.7013},
    "min-p and top-p": {"min_p": 0.03, "top_p": 0.8513},
    "all": {"min_p": 0.02, "top_k": 61, "top_p": 0.9013, "temperature": 1.5},
}


def by_row(settings, repeats=1):
    """Turns a list of settings into the arrays of one batch, with `repeats` rows for each."""
    defaults = {
        "temperature": np.float32(1),
        "top_k": np.int32(0),
        "top_p": np.float32(1),
        "min_p": np.float32(0),
    }
    return {
        name: np.repeat(np.array([each.get(name, default) for each in settings], default.dtype), repeats)
        for name, default in defaults.items()
    }


def as_columns(settings):
    return {name: x[:, None] if np.ndim(x) == 1 else x for name, x in settings.items()}


def history(shape, seed=0):
    random = np.random.default_rng(seed)
    return {
        "allowed": pack(random.random(shape) < 0.7),
        "seen": pack(random.random(shape) < 0.2),
        "counts": random.poisson(0.3, shape).astype(np.int32),
        "repetition_penalty": 1.3,
        "frequency_penalty": 0.4,
        "presence_penalty": -0.2,
    }


def schedules(on):
    def layout(vector, lanes, warps, blocks=1):
        parts = [(vector, "register"), (lanes, "lane"), (128 // vector // lanes, "register")]
        parts += [(on.warp // lanes, "lane"), (blocks, "block"), (warps, "warp")]
        return math.prod(
            [identity_1d(size, dim, "col") for size, dim in parts[1:]], start=identity_1d(*parts[0], "col")
        )

    found = {
        "automatic": Schedule(),
        "a block": Schedule(layout=layout(1, 32, 2), repeats=2),
        "slices": Schedule(layout=layout(4, 32, 1), repeats=1, slices=3),
    }
    return found | ({"a cluster": Schedule(layout=layout(2, 16, 1, 4))} if on.has_clusters else {})


def deviation(tokens, probs):
    """The chi-square statistic, in standard deviations. Rare tokens share a cell, to give it enough draws."""
    counts = np.bincount(tokens.ravel(), minlength=len(probs))
    assert len(counts) == len(probs) and not counts[probs == 0].any(), (
        "a token that is filtered out was drawn"
    )
    order = np.argsort(probs, stable=True)
    expected = probs[order] * tokens.size
    cells = np.unique((expected.cumsum() - expected / 2) // max(tokens.size / 400, 40), return_inverse=True)[
        1
    ]
    expected, observed = (np.bincount(cells, each) for each in (expected, counts[order]))
    expected, observed = expected[expected > 0], observed[expected > 0]
    if (freedom := len(expected) - 1) == 0:
        return 0
    # Wilson and Hilferty's cube root is nearly normal.
    spread = 2 / (9 * freedom)
    return (np.cbrt(((observed - expected) ** 2 / expected).sum() / freedom) - 1 + spread) / math.sqrt(spread)


LIMIT = 4.5  # The standard deviations by which draws may differ from their distribution.
