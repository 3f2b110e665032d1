import numpy as np
import pytest
import support
import xorlane
from backends import BF16, FLOATS
from support import Guarded, assert_close, assert_log_close, ladder, noise

INF, NAN = np.inf, np.nan
EXACT = ["max", "min", "argmax", "argmin"]
ROUNDED = {
    "sum": np.sum,
    "mean": np.mean,
    "var": np.var,
    "sum_of_squares": lambda x, axis: (x * x).sum(axis),
    "logsumexp": lambda x, axis: np.log(np.exp(x).sum(axis)),
}


def check(on, name, x, axis=-1, **options):
    got = on(getattr(xorlane, name), x, axis, **options)
    exact = x.astype(np.float64)
    if name in EXACT:
        np.testing.assert_array_equal(got.astype(np.float64), getattr(np, name)(exact, axis))
    else:
        magnitude = ROUNDED[name](abs(exact), axis) if name in ("sum", "mean") else 0
        assert_close(got, np.asarray(ROUNDED[name](exact, axis)), absolute=1e-5 * magnitude, relative=1e-5)


@pytest.mark.parametrize("name", [*ROUNDED, *EXACT])
def test_every_rung(on, name):
    x = Guarded(noise((9, 1031)), shift=1, gap=2).array
    for schedule in ladder(on):
        check(on, name, x, schedule=schedule)


@pytest.mark.parametrize("dtype", [*FLOATS, np.float64])
@pytest.mark.parametrize(
    ("name", "shape"),
    [("sum", (300, 49)), ("argmax", (3, 50257)), ("var", (20, 4096)), ("min", (359, 1))],
    ids=str,
)
def test_types(once, name, shape, dtype):
    check(once, name, noise(shape, dtype) + dtype(1))


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((5000, 64), 0),
        ((70000, 3), 0),
        ((4, 30, 50), 1),
        ((4, 30, 52), (0, 2)),
        ((300, 37, 2), (0, 2)),
        ((4, 30, 50), None),
        ((1, 1), None),
    ],
    ids=str,
)
def test_axes(on, shape, axis):
    x = noise(shape)
    check(on, "sum", x, axis)
    check(on, "var" if isinstance(axis, tuple) else "argmin", x, axis)


def test_flat_indices_follow_the_shape_and_not_the_memory(once):
    check(once, "argmax", noise((8, 9, 10)).transpose(2, 0, 1), None)


def test_keepdims_and_correction(once):
    x = noise((4, 5, 6))
    assert_close(once(xorlane.var, x, 1, keepdims=True, correction=1), x.var(1, float, keepdims=True, ddof=1))


def test_product(once):
    x = (1 + noise((3, 1031)) / 100).astype(np.float32)
    assert_close(once(xorlane.prod, x), x.prod(-1, float))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32, np.int64, np.uint64])
def test_integers_are_exact(once, dtype):
    info = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(info.min, info.max, (3, 1031), dtype, endpoint=True)
    for name in ("sum", "max", "argmin"):
        want = getattr(np, name)(x, -1)
        np.testing.assert_array_equal(once(getattr(xorlane, name), x).view(want.dtype), want)


def test_accumulation_is_wide_and_not_serial(once):
    assert once(xorlane.sum, np.array([32000] * 4 + [-32000] * 4, np.float16)) == 0
    assert once(xorlane.sum, np.ones(4096, np.float16)) == 4096
    assert once(xorlane.sum, np.ones(2**25, np.float32)) == 2**25
    assert (once(xorlane.sum, np.ones((2**25, 2), np.float32), 0) == 2**25).all()


def test_variance_does_not_cancel(on):
    check(on, "var", noise((3, 5000)) / 10 + np.float32(1e6))


@pytest.mark.parametrize("name", EXACT)
def test_nan_and_ties_on_every_rung(once, name):
    x = np.ones((8, 1031), BF16)
    x[0, [0, 1]] = x[1, [1030, 3]] = [NAN, INF]
    x[2, [700, 5, 1030]] = [NAN, -INF, NAN]
    x[3, [600, 601, 1030]] = 3
    x[4, [600, 2]] = [-0.0, 0.0]
    x[5], x[6] = -INF, INF
    for schedule in ladder(once):
        check(once, name, x, schedule=schedule)


def test_logsumexp_of_special_values(on):
    x = np.array([[-INF, -INF], [INF, 1], [INF, NAN], [0, -40], [1e30, 1e30]], BF16)
    assert_log_close(on(xorlane.logsumexp, x), np.array([-INF, INF, NAN, np.exp(-40), float(x[4, 0])]))


def test_an_empty_axis(once):
    x = np.zeros((2, 0), np.float32)
    for name, want in dict(sum=0, prod=1, max=-INF, logsumexp=-INF, min=INF, mean=NAN, var=NAN).items():
        np.testing.assert_array_equal(once(getattr(xorlane, name), x), [want, want])
    with pytest.raises(xorlane.ArgumentError, match="empty axis"):
        once(xorlane.argmax, x)


def test_a_callers_own_reduction_on_every_rung(on):
    x = noise((3, 1031))
    want = np.sqrt(((1 + abs(x.astype(float))) * np.arange(1031)).mean(-1))
    for schedule in ladder(on):
        expressions = dict(
            map="(1 + fabs(x)) * i", combine="a + b // a comment", identity="0", finish="sqrt(a / n)"
        )
        support.assert_close(on(xorlane.reduce, x, **expressions, schedule=schedule), want)


def test_a_callers_own_reduction_of_integers(once):
    x = np.arange(3000, dtype=np.int32).reshape(3, -1) * 40503
    got = once(xorlane.reduce, x, combine="a ^ b", identity="0")
    np.testing.assert_array_equal(got, np.bitwise_xor.reduce(x, -1))


def test_a_mistake_in_it_gets_the_compilers_message(once):
    with pytest.raises(xorlane.CompileError, match=r"combine[:(]1.*oops"):
        once(xorlane.reduce, noise(8), combine="a + oops", identity="0")
