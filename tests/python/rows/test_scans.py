"""The built-in scans, and scans in row operations. The C++ tests have the random layouts."""

import math
import runpy
from pathlib import Path

import numpy as np
import pytest
import xorlane as xl
from backends import BF16
from support import Guarded, noise
from xorlane import row

INF, NAN = math.inf, math.nan


@pytest.mark.never_sampled
def test_logcumsumexp_of_extremes(once):
    x = np.float32([[-INF, -INF, 0, 0], [INF, INF, 1, 1], [0, 0, 200, -INF], [0, -20, NAN, 0]])
    want = [[-INF, -INF, 0, 0.693147], [INF] * 4, [0, 0.693147, 200, 200], [0, math.exp(-20), NAN, NAN]]
    np.testing.assert_allclose(once(xl.logcumsumexp, x), want, rtol=3e-6)
    gaps = np.float32([np.zeros(4000), np.linspace(-30, 0, 4000)]).T
    np.testing.assert_allclose(
        once(xl.logcumsumexp, gaps)[:, 1], np.log1p(np.exp(gaps[:, 1], dtype="f8")), 4e-6
    )


@pytest.mark.never_sampled
@pytest.mark.never_sampled
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_no_stretch_of_a_cumprod_overflows_or_underflows(on, dtype):
    limits = np.finfo(dtype)
    huge, tiny = 2.0 ** (limits.maxexp - 9), limits.smallest_subnormal
    x = np.ones((7, 64), dtype)
    x[0], x[0, 0] = huge, 0
    x[1, 0], x[1, 32:34] = huge, -1 / huge
    x[2, 0], x[2, 32:34] = 3 * tiny, huge
    x[3, 0], x[3, 9] = 1 / huge, 1.5 * tiny * huge
    x[4, :3], x[5, 3:6], x[6] = (-huge, huge, 2), (-INF, 2, 0), -0.0
    with np.errstate(all="ignore"):
        want = x.cumprod(-1)
    for scan in (xl.cumprod, xl.row_operation(lambda x: row.cumprod(x))):
        got = on(scan, x)
        np.testing.assert_array_equal(got, want)
        np.testing.assert_array_equal(np.signbit(got[6]), np.signbit(want[6]))


def test_a_nan_stays_in_a_running_extreme(once):
    for scan in (xl.cummax, xl.cummin):
        np.testing.assert_array_equal(once(scan, np.float32([0, NAN, 0])), [0, NAN, NAN])


@pytest.mark.never_sampled
def test_16_bit_floats_accumulate_in_f32(once):
    np.testing.assert_array_equal(once(xl.cumsum, np.ones(512, BF16)), np.arange(1, 513).astype(BF16))


@pytest.mark.never_sampled
def test_a_long_sum_has_the_same_bits_each_time(once):
    """Only a GPU starts the blocks in another order each time."""
    x = noise((1 << 25 if once.is_gpu else 40_000,))
    first = once(xl.cumsum, x)
    assert "slices 1\n" not in once.plan
    for _ in range(100 if once.is_gpu else 2):
        assert once(xl.cumsum, x).tobytes() == first.tobytes()


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("shape", "axis"), [((2, 140_003), 1), ((9000, 36), 0), ((2, 5000, 3), 1)], ids=str)
def test_split_rows_in_place_at_any_alignment(on, shape, axis, reverse):
    x = (noise(shape) * 100).astype(np.int32)
    turned = (lambda x: np.flip(x, axis)) if reverse else (lambda x: x)
    given = Guarded(x, shift=1)
    on(xl.cumsum, given.array, axis, reverse=reverse, out=given.array)
    assert "slices 1\n" not in on.plan
    np.testing.assert_array_equal(given.take(), turned(turned(x).cumsum(axis)))


@pytest.mark.parametrize("lanes", [4, 32])
def test_trees_of_several_levels(once, lanes):
    """Each way has more than 1024 slices, or 64 where few lanes scan a row. One runs against the tickets."""
    both = xl.row_operation(
        lambda x: (row.cumsum(x), row.cumsum(x, reverse=True), row.cummax(x) - row.mean(x))
    )
    layout = xl.identity_1d(lanes, "lane", "col") * xl.identity_1d(once.warp // lanes, "lane", "row")
    x = noise((2, 1100 * lanes + 5)).round()
    ahead, back, peaks = once(both, x, schedule=xl.Schedule(layout=layout, repeats=1))
    np.testing.assert_array_equal(ahead, x.cumsum(1))
    np.testing.assert_array_equal(back, x[:, ::-1].cumsum(1)[:, ::-1])
    np.testing.assert_allclose(peaks, np.maximum.accumulate(x, 1) - x.mean(1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize("cols", [300, 20_000])
def test_batch_invariance(once, cols):
    x = noise((5, cols))
    alone = once(xl.cumsum, x[3], batch_invariant=True)
    assert once(xl.cumsum, Guarded(x, shift=1).array, batch_invariant=True)[3].tobytes() == alone.tobytes()
    assert once(xl.cumsum, x.T.copy(), 0, batch_invariant=True)[:, 3].tobytes() == alone.tobytes()


def test_a_kernel_for_any_length(once):
    for cols in (20_001, 32_768):
        x = noise((2, cols)).round()
        got = once(xl.cumsum, x, reverse=True, schedule=xl.Schedule(fit=xl.Fit.any_length))
        np.testing.assert_array_equal(got[:, ::-1], x[:, ::-1].cumsum(1))


@pytest.mark.never_sampled
def test_the_example_of_discounted_returns():
    runpy.run_path(str(Path(__file__).parents[3] / "examples/discounted_returns.py"), run_name="__main__")


def test_a_state_of_a_flag_a_float_and_an_integer(on):
    """Each element gets the sum and the count since the latest start."""

    def since_start(a, b):
        return a[0] | b[0], *(row.where(b[0], q, p + q) for p, q in zip(a[1:], b[1:], strict=True))

    sums = xl.row_operation(lambda x, starts: row.scan((starts != 0, x, 1), (False, 0, 0), since_start)[1:])
    x, starts = noise((2, 9001)).round(), noise((2, 9001), seed=1) > 2.5
    first = np.maximum.accumulate(np.where(starts, np.arange(9001), 0), 1)
    totals, counts = on(sums, x, starts)
    np.testing.assert_array_equal(totals, x.cumsum(1) - np.take_along_axis(x.cumsum(1) - x, first, 1))
    np.testing.assert_array_equal(counts, np.arange(9001) - first + 1)
    assert counts.dtype == np.int64


def test_scans_among_groups_partners_and_a_softmax(once):
    @xl.row_operation
    def mixed(x):
        ranks = row.cumsum(row.partner(x, 1) > row.in_groups(row.mean, x, 4), exclusive=True)
        return row.partner(ranks, 2), row.count(row.cumsum(row.softmax(x / 64)) < 0.5)

    for cols in (64, 160_000):
        x = noise((1, cols)).round()
        ranks, half = once(mixed, x)
        above = x[:, np.arange(cols) ^ 1] > x.reshape(-1, 4).mean(1).repeat(4)
        np.testing.assert_array_equal(ranks, (above.cumsum(1) - above)[:, np.arange(cols) ^ 2])
        mass = np.exp(x / 64, dtype=np.float64).cumsum()
        assert abs(half[0] - (mass < mass[-1] / 2).sum()) <= 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: row.cumsum(x, 0), "A verb takes no axis"),
        (lambda x: row.cumsum(row.sum(x)), "takes a value for each element"),
        (lambda x: row.cumsum(x, reverse=x > 0), "takes a bool for `reverse`"),
        (lambda x: row.in_groups(lambda y: row.sum(row.cumsum(y)), x, 4), "runs along the whole row"),
        (lambda x: row.scan(x, 0, lambda a, b: a + b * x), "no other value"),
        (lambda x: row.scan(x, x, lambda a, b: a + b), "Python's numbers as its identity"),
        (lambda x: row.scan((x, x), 0, lambda a, b: a), "`identity` must be a tuple of 2"),
        (lambda x: row.scan((x, x), (0, 0), lambda a, b: a[0]), "`combine` returns must be a tuple of 2"),
        (lambda x: row.scan((), (), lambda a, b: a), "from 1 to 16 numbers"),
    ],
)
def test_mistakes_are_named(function, message):
    with pytest.raises(TypeError, match=message):
        xl.row_operation(function)


def test_products_are_refused():
    x = np.ones((2, 16), np.float16)
    with pytest.raises(xl.ArgumentError, match="products cannot be scanned"):
        xl.row_operation(lambda x: row.max(row.cumsum(x)))(xl.products(x, x))
