"""Values at the ends of their types' ranges, and the limits that they stand for."""

import functools

import numpy as np
import pytest
import support
import xorlane as xl
from backends import BF16


@pytest.mark.parametrize(
    ("dtype", "sizes"), [(np.float32, [1e19, 1e37, 1e-30]), (np.float64, [1e160, 1e-200])]
)
def test_a_norm_of_values_whose_squares_overflow_or_vanish(on, dtype, sizes):
    x = support.noise((len(sizes), 300), np.float64)
    centred = x - x.mean(1, keepdims=True)
    given = (x * np.c_[sizes] / 300).astype(dtype)
    for schedule in support.ladder(on):
        for function, rows in ((xl.rms_norm, x), (xl.layer_norm, centred)):
            want = rows / np.sqrt((rows**2).mean(1, keepdims=True))
            support.assert_close(on(function, given, eps=0, schedule=schedule), want, absolute=1e-6)


def test_one_huge_value_among_small_ones(once):
    support.assert_close(once(xl.rms_norm, np.float32([3e19, 4e19])), np.array([0.6, 0.8]) * 2**0.5)
    x = np.float32([2e19] + [0] * 99)
    support.assert_close(once(xl.var, x), np.array(3.96e36))
    support.assert_close(once(xl.rms_norm, x + np.float32(1e-30), eps=0), np.array([10.0] + [0] * 99))


def test_a_temperature_of_zero_gives_its_limit(once):
    x, zeros = np.float32([[0.5, 0.75, 0.25], [1, 3, 3]]), np.float32([0, -0.0])
    assert once(xl.softmax, x, temperature=zeros).tolist() == [[0, 1, 0], [0, 0.5, 0.5]]
    assert once(xl.log_softmax, x, temperature=zeros)[0].tolist() == [-np.inf, 0, -np.inf]
    logprobs, indices, _ = once(xl.topk_logprobs, x, 2, temperature=zeros)
    assert logprobs[0].tolist() == [0, -np.inf] and indices[0].tolist() == [1, 0]
    assert not once(
        xl.softmax_backward, np.float32([[0, 1]]), np.float32([[9, 2]]), temperature=zeros[:1]
    ).any()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_temperature_of_zero_with_a_finite_mask(once, dtype):
    least = np.finfo(dtype).min
    mask = np.array([[0, least, 0], [0, -1e4, 0], [0, -np.inf, 0], [0, -50, 0], [0, -1e4, 0]], dtype)
    x, temperature = np.float32([[1, 9, 2]] * 5), np.float32([0, 0, 0, 0, 1e-6])
    want = [[0, 0, 1]] * 3 + [[0, 1, 0]] * 2
    assert once(xl.softmax, x, temperature=temperature, mask=mask).tolist() == want
    assert np.exp(once(xl.log_softmax, x, temperature=temperature, mask=mask)).tolist() == want


@pytest.mark.parametrize("fit", [xl.Fit.exact, xl.Fit.any_length], ids=str)
def test_no_log_probabilities_still_have_a_logsumexp(once, fit):
    x = np.log(np.float32([[1, 2, 3], [4, 5, 6]]))
    logprobs, indices, total = once(
        xl.topk_logprobs, x, 0, lengths=np.int32([3, 2]), schedule=xl.Schedule(fit=fit)
    )
    assert logprobs.shape == indices.shape == (2, 0)
    np.testing.assert_allclose(np.exp(total), [6, 9], 1e-6)


def test_a_batch_invariant_call_has_one_kernel_for_any_gap_between_its_rows(once):
    sources = set()
    for length in range(2, 6):
        x = np.random.default_rng(length).standard_normal((2, length, 64), np.float32)[:, -1]
        with xl.record_plans() as plans:
            out = None, None, np.zeros((2, length), np.float32)[:, -1]
            logprobs, _, total = once(xl.topk_logprobs, x, 1, batch_invariant=True, out=out)
        np.testing.assert_allclose(total, np.log(np.exp(x).sum(1)), 1e-5)
        np.testing.assert_allclose(logprobs[:, 0], x.max(1) - np.log(np.exp(x).sum(1)), 1e-5)
        sources.add(plans[0].source())
    assert len(sources) == 1


def test_a_tiny_temperature_with_an_additive_mask(once):
    x = np.float32([10, 30, 20, 40])
    assert once(xl.softmax, x, temperature=1e-38, mask=np.float32([0, 0, 0, -np.inf])).tolist() == [
        0,
        1,
        0,
        0,
    ]


def test_a_logsumexp_of_16_bits_in_32(once):
    x = np.array([40, 37.5, 0, 0], BF16)
    assert once(xl.topk_logprobs, x, 1, dtype=np.float32)[2] == pytest.approx(40.0789, abs=1e-4)


@pytest.mark.parametrize(
    ("mapped", "want"), [("x > 0", 2), ("x & 1", 1), ("[&] { return max(x, 0) > 0; }()", 2)]
)
def test_a_map_sees_an_element_before_it_is_truncated(once, mapped, want):
    assert (
        once(xl.reduce, np.float32([0.5, 1.5]), map=mapped, combine="a + b", identity="0", dtype=np.int32)
        == want
    )


def test_a_boolean_result_is_true_or_false(once):
    assert once(xl.reduce, np.ones(256, bool), combine="a + b", identity="0").view(np.uint8) == 1


def test_an_integer_division_by_zero_ends_only_the_call():
    with pytest.raises(xl.DriverError, match="integer division by zero"):
        xl.reduce(np.zeros((2, 0), np.int32), combine="a + b", identity="0", finish="a / n")
    assert xl.reduce(np.int32([4, 2]), combine="a + b", identity="0", finish="a / n") == 3


@pytest.mark.parametrize(
    ("function", "name", "given", "readings"),
    [
        (xl.softmax, "lengths", np.int32([1, 4]), r"\[2, 1\] or \[1, 2\]"),
        (
            functools.partial(xl.topk_logprobs, k=1),
            "temperature",
            np.float32([1, 4]),
            r"\[2, 1\] or \[1, 2\]",
        ),
        (xl.sample, "seed", np.int64([1, 4]), r"\[2, 1\] or \[1, 2\]"),
        (xl.token_logprobs, "tokens", np.int64([0, 1]), r"\[2, 1\] or \[1, 2\]"),
        (xl.sample, "counts", np.ones((2, 32), np.int32), r"\[2, 1, 32\] or \[1, 2, 32\]"),
        (
            functools.partial(xl.verify_drafts, draft_tokens=np.int32([[0], [0]])),
            "allowed",
            np.int32([[1], [2]]),
            r"\[2, 1, 1\] or \[1, 2, 1\]",
        ),
    ],
)
def test_an_array_by_row_that_could_lie_two_ways_is_refused(function, name, given, readings):
    with pytest.raises(xl.ArgumentError, match=f"`{name}` has shape .* could mean {readings}"):
        function(np.zeros((2, 2, 32), np.float32), **{name: given})


def test_an_array_by_row_that_can_lie_only_one_way_is_taken():
    x, lengths = np.zeros((3, 2, 4), np.float32), np.int32([1, 4])
    assert xl.softmax(x, lengths=lengths)[:, :, 0].tolist() == [[1, 0.25]] * 3
    assert xl.softmax(x[:2], lengths=lengths[:, None])[:, :, 0].tolist() == [[1, 1], [0.25, 0.25]]
