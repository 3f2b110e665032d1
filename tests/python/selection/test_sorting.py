"""Large k, whole rows and unsorted results, on both sides of each strategy's limits."""

import numpy as np
import pytest
import xorlane
from backends import BF16
from ranks import INF, NAN, check, check_lengths, patterns, ranking, schedule_of
from support import Guarded, assert_same_bits, noise, row_layout
from xorlane import Schedule, Strategy


def in_small_blocks(on, slices=3):
    """A grid schedule whose blocks are one warp, so that short rows take several tiles and slices."""
    return Schedule(strategy=Strategy.grid, layout=row_layout(on), slices=slices)


def test_sorting_is_stable_in_both_directions(once):
    x = np.float32([0, NAN, -0.0, 1, 0, -INF])
    assert once(xorlane.argsort, x).tolist() == [5, 0, 2, 4, 3, 1]
    values, indices = once(xorlane.sort, x, descending=True)
    assert indices.tolist() == [1, 3, 0, 2, 4, 5]
    assert_same_bits(values, x[indices])


@pytest.mark.parametrize("shape", [(), (3, 0), (0, 3), (2, 1)], ids=str)
def test_sorting_nothing(once, shape):
    values, indices = once(xorlane.sort, np.ones(shape, np.float32))
    assert values.shape == indices.shape == shape and not indices.any()


@pytest.mark.parametrize(
    ("dtype", "cols", "k", "strategy"),
    [
        (np.float32, 33, 33, "bitonic"),
        (BF16, 511, 65, "bitonic"),
        (np.float32, 256, 64, "bitonic"),
        (np.float32, 257, 64, "radix"),
        (np.int64, 200, 200, "radix"),
    ],
)
def test_short_rows(on, dtype, cols, k, strategy):
    x = patterns(cols, np.float32).astype(dtype) if dtype is not np.int64 else noise((3, cols)).astype(dtype)
    check(
        on,
        Guarded(x, shift=1).array,
        k,
        schedule=xorlane.Schedule(strategy=getattr(xorlane.Strategy, strategy)),
    )
    assert strategy in on.plan


@pytest.mark.parametrize(("lanes", "vector", "k"), [(1, 4, 7), (2, 1, 50), (8, 4, 9), (8, 2, 17), (32, 1, 2)])
def test_a_network_over_any_lanes(once, lanes, vector, k):
    layout = (
        xorlane.identity_1d(vector, "register", "col")
        * xorlane.identity_1d(once.warp // lanes, "lane", "row")
        * xorlane.identity_1d(lanes, "lane", "col")
    )
    x = np.tile(patterns(52, np.float32), (5, 1))
    check(once, x, k, largest=k > 9, schedule=Schedule(strategy=Strategy.bitonic, layout=layout))


def test_a_network_down_columns_and_on_short_rows(once):
    check(once, noise((2, 100, 70), pattern="tied"), 40, axis=1)
    assert "bitonic" in once.plan and "along rows" in once.plan
    check_lengths(once, np.array([-1, 0, 2, 39, 41, 100, 101]), 100, 40)
    assert "bitonic" in once.plan


@pytest.mark.parametrize(
    ("dtype", "k"), [(np.float32, 257), (np.float32, 1500), (BF16, 2501), (BF16, 2502), (np.float64, 5003)]
)
def test_the_grid_on_every_pattern(on, dtype, k):
    check(
        on, Guarded(patterns(5003, dtype), shift=1).array, k, largest=k < 2502, schedule=in_small_blocks(on)
    )


@pytest.mark.parametrize("k", [300, 3000, 6000])
def test_the_grid_pads_short_rows(once, k):
    lengths = np.array([-1, 0, 2, 256, 299, 300, 301, 1025, 5003])
    check_lengths(once, lengths, 5003, k, schedule=in_small_blocks(once))


@pytest.mark.parametrize(("k", "is_sorted"), [(500, True), (9000, True), (9000, False)])
def test_a_sample_that_misleads_costs_no_winner(once, k, is_sorted):
    """The sampled elements are made the greatest of one row, and the least of another."""
    cols, count = 1 << 15, 256
    i = np.arange(count)
    x = noise((3, cols), np.float16)
    x[:, i * 128 + (i * 0x9E3779B9 % 2**32 * 128 >> 32)] += np.float16([[100], [-100], [0]])
    indices = once(xorlane.topk_indices, x, k, sorted=is_sorted, schedule=in_small_blocks(once))
    order = (lambda columns: columns) if is_sorted else np.sort
    np.testing.assert_array_equal(order(indices), order(ranking(x)[:, :k]))


def test_each_row_skips_its_own_digits(once):
    """Rows take from no pass to eight, so the first and last passes fall on any digit and any list."""
    bits = np.random.default_rng(0).integers(-(2**63), 2**63, 700)
    masks = [0, 0xFF, 0xFF00, 0xFF00FF0000, 0xFFFFFF, -(2**63), -(2**56), -256, -1]
    x = np.stack([*(bits & mask for mask in masks), bits >> 50, bits >> 63, np.arange(700) // 699 << 32])
    check(once, x, 700, largest=False, schedule=in_small_blocks(once))


@pytest.mark.parametrize(("dtype", "k"), [(np.uint8, 600), (np.float32, 500)])
def test_the_grid_down_an_outer_axis(on, dtype, k):
    x = (noise((2, 600, 3)) * 9 + 128).astype(dtype)
    check(on, x, k, axis=1, schedule=Schedule(strategy=Strategy.grid))


@pytest.mark.parametrize(
    ("dtype", "shape", "axis"),
    [
        ("float32", (1, 9_000_001), 1),
        ("int64", (70, 100_003), 1),
        ("uint8", (3, 2_000_001), 1),
        ("bfloat16", (300_001, 21), 0),
    ],
)
def test_long_sorts_whose_blocks_run_at_once(gpu, dtype, shape, axis):
    torch = gpu.torch
    torch.manual_seed(0)
    x = (torch.randn(shape, device="cuda") * 1e5).long().to(getattr(torch, dtype))
    want = x.sort(dim=axis, descending=True, stable=True)
    for k in (shape[axis], shape[axis] // 3, shape[axis] // 20):
        values, indices = xorlane.topk(x, k, axis, schedule=Schedule(strategy=Strategy.grid))
        assert values.equal(want.values.narrow(axis, 0, k)) and indices.equal(want.indices.narrow(axis, 0, k))


@pytest.mark.parametrize(("dtype", "strategy"), [(np.float64, "sieve"), (BF16, "grid")])
def test_a_long_sort_takes_buckets_unless_its_values_have_few_digits(once, dtype, strategy):
    x = noise(60001, dtype)
    np.testing.assert_array_equal(once(xorlane.argsort, x), ranking(x, largest=False))
    assert strategy in once.plan


@pytest.mark.parametrize(
    ("form", "k"),
    [
        ("radix", 40),
        ("radix", 7000),
        ("streamed radix", 2000),
        ("radix cluster", 2000),
        ("sieve", 2000),
        ("grid", 300),
        ("grid", 8000),
    ],
)
def test_unsorted_results_are_the_same_set_in_the_same_order_each_time(on, form, k):
    x, lengths = (
        patterns(9001, np.float32),
        np.resize([9001, 9001, 9001, 9001, 30], len(patterns(1, np.float32))),
    )
    schedule = schedule_of(on, form)
    values, indices = on(xorlane.topk, x, k, sorted=False, lengths=lengths, schedule=schedule)
    for row, length in enumerate(lengths):
        want = ranking(x[row, :length])[:k]
        assert sorted(indices[row, : len(want)]) == sorted(want) and (indices[row, len(want) :] == -1).all()
        assert_same_bits(values[row, : len(want)], x[row, indices[row, : len(want)]])
    assert indices[0].tolist() != ranking(x[0])[:k].tolist()
    again = on(xorlane.topk, x, k, sorted=False, lengths=lengths, schedule=schedule)
    np.testing.assert_array_equal(again[1], indices)


@pytest.mark.parametrize(("cols", "first"), [(120, 9), (120, 40), (1900, 70), (1900, 600)])
def test_nearby_values_of_k_come_to_share_a_kernel(once, cols, first):
    x, sources = noise((3, cols), np.float16, "tied"), set()
    for k in range(first, first + 8):
        check(once, x, k)
        sources.add(once.plan)
    assert len(sources) <= 5 and "k up to" in once.plan


def test_sorting_ever_new_lengths_takes_few_kernels(once):
    plans = set()
    for cols in range(70, 90):
        x = noise((2, cols))
        np.testing.assert_array_equal(once(xorlane.argsort, x, descending=True), ranking(x))
        plans.add(once.plan)
    assert len(plans) <= 5
