"""What each pass over a traced graph makes of a formula, and the error of its cheaper forms."""

from functools import reduce

import numpy as np
import pytest
import support
import xorlane as xl
from xorlane import row

SPECIALS = np.float32([0, -0.0, np.inf, -np.inf, np.nan, 1e-45, -1e-39, 1.2e-38, 3.4e38, -2e38, 1, 3, 49])


def body_of(function, *arrays):
    with xl.record_plans() as plans:
        xl.warm_up([lambda: xl.row_operation(function)(*arrays)])
    return plans[0].source().partition("void rowBody")[2].partition("\n}\n")[0]


def any_floats(count, seed):
    bits = np.random.default_rng(seed).integers(2**32, size=count, dtype=np.uint32)
    return np.concatenate([SPECIALS, bits.view(np.float32), support.noise((count,), seed=seed)])


def test_a_quotient_by_a_shared_divisor_is_correctly_rounded(once):
    @xl.row_operation
    def quotients(x, s: row.ByRow):
        return x / s, x / 49, x / -0.9, x / 1e-40

    x, s = any_floats(100, 0), any_floats(40, 1)
    x = np.broadcast_to(x, (len(s), len(x)))
    with np.errstate(all="ignore"):
        wanted = [x / divisor for divisor in (s[:, None], *np.float32([49, -0.9, 1e-40]))]
        for got, want in zip(once(quotients, x, s), wanted, strict=True):
            is_same = (got.view(np.uint32) == want.view(np.uint32)) | (np.isnan(got) & np.isnan(want))
            is_near = (abs(want) < 2**-100) & (abs(got - want) <= np.spacing(abs(want)))
            assert (is_same | is_near).all()


def test_rough_forms_are_within_an_ulp_of_16_bits(once):
    def formulas(m, x, s):
        return x / s, m.exp(x), 1 / (1 + m.exp(-x)), m.log(x), m.log2(x), x**-0.5, x * s + 3, m.tanh(x)

    x = np.arange(0, 2**16, 32, dtype=np.uint16).view(np.float16)
    x = np.broadcast_to(x, (len(SPECIALS), len(x)))

    @xl.row_operation
    def ours(x, s: row.ByRow):
        return formulas(row, x, s)

    with np.errstate(all="ignore"):
        wanted = list(formulas(np, x.astype(np.float64), SPECIALS[:, None].astype(np.float64)))
        wanted[5] = 1 / np.sqrt(x.astype(np.float64))  # A power differs at -0 and -inf.
        for got, want in zip(once(ours, x, SPECIALS), wanted, strict=True):
            want = want.astype(np.float16)
            is_near = (got == want) | (abs(got - want) <= np.spacing(abs(want)))
            assert (is_near | (np.isnan(got) & np.isnan(want))).all()


def test_a_softcap_is_within_6_ulp_of_the_capped_logit(once):
    """A row of one element has that element as its logsumexp."""

    def capped(x):
        return row.logsumexp(30 * row.tanh(x / 30))

    x = np.concatenate([SPECIALS[:5], np.geomspace(1e-3, 400, 3000, dtype=np.float32)])
    x = np.concatenate([x, -x])
    assert "tanhByRatio" in body_of(capped, xl.Placeholder((2, 8), "f32"))
    got, want = once(xl.row_operation(capped), x[:, None]), 30 * np.tanh(x.astype(np.float64) / 30)
    assert ((abs(got - want) <= 6 * np.spacing(np.float32(abs(want)))) | (np.isnan(got) & np.isnan(x))).all()


@pytest.mark.parametrize(
    ("function", "dtype", "is_rough"),
    [
        (lambda x: row.exp(x), "f16", True),
        (lambda x: row.exp(x), "f32", False),
        (lambda x: row.cast(row.exp(x), "bf16"), "f32", True),
        (lambda x: (row.exp(x), row.cast(row.sum(row.exp(x)), "f32")), "f16", False),
        (lambda x: row.floor(row.exp(x)), "f16", False),
        (lambda x: row.where(row.exp(x) > 2, x, 0), "f16", False),
        (lambda x: row.sqrt(1 - row.exp(x)), "f16", False),
        (lambda x: row.cast(row.log(x), "bf16"), "f32", False),
    ],
)
def test_a_step_is_rough_only_where_no_result_shows_it(function, dtype, is_rough):
    body = body_of(function, xl.Placeholder((2, 8), dtype))
    assert ("rootOfExp" in body or "roughLog2" in body) == is_rough


def test_at_of_a_function_fetches_its_inputs_in_the_first_stage(once):
    def picked(x, mask, index: row.ByRow):
        return row.at(row.where(mask, row.log_softmax(x) + row.col, 7), index)

    x, mask, index = support.noise((5, 9)), np.arange(9) != 2, np.int64([0, 2, 8, 9, -1])
    want = support.log_softmax(x)[[0, 1, 2], [0, 2, 8]] + [0, 2, 8]
    support.assert_close(
        once(xl.row_operation(picked), x, mask, index), np.array([want[0], 7, want[2], 0, 0])
    )
    body = body_of(picked, x, mask, index)
    assert body.count("together(") == 1 and "atOf(row.in_x" in body and " at(" not in body


def test_nested_groups_are_in_the_body_once(once):
    @xl.row_operation
    def rounds(x):
        y = reduce(lambda y, _: row.sqrt(y) + row.in_groups(row.mean, y, 2), range(9), x)
        return y / row.max(abs(y))

    y = x = abs(support.noise((2, 1000), np.float64))
    for _ in range(9):
        y = np.sqrt(y) + y.reshape(2, -1, 2).mean(2).repeat(2, 1)
    for schedule in list(support.ladder(once))[:3]:
        support.assert_close(once(rounds, x, schedule=schedule), y / abs(y).max(1, keepdims=True))


def test_a_value_that_every_round_uses_twice_is_in_the_body_once(once):
    x = support.noise((2, 9), np.float64)
    got = once(xl.row_operation(lambda x: reduce(lambda y, _: y + row.softmax(y), range(14), x)), x)
    support.assert_close(got, reduce(lambda y, _: y + support.softmax(y), range(14), x))
