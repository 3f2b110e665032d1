"""Seeded chi-square tests of the draws, against float64. A GPU makes far more draws than the host."""

import numpy as np
import pytest
import xorlane
from distributions import distribution
from rows import COLS, FILTERS, KINDS, LIMIT, as_columns, by_row, deviation, history, row_of, schedules


def draws(on, row, count, **options):
    return on(xorlane.sample, np.broadcast_to(row, (count, len(row))), seed=5, **options)


def assert_follows(on, row, settings, count, **options):
    tokens = draws(on, row, count * len(settings), **by_row(settings.values(), count), **options)
    for name, own in zip(settings, tokens.reshape(-1, count), strict=True):
        given = {key: value for key, value in options.items() if key != "schedule"}
        assert deviation(own, distribution(row[None], **settings[name], **given)[0]) < LIMIT, name


@pytest.mark.parametrize("kind", KINDS)
def test_each_filter(once, kind):
    assert_follows(once, row_of(kind), FILTERS, 500_000 if once.is_gpu else 500)


@pytest.mark.parametrize("kind", KINDS)
def test_joint_filters(once, kind):
    settings = {name: each for name, each in FILTERS.items() if " and " in name or name == "all"}
    assert_follows(once, row_of(kind), settings, 500_000 if once.is_gpu else 300, joint=True)


def test_masks_and_penalties(once):
    settings = {name: FILTERS[name] for name in ("none", "all")}
    assert_follows(once, row_of("flat"), settings, 500_000 if once.is_gpu else 1000, **history((1, COLS)))


@pytest.mark.parametrize("kind", KINDS)
def test_a_real_vocabulary_under_each_schedule(gpu, kind):
    """On the host, test_seeds.py shows that each schedule gives the very tokens that are tested here."""
    for schedule in schedules(gpu).values():
        assert_follows(gpu, row_of(kind, 32000), FILTERS, 4000, schedule=schedule)


def test_rare_tokens_are_drawn_as_often_as_they_should_be(once):
    """On a GPU, each rare token has too little probability to change a float32 sum."""
    cols, gap, count = (1 << 17, 18, 2_000_000) if once.is_gpu else (COLS, 10, 6000)
    row = np.where(np.arange(cols) == 3, gap, 0).astype(np.float32)
    tokens = draws(once, row, count)
    rare, expected = tokens[tokens != 3], count * (1 - distribution(row[None])[0, 3])
    assert abs(len(rare) - expected) < LIMIT * expected**0.5
    assert deviation(rare, (np.arange(cols) != 3) / (cols - 1)) < LIMIT


@pytest.mark.parametrize("bias", ["temperature", "one token", "top-p"])
def test_the_test_finds_a_bias_of_a_few_percent(once, bias):
    """The host makes fewer draws, so it is given a greater bias to find."""
    part, count = (0.02, 500_000) if once.is_gpu else (0.15, 10_000)
    row, given = row_of("peaked", 16), {"top_p": 0.97}
    right = distribution(row[None], **given)[0]
    assert deviation(draws(once, row, count, **given), right) < LIMIT
    if bias == "one token":
        row[row.argmax()] += np.log1p(2 * part)
    given |= {"temperature": {"temperature": 1 - part}, "top-p": {"top_p": 0.97 - part}, "one token": {}}[
        bias
    ]
    assert deviation(draws(once, row, count, **given), right) > LIMIT


@pytest.mark.parametrize("proposal", ["near", "far", "certain"])
def test_verify_drafts_yields_the_targets_distribution(once, proposal):
    count, cols = (500_000 if once.is_gpu else 1500), 200
    logits = np.stack([row_of(kind, cols) for kind in ("peaked", "tied", "flat")])
    settings = {"top_p": 0.9013, "temperature": 1.2}
    target = distribution(logits, **settings)
    # The drafts are drawn with the same seeds and positions, as an engine might.
    drafter = logits[:2] + (0.3 if proposal == "near" else 1) * np.random.default_rng(1).standard_normal(
        (2, cols), "f4"
    )
    seeds = np.arange(count)
    drafts = once(
        xorlane.sample,
        np.broadcast_to(drafter, (count, 2, cols)),
        seed=seeds[:, None],
        position=np.arange(2)[None],
    )
    probs = (
        None
        if proposal == "certain"
        else np.broadcast_to(np.float32(distribution(drafter)), (count, 2, cols))
    )
    tokens, accepted = once(
        xorlane.verify_drafts,
        np.broadcast_to(logits, (count, 3, cols)),
        drafts,
        probs,
        seed=seeds,
        **settings,
    )
    for step in range(3):
        assert ((tokens[:, step] >= 0) == (accepted >= step)).all()
        assert deviation(tokens[accepted >= step, step], target[step]) < LIMIT
    np.testing.assert_array_equal(
        tokens[:, :2][accepted[:, None] > [0, 1]], drafts[accepted[:, None] > [0, 1]]
    )
    if probs is not None:
        rate = np.minimum(target[0], probs[0, 0]).sum()
        assert abs((accepted > 0).mean() - rate) < LIMIT * 0.5 / count**0.5


def test_sampling_probs_is_the_distribution(on):
    for kind in KINDS:
        logits = np.stack([row_of(kind, 1100, seed) for seed in range(len(FILTERS))])
        settings = by_row(FILTERS.values())
        want = distribution(logits, **as_columns(settings))
        for name, schedule in schedules(on).items():
            got = on(xorlane.sampling_probs, logits, **settings, schedule=schedule)
            np.testing.assert_allclose(got, want, rtol=2e-5, err_msg=f"{kind}, {name}")
