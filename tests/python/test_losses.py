"""Inputs of the kinds that have broken other libraries' losses."""

import math

import numpy as np
import pytest
import xorlane
from backends import BF16
from support import assert_close, assert_same_bits, ladder, log_softmax, noise

INF = math.inf


def test_an_ignored_row_gives_exact_zeros_whatever_it_holds(once):
    logits = np.float32([[0, math.log(3)], [-INF, -INF], [math.nan, INF]])
    for options in ({}, {"label_smoothing": 0.1, "z_loss": 0.1, "softcap": 3, "scale": -1}):
        losses, gradient = once(xorlane.cross_entropy_grad, logits, np.int64([1, -100, -100]), **options)
        assert losses[1:].tolist() == [0, 0] and gradient[1:].tolist() == [[0, 0], [0, 0]]
        if not options:
            np.testing.assert_allclose([losses[0], *gradient[0]], [0.287682, 0.25, -0.25], rtol=1e-6)


def test_a_masked_logit_counts_only_under_smoothing(once):
    logits, targets = np.float32([[0, 0, -INF]]), np.int32([0])
    for smoothing, want in ((0, [0.693147, -0.5, 0.5, 0]), (0.1, [INF, -0.433333, 0.466667, -0.033333])):
        losses, gradient = once(xorlane.cross_entropy_grad, logits, targets, label_smoothing=smoothing)
        np.testing.assert_allclose([*losses, *gradient[0]], want, atol=1e-6)


@pytest.mark.parametrize("margin", [8, 30])
def test_a_confident_targets_gradient_does_not_cancel(once, margin):
    losses, gradient = once(xorlane.cross_entropy_grad, np.array([[margin, 0, 0, 0]], BF16), np.int64([0]))
    rest = 3 * math.exp(-margin)
    assert_close(gradient[0], np.array([-1, 1 / 3, 1 / 3, 1 / 3]) * rest / (1 + rest))
    assert losses[0] == pytest.approx(math.log1p(rest), rel=1e-5)


def test_a_target_out_of_range_gives_nan(once):
    logits, targets = np.zeros((4, 3), np.float32), np.int64([3, -1, 2**32, 2])
    losses, gradient = once(xorlane.cross_entropy_grad, logits, targets, lengths=np.int32([3, 3, 3, 2]))
    assert np.isnan(losses).all() and np.isnan(gradient[:, :2]).all()
    logprobs, _, _, rank = once(xorlane.token_logprobs, logits, targets, rank=True)
    assert np.isnan(logprobs[:3]).all() and rank.tolist() == [0, 0, 0, 3]


def test_the_entropy_does_not_cancel(once):
    logits = np.float32([[1e10, 1e10, -INF], [1e4 + 20, 1e4, -INF], [-INF, 7, -INF]])
    entropy = once(xorlane.token_logprobs, logits, np.int32([0, 0, 1]), entropy=True)[2]
    np.testing.assert_allclose(entropy, [math.log(2), 21 * math.exp(-20), 0], rtol=1e-5)


@pytest.mark.parametrize("softcap", [30, 1e6])
def test_a_softcap_of_any_size(once, softcap):
    logits, targets = noise((3, 300), BF16), np.int64([0, 1, 2])
    want = -log_softmax(softcap * np.tanh(logits.astype(float) / softcap))[targets, targets]
    np.testing.assert_allclose(once(xorlane.cross_entropy, logits, targets, softcap=softcap), want, atol=2e-5)


def test_in_place_on_every_rung(on):
    logits, targets = noise((3, 1031), BF16), np.int32([1030, -100, 0])
    logs = log_softmax(logits.astype(float))
    want = (np.exp(logs) - (np.arange(1031) == targets[:, None])) * (targets >= 0)[:, None]
    for schedule in ladder(on):
        own = logits.copy()
        losses, _ = on(xorlane.cross_entropy_grad, own, targets, out=own, schedule=schedule)
        assert_close(own, want)
        assert_close(losses, np.array([-logs[0, 1030], 0, -logs[2, 0]]))


@pytest.mark.parametrize("cols", [7, 1000, 50257, 700_000])
def test_every_invariant_log_probability_has_the_same_bits(on, cols):
    if cols > 1000 and not (on.is_gpu or on.has_clusters == (cols == 50257)):
        pytest.skip("a cluster and a split, once each")
    logits, invariant = noise((2, cols), BF16), {"batch_invariant": True}
    logprobs, tokens, total = on(xorlane.topk_logprobs, logits, 3, dtype=np.float32, **invariant)
    for given in (logits, logits.astype(np.float32)):
        whole = on(xorlane.log_softmax, given, dtype=np.float32, **invariant)
        assert_same_bits(np.take_along_axis(whole, tokens, 1), logprobs)
    picked = on(xorlane.token_logprobs, logits, tokens, entropy=True, rank=True, **invariant)
    assert_same_bits(picked[0], logprobs)
    assert_same_bits(picked[1], total)
    assert_same_bits(-on(xorlane.cross_entropy, logits[1:], tokens[1:, 2], **invariant), logprobs[1:, 2])
    assert_same_bits(-on(xorlane.cross_entropy_grad, logits, tokens[:, 0], **invariant)[0], logprobs[:, 0])


def test_rows_past_2_to_the_31(gpu):
    torch = gpu.torch
    logits = torch.zeros((14136, 151936), dtype=torch.bfloat16, device="cuda")
    targets = torch.full((14136,), 151935, device="cuda")
    for losses in (
        xorlane.cross_entropy(logits, targets),
        xorlane.cross_entropy_grad(logits, targets, out=logits)[0],
    ):
        assert (losses - 11.931215).abs().max() < 2e-6
    assert logits[-1, -1] == -1 and logits[-1, 0] == logits[0, 0] > 0


def test_refusals():
    logits, targets = np.zeros((2, 3), np.float32), np.int64([0, 1])
    for function, given, options, message in [
        (xorlane.cross_entropy, targets, {"label_smoothing": 1.5}, "`label_smoothing` must be from 0 to 1"),
        (xorlane.cross_entropy, targets, {"softcap": -1}, "`softcap` must be finite and not negative"),
        (xorlane.cross_entropy, logits[:, 0], {}, "`targets` has type f32, but must have i32 or i64"),
        (
            xorlane.token_logprobs,
            np.zeros((2, 257), int),
            {"rank": True},
            "up to 256 elements a row, not 257",
        ),
        (xorlane.token_logprobs, np.zeros((3, 2), int), {}, "`tokens` has shape"),
        (xorlane.token_logprobs, targets, {"out": (None, None, logits[:, 0], None)}, "no such result"),
    ]:
        with pytest.raises(xorlane.ArgumentError, match=message):
            function(logits, given, **options)


@pytest.mark.parametrize("offset", [1e6, -3e38])
def test_smoothing_does_not_cancel(once, offset):
    logits = (noise((2, 300)) + offset).astype(np.float32)
    logs = log_softmax(logits)
    losses = once(xorlane.cross_entropy, logits, np.int64([2, 2]), label_smoothing=0.1)
    assert_close(losses, -0.9 * logs[:, 2] - 0.1 * logs.mean(1))


def test_a_scale_of_0_gives_zeros_whatever_the_row_holds(once):
    logits = np.float32([[math.nan, 0, 0], [-INF, -INF, -INF]])
    assert not once(xorlane.cross_entropy_grad, logits, np.int64([1, 1]), scale=0, z_loss=1)[1].any()


def test_a_row_whose_gradients_are_all_0_gets_zeros_whatever_it_holds(once):
    logits = np.float32([[0, 1], [math.nan, math.nan], [INF, 0], [0, math.nan], [-INF, -INF]])
    tokens, zeros = np.zeros(5, np.int64), np.zeros(5, np.float32)
    gradient = once(
        xorlane.token_logprobs_backward, logits, tokens, np.float32([1, 0, 0, 0, 0]), zeros, zeros
    )
    np.testing.assert_allclose(gradient[0], [0.731059, -0.731059], rtol=1e-6)
    assert not gradient[1:].any()
