"""Rows that lead the search for a cutoff astray, and rows that are not aligned."""

import numpy as np
import xorlane
from backends import BF16
from distributions import distribution
from rows import as_columns, by_row, history, row_of, schedules
from support import Guarded

SETTINGS = [
    {"top_k": 20},
    {"top_k": 90, "top_p": 0.9013},
    {"top_k": 3001, "top_p": 0.9513},
    {"top_p": 0.6013, "min_p": 0.001},
]


def hard_rows(cols):
    """A small block samples 16 of every cols / 64 tokens, and its list holds a fifth of a row or less."""
    flat, is_sampled = row_of("flat", cols), np.arange(cols) % (cols // 64) < 16
    in_one_chunk = row_of("peaked", cols) - 3
    in_one_chunk[200:210] = 20 - np.arange(10) / 10
    return {
        "flat": flat,
        "sorted": np.sort(flat),
        "tied": row_of("tied", cols),
        "zeros of both signs": np.where(flat > 0.9, flat, flat * 0),
        "few allowed": np.where(flat > 1.2, flat, -np.inf),
        "the sample is too high": flat + is_sampled,
        "the sample is too low": flat - 2 * is_sampled,
        "the best in one chunk": in_one_chunk,
    }


def test_a_wrong_guess_or_a_full_list_changes_no_result(once):
    rows = hard_rows(1 << 17 if once.is_gpu else 1 << 13)
    logits = np.repeat(np.float32([*rows.values()]), len(SETTINGS), 0)
    settings = by_row(SETTINGS * len(rows))
    want = distribution(logits, **as_columns(settings))
    tokens = []
    for name in {"a block", "a cluster"} & schedules(once).keys():
        options = settings | {"schedule": schedules(once)[name]}
        np.testing.assert_allclose(once(xorlane.sampling_probs, logits, **options), want, 2e-5, err_msg=name)
        tokens.append(once(xorlane.sample, logits, seed=3, **options))
    assert (want[np.arange(len(want)), tokens[0]] > 0).all()
    np.testing.assert_array_equal(tokens[0], tokens[-1])


def test_rows_at_every_alignment_have_wide_loads(on):
    """Rows of an odd length start at each of the 8 places in a vector. NaNs lie before and after them."""
    cols = 389
    logits = Guarded(np.stack([row_of("flat", cols, seed) for seed in range(16)]).astype(BF16), shift=3).array
    lengths = np.int32([cols] * 8 + [1, 3, 7, 127, 128, 129, 255, 385])
    options = history(logits.shape) | {"top_k": 100}
    got = on(xorlane.sampling_probs, logits, lengths=lengths, **options)
    assert "logits 4" in on.plan
    masked = np.where(np.arange(cols) < lengths[:, None], np.float32(logits), -np.inf)
    usable = [*range(8), *range(10, 16)]
    np.testing.assert_allclose(got[usable], distribution(masked, **options)[usable], 2e-5)

    tokens = on(xorlane.sample, logits, lengths=lengths, seed=1, **options)
    assert "logits 8" in on.plan
    narrow = np.asfortranarray(logits)
    np.testing.assert_array_equal(on(xorlane.sample, narrow, lengths=lengths, seed=1, **options), tokens)
