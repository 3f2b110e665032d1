"""Kernels that get the length and the strides at launch, and when calls move to them."""

from functools import partial

import numpy as np
import pytest
import support
import xorlane
from backends import BF16
from ranks import check as check_topk
from ranks import patterns
from support import Guarded, assert_close, noise
from xorlane import Fit, Schedule, Strategy

ANY = Schedule(fit=Fit.any_length)


def compiles():
    return xorlane.cache_stats()["compiles"]


@pytest.mark.parametrize(
    "lengths", [(1, 2, 3, 4), (33, 47, 64), (2049, 4095), (65537, 100003), (600001,)], ids=str
)
def test_softmax(on, lengths):
    for cols in lengths:
        for shift in (0, 3):  # The output in step with the input, and not.
            x = Guarded(noise((2, cols), BF16), gap=1).array
            out = Guarded(np.zeros_like(x), shift=shift, gap=1)
            on(xorlane.softmax, x, out=out.array, schedule=ANY)
            assert "up to" in on.plan.splitlines()[0]
            assert_close(out.take(), support.softmax(x))


@pytest.mark.never_sampled
@pytest.mark.parametrize("shape", [(3, 4), (2, 21, 70)], ids=str)
def test_a_sum_over_rows(once, shape):
    total = xorlane.row_operation(lambda x: xorlane.row.sum_over_rows(x))
    x = noise(shape).round()
    np.testing.assert_array_equal(once(total, x, schedule=ANY), x.reshape(-1, shape[-1]).sum(0))
    assert "up to" in once.plan.splitlines()[0]


def test_attention_whose_queries_and_keys_grow(once):
    for queries, keys in [(1, 70), (5, 71), (9, 128)]:
        x, mask = noise((2, 3, queries, keys)), noise((2, 1, queries, keys), seed=1)
        visible = np.tri(queries, keys, keys - queries, bool)
        got = once(xorlane.softmax, x, mask=mask, causal=True, schedule=ANY)
        assert_close(got, support.softmax(np.where(visible, x + mask.astype(np.float64), -np.inf)))


@pytest.mark.parametrize("shape", [(37, 64), (50, 7), (3, 37, 16), (3, 50, 5)], ids=str)
def test_another_axis(once, shape):
    x = noise(shape)
    assert_close(once(xorlane.softmax, x, -2, schedule=ANY), support.softmax(x, -2))
    check_topk(once, x, 3, -2, schedule=ANY)


@pytest.mark.parametrize("lengths", [(1, 3), (130, 255), (140000,)], ids=str)
def test_what_divides_by_the_length(once, lengths):
    for cols in lengths:
        x = noise((3, cols)) + 10
        exact = x.astype(np.float64)
        assert_close(once(xorlane.mean, x, schedule=ANY), exact.mean(-1))
        assert_close(once(xorlane.var, x, schedule=ANY), exact.var(-1))
        rms = np.sqrt((exact**2).mean(-1, keepdims=True))
        assert_close(once(xorlane.rms_norm, x, x[0], eps=0, schedule=ANY), exact / rms * exact[0])
        count = once(xorlane.reduce, x, map="1", combine="a + b", identity="0", finish="a + n", schedule=ANY)
        assert count.tolist() == [2 * cols] * 3
        assert (once(xorlane.argmin, x, schedule=ANY) == x.argmin(-1)).all()


@pytest.mark.parametrize("cols", [2049, 2500, 4096])
def test_the_slices_past_the_end_are_skipped(once, cols):
    x, schedule = noise((3, cols)), Schedule(fit=Fit.any_length, layout=support.row_layout(once), slices=8)
    assert_close(once(xorlane.softmax, x, schedule=schedule), support.softmax(x))
    np.testing.assert_array_equal(once(xorlane.argmax, x, 1, schedule=schedule), x.argmax(1))


def test_an_empty_axis(once):
    x = np.zeros((2, 0), np.float32)
    assert once(xorlane.sum, x, schedule=ANY).tolist() == [0, 0]
    assert np.isnan(once(xorlane.var, x, schedule=ANY)).all()


@pytest.mark.parametrize(
    "strategy", [Strategy.network, Strategy.threshold, Strategy.radix, Strategy.grid, Strategy.sieve], ids=str
)
def test_topk(on, strategy):
    for cols in (12, 16, 4097, 8191):
        x = Guarded(patterns(cols, np.float32), shift=1).array
        check_topk(on, x, 12, schedule=Schedule(strategy=strategy, fit=Fit.any_length))


def test_topk_of_one_huge_row(on):
    check_topk(on, noise((1, 2**21 + 3)), 70, schedule=ANY)


def test_ever_new_lengths_stop_compiling(once):
    before = compiles()
    for cols in range(257, 1025, 3):
        assert once(xorlane.max, np.arange(cols, dtype=np.uint16)[None]) == cols - 1
    assert compiles() - before <= 2 * (4 + 1)


def test_warm_up_then_freeze(monkeypatch):
    monkeypatch.setenv("XORLANE_HOST_TARGET", "sm_86")
    xorlane.warm_up([partial(xorlane.sum, np.empty((9, 20), np.int8), schedule=ANY)])
    xorlane.freeze()
    try:
        for rows, cols in [(1, 1), (9, 20), (2, 7), (5, 17)]:
            assert xorlane.sum(np.ones((rows, cols), np.int8)).tolist() == [cols] * rows
        with pytest.raises(xorlane.FrozenError, match="sum over rows of 99 i8"):
            xorlane.sum(np.ones((1, 99), np.int8))
    finally:
        xorlane.freeze(False)


def test_a_warm_up_covers_a_lesser_k_and_shorter_sorts(monkeypatch):
    monkeypatch.setenv("XORLANE_HOST_TARGET", "sm_89")
    x = np.random.default_rng(0).permutation(60).astype(np.int16)[None]
    xorlane.warm_up([partial(xorlane.argsort, x, schedule=ANY), partial(xorlane.topk, x, 40, schedule=ANY)])
    xorlane.freeze()
    try:
        for n, schedule in [(39, None), (32, ANY), (5, None), (1, None)]:
            assert xorlane.argsort(x[:, :n], schedule=schedule).tolist() == x[:, :n].argsort().tolist()
            assert xorlane.topk(x, n, schedule=schedule).values.tolist() == [list(range(59, 59 - n, -1))]
        with pytest.raises(xorlane.FrozenError, match="k = 65"):
            xorlane.argsort(np.ones((1, 65), np.int16))
    finally:
        xorlane.freeze(False)


def test_a_warm_up_covers_one_query_and_odd_row_counts(monkeypatch):
    monkeypatch.setenv("XORLANE_HOST_TARGET", "sm_87")

    def attend(queries, **options):
        return xorlane.softmax(np.zeros((2, queries, 4), np.float32), causal=True, **options)

    def total(rows, **options):
        return xorlane.sum(np.ones((3, rows), np.float32), 0, **options)

    xorlane.warm_up([partial(attend, 4, schedule=ANY), partial(total, 8, schedule=ANY)])
    xorlane.freeze()
    try:
        assert all((attend(queries)[:, -1] == 0.25).all() for queries in range(1, 5))
        assert all(total(rows).tolist() == [3] * rows for rows in range(2, 9))
    finally:
        xorlane.freeze(False)


def test_a_cache_for_a_gpu_that_is_not_here(monkeypatch, tmp_path):
    monkeypatch.setenv("XORLANE_CACHE_DIR", str(tmp_path))
    calls = [partial(xorlane.topk, np.empty((4, cols), np.float32), 2) for cols in (10, 20)]
    try:
        xorlane.warm_up(calls, target="sm_90", multiprocessors=114)
    except xorlane.UnavailableError as error:
        pytest.skip(str(error))
    assert len(list(tmp_path.iterdir())) == 2


def test_too_many_dims_are_refused():
    x = np.zeros((4,) * 6, np.float32)[::2, ::2, ::2, ::2, ::2]
    with pytest.raises(xorlane.ArgumentError, match="merge into 4 or fewer"):
        xorlane.sum(x.transpose(4, 1, 3, 0, 2, 5), schedule=ANY)
