"""Small rows with known answers, rows at the edges, and refusals."""

import numpy as np
import pytest
import xorlane
from distributions import distribution, pack
from rows import history, row_of

INF = np.inf


@pytest.mark.parametrize(
    ("probs", "settings", "want"),
    [
        ([0.5, 0.3, 0.2], {"top_p": 0.7}, [0.625, 0.375, 0]),
        ([0.4, 0.3, 0.2, 0.1], {"top_p": 0.5, "top_k": 2}, [1, 0, 0, 0]),
        ([0.4, 0.3, 0.2, 0.1], {"top_p": 0.5, "top_k": 2, "joint": True}, [4 / 7, 3 / 7, 0, 0]),
        ([0.5, 0.25, 0.25], {"top_p": 0.6}, [2 / 3, 1 / 3, 0]),
        ([0.5, 0.25, 0.25], {"min_p": 0.5}, [0.5, 0.25, 0.25]),
        ([0.25] * 4, {"top_k": 2}, [0.5, 0.5, 0, 0]),
        ([0.25] * 4, {"top_p": 0.5}, [0.5, 0.5, 0, 0]),
        ([0.1] * 10, {"top_p": 0.1}, [1] + [0] * 9),
        ([0.6, 0.3, 0.1], {"min_p": 0.4, "temperature": 2}, [0.47273, 0.33427, 0.19299]),
        ([0.2, 0.4, 0.4], {"temperature": 0}, [0, 1, 0]),
        ([0.2, 0.4, 0.4], {"temperature": 1e-45}, [0, 0.5, 0.5]),
        ([0.2, 0.4, 0.4], {"top_p": 0}, [0, 1, 0]),
        ([0.2, 0.4, 0.4], {"top_p": 1e-30}, [0, 1, 0]),
        ([0.2, 0.4, 0.4], {"min_p": 1}, [0, 0.5, 0.5]),
        ([0.2, 0.4, 0.4], {"top_k": 2**40}, [0.2, 0.4, 0.4]),
        ([0.2, 0.4, 0.4], {"top_k": -1}, [0.2, 0.4, 0.4]),
        ([0, 0.5, 0.5, 0], {"top_k": 3}, [0, 0.5, 0.5, 0]),
    ],
)
def test_known_distributions(once, probs, settings, want):
    with np.errstate(divide="ignore"):
        logits = np.log(np.float32([probs + [0] * (10 - len(probs))]))
    got = once(xorlane.sampling_probs, logits, **settings)[0]
    np.testing.assert_allclose(got, np.pad(want, (0, 10 - len(want))), rtol=1e-4)
    tokens = once(xorlane.sample, np.repeat(logits, 64, 0), seed=1, **settings)
    assert set(tokens) == set(np.flatnonzero(want))


def test_rows_without_a_usable_token(on):
    logits = np.zeros((9, 1000), np.float32)
    logits[0], logits[1:3], logits[2, 3], logits[3, 999], logits[4, [5, 800]] = (
        np.nan,
        -INF,
        -1e38,
        np.nan,
        INF,
    )
    logits[5:, 7] = 99
    options = {
        "temperature": np.float32([1] * 5 + [-1, np.nan, 1, INF]),
        "lengths": np.int32([1000] * 7 + [0, 1]),
        "top_p": 0.9,
    }
    tokens, valid = on(xorlane.checked_sample, logits, **options)
    assert tokens.tolist() == [0, 0, 3, 0, 5, 0, 0, 0, 0]
    assert valid.tolist() == [False, False, True, False, True, False, False, False, True]
    np.testing.assert_array_equal(on(xorlane.sampling_probs, logits, **options), np.eye(1000)[tokens])


@pytest.mark.parametrize("probs", [None, np.full((1, 2, 4), 0.25, np.float32)])
def test_a_step_without_a_usable_token_refuses_its_draft(once, probs):
    logits = np.float32([[[9, -INF, -INF, -INF], [-INF] * 4, [0] * 4]])
    tokens, accepted = once(xorlane.verify_drafts, logits, np.int32([[0, 0]]), probs)
    assert (tokens.tolist(), accepted.tolist()) == ([[0, 0, -1]], [1])


def test_a_row_without_a_usable_token_gives_one_that_its_masks_permit(on):
    logits, allowed = np.zeros((7, 9000), np.float32), np.zeros((7, 9000), bool)
    allowed[:5, [700, 4200, 8999]], allowed[5, 8999] = True, True
    logits[0, 4200] = np.nan
    logits[1, [700, 8999]] = -INF, np.nan
    logits[2:4] = -INF
    allowed[3, 700] = False
    options = {
        "allowed": pack(allowed),
        "temperature": np.float32([1, 1, 1, 1, -1, 1, 1]),
        "lengths": np.int32([9000] * 5 + [8999, 9000]),
    }
    tokens, valid = on(xorlane.checked_sample, logits, **options)
    assert tokens.tolist() == [700, 4200, 700, 4200, 700, 0, 0] and not valid.any()
    np.testing.assert_array_equal(
        on(xorlane.sampling_probs, logits, **options), np.arange(9000) == tokens[:, None]
    )


def test_a_step_without_a_usable_token_gives_an_allowed_one(once):
    logits, allowed = np.float32([[[9, np.nan, 1], [0, 0, 0]]]), np.int32([[[0b110], [0b111]]])
    tokens, accepted = once(xorlane.verify_drafts, logits, np.int32([[1]]), allowed=allowed)
    assert (tokens.tolist(), accepted.tolist()) == ([[1, -1]], [0])


def test_a_draft_with_an_impossible_probability_is_rejected(once):
    probs = np.float32([[np.nan] * 2, [0, 0], [0, 1], [-0.7, -0.7], [INF, 0], [7, 9]])[:, None]
    drafts = np.zeros((6, 1), np.int32)
    tokens, accepted = once(xorlane.verify_drafts, np.float32([[[-20, 0], [0, 0]]] * 6), drafts, probs)
    assert (tokens.tolist(), accepted.tolist()) == ([[1, -1]] * 6, [0] * 6)
    logits = np.log(np.float32([[[0.8, 0.2], [1, 1]]] * 600))
    tokens, accepted = once(
        xorlane.verify_drafts, logits, drafts.repeat(100, 0), probs.repeat(100, 0), seed=1
    )
    assert not accepted.any() and tokens[:, 0].mean() == pytest.approx(0.2, abs=0.05)


def test_a_mask_hides_a_nan(once):
    logits, allowed = np.float32([[np.nan, 1, 2]]), pack(np.array([[False, True, False]]))
    assert once(xorlane.sample, logits, allowed=allowed).tolist() == [1]


def test_penalties(on):
    logits, options = np.stack([row_of("flat", 301), row_of("tied", 301)]), history((2, 301))
    np.testing.assert_allclose(
        on(xorlane.sampling_probs, logits, **options), distribution(logits, **options), 2e-5
    )
    tie = on(xorlane.sample, np.float32([3, 2, 3]), seen=np.int32([5]), repetition_penalty=1.5, temperature=0)
    assert tie == 0


def test_counts_of_64_bits_give_the_same_bits(once):
    """They have layouts of their own."""
    logits = np.stack([row_of("flat", 3001), row_of("tied", 3001)]).astype(np.float16)
    counts = np.random.default_rng(0).integers(3, size=logits.shape)
    wide, narrow = (
        once(xorlane.sampling_probs, logits, counts=each, frequency_penalty=0.7, top_p=0.6)
        for each in (counts, counts.astype(np.int32))
    )
    np.testing.assert_array_equal(wide, narrow)


def test_a_top_k_among_more_ties_than_a_list_holds(on):
    logits = np.zeros((2, 5000), np.float32)
    logits[1, 128:] = -1e-3
    logits[1, 4000:] = 1e-3
    settings = {"top_k": np.int32([200, 30])}
    want = distribution(logits, top_k=settings["top_k"][:, None])
    np.testing.assert_allclose(on(xorlane.sampling_probs, logits, **settings), want, 2e-5)


def test_a_token_exactly_at_the_limit_of_top_p(once):
    """The chunks' rounded sums cannot decide such a token, so the tokens' own weights must."""
    logits = np.zeros((3000, 130), np.float32)
    assert set(once(xorlane.sample, logits, top_p=0.5, seed=1)) == set(range(65))
    assert set(once(xorlane.sample, logits, top_p=0.50001, seed=1)) == set(range(66))


def test_a_row_too_long_for_shared_memory(once):
    logits = row_of("peaked", 600_000)[None]
    got = once(xorlane.sampling_probs, logits, top_p=0.8, temperature=0.7)
    assert "slices 1\n" not in once.plan
    np.testing.assert_allclose(got, distribution(logits, top_p=0.8, temperature=0.7), 2e-5)


X = np.zeros((2, 3, 40), np.float32)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperature": -1}, "`temperature` must be finite and not negative"),
        ({"top_p": 90}, "`top_p` must be from 0 to 1; not 90"),
        ({"min_p": np.nan}, "`min_p` must be finite"),
        ({"top_k": 0.9}, "`top_k` must be an integer"),
        ({"top_k": np.ones((2, 3), "f4")}, "`top_k` has type f32, but must have an integer type"),
        ({"position": -(2**63) - 1}, "`position` must be an integer of up to 64 bits"),
        ({"allowed": np.ones((2, 3, 1), "i4")}, r"`allowed`.* must have shape \[2, 3, 2\]"),
        ({"counts": np.ones((2, 3, 1), "i4")}, r"`counts`.* must have shape \[2, 3, 40\]"),
        ({"seed": 2**64}, "`seed` must be an integer of up to 64 bits"),
        ({"repetition_penalty": 1.1}, "`repetition_penalty` needs `counts` or `seen`"),
        ({"presence_penalty": X[..., 0], "seen": pack(X > 0)}, "`presence_penalty` needs `counts`$"),
        ({"allowed": X > 0}, "`allowed` has type boolean"),
        ({"allowed": X.astype("i4")}, r"`allowed` has shape \[2, 3, 40\].*\[2, 3, 2\]"),
        ({"allowed": np.ones(2, "i8")}, "words of 32 bits"),
        ({"schedule": xorlane.Schedule(layout=xorlane.identity_1d(32, "lane", "col"))}, "run of 128 tokens"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(xorlane.ArgumentError, match=message):
        xorlane.sample(X, **options)


def test_refusals_of_shapes():
    drafts = np.zeros((2, 2), np.int32)
    for call, message in [
        (lambda: xorlane.sample(X[..., :0]), "an empty axis"),
        (
            lambda: xorlane.verify_drafts(X, X[..., 0].astype("i4")),
            r"`draft_tokens` has shape \[2, 3\].*\[2, 2\]",
        ),
        (lambda: xorlane.verify_drafts(X, drafts[:, :1]), r"`draft_tokens`.* must have shape \[2, 2\]"),
        (lambda: xorlane.verify_drafts(X, drafts, X), r"`draft_probs`.* must have shape \[2, 2, 40\]"),
        (lambda: xorlane.verify_drafts(X, drafts, top_p=X[0, :, 0]), r"`top_p`.* must broadcast to \[2\]"),
        (lambda: xorlane.verify_drafts(X[0, 0], drafts), "a dim of steps"),
    ]:
        with pytest.raises(xorlane.ArgumentError, match=message):
            call()
