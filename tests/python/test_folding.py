"""Rows down a narrow or odd inner dim, which kernels read as flat memory."""

import numpy as np
import pytest
import support
import xorlane
from backends import BF16
from support import Guarded, assert_close, assert_log_close, assert_same_bits, noise
from xorlane import Schedule, identity_1d, row

SPLIT = Schedule(slices=64)
# Lengths that the folds do not divide give each slab another head and tail.
SHAPES = [
    ((1, 8192, 3), np.float32),
    ((3, 9001, 5), BF16),
    ((2, 4099, 18), np.float16),
    ((2, 2049, 67), np.float32),
]


@pytest.mark.parametrize(("shape", "dtype"), SHAPES, ids=str)
def test_softmax(on, shape, dtype):
    x = noise(shape, dtype)
    out = Guarded(np.zeros_like(x))
    on(xorlane.softmax, Guarded(x).array, 1, out=out.array, schedule=SPLIT)
    assert "folds" in on.plan
    assert_close(out.take(), support.softmax(x, 1))


@pytest.mark.parametrize(("shape", "dtype"), SHAPES[1:3], ids=str)
def test_reductions_take_each_element_once(once, shape, dtype):
    x = noise(shape, dtype, "tied")
    x[0, 0, 0] = x[-1, -1, -1] = x[1, 0, 1] = 50
    exact = x.astype(np.float64)
    total = once(xorlane.sum, Guarded(x).array, 1, dtype=np.float32, schedule=SPLIT)
    assert "folds" in once.plan
    np.testing.assert_array_equal(total, exact.sum(1))
    np.testing.assert_array_equal(once(xorlane.argmax, x, 1, schedule=SPLIT), exact.argmax(1))
    assert_close(once(xorlane.var, x, 1, schedule=SPLIT), exact.var(1))


def test_a_tall_column_folds_by_itself_and_in_place(once):
    x = noise((300001, 3))
    want = support.log_softmax(x, 0)
    once(xorlane.log_softmax, x, 0, out=x)
    assert "folds" in once.plan
    assert_log_close(x, want)


def test_a_layout_of_the_callers(on):
    layout = (
        identity_1d(2, "register", "row")
        * identity_1d(4, "lane", "col")
        * identity_1d(on.warp // 4, "lane", "row")
        * identity_1d(2, "warp", "col")
    )
    x = noise((2, 3001, 7))
    assert_close(
        on(xorlane.softmax, x, 1, schedule=Schedule(layout=layout, slices=24)), support.softmax(x, 1)
    )
    assert "folds" in on.plan


@xorlane.row_operation
def centre(x, weight: row.ByRow):
    mean = row.mean(x) * weight
    return x - mean + row.col, mean


@pytest.mark.parametrize("inner", [3, 32])
def test_results_by_row_beside_those_by_element(once, inner):
    x, weight = noise((2, 4099, inner)), noise((2, inner))
    centred, mean = once(centre, x, weight, axis=1, schedule=SPLIT)
    assert ("folds" in once.plan) == (inner == 3)
    want = x.astype(np.float64).mean(1) * weight
    assert_close(mean, want, absolute=1e-6)
    assert_close(centred, x - want[:, None] + np.arange(4099)[:, None], absolute=1e-5)


def test_views_that_are_not_flat_get_kernels_of_their_own(once):
    x = noise((8192, 19), pattern="tied")
    assert_same_bits(once(xorlane.sum, x, 0, schedule=SPLIT), x.sum(0))
    assert "folds" in once.plan
    for view in (x[:, :3], x[:, :18], Guarded(x, shift=1).array):
        assert_same_bits(once(xorlane.sum, view, 0, schedule=SPLIT), view.sum(0))
        assert "folds" not in once.plan
