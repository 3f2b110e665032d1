"""The network strategy: chunks, Entries that are sorted as doubles, and outer axes."""

import numpy as np
import pytest
import support
import xorlane
from backends import BF16
from ranks import check, check_lengths, patterns, ranking
from support import Guarded, assert_log_close, noise, row_layout
from xorlane import Schedule, Strategy


def network(chunk, **more):
    return Schedule(strategy=Strategy.network, chunk=chunk, **more)


@pytest.mark.parametrize(
    ("dtype", "largest", "cols", "k", "chunk"),
    [(np.float32, True, 259, 6, 4), (np.float16, False, 1001, 17, 8), (np.int8, False, 37, 32, 16)],
)
def test_chunks_of_rows_with_edge_elements(on, dtype, largest, cols, k, chunk):
    x = noise((10, cols), dtype) if dtype is np.int8 else patterns(cols, dtype)
    check(on, Guarded(x, shift=1).array, k, largest=largest, schedule=network(chunk))
    assert f"chunk {chunk}" in on.plan


@pytest.mark.parametrize(("dtype", "inner", "k"), [(np.float32, 10, 5), (BF16, 2, 9), (np.float16, 40, 32)])
def test_chunks_down_columns(on, dtype, inner, k):
    rows = np.resize(patterns(1203, dtype), (80, 1203))
    check(on, rows.reshape(-1, inner, 1203).swapaxes(1, 2).copy(), k, 1, schedule=network(4))
    assert "along rows" in on.plan


def test_chunks_end_at_a_rows_length(once):
    check_lengths(once, np.array([-1, 0, 1, 5, 8, 33, 499, 500]), 500, 8, schedule=network(4))


def test_log_probabilities_from_chunks(once):
    x = noise((5, 301))
    logprobs, indices, _ = once(xorlane.topk_logprobs, x, 4, schedule=network(4))
    np.testing.assert_array_equal(indices, ranking(x)[:, :4])
    assert_log_close(logprobs, np.take_along_axis(support.log_softmax(x), indices, 1))


@pytest.mark.parametrize("largest", [True, False])
def test_entries_as_doubles_keep_every_bit(once, largest):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2**32, (64, 64), np.uint32)
    x[32:] = x[32:, :1] + rng.integers(0, 3, (32, 64), np.uint32)
    schedule = network(1, layout=row_layout(once, lanes=2))
    with np.errstate(invalid="ignore"):
        check(once, x.view(np.float32), 8, largest=largest, schedule=schedule)
    x[0], x[1] = 0, 2**32 - 1
    check(once, x, 8, largest=largest, schedule=schedule)


@pytest.mark.parametrize("largest", [True, False])
def test_every_half_has_its_place(once, largest):
    x = np.random.default_rng(0).permutation(1 << 16).astype(np.uint16).view(np.float16)
    in_order = x[ranking(x)].reshape(-1, 32)[:, ::-1].copy()
    check(once, in_order, 32, largest=largest, schedule=network(1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"schedule": network(3)}, "not a power of two"),
        ({"schedule": network(4), "bias": np.zeros(64, np.float32)}, "no chunk with a bias"),
    ],
)
def test_chunks_that_cannot_be(options, message):
    with pytest.raises(ValueError, match=message):
        xorlane.route_experts(noise((2, 64)), 2, **options)
