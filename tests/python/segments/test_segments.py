"""Rows that are segments, against float64."""

from itertools import pairwise

import numpy as np
import pytest
import xorlane
from backends import BF16
from ragged import MIXED, best, by_element, by_segment, offsets_of
from support import Guarded, assert_close, assert_log_close, assert_same_bits, log_softmax, noise, softmax
from xorlane import row

LENGTH = sum(MIXED)
# The dims before and after the axis.
AROUND = [((), ()), ((3,), ()), ((), (3,)), ((), (8,)), ((2,), (20,)), ((), (136,))]


def exact(x):
    return x.astype(np.float64)


def lengths_for(after):
    """Wide rows have narrow windows, so shorter segments take the same paths."""
    return MIXED if after < (20,) else [min(each, 170) // 2 for each in MIXED]


@pytest.mark.parametrize(("before", "after"), AROUND)
@pytest.mark.parametrize("dtype", [np.float32, BF16])
def test_sums(on, before, after, dtype):
    offsets = offsets_of(lengths_for(after))
    x = np.round(4 * noise((*before, offsets[-1], *after))).astype(dtype)
    got = on(
        xorlane.sum,
        Guarded(x, 1 if dtype is BF16 else 0).array,
        len(before),
        segments=offsets,
        dtype="float32",
    )
    np.testing.assert_array_equal(got, by_segment(lambda each: each.sum(-1), exact(x), offsets, len(before)))


@pytest.mark.parametrize(("before", "after"), AROUND)
@pytest.mark.parametrize("log", [False, True])
def test_softmax_in_place_with_columns_outside_every_segment(on, before, after, log):
    offsets = offsets_of(lengths_for(after), np.int64, first=3)
    x = noise((*before, offsets[-1] + 700 // (1 + sum(after)), *after), BF16 if log else np.float32)
    want = by_element(log_softmax if log else softmax, x, offsets, len(before))
    guarded = Guarded(x, 0 if after else 3)
    function = xorlane.log_softmax if log else xorlane.softmax
    on(function, guarded.array, len(before), segments=offsets, out=guarded.array)
    (assert_log_close if log else assert_close)(guarded.take(), want)


REDUCTIONS = {
    "mean": lambda x: x.sum(-1) / x.shape[-1],
    "var": lambda x: ((x - x.sum(-1, keepdims=True) / x.shape[-1]) ** 2).sum(-1) / x.shape[-1],
    "logsumexp": lambda x: np.log(np.exp(x).sum(-1)),
    "max": lambda x: x.max(-1, initial=-np.inf),
    "min": lambda x: x.min(-1, initial=np.inf),
    "argmax": lambda x: x.argmax(-1) if x.size else np.full(x.shape[:-1], -1),
    "argmin": lambda x: x.argmin(-1) if x.size else np.full(x.shape[:-1], -1),
}


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("after", [(), (4,)])
def test_reductions(on, name, after):
    x, offsets = noise((LENGTH, *after)) + 3, offsets_of(MIXED)
    got = on(getattr(xorlane, name), x, 0, segments=offsets)
    want = by_segment(REDUCTIONS[name], exact(x), offsets, 0)
    np.testing.assert_array_equal(got, want) if name.startswith("arg") else assert_close(got, want)


@pytest.mark.parametrize("first", [0, 1])
def test_lengths_on_both_sides_of_each_power_of_two(on, first):
    """The number of threads that hold a segment changes at some of them."""
    offsets = offsets_of([2**bits + more for bits in range(2, 11) for more in (-1, 0, 1)], first=first)
    x = np.round(4 * noise(offsets[-1]))
    np.testing.assert_array_equal(on(xorlane.sum, x, segments=offsets), by_segment(np.sum, x, offsets, 0))
    assert_close(on(xorlane.softmax, x, segments=offsets), by_element(softmax, x, offsets, 0))


@pytest.mark.never_sampled
def test_empty_segments(once):
    x, offsets = np.float32([1, 2]), np.int32([0, 0, 2])
    assert once(xorlane.sum, x, segments=offsets).tolist() == [0, 3]
    assert once(xorlane.max, x, segments=offsets).tolist() == [-np.inf, 2]
    assert_close(once(xorlane.softmax, x, segments=offsets), softmax(exact(x)))
    assert once(xorlane.sum, x[:0], segments=offsets).tolist() == [0, 0]
    assert once(xorlane.sum, x, segments=offsets[:1]).shape == (0,)
    assert once(xorlane.softmax, x, segments=offsets[:1]).tolist() == [0, 0]
    assert not once(xorlane.sum, x, segments=np.zeros(5000, np.int32)).any()


@pytest.mark.parametrize("seed", range(4))
def test_offsets_that_make_no_sense(on, seed):
    """Long segments then overlap, and each still gets its own sum."""
    random = np.random.default_rng(seed)
    x = Guarded(random.integers(-4, 5, 5000).astype(np.float32))
    offsets = random.integers(-500, 5500, [3, 9, 40, 70][seed])
    offsets[random.integers(len(offsets))] = [-(2**63), 2**63 - 1][seed % 2]
    got = on(xorlane.sum, x.array, segments=offsets)
    np.testing.assert_array_equal(got, by_segment(lambda each: each.sum(-1), x.array, offsets, 0))
    on(xorlane.softmax, x.array, segments=offsets, out=x.array)
    x.take()


@pytest.mark.parametrize("after", [(), (8,)])
def test_one_huge_segment_and_thousands_of_tiny_ones(on, after):
    count = 40_000 // (1 + sum(after))
    x = np.round(noise((count, *after)))
    np.testing.assert_array_equal(
        on(xorlane.sum, x, 0, segments=np.int32([0, count])), x.sum(0, keepdims=True)
    )
    np.testing.assert_array_equal(on(xorlane.sum, x[:2100], 0, segments=np.arange(2101)), x[:2100])


@pytest.mark.parametrize(
    ("dtype", "k", "largest", "after"),
    [
        (np.float32, 3, True, ()),
        (np.float32, 20, False, ()),
        (BF16, 8, True, (2,)),
        (np.int8, 1, False, (5,)),
        (np.int64, 5, True, ()),
        (np.float64, 9, True, ()),
    ],
)
def test_topk(on, dtype, k, largest, after):
    x, offsets = np.round(9 * noise((LENGTH, *after))).astype(dtype), offsets_of(MIXED)
    if x.dtype.kind not in "iu":
        x[[3, 200, 4000]] = np.nan
    values, indices = on(xorlane.topk, x, k, 0, segments=offsets, largest=largest)
    want = best(x, offsets, 0, k, largest)
    np.testing.assert_array_equal(indices, want[1])
    np.testing.assert_array_equal(values.astype(want[0].dtype), want[0])


@xorlane.row_operation
def spread(x, weight: row.ByColumn, centre: row.ByRow):
    """Three stages, with results by element and by row."""
    far = abs(x - row.mean(x) - centre) * weight
    share = far / row.max(far)
    return share + row.col, row.sum(share * share) + row.index


@pytest.mark.parametrize("width", [1, 12])
def test_a_users_operation(on, width):
    offsets = offsets_of([each for each in MIXED if each])
    count = len(offsets) - 1
    x, weight, centre = noise((LENGTH, width)), abs(noise(LENGTH, seed=1)), noise((count, width), seed=2)
    shares, totals = on(spread, x, weight, centre, axis=0, segments=offsets)
    for i, (start, end) in enumerate(pairwise(offsets)):
        own = exact(x[start:end])
        far = abs(own - own.mean(0) - centre[i]) * weight[start:end, None]
        share = far / far.max(0)
        assert_close(shares[start:end], share + np.arange(end - start)[:, None], absolute=1e-5)
        assert_close(totals[i], (share * share).sum(0) + i * width + np.arange(width))


def test_an_operation_with_no_verb(on):
    scale = xorlane.row_operation(lambda x, factor: x * factor + row.cols)
    x, offsets = noise(LENGTH), offsets_of(MIXED)
    assert_close(on(scale, x, x, segments=offsets), exact(x) ** 2 + np.repeat(MIXED, MIXED))


def test_a_temperature_for_each_segment_and_a_mask(on):
    x, offsets = noise((2, LENGTH)), offsets_of(MIXED)
    temperature, mask = 1 + abs(noise((1, len(MIXED)))), np.arange(LENGTH) % 7 != 5
    logits = np.where(mask, exact(x) / np.repeat(temperature, MIXED), -np.inf)
    got = on(xorlane.softmax, x, segments=offsets, temperature=temperature, mask=mask)
    assert_close(got, by_element(softmax, logits, offsets, 1))


@pytest.mark.parametrize("before", [(), (3,)])
def test_one_kernel_serves_any_number_of_elements_and_segments(once, before):
    compiled = []
    for lengths in ([5, 9], [3000, 1, 0], [7] * 301):
        x, offsets = noise((*before, sum(lengths))), offsets_of(lengths)
        assert_close(once(xorlane.softmax, x, segments=offsets), by_element(softmax, x, offsets, -1))
        compiled.append(xorlane.cache_stats())
    assert len({(each["compiles"], each["disk_hits"]) for each in compiled}) == 1


def test_batch_invariance(on):
    x = noise((20_000, 2))
    among = on(xorlane.sum, x, 0, segments=np.int32([0, 3, 40, 600, 19_999]), batch_invariant=True)
    for i, (start, end) in enumerate([(3, 40), (40, 600), (600, 19_999)]):
        own = x[start:end, 1].copy()
        alone = on(xorlane.sum, own, segments=np.int32([0, end - start]), batch_invariant=True)
        assert_same_bits(alone, among[i + 1, 1:])


def test_a_function_may_have_its_own_parameter_named_segments():
    scaled = xorlane.row_operation(lambda x, segments=2.0: x * segments)
    assert scaled(np.float32([1]), segments=3.0) == [3]


X, CUTS = np.zeros((4, 6), np.float32), np.int32([0, 2, 6])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: xorlane.sum(X, segments=CUTS[:0]), "one more element than there are segments"),
        (lambda: xorlane.sum(X, segments=CUTS[None]), "must be a vector"),
        (lambda: xorlane.sum(X, segments=CUTS.astype(np.float32)), "`segments` has type f32"),
        (lambda: xorlane.sum(X, segments=[0, 6]), "`segments` must be an array"),
        (lambda: xorlane.sum(X, None, segments=CUTS), "cut from one axis"),
        (lambda: xorlane.sum(X, segments=CUTS, out=X[:, 0]), r"must have \[4, 2\]"),
        (lambda: xorlane.softmax(X, segments=CUTS, temperature=X[0, :2]), r"every dim of \[4, 2\]"),
        (lambda: xorlane.softmax(X, segments=CUTS, causal=True), "do not go with `causal`"),
        (lambda: xorlane.softmax(X, segments=CUTS, lengths=CUTS[None, 1:]), "do not go with `lengths`"),
        (lambda: xorlane.topk(X, 2, segments=CUTS, payload=np.arange(6)), "`payload` does not go with"),
        (lambda: xorlane.topk(X, 3000, segments=CUTS), "k may be up to 2048"),
        (lambda: xorlane.max(xorlane.products(X, X), segments=CUTS), "do not go with products"),
        (lambda: xorlane.row_operation(lambda x: row.sum_over_rows(x))(X, segments=CUTS), "sum over rows$"),
        (lambda: xorlane.row_operation(lambda x: row.in_groups(row.max, x, 2))(X, segments=CUTS), "groups"),
        (lambda: xorlane.row_operation(lambda x: row.cumsum(x))(X, segments=CUTS), "do not go with scans"),
        (lambda: xorlane.sum(X, segments=CUTS, schedule=xorlane.Schedule(slices=2)), "only `registers`"),
    ],
)
def test_bad_calls_name_their_cause(call, message):
    with pytest.raises((xorlane.ArgumentError, TypeError), match=message):
        call()
