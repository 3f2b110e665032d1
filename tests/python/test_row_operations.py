import math
import runpy
from collections import namedtuple
from functools import partial, reduce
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


def test_integers_of_either_sign_meet_by_value(once):
    @xl.row_operation
    def mixed(u, i):
        compared = u > -1, u == i, i < u, row.maximum(u, i), row.minimum(u, i), row.clamp(i, -1, u)
        divided = u // 7, u % -7, i // u, i % u, (u & 15) - 8, row.where(u < 9, u, -1) * 0.5
        return *compared, *divided, u * 0x9E3779B97F4A7C15 >> 60, ~u

    us, signed = [1, 3, 2**63 + 5, 2**64 - 1], [-1, 3, -(2**63), -1]
    got = once(mixed, np.uint64(us), np.int64(signed))
    for column, (u, i) in enumerate(zip(us, signed, strict=True)):
        compared = True, u == i, i < u, max(u, i), min(u, i), min(max(i, -1), u)
        rest = (i % u + 2**63) % 2**64 - 2**63  # Its bounds allow both signs, so it is stored as an int64.
        divided = u // 7, u % -7, i // u, rest, (u & 15) - 8, (u if u < 9 else -1) * 0.5
        hashed = u * 0x9E3779B97F4A7C15 % 2**64 >> 60
        assert [each[column].item() for each in got] == [*compared, *divided, hashed, 2**64 - 1 - u]


def test_extreme_integers_shifts_and_casts(once):
    @xl.row_operation
    def extremes(x, n):
        narrow = row.cast(x, "int8"), row.cast(x, "uint8"), row.cast(x, "uint8") - 1, row.cast(x, "uint64")
        return x >> n, x << n, x >> 32, row.cols >> 40, -x, abs(x), x // -1, x % -1, x + x, *narrow

    x, n = np.int32([256, 300, -(2**31), -5, 2**31 - 1]), np.int32([32, -1, 1, 64, 32])
    wide = x.astype(np.int64)
    narrow = wide.clip(-128, 127), wide.clip(0, 255), wide.clip(0, 255) - 1, wide.clip(0)
    wanted = wide >> n, wide << n, wide >> 32, 0, -wide, abs(wide), -wide, 0 * wide, 2 * wide, *narrow
    for got, want in zip(once(extremes, x, n), wanted, strict=True):
        np.testing.assert_array_equal(got, want)
    stored = once(xl.row_operation(lambda x: x), x, out=np.empty(5, np.int8))
    np.testing.assert_array_equal(stored, narrow[0])


def test_numbers_and_values_by_row_count_for_each_element(once):
    @xl.row_operation
    def totals(x, w):
        across = row.sum_over_rows(1.0), row.sum_over_rows(row.max(x))
        return *across, row.sum(2), row.sum(w), row.mean(w * row.max(x)), row.in_groups(row.sum, w, 2)

    got = once(totals, np.float32([[1, 2, 3], [4, 5, 6]]), 0.5)
    wanted = [[2] * 3, [9] * 3, [6, 6], [1.5, 1.5], [1.5, 3], [[1, 1, 0.5]] * 2]
    assert [each.tolist() for each in got] == wanted


def test_a_verb_in_the_function_of_in_groups_runs_over_the_group(once):
    @xl.row_operation
    def spreads(x):
        of_row = row.mean(x)
        return tuple(
            row.in_groups(lambda v: row.max(abs(v - centre(v))), x, 2)  # noqa: B023
            for centre in (row.mean, lambda v: of_row)
        )

    got = once(spreads, np.float32([1, 2, 30, 40]))
    assert [each.tolist() for each in got] == [[0.5, 0.5, 5, 5], [17.25, 17.25, 21.75, 21.75]]


def test_every_verb_in_the_function_of_in_groups_runs_over_the_group(once):
    @xl.row_operation
    def means(x, y):
        weighted = row.in_groups(lambda v: row.sum(v * y / row.sum(y)), x, 2)
        return weighted, row.in_groups(lambda v: row.sum(v / row.sum(1.0)), x, 2)

    got = once(means, np.float32([1, 2, 30, 40, 7]), np.ones(5, np.float32))
    assert [each.tolist() for each in got] == [[1.5, 1.5, 35, 35, 7]] * 2


def test_an_out_with_dims_of_rows_gets_a_sum_for_each():
    x, out = np.arange(24, dtype=np.float32).reshape(2, 3, 4), np.zeros((2, 1, 4), np.float32)
    summed = xl.row_operation(lambda x: row.sum_over_rows(x))
    assert summed(x, out=out).tolist() == x.sum(1, keepdims=True).tolist()
    with pytest.raises(xl.ArgumentError, match="shape"):
        summed(x, out=np.zeros((2, 2, 4), np.float32))


def test_an_empty_batch_has_no_sets_of_sums_and_a_total_of_0():
    both = xl.row_operation(lambda x: (row.sum_over_rows(x), row.sum_over_rows(x + 1)))
    out = np.ones((0, 1, 4), np.float32), np.ones(4, np.float32)
    assert both(np.ones((0, 3, 4), np.float32), out=out)[1].tolist() == [0] * 4


def test_a_function_may_have_a_relative_import():
    scope = {"__name__": "xorlane.example", "__package__": "xorlane"}
    exec("def total(x):\n    from . import row\n    return row.sum(x)", scope)
    assert xl.row_operation(scope["total"])(np.float32([1, 2])) == 3


def test_rounding_keeps_an_integer_and_a_sum_over_rows_does_not_lose_one():
    x = np.int32([[2**24 + 1], [2]])
    roundings = row.floor, row.ceil, row.rint, row.trunc
    exact = xl.row_operation(lambda x: (*(f(x) for f in roundings), row.sum_over_rows(row.cast(x, "f64"))))
    assert [each.tolist() for each in exact(x)] == [*[x.tolist()] * 4, [2**24 + 3]]
    assert xl.row_operation(lambda x: row.sum_over_rows(x))(np.int32([[7], [2]])).tolist() == [9]
    assert xl.row_operation(lambda x: row.sum_over_rows(x > 0))(np.ones((2049, 1), np.float16)).tolist() == [
        2049
    ]


def gradient_in(framework, function, x, s):
    """Of the sum of `function(x, s)`, by `s`."""
    library = pytest.importorskip(framework)
    if framework == "jax":
        pytest.importorskip("xorlane.jax")
        with library.default_device(library.devices("cpu")[0]):
            return library.grad(lambda s: function(library.numpy.asarray(x), s).sum())(s).tolist()
    s = library.tensor(s, requires_grad=True)
    function(library.tensor(x), s).sum().backward()
    return s.grad.tolist()


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_a_gradient_by_row_is_never_summed_twice(framework):
    def by_row(x, s: row.ByRow):
        return x * s

    x, s = np.ones((2, 8), np.float32), np.ones((2, 1), np.float32)
    annotated, plain, shared = map(
        xl.row_operation, (by_row, lambda x, s: x * s, lambda x, s: row.sum(x + s))
    )
    for each in annotated, plain:
        each.backward(lambda g, x, s: (g * s, row.sum(g * x)))
    shared.backward(lambda g: (g, g))
    assert gradient_in(framework, annotated, x, s) == gradient_in(framework, shared, x, s) == [[8], [8]]
    for broadcast in s, s[0, 0, ...]:
        with pytest.raises(xl.ArgumentError, match=r"annotate `s` as row\.ByRow"):
            gradient_in(framework, plain, x, broadcast)


@pytest.mark.parametrize("framework", ["torch", "jax"])
@pytest.mark.parametrize(
    ("annotation", "shape"),
    [(row.ByElement, (3,)), (row.ByElement, (2, 1, 3)), (row.ByRow, (1,)), (row.ByColumn, (1,))],
)
def test_a_broadcast_inputs_gradient_is_rounded_once(framework, annotation, shape):
    def scale(x, s: annotation):
        return x * s

    scale = xl.row_operation(scale)
    scale.backward(lambda g, x, s: (g * s, g * x))
    # Each element overflows an f16, and so does each row's sum.
    x = np.float32([[1e5 + 1, 2e5 + 2, 3e5 + 3], [-1e5, -2e5, -3e5]]) * np.ones((2, 1, 1), np.float32)
    wanted = {(3,): [2, 4, 6], (2, 1, 3): [[[1, 2, 3]]] * 2, (1,): [12]}[shape]
    assert gradient_in(framework, scale, x, np.ones(shape, np.float16)) == wanted


def test_names_are_those_that_exported_programs_hold():
    def function(x, weight: row.ByColumn, index: row.ByRow, *, eps=1.0):
        hashed = row.cast((row.col * 3 ^ ~row.col) // 2 % 5, "uint8") << 2
        scale = row.in_groups(lambda v: row.sum(v * v), x, 4) + row.fold(x, 0, lambda a, b: a * b + a)
        return row.softmax(x * weight) / scale + hashed, row.at(x, index) * row.rsqrt(row.var(x) + eps)

    assert xl.row_operation(function)._function.op_name.rstrip("x") == "function_ab8ead94"
    halves = xl.row_operation(lambda x: (row.floor(x), row.ceil(row.col) / 2, row.sum(x > 0)))
    assert halves._function.op_name.rstrip("x") == "lambda_0244f154"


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


def repeated(step, times):
    return lambda x: reduce(lambda y, _: step(y), range(times), x)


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
        (lambda x: np.exp(x), r"numpy\.exp .* write row\.exp\(x\)"),
        (lambda x: np.clip(x, 0, 1), r"write row\.clamp\(x, low, high\)"),
        (lambda x: row.relu(x), r"write row\.maximum\(x, 0\)"),
        (lambda x: x @ x, r"write row\.sum\(a \* b\)"),
        (lambda x: row.max(x, 0), r"row\.maximum\(a, b\).*takes no axis"),
        (lambda x: row.sum(x, dim=-1), r"write row\.sum\(x\).*takes no axis"),
        (lambda x: row.cast(x, "f32") >> 23, r"takes integers.*x / 2\*\*n"),
        (lambda x: row.in_groups(lambda v: row.max(row.softmax(v)), x, 2), "another verb to a group"),
        (lambda x, y: row.in_groups(lambda v: row.max(v - row.var(y)), x, 2), "compute it before"),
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
        (repeated(lambda x: x * x, 10_000), "the most is 10000"),
        (
            lambda x: sum(row.count(y > i) for y in [repeated(row.sin, 600)(x)] for i in range(90)),
            "than 50000 steps",
        ),
    ],
)
def test_mistakes_say_what_to_use_instead(function, message):
    with pytest.raises((TypeError, AttributeError, xl.ArgumentError), match=message):
        xl.row_operation(function)


@pytest.mark.parametrize(
    ("library", "function", "message"),
    [
        ("torch", "sigmoid", r"write row\.sigmoid\(x\)"),
        ("jax.numpy", "exp", "use the functions of xorlane.row"),
    ],
)
def test_a_frameworks_functions_say_what_to_use_instead(library, function, message):
    theirs = getattr(pytest.importorskip(library), function)
    with pytest.raises(TypeError, match=message):
        xl.row_operation(lambda x: theirs(x))


def test_a_backward_function_must_fit():
    with pytest.raises(xl.ArgumentError, match="a gradient or None for each of x, w, not 1"):
        xl.row_operation(lambda x, w: x * w).backward(lambda grad, w: grad * w)
    with pytest.raises(xl.ArgumentError, match="cannot be `by_group`"):
        xl.row_operation(lambda x: x).backward(lambda grad: row.by_group(row.in_groups(row.sum, grad, 2)))
    with pytest.raises(xl.ArgumentError, match="takes 1 gradient of results, and then any of x"):
        xl.row_operation(lambda x: x).backward(lambda grad, y: grad)
