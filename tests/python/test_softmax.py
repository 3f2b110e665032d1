import numpy as np
import pytest
import support
import xorlane
from backends import BF16, FLOATS
from support import Guarded, assert_close, assert_log_close, assert_same_bits, ladder, noise

INF, NAN = np.inf, np.nan


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "shape", [(1823, 781), (1, 1), (128, 1), (1, 128), (359, 1), (1, 359), (1, 89999), (1, 131072)], ids=str
)
def test_shapes(once, shape, dtype):
    x = noise(shape, dtype)
    out = Guarded(np.zeros_like(x))
    once(xorlane.softmax, x, out=out.array)
    assert_close(out.take(), support.softmax(x))


@pytest.mark.parametrize("dtype", [*FLOATS, np.float64])
def test_log_form_keeps_a_dominant_logits_small_result(on, dtype):
    x = noise((6, 1001), dtype)
    x[:3, [5, 1000]] = [[24, 1], [40, 1], [30, 30]]
    assert_log_close(on(xorlane.log_softmax, x), support.log_softmax(x))


@pytest.mark.parametrize("log", [False, True])
def test_special_values_on_every_rung(on, log):
    x = np.full((10, 1031), -INF, np.float32)
    x[0, 0] = x[1, 500] = x[2, -1] = 0
    x[3, [7, 900]] = 1e10
    x[4, [7, 900]] = np.finfo(np.float32).min
    x[5, [3, 1030]] = [1, NAN]
    x[6, [3, 600]] = [1, INF]
    x[7, 800] = NAN
    x[8] = noise(1031)
    operation, reference = (
        (xorlane.log_softmax, support.log_softmax) if log else (xorlane.softmax, support.softmax)
    )
    want = reference(x)
    for schedule in ladder(on):
        got = on(operation, x, schedule=schedule)
        (assert_log_close if log else assert_close)(got, want)
        assert (got[:5][x[:5] == -INF] == (-INF if log else 0)).all()
    want[9] = -INF if log else 0
    assert_log_close(on(operation, x, masked_rows="zero"), want)


def test_one_hot_in_a_long_row(on):
    x = np.full((3, 131072), -INF, np.float32)
    x[[0, 1, 2], [0, 65536, -1]] = 0
    np.testing.assert_array_equal(on(xorlane.softmax, x), x == 0)


@pytest.mark.parametrize(("dtype", "logit"), [(np.float32, -95), (BF16, -90), (np.float16, -13)])
def test_subnormal_results_are_kept(once, dtype, logit):
    got = once(xorlane.softmax, np.array([0, logit], dtype))
    assert float(got[1]) == pytest.approx(np.exp(logit), rel=0.1, abs=0)


@pytest.mark.parametrize("first", range(513, 1024, 33))
def test_rows_that_lose_their_alignment(once, first):
    for cols in range(first, first + (33 if once.is_gpu else 1)):
        assert_close(once(xorlane.softmax, np.zeros((2, cols), np.float32)), np.full((2, cols), 1 / cols))


@pytest.mark.parametrize(("shift", "out_shift", "gap"), [(1, 1, 0), (3, 2, 1), (0, 5, 3)])
def test_misaligned_views_with_gaps_on_every_rung(once, shift, out_shift, gap):
    x = noise((9, 1031), BF16)
    for schedule in [None, *ladder(once)]:
        out = Guarded(np.zeros_like(x), out_shift, gap)
        once(xorlane.softmax, Guarded(x, shift, gap).array, out=out.array, schedule=schedule)
        assert_close(out.take(), support.softmax(x))


def test_gaps_are_neither_used_nor_written(once):
    x = noise((2, 3))
    view = Guarded(x, gap=1)
    once(xorlane.softmax, view.array, out=view.array)
    assert_close(view.take(), support.softmax(x))


def test_in_place_gives_the_same_bits(on):
    cases = [((5, 1031), schedule) for schedule in ladder(on)] + [
        ((384 if on.is_gpu else 8, 8192), None),
        ((1, 1 << 20), None),
    ]
    for shape, schedule in cases:
        x = Guarded(noise(shape)).array
        apart = on(xorlane.softmax, x, out=Guarded(x).array, schedule=schedule)
        assert_same_bits(on(xorlane.softmax, x, out=x, schedule=schedule), apart)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((300, 64), 0),
        ((1000, 7), 0),
        ((9, 70, 5), 1),
        ((2, 40000, 3), 1),
        ((2, 50, 301), 1),
        ((3, 21, 200), 1),
        ((1, 2, 65536, 1), 1),
        ((9000, 32), 0),
        ((), -1),
    ],
    ids=str,
)
def test_other_axes(on, shape, axis):
    x = np.asarray(noise(shape))
    want = support.softmax(x, axis) if shape else np.ones(())
    assert_close(on(xorlane.softmax, x, axis), want)


def test_strides(once):
    x = noise((6, 10, 48), np.float16)
    views = [x.transpose(2, 0, 1), x[::2, 1:, ::3], np.broadcast_to(x[0, 0], (4, 48))]
    for view in views + ([] if once.is_gpu else [x[::-1, :, ::-1]]):
        assert_close(once(xorlane.softmax, view), support.softmax(view))


@pytest.mark.parametrize("shape", [(0, 5), (5, 0)], ids=str)
def test_empty(once, shape):
    assert once(xorlane.softmax, np.zeros(shape, np.float32)).shape == shape


@pytest.mark.parametrize(
    ("given", "wanted"), [(BF16, np.float32), (np.float32, np.float16), (np.float32, np.float64)]
)
def test_output_type(once, given, wanted):
    x = noise((3, 777), given)
    got = once(xorlane.softmax, x, dtype=wanted)
    assert got.dtype == wanted
    assert_close(got, support.softmax(x))


def test_scales(once):
    x = noise((4, 3, 300))
    assert_close(once(xorlane.softmax, x, scale=0.125), support.softmax(x * 0.125))
    temperature = np.array([[0.5], [1], [2], [-1]], np.float32)
    want = support.softmax(x / temperature[..., None])
    want[3] = NAN
    assert_close(once(xorlane.softmax, x, temperature=temperature), want)


@pytest.mark.parametrize("dtype", [np.float16, BF16])
def test_a_narrow_temperature_is_taken_exactly(once, dtype):
    x, temperature = noise((2, 300)), np.array([0.7, 0.3], dtype)
    want = support.softmax(x / temperature.astype(np.float64)[:, None])
    assert_close(once(xorlane.softmax, x, temperature=temperature), want)
    half = np.float16(0.7)
    assert_close(once(xorlane.softmax, x, temperature=half), support.softmax(x / np.float64(half)))


def test_masks_broadcast(on):
    x = noise((2, 3, 5, 333), BF16)
    added = noise((2, 1, 5, 333), seed=1)
    added[..., ::7] = -INF
    assert_close(on(xorlane.softmax, x, scale=0.5, mask=added), support.softmax(x.astype(float) / 2 + added))
    kept = noise(333, seed=2) > 0
    assert_close(on(xorlane.softmax, x, mask=kept), support.softmax(np.where(kept, x.astype(float), -INF)))


@pytest.mark.parametrize(("queries", "keys"), [(40, 40), (7, 300), (9, 4)])
def test_causal_is_aligned_at_the_bottom_right(on, queries, keys):
    x = noise((2, queries, keys))
    seen = np.tri(queries, keys, keys - queries, bool)
    want = np.where(seen, support.softmax(np.where(seen, x, -INF)), 0)
    assert_close(on(xorlane.softmax, np.where(seen, x, np.float32(NAN)), causal=True), want)


@pytest.mark.parametrize("cols", [48, 45])
def test_a_length_may_end_anywhere_in_a_packed_vector(on, cols):
    lengths = np.arange(cols + 1)
    inside = np.arange(cols) < lengths[:, None]
    x = np.where(inside, noise((cols + 1, cols)), NAN).astype(BF16)
    want = np.where(inside, support.softmax(np.where(inside, x.astype(np.float64), -INF)), 0)
    one_thread_a_row = xorlane.Schedule(layout=support.row_layout(on, vector=8, lanes=1))
    assert_close(on(xorlane.softmax, x, lengths=lengths, schedule=one_thread_a_row), want)


def test_lengths_are_clamped_on_every_rung(once):
    lengths = np.array([-1, 0, 1, 515, 1031, 2**40])
    inside = np.arange(1031) < lengths[:, None]
    x = np.where(inside, noise((6, 1031)), np.float32(NAN))
    want = np.where(inside, support.log_softmax(np.where(inside, x, -INF)), -INF)
    for schedule in ladder(once):
        assert_log_close(once(xorlane.log_softmax, x, lengths=lengths, schedule=schedule), want)


@pytest.mark.parametrize("axis", [0, 1])
def test_backward_passes(on, axis):
    x, grad = noise((50, 1031)), noise((50, 1031), seed=1)
    y = support.softmax(x, axis).astype(np.float32)
    want = 2 * y * (grad - (y * grad.astype(float)).sum(axis, keepdims=True))
    assert_close(on(xorlane.softmax_backward, y, grad, axis, scale=2), want, absolute=4e-6)
    y = support.log_softmax(x, axis).astype(np.float32)
    want = grad - np.exp(y.astype(float)) * grad.sum(axis, float, keepdims=True)
    assert_close(on(xorlane.log_softmax_backward, y, grad, axis), want, absolute=4e-5)


def test_backward_passes_take_the_forward_passs_masks(on):
    x, grad = noise((2, 9, 70)), noise((2, 9, 70), seed=1)
    lengths, keeps = np.int32([[70], [33]]), np.arange(70) % 3 != 1
    kept = keeps & (np.arange(70) < lengths[..., None]) & np.tri(9, 70, 61, dtype=bool)
    p = support.softmax(np.where(kept, x, -np.inf))
    wanted = (
        p * (grad - (p * grad).sum(-1, keepdims=True)),
        kept * grad - p * (kept * grad).sum(-1, keepdims=True),
    )
    grad[~kept] = np.nan
    for mask in (keeps, np.where(keeps, 0, -np.inf).astype(np.float32)):
        for name, want in zip(("softmax", "log_softmax"), wanted, strict=True):
            masks = {"mask": mask, "lengths": lengths, "causal": True}
            y = on(getattr(xorlane, name), x, **masks)
            assert_close(on(getattr(xorlane, f"{name}_backward"), y, grad, **masks), want, absolute=4e-5)


@pytest.mark.parametrize("cols", [4096, 151936])
@pytest.mark.parametrize("name", ["softmax", "sum", "var"])
def test_batch_invariance(once, name, cols):
    row = noise(cols)
    batches = (
        [1, 2, 32, 33, 4096 if cols == 4096 else 512] if once.is_gpu else [1, 2, 33 if cols == 4096 else 3]
    )
    results = []
    for shift, rows in enumerate(batches):
        x = np.zeros((rows, cols), np.float32)
        x[-1] = row
        results.append(once(getattr(xorlane, name), Guarded(x, shift).array, batch_invariant=True)[-1:])
    column = np.ascontiguousarray(np.stack([row, row], 1))
    results.append(once(getattr(xorlane, name), column, 0, batch_invariant=True).T[:1].copy())
    for result in results[1:]:
        assert_same_bits(result, results[0])


@pytest.mark.parametrize(
    ("name", "dtype", "cols"),
    [("softmax", BF16, 96), ("softmax", np.float32, 2560), ("var", BF16, 1001), ("sum", np.float32, 163840)],
)
def test_invariant_columns_go_side_by_side_and_keep_the_bits_of_rows(on, name, dtype, cols):
    x, operation = noise((17, cols), dtype), getattr(xorlane, name)
    options = {"dtype": np.float32, "batch_invariant": True}
    down = on(operation, np.ascontiguousarray(x.T), 0, **options)
    assert "lane=1 -> (0, 1)" in on.plan or not on.has_clusters
    assert_same_bits(np.ascontiguousarray(down.T), on(operation, x, **options))
