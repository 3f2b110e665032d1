"""What a token depends on, and what it does not."""

import numpy as np
import pytest
import xorlane
from backends import BF16
from rows import FILTERS, KINDS, by_row, history, row_of, schedules
from support import Guarded


def batch(cols, dtype=np.float32):
    """Each filter on each kind of row, with its own seed and position."""
    logits = np.stack([row_of(kind, cols, seed) for kind in KINDS for seed in range(len(FILTERS))])
    rows = np.arange(len(logits))
    return logits.astype(dtype), by_row([*FILTERS.values()] * len(KINDS)) | {
        "seed": rows * 977,
        "position": rows,
    }


def test_a_token_is_the_same_under_any_schedule(on):
    logits, settings = batch(50_001 if on.is_gpu else 2100)
    want = on(xorlane.sample, logits, **settings)
    for name, schedule in schedules(on).items():
        np.testing.assert_array_equal(on(xorlane.sample, logits, **settings, schedule=schedule), want, name)


def test_a_token_is_the_same_in_any_batch_and_with_any_strides(once):
    logits, settings = batch(151_936 if once.is_gpu else 1000, BF16)
    settings |= history(logits.shape)
    want = once(xorlane.sample, logits, **settings)

    def of(rows):
        return {name: x[rows] if np.ndim(x) else x for name, x in settings.items()}

    for rows in (np.arange(len(want))[::-1], *([row] for row in range(0, len(want), 3))):
        np.testing.assert_array_equal(once(xorlane.sample, logits[rows], **of(rows)), want[rows])
    for laid in (Guarded(logits, shift=1, gap=3).array, np.asfortranarray(logits, np.float32)):
        np.testing.assert_array_equal(once(xorlane.sample, laid, **settings), want)


def test_padding_changes_no_token(once):
    logits, settings = batch(1001)
    want = once(xorlane.sample, logits, **settings)
    padded = np.pad(logits, ((0, 0), (0, 23)), constant_values=np.nan)
    np.testing.assert_array_equal(once(xorlane.sample, padded, **settings, lengths=np.int32([1001])), want)
    any_length = xorlane.Schedule(fit=xorlane.Fit.any_length)
    np.testing.assert_array_equal(
        once(xorlane.sample, padded[:1, :9], schedule=any_length, temperature=0), logits[:1, :9].argmax(1)
    )
    np.testing.assert_array_equal(once(xorlane.sample, padded[:, :1001], **settings), want)


def test_seeds_and_positions(once):
    logits = np.zeros((8, 1000), np.float32)

    def tokens(**options):
        return once(xorlane.sample, logits, **options).tolist()

    shared = tokens(seed=7)
    assert len(set(shared)) == 8 and shared == tokens(seed=np.array(7))
    assert shared == tokens(seed=np.array([7])) == tokens(seed=np.array([[7]]), position=np.zeros(8, int))
    assert tokens(seed=np.full(8, 7)) == tokens(seed=np.broadcast_to(7, 8)) == shared[:1] * 8
    assert tokens(seed=np.full(8, 7), position=np.arange(8))[5] == tokens(seed=7, position=5)[0]
    others = [{"seed": 7, "position": 1}, {"seed": 7, "position": 2**32}, {"seed": 7 + 2**63}, {"seed": 8}]
    assert len({tuple(each) for each in [shared, *(tokens(**options) for options in others)]}) == 5
    assert tokens(seed=-1) == tokens(seed=2**64 - 1) != tokens(seed=2**64 - 2)
    assert (
        tokens(seed=np.array([2**62 + 1]))[0]
        == tokens(seed=2**62 + 1)[0]
        == tokens(seed=np.int64(2**62 + 1))[0]
    )


def test_a_requests_rows_differ_and_do_not_depend_on_its_batch(once):
    logits, seeds = np.zeros((4, 8, 1000), np.float32), np.arange(4)[:, None]
    tokens = once(xorlane.sample, logits, seed=seeds)
    assert all(len(set(each)) >= 7 for each in tokens)  # Two of 8 draws from 1000 may agree by chance.
    np.testing.assert_array_equal(once(xorlane.sample, logits[:3], seed=seeds[1:]), tokens[1:])
    np.testing.assert_array_equal(once(xorlane.sample, logits[0], seed=3), tokens[3])


def test_a_rows_stream_does_not_depend_on_the_order_of_memory(once):
    logits = np.zeros((2, 3, 4, 1000), np.float32)
    want = once(xorlane.sample, logits, seed=1)
    np.testing.assert_array_equal(
        once(xorlane.sample, logits.swapaxes(1, 2).copy().swapaxes(1, 2), seed=1), want
    )


@pytest.mark.parametrize("cols", [1000, 1001])
def test_one_kernel_serves_the_last_logits_of_prompts_of_any_length(once, cols):
    sources = set()
    for length in range(1, 20):
        logits = np.random.default_rng(length).standard_normal((2, length, cols), np.float32)[:, -1]
        with xorlane.record_plans() as plans:
            np.testing.assert_array_equal(once(xorlane.sample, logits, temperature=0), logits.argmax(1))
        sources.add(plans[0].source())
    assert len(sources) == 1


def test_one_kernel_takes_each_setting_as_a_number_or_as_an_array(once):
    logits = np.stack([row_of("peaked", 1000, seed) for seed in range(3)])
    numbers = {"temperature": 1.5, "top_k": 30, "top_p": 0.9, "position": 2**40}
    types = {"temperature": np.float32, "top_k": np.int32, "top_p": np.float32, "position": np.int64}
    arrays = {name: np.full(6, number, types[name]) for name, number in numbers.items()}
    # PyTorch, which holds a GPU's arrays here, has no negative strides.
    strided = {name: x[1::2] if once.is_gpu else x[::-2] for name, x in arrays.items()}
    for x in arrays.values():
        x[::2] = 0
    with xorlane.record_plans() as plans:
        want = once(xorlane.sample, logits, seed=5, **numbers)
        np.testing.assert_array_equal(once(xorlane.sample, logits, seed=np.array(5), **strided), want)
        assert once(xorlane.sample, logits[:1], seed=np.int64([5]), **numbers) == want[0]
    assert len({plan.source() for plan in plans}) == 1


def test_no_seed_takes_the_frameworks_generator():
    logits = np.zeros((4, 1000), np.float32)
    np.random.seed(0)
    first, second = xorlane.sample(logits), xorlane.sample(logits)
    np.random.seed(0)
    assert xorlane.sample(logits).tolist() == first.tolist() != second.tolist()


def test_certain_drafts_give_the_tokens_that_sample_does(once):
    logits = np.stack([row_of("peaked", 300, seed) for seed in range(24)]).reshape(6, 4, 300)
    settings = {"seed": np.arange(6), "top_k": np.int32([0, 5, 0, 0, 9, 0]), "position": np.arange(6) * 10}
    by_step = {name: x[:, None] + np.arange(4) * (name == "position") for name, x in settings.items()}
    want = once(xorlane.sample, logits, **by_step)
    drafts = want[:, :3].copy()
    drafts[[1, 2, 3], [0, 1, 2]] = [299, -1, 1000]
    tokens, accepted = once(
        xorlane.verify_drafts, logits, drafts, draft_counts=np.int32([3, 3, 3, 9, 1, 0]), **settings
    )
    assert accepted.tolist() == [3, 0, 1, 2, 1, 0]
    np.testing.assert_array_equal(tokens, np.where(np.arange(4) <= accepted[:, None], want, -1))


@pytest.mark.parametrize("seeded", [False, True])
def test_replays_of_a_graph_differ(gpu, seeded):
    torch = gpu.torch
    logits, position = torch.zeros(8, 32000, device="cuda"), torch.zeros(8, dtype=torch.int64, device="cuda")
    options = {"seed": 3, "position": position} if seeded else {}
    xorlane.sample(logits, top_p=0.9, **options)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        tokens = xorlane.sample(logits, top_p=0.9, **options)
        position += 1
    assert len({tuple(graph.replay() or tokens.tolist()) for _ in range(3)}) == 3
