"""The reductions, the losses and users' operations on rows that are products."""

import numpy as np
import pytest
import xorlane
from backends import BF16
from support import Guarded, assert_close, assert_log_close, assert_same_bits, log_softmax, noise
from vectors import INSTRUCTIONS, integers, on_products, pair, scores, skip_unless_it_has
from xorlane import Schedule, row


@xorlane.row_operation
def every_score(x, *, group=1):
    """With groups of one key, the result by group is the whole matrix."""
    return row.by_group(row.in_groups(row.max, x, group))


@pytest.mark.never_sampled
@pytest.mark.parametrize("instruction", INSTRUCTIONS)
@pytest.mark.parametrize(("dtype", "depth"), [(np.float16, 152), (BF16, 37), (np.float32, 40)])
def test_each_instruction_puts_each_score_in_its_place(once, instruction, dtype, depth):
    queries, keys = pair(70, 200, depth, dtype, integers)
    got = once(on_products(every_score, instruction=instruction, tf32=True), queries, keys)
    np.testing.assert_array_equal(got, scores(queries, keys))


@pytest.mark.parametrize(
    ("queries", "keys", "depth"),
    [(1, 1, 1), (3, 129, 0), (5, 1300, 64), (130, 130, 8), (260, 2200, 16), (2, 260, 1100)],
)
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_sizes(on, queries, keys, depth, dtype):
    queries, keys = pair(queries, keys, depth, dtype, integers)
    got = on(on_products(xorlane.argmax), queries, keys, schedule=Schedule(slices=1))
    np.testing.assert_array_equal(got, scores(queries, keys).argmax(-1))


@pytest.mark.parametrize("name", ["sum", "mean", "var", "max", "min", "argmin", "logsumexp"])
@pytest.mark.parametrize("slices", [1, 3])
def test_reductions_with_a_scale_and_a_bias(on, name, slices):
    queries, keys = pair(9, 700, 24, BF16)
    bias = noise(700) + 1
    x = 0.5 * scores(queries, keys) + bias
    want = x.max(-1) - log_softmax(x).max(-1) if name == "logsumexp" else getattr(np, name)(x, -1)
    call = on_products(getattr(xorlane, name), scale=0.5)
    assert_close(on(call, queries, keys, bias=bias, schedule=Schedule(slices=slices)), want)


@pytest.mark.parametrize(
    ("queries", "keys", "bias"),
    [
        ((3, 5), (3, 150), (3, 150)),
        ((2, 70), (150,), (2, 150)),
        ((5,), (3, 150), (150,)),
        ((2, 3, 1), (1, 3, 150), (1, 150)),
        ((2, 300), (2, 20), (20,)),
    ],
)
def test_batches_broadcast(on, queries, keys, bias):
    queries, keys = pair(queries, keys, 16, np.float16, integers)
    bias = integers(bias, np.float16)
    got = on(on_products(xorlane.max), queries, keys, bias=bias)
    np.testing.assert_array_equal(got, (scores(queries, keys) + bias[..., None, :]).max(-1))


@pytest.mark.parametrize("instruction", INSTRUCTIONS)
def test_a_scores_bits_depend_on_neither_its_place_nor_the_strides(on, instruction):
    skip_unless_it_has(on, instruction)
    queries, keys = pair(66, 140, 72, np.float16)
    call = on_products(every_score, instruction=instruction)
    whole = on(call, queries, keys)
    assert_close(whole, scores(queries, keys), absolute=2**-22 * scores(abs(queries), abs(keys)))
    assert_same_bits(on(call, Guarded(queries[65:], 1).array, Guarded(keys[3:], 3, 1).array), whole[65:, 3:])
    assert_same_bits(on(call, queries[::5], np.asfortranarray(keys)), whole[::5])


def test_f32_keeps_its_accuracy_unless_tf32_is_asked_for(once):
    queries, keys = np.float32([[1]]), np.float32([[1], [1 + 2**-12]])
    assert once(on_products(xorlane.argmax), queries, keys) == [1]
    assert once(on_products(xorlane.argmax, tf32=True), queries, keys) == [0]


@pytest.mark.parametrize("slices", [1, 2])
def test_token_logprobs_and_cross_entropy(on, slices):
    queries, keys = pair(6, 300, 16, BF16)
    x, tokens = scores(queries, keys), np.int64([[0, 299], [128, 127], [5, 5], [200, 1], [77, 256], [3, 4]])
    lengths = np.int32([300, 129, 300, 201, 400, 10])
    logs = log_softmax(np.where(np.arange(300) < lengths[:, None], x, -np.inf))
    options = {"lengths": lengths, "schedule": Schedule(slices=slices)}
    got = on(on_products(xorlane.token_logprobs), queries, keys, tokens, rank=True, **options)
    picked = np.take_along_axis(logs, tokens, -1)
    assert_log_close(got[0], picked)
    np.testing.assert_array_equal(got[3], (logs[:, None] >= picked[..., None]).sum(-1))
    assert_log_close(
        on(on_products(xorlane.cross_entropy), queries, keys, tokens[:, 0], **options), -picked[:, 0]
    )


@pytest.mark.parametrize("peak", [0, 700, 1499])
def test_logsumexp_when_one_score_is_far_above_the_others(on, peak):
    queries, keys = np.float16([[1], [-1], [8], [0]]), noise((1500, 1), np.float16)
    keys[peak] = 300
    x = scores(queries, keys)
    got = on(on_products(xorlane.logsumexp), queries, keys, schedule=Schedule(slices=1))
    assert_close(got, x.max(-1) - log_softmax(x).max(-1))


@xorlane.row_operation
def spread(x, weight: row.ByColumn, centre: row.ByRow):
    """Two stages, with a further input by column and one by row."""
    far = abs(x - row.mean(x) - centre)
    return row.sum(far * weight), row.argmax(far)


@pytest.mark.parametrize("slices", [1, 2])
def test_a_users_operation_of_two_stages(on, slices):
    queries, keys = pair(7, 333, 8, np.float16)
    weight, centre = abs(noise(333)), noise(7)
    x = scores(queries, keys)
    far = abs(x - x.mean(-1, keepdims=True) - centre[:, None])
    total, farthest = on(on_products(spread), queries, keys, weight, centre, schedule=Schedule(slices=slices))
    assert_close(total, far @ weight)
    np.testing.assert_array_equal(farthest, far.argmax(-1))


@pytest.mark.parametrize("group", [4, 128])
def test_the_maximum_of_each_group(on, group):
    queries, keys = pair(20, 600, 16, np.float16, integers)
    x = np.pad(scores(queries, keys) - 100, [(0, 0), (0, -600 % group)], constant_values=-np.inf)
    got = on(on_products(every_score), queries, keys, group=group, bias=np.full(600, -100, np.float32))
    np.testing.assert_array_equal(got, x.reshape(20, -1, group).max(-1))


def test_no_keys_and_no_queries(once):
    queries, keys = pair(2, 0, 8, np.float16)
    np.testing.assert_array_equal(once(on_products(xorlane.max), queries, keys), [-np.inf] * 2)
    assert once(on_products(xorlane.max), keys, queries).shape == (0,)


def test_one_kernel_takes_any_number_of_keys_up_to_a_power_of_two(once):
    plans = set()
    for count in (513, 700, 1024):
        queries, keys = pair(2, count, 8, np.float16, integers)
        np.testing.assert_array_equal(
            once(on_products(xorlane.sum), queries, keys), scores(queries, keys).sum(-1)
        )
        plans.add(once.plan)
    assert len(plans) == 1


def test_batch_invariant_sums(once):
    queries, keys = pair(70, 8200, 8, np.float16)
    call = on_products(xorlane.logsumexp)
    whole = once(call, queries, keys, batch_invariant=True)
    assert_same_bits(once(call, queries[69:], keys, batch_invariant=True), whole[69:])


X = np.zeros((4, 8), np.float16)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: xorlane.max(xorlane.products(X, X[:, :7])), "last dims must be equal"),
        (lambda: xorlane.max(xorlane.products(X[0], X)), "needs a dim that counts its vectors"),
        (lambda: xorlane.max(xorlane.products(X.reshape(2, 2, 8), np.stack([X] * 3))), "must broadcast"),
        (lambda: xorlane.max(xorlane.products(X, X.astype(np.float32))), "type f16 and the keys f32"),
        (lambda: xorlane.max(xorlane.products(*[X.astype(np.float64)] * 2)), "f16, bf16 or f32"),
        (lambda: xorlane.max(xorlane.products(X, X), 0), "the axis must be the last"),
        (lambda: xorlane.max(xorlane.products(X, X, bias=X[0])), r"a value for each key: \[4\]"),
        (lambda: xorlane.max(xorlane.products(X, X, scale=np.inf)), "must be finite"),
        (lambda: xorlane.max(xorlane.products(X, [1])), "must be an array"),
        (lambda: xorlane.softmax(xorlane.products(X, X)), "does not take products"),
        (lambda: xorlane.cross_entropy(X, xorlane.products(X, X)), "only the first array"),
        (
            lambda: xorlane.row_operation(lambda x: x + 1)(xorlane.products(X, X)),
            "by row, by group or by place",
        ),
        (lambda: every_score(xorlane.products(X, X), group=256), "a group may have 128 keys"),
        (lambda: xorlane.topk(xorlane.products(X, X), 5), "only 4 elements"),
        (lambda: xorlane.topk(xorlane.products(X, X), 2, schedule=Schedule(chunk=-1)), "may not be negative"),
        (lambda: xorlane.max(xorlane.products(X, X), schedule=Schedule(slices=-1)), "may not be negative"),
        (
            lambda: xorlane.topk_indices(xorlane.products(X, X), 2, starts=np.arange(4)),
            "`starts` does not go",
        ),
        (lambda: xorlane.nearest(X, X, 2, allowed=np.ones(4, bool)), "a bit for each of 32"),
        (
            lambda: xorlane.max(xorlane.products(*[X.astype(np.float32)] * 2, instruction="mma")),
            "only as TF32",
        ),
    ],
)
def test_bad_calls_name_their_cause(call, message):
    with pytest.raises((xorlane.ArgumentError, TypeError), match=message):
        call()
