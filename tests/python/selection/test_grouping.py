"""Padding rows in routing, and `group_by_expert`. The differential test has its float64 reference."""

import numpy as np
import pytest
import xorlane
from support import noise


def assert_groups(got, experts, count, block):
    """Checks the properties that the experts' matrix products rely on, which decide every element."""
    (slots, block_experts, (total,)), flat = got, experts.ravel()
    sizes = np.bincount(flat[(flat >= 0) & (flat < count)], minlength=count)
    blocks = -(-sizes // block)
    assert total == blocks.sum() * block and len(slots) == flat.size + count * (block - 1)
    np.testing.assert_array_equal(block_experts[: total // block], np.repeat(np.arange(count), blocks))
    assert (block_experts[total // block :] == -1).all() and (slots[total:] == flat.size).all()
    for expert, own in enumerate(np.split(slots[:total], blocks.cumsum()[:-1] * block)):
        assert own.tolist() == [*np.flatnonzero(flat == expert), *[flat.size] * (-sizes[expert] % block)]


@pytest.mark.never_sampled
@pytest.mark.parametrize(("tokens", "count", "block"), [(64, 256, 16), (1500, 700, 3), (9, 4096, 2)])
def test_groups(on, tokens, count, block):
    """The case of 1500 tokens takes two kernels and several thread blocks, and has one busy expert."""
    random = np.random.default_rng(0)
    experts = random.integers(-1, count + 1, (tokens, 8), np.int32)
    experts[:, ::2] = np.where(tokens > 64, 300, experts[:, ::2])
    assert_groups(on(xorlane.group_by_expert, experts, count, block), experts, count, block)


def test_any_number_of_tokens_on_few_thread_blocks_with_any_strides(once):
    experts = np.random.default_rng(0).integers(-1, 9, (3, 700)).T
    schedule = xorlane.Schedule(slices=2, repeats=1)
    for tokens in (700, 1, 0):
        got = once(xorlane.group_by_expert, experts[:tokens], 8, 4, index_dtype="int32", schedule=schedule)
        assert_groups(got, experts[:tokens], 8, 4)


@pytest.mark.parametrize("strategy", ["network", "radix"])
def test_padding_is_routed_nowhere_whatever_its_logits(on, strategy):
    logits, padding = noise((9, 64)), np.arange(9) % 3 == 1
    options = {"scoring": "sigmoid", "renormalize": True, "groups": 4, "top_groups": 2}
    options["schedule"] = xorlane.Schedule(strategy=xorlane.Strategy[strategy])
    weights, experts = on(xorlane.route_experts, logits, 4, **options)
    logits[1] = np.nan
    got = on(xorlane.route_experts, logits, 4, padding=padding, **options)
    np.testing.assert_equal(
        tuple(got), (np.where(padding[:, None], 0, weights), np.where(padding[:, None], -1, experts))
    )


@pytest.mark.parametrize(
    ("shape", "count", "block", "message"),
    [
        ((4,), 8, 2, "must have 2 dims"),
        ((4, 2), 0, 2, "`count` must be a whole number from 1 to 4096"),
        ((4, 2), 8, 0, "`block` must be a whole number from 1"),
    ],
)
def test_mistakes_are_named(shape, count, block, message):
    with pytest.raises(xorlane.ArgumentError, match=f"group_by_expert: .*{message}"):
        xorlane.group_by_expert(np.zeros(shape, np.int32), count, block)


@pytest.mark.parametrize(("count", "block", "repeats"), [(5, 1, 2), (300, 16, 1), (4096, 2, 8)])
def test_a_thread_block_takes_several_tiles_of_a_few_long_rows(once, count, block, repeats):
    experts = np.random.default_rng(1).integers(-1, count, (2, 3001), np.int32)
    schedule = xorlane.Schedule(slices=3, repeats=repeats)
    got = once(xorlane.group_by_expert, experts, count, block, schedule=schedule)
    assert_groups(got, experts, count, block)
