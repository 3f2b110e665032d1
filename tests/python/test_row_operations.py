import math
import runpy
from collections import namedtuple
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
import support
import xorlane as xl
from xorlane import row

X = support.noise((5, 37), np.float64)
Y = support.noise((5, 37), np.float64, seed=1)
WHOLE = np.arange(-92, 93).reshape(5, 37)


def body_of(call):
    with xl.record_plans() as plans:
        call()
    return plans[0].source().partition("void rowBody")[2].partition("\n}\n")[0]


def test_the_example(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/kl_divergence.py"), run_name="__main__")
    assert "agree with f64" in capsys.readouterr().out


def test_a_lambda_under_each_cover_and_axis(on):
    normalise = xl.row_operation(lambda x: x / row.sqrt(row.sum(x * x)))
    x = support.noise((3, 1001))
    want = x / np.linalg.norm(x.astype(np.float64), axis=1, keepdims=True)
    for schedule in support.ladder(on):
        support.assert_close(on(normalise, x, schedule=schedule), want)
    support.assert_close(on(normalise, x.T.copy(), axis=0), want.T)
    assert on(normalise, x, out=x) is not None
    support.assert_close(x, want)


def assert_as_numpy(on, function, *arrays):
    """`function` takes a module, and is run with ours and with NumPy."""
    ours = xl.row_operation(lambda x, y: function(row, x, y))
    for got, want in zip(on(ours, *arrays), function(np, *arrays), strict=True):
        assert got.dtype.kind == want.dtype.kind
        np.testing.assert_allclose(got, want, rtol=1e-9 if got.itemsize == 8 else 1e-6, atol=1e-12)


def test_operators_mean_what_they_do_in_python(once):
    def of_floats(_, x, y):
        arithmetic = (
            x - (y - 1),
            2 / x,
            -(-x - 1),
            x // y,
            x % 1.5,
            x**2,
            abs(x) ** -0.5,
            2**x,
            np.float32(3) * x,
        )
        return (*arithmetic, (x > 0) & ~(y > 0), (x > 0) ^ (y > 0) | (x == y), (x > 0) * math.inf > y)

    def of_integers(_, x, y):
        return x / 7, x // 7, x // -7, x % 7, x % y, 1000 // y, x**3, ~x, x & 5, x >> 1, x + 2**40, 1 - -x

    with np.errstate(invalid="ignore"):
        assert_as_numpy(once, of_floats, X, Y)
    assert_as_numpy(once, of_integers, WHOLE, WHOLE[::-1] | 1)


def test_a_floats_floor_and_rest_are_pythons():
    x, y = np.float64([[1, 1e17, 5, -5, -0.3], [0.1, 0.1, np.inf, 3, -0.1]])
    got = xl.row_operation(lambda x, y: (x // y, x % y))(x, y)
    np.testing.assert_array_equal(got, (x // y, x % y))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
def test_an_unsigned_value_may_become_negative(dtype):
    dequantise = xl.row_operation(lambda x, zero: (((x & 15) - zero) * 0.5, x > -1))
    values, are_above = dequantise(np.array([0, 1, 15], dtype), 8)
    assert values.tolist() == [-4, -3.5, 3.5] and are_above.all()


def test_integers_stay_exact():
    assert xl.row_operation(lambda x: row.cols * (row.cols - 1))(np.zeros(50_000)) == 50_000 * 49_999
    plus = xl.row_operation(lambda x, n: x + n)
    assert plus(np.int64([2**40]), 1).tolist() == [2**40 + 1]
    with pytest.raises(xl.ArgumentError, match=r"`n` is beyond 2\^24"):
        plus(WHOLE, 2**24 + 1)


def test_outer_numbers_are_those_of_its_definition():
    factors = [xl.row_operation(lambda x: x * factor) for factor in (1.0, 2.0)]  # noqa: B023
    assert [each(np.ones(1)).item() for each in factors] == [1, 2]
    settings = {"factor": 1.0}
    scaled = xl.row_operation(lambda x: x * settings["factor"])
    settings["factor"] = 2.0
    with pytest.raises(xl.ArgumentError, match="has changed since it was defined"):
        scaled(X)


def test_postponed_annotations():
    def shift(x: "Tensor", by: "row.ByRow | None" = None, gain: "float" = 1):  # noqa: F821
        return (x + by) * gain

    np.testing.assert_array_equal(xl.row_operation(shift)(X, X[:, 0], 0.5), (X + X[:, :1]) / 2)


def test_maths(once):
    def functions(m, x, y):
        plain = [
            getattr(m, name)(x) for name in ("atan", "ceil", "cos", "exp", "exp2", "expm1", "floor", "rint")
        ]
        positive = [
            getattr(m, name)(abs(x)) for name in ("log", "log1p", "log2", "sqrt", "sin", "tanh", "trunc")
        ]
        return (
            *plain,
            *positive,
            m.copysign(x, y),
            m.where(x > y, x, 0),
            m.isnan(x),
            m.isinf(x),
            m.isfinite(x),
        )

    assert_as_numpy(once, functions, X, Y)


def test_verbs(once):
    @xl.row_operation
    def verbs(x, y, index: row.ByRow):
        plain = row.sum(x), row.mean(x), row.prod(x), row.max(x), row.min(x), row.argmax(x), row.argmin(x)
        others = (
            row.count(x > 0),
            row.at(x, index),
            row.var(x, correction=1),
            row.centred(x),
            row.logsumexp(x),
        )
        folded = row.fold(abs(x), 0, lambda a, b: row.sqrt(a * a + b * b))
        softly = row.softmax(x), row.log_softmax(x), row.exponentials(y, x).mean(), row.sigmoid(x)
        return (
            *plain,
            *others,
            folded,
            *softly,
            row.sum_over_rows(x),
            row.clamp(row.col, 2, row.cols - 3) + 0 * x,
        )

    index = np.arange(5)
    plain = [getattr(X, name)(1) for name in ("sum", "mean", "prod", "max", "min", "argmax", "argmin")]
    others = (
        (X > 0).sum(1),
        X[index, index],
        X.var(1, ddof=1),
        X - X.mean(1)[:, None],
        np.logaddexp.reduce(X, 1),
    )
    softly = support.softmax(X), support.log_softmax(X), (support.softmax(Y) * X).sum(1), 1 / (1 + np.exp(-X))
    wanted = *plain, *others, np.linalg.norm(X, axis=1), *softly, X.sum(0), np.arange(37).clip(2, 34) + 0 * X
    for got, want in zip(once(verbs, X, Y, index), wanted, strict=True):
        assert got.dtype == want.dtype
        np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-12)


def test_groups_and_a_named_tuple():
    quantised = namedtuple("Quantised", "values scales")

    @xl.row_operation
    def quantise(x, *, group=16):
        scale = row.in_groups(row.max, abs(x), group) / 127
        return quantised(row.cast(row.rint(x / scale), "int8"), row.by_group(scale))

    x = support.noise((3, 64))
    got = quantise(x, group=32)
    scales = abs(x).reshape(3, 2, 32).max(2) / np.float32(127)
    np.testing.assert_array_equal(got.scales, scales, strict=True)
    np.testing.assert_array_equal(got.values, np.rint(x / scales.repeat(32, 1)).astype(np.int8), strict=True)


def test_independent_verbs_share_a_stage_and_a_repeated_one_runs_once():
    body = body_of(lambda: xl.row_operation(lambda x: row.sum(x - row.max(x)) / (row.max(x) - row.min(x)))(X))
    assert body.count("together(") == 1 and body.count("max") == 1


def test_options_that_are_compiled_in_decide_branches_and_loops():
    @xl.row_operation
    def shift(x, by: row.ByRow | None = None, *, times=1, gain=1.0, to: Literal["left", "right"] = "right"):
        for _ in range(times if by is not None else 0):
            x = x + by if to == "right" else x - by
        return x * gain

    by = np.arange(5.0)
    np.testing.assert_array_equal(shift(X), X)
    np.testing.assert_allclose(shift(X, by, times=3, to="left"), X - 3 * by[:, None])
    np.testing.assert_array_equal(shift(X, 2, gain=4), (X + 2) * 4)
    before = xl.cache_stats()["compiles"]
    np.testing.assert_array_equal(shift(X, 3, gain=0.5), (X + 3) / 2)
    assert xl.cache_stats()["compiles"] == before


def test_it_is_warmed_up_and_frozen_as_a_built_in_is():
    spread = xl.row_operation(lambda x: row.max(x) - row.min(x))
    xl.warm_up([partial(spread, xl.Placeholder((4, 64), "f32"), schedule=xl.Schedule(fit=xl.Fit.any_length))])
    xl.freeze()
    try:
        x = support.noise((3, 41))
        np.testing.assert_array_equal(spread(x), np.ptp(x, 1))
    finally:
        xl.freeze(False)


def test_any_names_stay_text():
    def function(größe, grße, int, row_, XL_FN, col, self, *, __LINE__=2.0):
        return größe + 2 * grße + int + row_ + XL_FN + col + self + __LINE__

    function.__name__ = '*/ "\n#error π'
    operation = xl.row_operation(function)
    np.testing.assert_allclose(operation(X, Y, 1, 1, 1, 1, self=1), X + 2 * Y + 7)
    with pytest.raises(xl.ArgumentError, match="`grße` has shape"):
        operation(X, Y[:2], 1, 1, 1, 1, 1)


def squared_often(x):
    for _ in range(40):
        x = x * x
    return x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if row.sum(x) > 0 else -x, r"cannot decide `if`.*row\.where"),
        (lambda x: (x > 0) and (x < 1), "&, | and ~"),
        (lambda x: max(x, 0), r"row\.maximum\(a, b\)"),
        (lambda x: sum(x), r"row\.sum\(x\), not sum\(x\)"),
        (lambda x: math.sqrt(x), r"row\.sqrt"),
        (lambda x: [x for _ in range(row.cols)], "parameter of type int"),
        (lambda x: x / len(x), r"row\.cols"),
        (lambda x: np.exp(x), r"row\.sqrt"),
        (lambda x: x / x.shape[-1], r"row\.cols"),
        (lambda x: x[0], r"row\.at"),
        (lambda x: x.sum(), r"no `sum`.*row\.sum"),
        (lambda x: xl.softmax(x), "use the functions of xorlane.row in place of softmax"),
        (lambda x: x * X, "pass it as an argument"),
        (lambda x: row.sum(row.sum(x)), "takes a value for each element"),
        (lambda x, i: row.at(x, i), r"row\.ByRow"),
        (lambda x: row.fold(x, 0, lambda a, b: a + x), "no other value"),
        (lambda x: row.in_groups(row.max, x, 3), "power of two"),
        (lambda x: row.by_group(x), "comes from `in_groups`"),
        (lambda x: None, "returns a value or a tuple"),
        (lambda x, axis: x, "has an option `axis`"),
        (lambda *xs: xs[0], "a name of its own"),
        (squared_often, "more than 400 terms"),
    ],
)
def test_mistakes_say_what_to_use_instead(function, message):
    with pytest.raises((TypeError, AttributeError, xl.ArgumentError), match=message):
        xl.row_operation(function)


def test_a_backward_function_must_fit():
    with pytest.raises(xl.ArgumentError, match="takes 1 gradient of results, and then any of x"):
        xl.row_operation(lambda x: x).backward(lambda grad, y: grad)
