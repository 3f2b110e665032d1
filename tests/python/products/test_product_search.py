"""Top-k of rows that are products, and `nearest`."""

import numpy as np
import pytest
import xorlane
from backends import BF16
from support import Guarded, assert_close, assert_same_bits, noise
from vectors import INSTRUCTIONS, best, integers, on_products, pair, scores, skip_unless_it_has
from xorlane import Placeholder, Schedule

METRICS = ["l2", "inner_product", "cosine"]


def costs(queries, keys, metric):
    """The float64 distances, negated for the metrics in which the greatest wins."""
    q, k = queries.astype(np.float64), keys.astype(np.float64)
    with np.errstate(all="ignore"):
        if metric == "l2":
            return ((q[..., None, :] - k[..., None, :, :]) ** 2).sum(-1)
        norms = np.linalg.norm(q, axis=-1)[..., None] * np.linalg.norm(k, axis=-1)[..., None, :]
        return -scores(q, k) / (np.where(norms == 0, 1, norms) if metric == "cosine" else 1)


def check_nearest(on, queries, keys, k, metric, excluded=False, **options):
    """Costs that round to one float32 may tie, and those within its rounding errors may change places."""
    distances, indices = on(xorlane.nearest, queries, keys, k, metric=metric, **options)
    all_costs, sign = costs(queries, keys, metric), 1 if metric == "l2" else -1
    padded = np.concatenate([all_costs, np.full((*all_costs.shape[:-1], 1), np.inf)], -1)
    want = best(all_costs.astype(np.float32), k, excluded)
    np.testing.assert_array_equal(indices < 0, want < 0)
    for places in (want, indices):
        assert_close(sign * distances, np.take_along_axis(padded, places, -1), absolute=2e-6, relative=2e-6)
    assert (np.diff(np.sort(np.where(indices < 0, -1 - np.arange(k), indices))) != 0).all()
    return indices, want


@pytest.mark.parametrize("instruction", INSTRUCTIONS)
@pytest.mark.parametrize(
    ("k", "slices", "largest"), [(1, 1, True), (10, 3, False), (200, 1, True), (1500, 2, False)]
)
def test_top_k_with_ties(on, instruction, k, slices, largest):
    skip_unless_it_has(on, instruction)
    queries, keys = pair(3, 2300, 16, np.float16, integers)
    x = scores(queries, keys)
    call = on_products(xorlane.topk, instruction=instruction)
    values, indices = on(call, queries, keys, k, largest=largest, schedule=Schedule(slices=slices))
    np.testing.assert_array_equal(indices, best(-x if largest else x, k))
    np.testing.assert_array_equal(values, np.take_along_axis(x, indices, -1))


def test_a_k_that_takes_several_blocks_to_sort(once):
    queries, keys = pair(1, 5000, 8, BF16, integers)
    got = once(on_products(xorlane.topk_indices), queries, keys, 5000)
    np.testing.assert_array_equal(got, best(-scores(queries, keys), 5000))


ORDERS = {
    "equal": np.ones(3000),
    "zeros": np.zeros(3000),
    "ascending": np.arange(3000.0),
    "descending": -np.arange(3000.0),
    "nan": np.where(np.arange(3000) % 700 == 699, np.nan, np.arange(3000.0) % 50),
    "all nan": np.full(3000, np.nan),
    "infinite": np.where(np.arange(3000) % 3 == 0, np.inf, -np.inf),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("largest", [True, False])
def test_top_k_is_that_of_the_stored_scores_in_any_order(on, order, largest):
    queries, keys = np.float32([[1], [-1]]), np.float32(ORDERS[order])[:, None]
    got = on(on_products(xorlane.topk), queries, keys, 7, largest=largest, schedule=Schedule(slices=1))
    want = on(xorlane.topk, queries * keys.T, 7, largest=largest)
    np.testing.assert_array_equal(got[1], want[1])
    np.testing.assert_array_equal(got[0], want[0])


# With `chunk=4`, the sample is passes 0, 4, 8 and so on, of 128 keys each.
IS_SAMPLED = np.arange(4000) // 128 % 4 == 0
SAMPLES = {
    "typical": noise(4000),
    "the worst keys": np.where(IS_SAMPLED, -5, 5) + noise(4000),
    "the worst keys, and the others ascend": np.where(IS_SAMPLED, -1, np.arange(4000.0)),
    "one good group": np.where(np.arange(4000) < 8, 9, noise(4000)),
    "nan": np.where(IS_SAMPLED, np.nan, noise(4000)),
}


@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize(("k", "slices"), [(6, 1), (40, 2)])
def test_what_the_sample_holds_does_not_change_the_result(on, sample, k, slices):
    queries, keys = np.float16([[1], [-1], [0]]), np.float16(SAMPLES[sample])[:, None]
    got = on(on_products(xorlane.topk), queries, keys, k, schedule=Schedule(slices=slices, chunk=4))
    want = on(xorlane.topk, np.float32(queries * keys.T), k)
    np.testing.assert_array_equal(got[1], want[1])
    np.testing.assert_array_equal(got[0], want[0])


@pytest.mark.parametrize("schedule", [None, Schedule(slices=1, chunk=8)])
def test_a_plans_schedule_gives_the_same_kernel(schedule):
    def plan_with(schedule):
        scores = xorlane.products(*(Placeholder((count, 16), "float16") for count in (3, 19000)))
        with xorlane.record_plans() as plans:
            xorlane.warm_up([lambda: xorlane.topk(scores, 10, schedule=schedule)])
        return plans[0]

    plan = plan_with(schedule)
    assert plan_with(plan.schedule()).source() == plan.source()


@pytest.mark.parametrize("metric", ["l2", "inner_product"])
def test_excluded_keys_do_not_raise_the_samples_limit(on, metric):
    queries, keys = pair(4, 4000, 8, np.float16)
    keys[IS_SAMPLED] = queries[np.arange(IS_SAMPLED.sum()) % 4] * (1 if metric == "l2" else 9)
    is_allowed = ~IS_SAMPLED | (np.arange(4000) > 2000)
    words, lengths = np.packbits(is_allowed, -1, "little").view(np.int32), np.int32([2000, 133, 0, 1999])
    excluded = ~is_allowed | (np.arange(4000) >= lengths[:, None])
    options = {"allowed": words, "lengths": lengths, "schedule": Schedule(chunk=4)}
    np.testing.assert_array_equal(*check_nearest(on, queries, keys, 8, metric, excluded, **options))


def test_top_k_with_lengths_a_payload_and_batches(on):
    queries, keys = pair((2, 70), (2, 400), 8, np.float16, integers)
    lengths, payload = np.random.default_rng(0).integers(-5, 420, (2, 70)), np.arange(400, dtype=np.int32) * 3
    got = on(on_products(xorlane.topk_indices), queries, keys, 9, lengths=lengths, payload=payload)
    want = best(-scores(queries, keys), 9, np.arange(400) >= lengths[..., None])
    np.testing.assert_array_equal(got, np.where(want < 0, -1, want * 3))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("dtype", "depth", "slices"), [(np.float16, 72, 1), (BF16, 13, 4), (np.float32, 20, 2)]
)
def test_nearest(on, metric, dtype, depth, slices):
    queries, keys = pair(5, 1400, depth, dtype)
    keys *= noise((1400, 1), dtype) ** 2  # Norms of many sizes.
    check_nearest(on, queries, Guarded(keys, slices // 4).array, 12, metric, schedule=Schedule(slices=slices))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("keys", [(600,), (2, 70)])
def test_nearest_for_more_queries_than_a_block_takes(on, metric, keys):
    """A kernel of its own then computes the keys' norms."""
    check_nearest(on, *pair((*keys[:-1], 130), keys, 8, np.float32), 3, metric)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("data", ["offset", "equal", "closer and closer", "nan", "huge", "tiny", "zeros"])
def test_nearest_where_the_screen_tells_nothing(on, metric, data):
    queries, keys = pair(3, 900, 4, np.float32, integers)
    if data == "offset":
        queries, keys = queries + 4096, keys + 4096
    elif data == "equal":
        keys[:] = keys[0]
    elif data == "closer and closer":
        keys = queries[0] + np.arange(900, 0, -1, dtype=np.float32)[:, None]
    elif data == "nan":
        keys[3:, 1], queries[2, 0], keys[500] = np.nan, np.nan, 1
    elif data == "huge":
        queries[:, 0], keys[::2, 0] = 2.0**61, 2.0**61
    elif data == "tiny":
        queries, keys = queries * 2**-60, keys * 2**-60
    else:
        queries[0], keys[::3] = 0, 0
    indices, want = check_nearest(on, queries, keys, 6, metric, schedule=Schedule(slices=1))
    if metric != "inner_product" or data != "offset":  # Those products are not exact in float32.
        np.testing.assert_array_equal(indices, want)


def test_nearest_does_not_cancel(on):
    distances, indices = on(xorlane.nearest, np.float32([[4096]]), np.float32([[4097], [4096]]), 2)
    assert (distances.tolist(), indices.tolist()) == ([[0, 1]], [[1, 0]])
    assert on(xorlane.nearest, np.float32([[4097]]), np.float32([[4097.5]]), 1)[0] == 0.25


def test_nearest_is_the_same_alone_and_in_a_batch(on):
    queries, keys = np.zeros((64, 1), np.float16), np.float16([[1], [-1], [1]])
    alone, among = on(xorlane.nearest, queries[:1], keys, 2), on(xorlane.nearest, queries, keys, 2)
    assert alone[1].tolist() == [[0, 1]]
    for one, all_of_them in zip(alone, among, strict=True):
        assert_same_bits(np.repeat(one, 64, 0), all_of_them)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("count", [0, 2])
def test_missing_places(once, metric, count):
    check_nearest(once, *pair((2, 3), (2, count), 8, np.float16), 3, metric)


@pytest.mark.parametrize("metric", ["l2", "inner_product"])
@pytest.mark.parametrize("rows", [(), (4,)])
def test_allowed_keys_and_lengths(on, metric, rows):
    queries, keys = pair(4, 1000, 8, np.float16)
    is_allowed = np.random.default_rng(0).random((*rows, 1024)) < 0.1
    words, lengths = np.packbits(is_allowed, -1, "little").view(np.int32), np.int32([1000, 30, 0, 600])
    excluded = ~is_allowed[..., :1000] | (np.arange(1000) >= lengths[:, None])
    indices, want = check_nearest(on, queries, keys, 8, metric, excluded, allowed=words, lengths=lengths)
    np.testing.assert_array_equal(indices, want)


def test_scratch_memory_does_not_grow_with_the_queries_times_the_keys():
    from xorlane._call import checked_call
    from xorlane._contexts import context_for
    from xorlane._function import function_of

    def scratch(queries, keys):
        function = function_of(xorlane.nearest)
        arrays = [Placeholder((count, 128), "float16") for count in (queries, keys)]
        return checked_call(function, function.bind([*arrays, 10], {}))[0].scratch_bytes(context_for(None))

    for queries in (16, 10_000, 4_000_000):
        for keys in (1 << 10, 1 << 26):
            assert scratch(queries, keys) < 4 * keys + 4000 * queries + (128 << 20)
