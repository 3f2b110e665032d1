import numpy as np
import pytest
import xorlane
from backends import BF16
from support import Guarded, assert_close, assert_same_bits, ladder, noise


def layer_norm(x, weight=1, bias=0, eps=1e-5):
    exact = x.astype(float)
    centred = exact - exact.mean(-1, keepdims=True)
    spread = np.sqrt((centred**2).mean(-1, keepdims=True) + eps)
    return centred / spread * np.asarray(weight, float) + np.asarray(bias, float)


@pytest.mark.parametrize("weight_type", [BF16, np.float32, None])
def test_rms_norm(on, weight_type):
    x = noise((5, 1031), BF16)
    weight = None if weight_type is None else noise(1031, weight_type, seed=1)
    exact = x.astype(float)
    want = (
        exact
        / np.sqrt((exact**2).mean(-1, keepdims=True) + 0.5)
        * (1 if weight is None else weight.astype(float))
    )
    assert_close(on(xorlane.rms_norm, x, weight, eps=0.5), want)
    assert_close(on(xorlane.rms_norm, x.T, weight, 0, eps=0.5), want.T)


@pytest.mark.parametrize(
    ("dtype", "vector_type"), [(BF16, BF16), (np.float16, np.float32), (np.float64, np.float64)]
)
def test_layer_norm(once, dtype, vector_type):
    x, weight, bias = (
        noise((5, 1031), dtype),
        noise(1031, vector_type, seed=1),
        noise(1031, vector_type, seed=2),
    )
    want = layer_norm(x, weight, bias, 0.5)
    wide = np.promote_types(vector_type, np.float32).type
    assert_close(once(xorlane.layer_norm, x, weight, bias, eps=0.5, dtype=wide), want, absolute=1e-5)
    down = once(xorlane.layer_norm, x.T, weight, None, 0, eps=0.5)
    assert_close(down, layer_norm(x, weight, eps=0.5).T, absolute=1e-5)


def test_layer_norm_on_every_rung_and_in_place(on):
    x, bias = noise((3, 1500)) + 1000, noise(1500, seed=1)
    for schedule in ladder(on):
        apart = on(xorlane.layer_norm, Guarded(x, 1).array, None, bias, schedule=schedule)
        assert_close(apart, layer_norm(x, bias=bias), absolute=1e-5)
        guarded = Guarded(x, 1)
        on(xorlane.layer_norm, guarded.array, None, bias, out=guarded.array, schedule=schedule)
        assert_close(guarded.take(), layer_norm(x, bias=bias), absolute=1e-5)


def test_layer_norm_keeps_a_small_spread_on_a_large_mean(once):
    got = once(xorlane.layer_norm, np.float32([[50000, 50001, 50002, 50003]]))
    np.testing.assert_allclose(got, [[-1.341635, -0.447212, 0.447212, 1.341635]], atol=1e-6)


@pytest.mark.parametrize("cols", [1, 7, 768, 5001])
def test_layer_norm_of_a_constant_row_is_zero(once, cols):
    x = np.full((2, cols), 777.7, np.float32)
    assert_same_bits(once(xorlane.layer_norm, x, eps=1e-12), np.zeros_like(x))


def test_layer_norm_keeps_a_row_that_is_not_finite_to_itself(once):
    x = noise((3, 40))
    x[0, 3], x[1, 0] = np.nan, np.inf
    got = once(xorlane.layer_norm, x)
    assert np.isnan(got[:2]).all()
    assert_close(got[2], layer_norm(x[2]), absolute=1e-5)


def test_a_wide_result_is_rounded_once(once):
    bias = np.float64([1, -1]) * (1 + 2.0**-11 + 2.0**-30)
    for cols in (1, 8):
        got = once(xorlane.layer_norm, np.zeros((1, 2 * cols)), None, np.tile(bias, cols), dtype=np.float16)
        assert got[0, :2].tolist() == [1 + 2.0**-10, -1 - 2.0**-10]


def test_a_plans_schedule_gives_the_same_kernel():
    x = noise((3, 1500))
    with xorlane.record_plans() as plans:
        xorlane.layer_norm(x)
        xorlane.layer_norm(x, schedule=plans[0].schedule())
    assert f"repeats={plans[0].schedule().repeats}," in repr(plans[0].schedule())
    assert plans[1].source() == plans[0].source()
