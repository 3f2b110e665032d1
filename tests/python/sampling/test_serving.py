"""The sampler as an engine calls it: by slot, with a bias, with log-probabilities and on ragged steps."""

import numpy as np
import pytest
import xorlane
from backends import BF16
from distributions import distribution, filtered_logs, pack, with_drafts
from rows import COLS, FILTERS, KINDS, LIMIT, as_columns, by_row, deviation, history, row_of, schedules
from support import log_softmax

SLOTS = 80
LAST_FILTERS = [
    {"min_p": 0.11, "top_p": 0.6013},
    {"min_p": 0.3, "top_k": 3, "top_p": 0.7013},
    {"min_p": 0.3, "top_k": 41, "top_p": 0.8013},
    {"min_p": 0.2, "top_k": 301, "top_p": 0.7013},
    {"min_p": 1e-4, "top_k": 301, "top_p": 0.7013},
]
SETTINGS = [*FILTERS.values(), *LAST_FILTERS, {"temperature": 0}]


@pytest.fixture(params=["a block", "slices", "a cluster"])
def schedule(request, on):
    """A GPU with no clusters gets the automatic schedule in their place."""
    return schedules(on).get(request.param)


def bias_of(rows, cols, count=40):
    """It has padding, tokens past the row, tokens that are listed twice, and bans."""
    random = np.random.default_rng(1)
    tokens = random.integers(-cols // 10, cols + 9, (rows, count)).clip(-1).astype(np.int32)
    tokens[:, 1::8] = tokens[:, ::8]
    values = np.where(random.random(tokens.shape) < 0.2, -np.inf, random.integers(-16, 32, tokens.shape) / 8)
    return {"bias_tokens": tokens, "bias_values": np.float32(values)}


def tables_of(cols):
    """An engine's tables. A third of the requests have penalties."""
    slots = np.arange(SLOTS)
    tables = (
        by_row([SETTINGS[slot % len(SETTINGS)] for slot in slots])
        | history((SLOTS, cols))
        | bias_of(SLOTS, cols)
    )
    del tables["allowed"]
    for name, off in (("repetition_penalty", 1), ("frequency_penalty", 0), ("presence_penalty", 0)):
        tables[name] = np.float32(np.where(slots % 3 == 0, tables[name], off))
    return tables | {"seed": slots * 977, "position": slots}


def at(tables, slots):
    return {name: x[slots] for name, x in tables.items()}


def batch_of(rows, cols):
    logits = np.stack([row_of(KINDS[row % 3], cols, row) for row in range(rows)])
    return logits, np.random.default_rng(2).permutation(SLOTS)[:rows]


def test_chi_square_of_each_option(once):
    """One call has them all, as an engine's would. Each slot has a stream of draws."""
    count, row = 500_000 if once.is_gpu else 300, 4 * row_of("flat")
    tables = at(tables_of(COLS), [0, 4, 11, 12, 13, 14])
    del tables["seed"]
    options, slots = {"softcap": 3, "min_p_last": True}, np.repeat(np.arange(6), count)
    logits = np.broadcast_to(row, (len(slots), COLS))
    tokens = once(xorlane.sample, logits, slots=slots, seed=5, **tables, **options)
    want = distribution(logits[:6], **as_columns(tables), **options)
    assert max(map(deviation, tokens.reshape(6, count), want)) < LIMIT


@pytest.mark.parametrize("cols", [COLS, 12_000])
def test_min_p_last_is_the_distribution(once, cols):
    """The longer row has enough chunks for the short cut of a small top-k."""
    logits = np.stack([row_of(kind, cols) for kind in KINDS for _ in LAST_FILTERS])
    settings = by_row(LAST_FILTERS * len(KINDS))
    want = distribution(logits, min_p_last=True, **as_columns(settings))
    np.testing.assert_allclose(
        once(xorlane.sampling_probs, logits, min_p_last=True, **settings), want, rtol=2e-5
    )
    assert ((want > 0) != (distribution(logits, **as_columns(settings)) > 0)).any(1).sum() >= 6


def test_slots_give_the_tokens_of_gathered_settings_under_any_schedule(on, schedule):
    cols = 50_001 if on.is_gpu else 2101
    (logits, slots), tables = batch_of(34, cols), tables_of(cols)
    logits, options = logits.astype(BF16), {"softcap": 30, "min_p_last": True}
    want = on(xorlane.sample, logits, **at(tables, slots), **options)
    assert (
        np.take_along_axis(distribution(logits, **as_columns(at(tables, slots)), **options), want[:, None], 1)
        > 0
    ).all()
    for rows in (slice(None), slice(7, 8)):
        got = on(xorlane.sample, logits[rows], slots=slots[rows], **tables, **options, schedule=schedule)
        np.testing.assert_array_equal(got, want[rows])


def test_a_kernel_for_any_length_reaches_slots_past_the_batch(once):
    logits, settings = np.float32([[1, 3, 2]] * 2), {"temperature": np.zeros(9, "f4")}
    bias = {"bias_tokens": np.arange(18).reshape(9, 2)[:, :1] % 3, "bias_values": np.float32([9])}
    any_length = xorlane.Schedule(fit=xorlane.Fit.any_length)
    for slots in ([7, 3], [7]):
        got = once(
            xorlane.sample,
            logits[: len(slots)],
            slots=np.int32(slots),
            **settings,
            **bias,
            schedule=any_length,
        )
        assert got.tolist() == [2, 0][: len(slots)]


def test_a_row_with_no_slot_is_not_valid_and_a_ban_beats_infinity(once):
    logits = np.float32([[-np.inf, 1, 2, 3]] * 3 + [[np.inf, np.nan, 1, 0]])
    bias = {"bias_tokens": np.int32([[1, 0], [0, 1]]), "bias_values": np.full((2, 2), -np.inf, "f4")}
    got = once(xorlane.checked_sample, logits, slots=np.int64([-1, 2, 2**40, 1]), temperature=0, **bias)
    assert (got[0].tolist(), got[1].tolist()) == ([1, 1, 1, 2], [False, False, False, True])


def assert_scores(got, logs, x):
    """`logs` are the true log-probabilities, and `x` the logits that rank the tokens."""
    tokens, logprobs, ranks, top_logprobs, top_tokens, valid = got
    x = np.where(logs > -np.inf, x, -np.inf)
    order = np.argsort(-x, 1, stable=True)[:, : top_tokens.shape[1]]
    best = np.take_along_axis(logs, order, 1)
    np.testing.assert_array_equal(top_tokens, np.where(best > -np.inf, order, -1))
    np.testing.assert_allclose(top_logprobs, best, rtol=2e-5, atol=1e-5)
    np.testing.assert_allclose(logprobs, logs[np.arange(len(x)), tokens], rtol=2e-5, atol=1e-5)
    np.testing.assert_array_equal(ranks, (x >= x[np.arange(len(x)), tokens, None]).sum(1))
    assert valid.all()


@pytest.mark.parametrize("filtered", [False, True])
def test_logprobs_come_with_the_same_token_and_the_same_bits_under_any_schedule(on, schedule, filtered):
    cols = 50_001 if on.is_gpu else 4400
    logits = np.stack([row_of(KINDS[row % 5], cols, row) for row in range(len(SETTINGS))])
    settings = by_row(SETTINGS) | {"seed": np.arange(len(logits)), "min_p_last": True}
    allowed = pack(np.random.default_rng(0).random(logits.shape) < 0.8)
    first, other = (
        on(
            xorlane.sample_with_logprobs,
            logits,
            20,
            filtered=filtered,
            allowed=allowed,
            **settings,
            schedule=each,
        )
        for each in (None, schedule)
    )
    np.testing.assert_array_equal(first[0], on(xorlane.sample, logits, allowed=allowed, **settings))
    logs = filtered_logs(logits, allowed=allowed, **as_columns(settings)) if filtered else log_softmax(logits)
    assert_scores(first, logs, logits)
    np.testing.assert_equal(tuple(other), tuple(first))


@pytest.mark.parametrize("top_k", [0, 1, 5, 20, 50])
def test_the_best_tokens_do_not_depend_on_how_many_the_draw_sorted(on, top_k):
    logits = np.stack([row_of(kind, 4400) for kind in KINDS])
    got = on(xorlane.sample_with_logprobs, logits, 20, top_k=top_k, temperature=0.7, seed=1)
    assert_scores(got, log_softmax(logits), logits)


def test_any_number_of_best_tokens_shares_a_kernel_and_survives_ties(once):
    logits = np.stack([row_of(kind, 43_000) for kind in KINDS] + [np.arange(43_000, dtype="f4") / 999])
    for top_n in (2, 256):
        assert_scores(once(xorlane.sample_with_logprobs, logits, top_n, seed=1), log_softmax(logits), logits)
    with xorlane.record_plans() as plans:
        xorlane.warm_up(
            [
                lambda n=n: xorlane.sample_with_logprobs(xorlane.Placeholder(logits.shape, "f32"), n, seed=1)
                for n in (2, 256)
            ]
        )
    assert plans[0].source() == plans[1].source()


def test_raw_logits_with_no_softmax_have_nan_logprobs(once):
    logits = np.float32([[np.nan, 1, 2], [np.inf, 1, 2], [-np.inf, 1, -np.inf]])
    got = once(xorlane.sample_with_logprobs, logits, 4, allowed=np.int32([6]), temperature=0)
    want = [2, 2, 1], [np.nan, np.nan, 0], [0, 0, 1], [[np.nan] * 4] * 2 + [[0] + [-np.inf] * 3]
    np.testing.assert_equal(
        [x.tolist() for x in got], [*want, [[-1] * 4] * 2 + [[1, -1, -1, -1]], [True] * 3]
    )


def test_ragged_steps_give_the_tokens_of_plain_decoding(on, schedule):
    """Most drafts are the tokens that decoding gives, so their penalties decide the later tokens."""
    cols, steps = 1101, np.int32([4, 1, 0, 3, 4, 2, 4, 4] * 2)
    (logits, slots), tables = batch_of(len(steps), cols), tables_of(cols)
    tables["frequency_penalty"][:] = 30
    own, want = at(tables, slots), []
    for step in range(4):
        want.append(on(xorlane.sample, logits, **own | {"position": own["position"] + step}))
        own["counts"][np.arange(len(steps)), want[-1]] += 1
    want = np.stack(want, 1)
    drafts = want[:, :3] + ([[0, 0, 0]] * 12 + [[0, 1, 0]] * 4)
    accepted = np.minimum(steps - 1, [3] * 12 + [1] * 4)
    ragged, segments = np.repeat(logits, steps, 0), np.pad(steps.cumsum(), (1, 0))
    got = on(
        xorlane.checked_verify_drafts,
        ragged,
        drafts,
        segments=segments,
        slots=slots,
        **tables,
        schedule=schedule,
    )
    expected = np.where(np.arange(4) <= accepted[:, None], want, -1), accepted.clip(0), steps > 0
    np.testing.assert_equal(tuple(got), expected)


def test_offsets_outside_the_logits_and_steps_with_no_distribution(once):
    logits = np.float32([[0, 9], [np.nan, 0], [9, 0], [0, 9], [9, 0]])
    segments = np.int64([-7, 2, 2**40, 3, 2])
    got = once(
        xorlane.checked_verify_drafts,
        logits,
        np.int32([[1], [0], [0], [0]]),
        segments=segments,
        temperature=0,
    )
    assert [x.tolist() for x in got] == [
        [[1, 0], [0, 1], [-1, -1], [-1, -1]],
        [1, 1, 0, 0],
        [False, True, False, False],
    ]


def test_draft_logits_yield_the_targets_distribution_with_the_drafts_counted(once):
    count, cols = (500_000 if once.is_gpu else 1000), 200
    logits = np.stack([row_of("peaked", cols)] * 2)
    drafter = logits[:1] + 0.7 * np.random.default_rng(1).standard_normal((1, cols), "f4") + 50
    seeds, counts = np.arange(count), np.zeros((1, cols), np.int32)
    drafts = once(xorlane.sample, np.broadcast_to(drafter, (count, cols)), seed=seeds)[:, None]
    settings = {"top_p": 0.9013, "presence_penalty": 2.0}
    tokens, accepted = once(
        xorlane.verify_drafts,
        np.tile(logits, (count, 1)),
        drafts,
        draft_logits=np.broadcast_to(drafter, (count, 1, cols)),
        segments=2 * np.arange(count + 1),
        counts=counts,
        seed=seeds,
        **settings,
    )
    best = logits[0].argmax()
    target = distribution(logits, counts=with_drafts(counts[None], np.array([[best]]), cols)[0], **settings)
    assert deviation(tokens[:, 0], target[0]) < LIMIT
    assert deviation(tokens[(accepted == 1) & (tokens[:, 0] == best), 1], target[1]) < LIMIT
    assert (
        abs(accepted.mean() - np.minimum(target[0], distribution(drafter)).sum()) < LIMIT * 0.5 / count**0.5
    )


def test_draft_logits_give_the_tokens_of_their_probabilities_under_any_schedule(on, schedule):
    logits = batch_of(36, 2101)[0].reshape(12, 3, -1).astype(BF16)
    drafter = np.float32(logits[:, :2]) + np.random.default_rng(1).standard_normal((12, 2, 2101), "f4")
    drafter[0, 0, 5], drafter[1, 0] = np.nan, -np.inf
    with np.errstate(invalid="ignore"):
        probs = np.float32(np.exp(log_softmax(drafter)))
    given = (logits, np.nan_to_num(drafter).argmax(2))
    settings = by_row(SETTINGS[:12]) | {"seed": np.arange(12)}
    want = on(xorlane.verify_drafts, *given, probs, **settings)
    assert len(set(want[1])) > 1
    got = on(xorlane.verify_drafts, *given, draft_logits=drafter, **settings, schedule=schedule)
    np.testing.assert_equal(tuple(got), tuple(want))


def zeros(*shape, dtype="int32"):
    return np.zeros(shape, dtype)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bias_tokens": zeros(2, 3)}, "`bias_tokens` needs `bias_values`"),
        ({"bias_tokens": zeros(2, 3), "bias_values": zeros(2, 4, dtype="f4")}, "has 4 items .* has 3"),
        ({"bias_tokens": zeros(1025), "bias_values": zeros(1025, dtype="f4")}, "the most is 1024"),
        ({"slots": zeros(2), "top_k": zeros(7), "counts": zeros(8, 5)}, "`counts` has 8 and `top_k` has 7"),
        ({"slots": zeros(2), "top_k": zeros(0)}, "`top_k` has no slots"),
        ({"slots": zeros(3)}, r"`slots` has shape \[3\]"),
        ({"slots": zeros(5), "axis": 0}, "along the last axis"),
        ({"softcap": 1e-50}, "`softcap` must be 0, or"),
        ({"top_n": 257}, "`top_n` is 257"),
        ({"segments": zeros(3), "draft_tokens": zeros(1, 2)}, "need 2 offsets"),
        ({"segments": zeros(2), "draft_tokens": zeros(2)}, "requests x n"),
        ({"segments": zeros(2), "draft_tokens": zeros(1, 2), "allowed": zeros(3, 1)}, "each of the 2 steps"),
        (
            {"segments": zeros(2), "draft_tokens": zeros(1, 2), "counts": zeros(1, 3, 5)},
            "one row for each request",
        ),
        (
            {
                "draft_tokens": zeros(1),
                **dict.fromkeys(("draft_probs", "draft_logits"), zeros(1, 5, dtype="f4")),
            },
            "not both",
        ),
    ],
)
def test_mistakes_are_named(options, message):
    function = xorlane.verify_drafts if "draft_tokens" in options else xorlane.sample_with_logprobs
    with pytest.raises(xorlane.ArgumentError, match=message):
        function(zeros(2, 5, dtype="f4"), **options)
