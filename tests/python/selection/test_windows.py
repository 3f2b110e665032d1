"""The options of top-k that sparse attention uses: windows, offsets and page tables."""

import numpy as np
import pytest
import xorlane
from ranks import FORMS, NAN, ranking, schedule_of
from support import noise


def in_windows(starts, lengths, cols, k):
    """Returns rows and the expected indices. Outside its window a row is NaN, which would win if read."""
    x, want = np.full((len(starts), cols), NAN, np.float32), np.full((len(starts), k), -1)
    for row, (start, length) in enumerate(zip(starts, lengths.clip(0), strict=True)):
        window = x[row, max(start, 0) : max(start + length, 0)]
        window[:] = noise(len(window), seed=row)
        want[row, : min(k, len(window))] = ranking(window)[:k] - min(start, 0)
    return x, want


@pytest.mark.parametrize("form", [*FORMS, "bitonic"])
def test_windows_with_every_strategy(once, form):
    cols = 200 if form == "bitonic" else 5003
    starts = np.array([0, 1, 2, 3, 70, cols - 3, cols, cols + 9, -4, -9, 2**40])
    lengths = np.array([cols, 130, cols, 5, 0, 99, 9, 9, 50, 8, 9], np.int32)
    x, want = in_windows(starts, lengths, cols, 8)
    schedule = xorlane.Schedule(strategy=xorlane.Strategy.bitonic) if cols == 200 else schedule_of(once, form)
    got = once(xorlane.topk_indices, x, 8, starts=starts, lengths=lengths, schedule=schedule)
    np.testing.assert_array_equal(got, want)


def test_starts_alone_down_columns_with_offsets_or_a_payload(once):
    starts, offsets = np.array([0, 7, 28]), np.int32([100, -1000, 0])
    x, want = in_windows(starts, np.full(3, 30), 30, 4)
    got = once(xorlane.topk_indices, x.T.copy(), 4, 0, starts=starts, offsets=offsets).T
    np.testing.assert_array_equal(got, np.where(want < 0, -1, want + offsets[:, None]))
    got = once(xorlane.topk_indices, x, 4, starts=starts, payload=np.arange(30) * 2)
    np.testing.assert_array_equal(got, np.where(want < 0, -1, 2 * (want + starts[:, None])))


def test_a_sliding_window_sees_no_later_key(once):
    x, starts = np.tile(np.float32([1, 3, 2, 9, 5]), (2, 1)), np.int32([-2, 1])
    got = once(xorlane.topk_indices, x, 3, starts=starts, lengths=np.int32([4, 4]), offsets=starts)
    assert got.tolist() == [[1, 0, -1], [3, 4, 1]]


def test_an_index_too_great_for_its_type_is_padding(once):
    x = np.float32([1, 3, 2])
    paging = {"page_table": np.int32([2**30 - 1, 2**30]), "page_size": 2}
    assert once(xorlane.topk_indices, x, 2, index_dtype=np.int32, **paging).tolist() == [2**31 - 1, -1]
    assert once(xorlane.topk_indices, x, 2, **paging).tolist() == [2**31 - 1, 2**31]


@pytest.mark.parametrize("page_size", [1, 3, 16])
def test_page_tables(once, page_size):
    starts, lengths = np.array([0, 5, 9, 2]), np.array([48, 20, 3, 40])
    x, want = in_windows(starts, lengths, 64, 6)
    table = np.random.default_rng(0).permutation(4 * 48).astype(np.int32).reshape(48, 4).T
    options = {"starts": starts, "lengths": lengths, "page_size": page_size, "index_dtype": np.int32}

    def expect(rows, given, **more):
        paged = table[rows[:, None], want // page_size] * page_size + want % page_size
        got = once(xorlane.topk_indices, x, 6, page_table=given, **options, **more)
        np.testing.assert_array_equal(got, np.where(want < 0, -1, paged))

    expect(np.arange(4), table)
    expect(np.array([1, 1, 0, 1]), table[:2], table_rows=np.array([1, 1, 0, 1]))
    expect(np.full(4, 2), table[2])


def test_what_a_table_lacks_is_padding(once):
    x = np.tile(np.float32([4, 3, 2, 1]), (4, 1))
    lookup = {"page_table": np.array([[5, -1, 6]]), "table_rows": np.array([0, 1, -1, 0])}
    got = once(xorlane.topk_indices, x, 4, offsets=np.array([0, 0, 0, -1]), **lookup)
    assert got.tolist() == [[5, -1, 6, -1], [-1] * 4, [-1] * 4, [-1, 5, -1, 6]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"page_size": 4}, "`page_size` needs a `page_table`"),
        ({"table_rows": np.zeros(2, int)}, "`table_rows` needs a `page_table`"),
        ({"page_table": np.zeros((3, 4), int)}, "`table_rows` must say which"),
        ({"page_table": np.zeros((2, 2, 2), int)}, "1 or 2 dims"),
        ({"page_table": np.zeros(4, int), "page_size": 0}, "`page_size` must be a whole number from 1"),
        ({"payload": np.zeros(8, int), "offsets": np.zeros(2, int)}, "goes with neither"),
    ],
)
def test_mistakes(options, cause):
    with pytest.raises(xorlane.ArgumentError, match=cause):
        xorlane.topk_indices(np.zeros((2, 8), np.float32), 2, **options)
