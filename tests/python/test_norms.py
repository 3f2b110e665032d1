import ml_dtypes
import numpy as np
import pytest
import xorlane
from backends import BF16
from support import Guarded, assert_close, assert_same_bits, ladder, noise, row_layout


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


def test_the_total_is_rounded_before_it_is_normalised(once):
    x, residual = np.array([[1, 3]], BF16), np.array([[2**-8, 0]], BF16)
    once(xorlane.add_rms_norm, x, residual, eps=1e-6, out=x, residual_out=residual)
    assert residual.tolist() == [[1, 3]] and float(x[0, 0]) == 0.447265625


def test_fused_and_unfused_agree_in_place_on_every_rung(on):
    x, residual, weight = noise((3, 1031), BF16), noise((3, 1031), BF16, seed=1), noise(1031, seed=2)
    for schedule in ladder(on):
        want = on(xorlane.rms_norm, x + residual, weight, weight_offset=1, schedule=schedule)
        normed, total = x.copy(), residual.copy()
        on(
            xorlane.add_rms_norm,
            normed,
            total,
            weight,
            weight_offset=1,
            out=(normed, total),
            schedule=schedule,
        )
        assert_same_bits(total, x + residual)
        assert_same_bits(normed, want)


def test_the_weights_gradient_is_summed_in_f32(once):
    x = np.tile(np.array([-1, 1], BF16), (4096, 1))
    assert once(xorlane.rms_norm_backward, np.ones_like(x), x, eps=0)[1].tolist() == [-4096, 4096]
    _, dweight, dbias = once(xorlane.layer_norm_backward, np.ones_like(x), x, eps=0)
    assert dweight.tolist() == [-4096, 4096] and dbias.tolist() == [4096, 4096]


def test_each_band_takes_many_rows_of_an_odd_width(on):
    x, grad = noise((9000 if on.is_gpu else 2200, 259), BF16), noise((1, 259), BF16, seed=1)
    grad = np.tile(grad, (len(x), 1))
    schedule = xorlane.Schedule(
        layout=row_layout(on, vector=8, lanes=8) * xorlane.identity_1d(4, "warp", "row")
    )
    _, dweight, dbias = on(xorlane.layer_norm_backward, grad, x, np.ones(259, np.float32), schedule=schedule)
    assert "single elements at the edges" in on.plan
    np.testing.assert_allclose(dweight, (layer_norm(x) * grad.astype(float)).sum(0), atol=1e-2)
    np.testing.assert_allclose(dbias, grad.astype(float).sum(0), rtol=1e-5)


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz"])
def test_every_float_of_8_bits_and_every_tie_between_two(once, name):
    dtype = getattr(ml_dtypes, name)
    exact = np.arange(256, dtype=np.uint8).view(dtype).astype(np.float32)
    exact = np.unique(exact[np.isfinite(exact)])
    ties = (exact[1:] + exact[:-1]) / 2
    wanted = np.concatenate([exact, ties, *(np.nextafter(ties, to) for to in np.float32([-1e9, 1e9]))])
    wanted = np.append(wanted, np.float32([-0.0, 465, -1000, 1e38, -np.inf, 2**-10]))
    for scale in (1, 3):
        with np.errstate(over="ignore"):
            weight = wanted * np.float32(scale)
        values, scales = once(
            xorlane.rms_norm_fp8, np.ones_like(weight), weight, eps=0, scale=scale, dtype=dtype
        )
        assert_same_bits(values, np.clip(weight / np.float32(scale), exact[0], exact[-1]).astype(dtype))
        assert scales.tolist() == [scale]


@pytest.mark.parametrize("group", [0, 2])
@pytest.mark.parametrize("eps", [0, 1e-6])
def test_a_scale_is_finite_and_above_zero(once, group, eps):
    values, scales = once(xorlane.rms_norm_fp8, np.float32([[0, 0], [1e-38, 0]]), eps=eps, group=group)
    assert np.isfinite(scales).all() and (scales > 0).all()
    assert values.astype(float).tolist() == [[0, 0], [448, 0]]


def test_scales_may_be_transposed_and_powers_of_two(once):
    x = noise((5, 384), BF16)
    values, scales = np.zeros(x.shape, ml_dtypes.float8_e4m3fn), np.zeros((3, 5), np.float32).T
    once(xorlane.rms_norm_fp8, x, group=128, power_of_two=True, out=(values, scales))
    greatest = abs(values.astype(float)).reshape(5, 3, 128).max(2)
    assert (np.log2(scales) % 1 == 0).all() and (greatest >= 224).all()


def test_floats_of_8_bits_are_only_for_results():
    x = np.float32([0, 0])
    halves = xorlane.softmax(x, dtype=ml_dtypes.float8_e5m2)
    assert halves.astype(float).tolist() == [0.5, 0.5]
    rounded = xorlane.row_operation(lambda x: xorlane.row.cast(x + 17, "float8_e4m3fn") + 0.5)
    assert rounded(x).tolist() == [16.5, 16.5]
    with pytest.raises(xorlane.ArgumentError, match="`x` has type f8e5m2, which only an output may have"):
        xorlane.softmax(halves)
    with pytest.raises(xorlane.ArgumentError, match="must have a float type of 8 bits"):
        xorlane.rms_norm_fp8(x, dtype="float16")


def test_an_index_skips_experts_whatever_their_weights(once):
    x, index = np.float32([[1, 2], [np.nan, np.nan], [10, 20]]), np.int64([[2, -1, 0], [-1, 2**32 + 1, 3]])
    weights = np.float32([[2, np.nan, 3], [np.inf, 1, 1]])
    assert once(xorlane.weighted_sum, x, weights, index=index).tolist() == [[23, 46], [0, 0]]


def test_an_invariant_weighted_sum_has_the_same_bits_under_any_strides(once):
    x, weights = noise((3, 6, 64)), noise((3, 6), seed=1)
    want = once(xorlane.weighted_sum, x, weights, batch_invariant=True)
    assert "along rows" in once.plan
    across = np.ascontiguousarray(x.transpose(0, 2, 1)).transpose(0, 2, 1)
    assert_same_bits(once(xorlane.weighted_sum, across[1:], weights[1:], batch_invariant=True), want[1:])
