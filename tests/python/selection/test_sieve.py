"""The sieve strategy, including its rare paths for misleading samples and crowded winners."""

import re

import numpy as np
import pytest
import xorlane
from backends import BF16
from ml_dtypes import finfo
from ranks import INF, NAN, check, check_lengths, patterns, ranking
from support import Guarded, assert_log_close, log_softmax, noise
from xorlane import Schedule, Strategy

WHOLE = Schedule(strategy=Strategy.sieve, slices=1)
IN_BUCKETS = Schedule(strategy=Strategy.sieve, slices=4)
BOTH = pytest.mark.parametrize("schedule", [WHOLE, IN_BUCKETS], ids=["whole", "buckets"])


def buckets_in(plan):
    return sum(map(int, re.findall(r"buckets (\d+)", plan)))


@pytest.mark.parametrize(
    ("dtype", "cols", "k", "least_buckets"),
    [(BF16, 3001, 700, 0), (np.float32, 40001, 9000, 2), (np.float64, 20001, 20001, 4)],
)
def test_every_pattern(on, dtype, cols, k, least_buckets):
    x = Guarded(patterns(cols, dtype), shift=1).array
    check(on, x, k, largest=k < cols, schedule=IN_BUCKETS if least_buckets else WHOLE)
    assert buckets_in(on.plan) >= least_buckets


@BOTH
@pytest.mark.parametrize(("dtype", "k"), [(np.float16, 40), (np.float32, 900)])
def test_every_pattern_down_columns(once, schedule, dtype, k):
    x = np.ascontiguousarray(patterns(3001, dtype).T)
    check(once, np.stack([x, x[::-1]]), k, axis=1, schedule=schedule)
    assert "along rows" in once.plan


@BOTH
def test_short_rows_are_padded(once, schedule):
    check_lengths(once, np.array([-1, 0, 2, 299, 300, 301, 1025, 5003]), 5003, 300, schedule=schedule)


@pytest.mark.parametrize("largest", [True, False])
def test_a_bound_among_nans(once, largest):
    x = np.where(noise((2, 6000), seed=1) < np.float32([[-1], [2]]), np.float32(NAN), noise((2, 6000)))
    check(once, x, 500, largest=largest, schedule=WHOLE)


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, BF16, np.int8, np.uint8])
def test_a_bound_among_ties_at_the_ends_of_a_type(once, dtype, largest):
    """Each row is mostly one of the values, so that the bound falls among its ties."""
    if np.dtype(dtype).kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        ends = np.array([low, low + 1, 0, high - 1, high], dtype)
    else:
        most, least = finfo(dtype).max, finfo(dtype).smallest_subnormal
        ends = np.array([-INF, -most, -least, -0.0, 0.0, least, most, INF, NAN], dtype)
    rng = np.random.default_rng(2)
    shape = (len(ends), 4003)
    x = np.where(rng.random(shape) < 0.03, rng.choice(ends, shape), ends[:, None])
    check(once, Guarded(x, shift=1).array, 300, largest=largest, schedule=WHOLE)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("schedule", "shape", "k"),
    [(WHOLE, (1 << 13, 1), 300), (WHOLE, (1 << 12, 5), 100), (IN_BUCKETS, (1 << 15, 1), 9000)],
    ids=["whole", "down columns", "buckets"],
)
def test_samples_that_mislead_cost_no_winner(once, schedule, shape, k, sign):
    """The sampled elements are made the greatest, or the least, of the row."""
    x = noise(shape)
    once(xorlane.topk, x, k, 0, schedule=schedule)
    sets, size = map(int, re.search(r"(\d+) sets of (\d+) samples", once.plan).groups())
    i, step = np.arange(sets * size), (len(x) << 32) // (sets * size)
    x[(i * step >> 32) + (i * 0x9E3779B9 % 2**32 * (step >> 32) >> 32)] += 100 * sign
    check(once, x, k, 0, schedule=schedule)


def test_too_large_a_k_is_refused(once):
    with pytest.raises(xorlane.ArgumentError, match="8000000 results a row are too many for the sieve"):
        once(xorlane.topk, np.zeros(8_000_000, np.float32), 8_000_000, schedule=WHOLE)


def test_a_sort_keeps_the_registers_that_it_needs(once):
    with xorlane.record_plans() as plans:
        check(once, noise((2, 3000)), 700, schedule=Schedule(strategy=Strategy.sieve, registers=24))
    assert plans[0].schedule().registers >= 64


def test_log_probabilities_of_a_large_k_are_computed_after_selecting(once):
    x = noise((2, 40000))
    logprobs, indices, _ = once(xorlane.topk_logprobs, x, 5000)
    np.testing.assert_array_equal(indices, ranking(x)[:, :5000])
    assert_log_close(logprobs, np.take_along_axis(log_softmax(x), indices, 1))
    assert "sieve" in once.plan
