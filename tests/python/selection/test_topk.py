import numpy as np
import pytest
import support
import xorlane
from backends import BF16, FLOATS
from ranks import FORMS, check, check_lengths, patterns, ranking, schedule_of
from support import Guarded, assert_log_close, assert_same_bits, noise


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("dtype", "largest"), [(np.float32, True), (BF16, False)])
def test_every_strategy_on_every_pattern(on, form, dtype, largest):
    x = Guarded(patterns(5003, dtype), shift=1).array
    check(on, x, 12, largest=largest, schedule=schedule_of(on, form))


@pytest.mark.parametrize(
    ("cols", "k"),
    [(1, 1), (8, 8), (64, 6), (256, 8), (1024, 32), (4099, 129), (300, 300), (65536, 2048), (128256, 50)],
)
def test_chosen_strategies_on_every_pattern(on, cols, k):
    check(on, patterns(cols, np.float32), k)


@pytest.mark.parametrize(
    "dtype",
    [
        *FLOATS[1:],
        np.float64,
        np.int8,
        np.uint8,
        np.int16,
        np.uint16,
        np.int32,
        np.uint32,
        np.int64,
        np.uint64,
    ],
)
def test_key_types(once, dtype):
    """Random bits cover every class of float, and both ends of each integer range."""
    x = np.random.default_rng(0).integers(0, 256, (3, 2001 * np.dtype(dtype).itemsize), np.uint8).view(dtype)
    if x.dtype.kind in "iu":
        x[1], x[2, ::2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    with np.errstate(invalid="ignore"):
        check(once, x, 40)
        check(once, x, 40, largest=False)
        check(once, x[:, :100], 3, largest=False)


def test_a_signalling_nan_hides_no_least_value(on):
    x = np.linspace(1, 2, 4096, dtype=np.float32)
    x[100], x.view(np.uint32)[101] = -5, 0x7F800001
    assert on(xorlane.topk, x, 2, largest=False)[1].tolist() == [100, 0]


def test_close_values_are_not_dropped(once):
    x = (1 + np.arange(65536) * 2.0**-23).astype(np.float32)
    check(once, np.stack([x, np.random.default_rng(0).permutation(x)]), 2048)


def test_ties_come_in_order(once):
    check(once, np.zeros((4, 131072), np.float32), 2048)


@pytest.mark.parametrize("k", [2049, 4096, 50000])
def test_k_has_no_cap(once, k):
    check(once, np.random.default_rng(0).permutation(100000).astype(np.float32), k)


def test_long_lists_of_wide_keys_fit_in_shared_memory(on):
    check(on, noise((32, 400), np.float64), 32, axis=0)


def test_one_huge_row_is_split(on):
    check(on, noise(1 << 24 if on.is_gpu else 1 << 22), 64)
    assert "slices 1\n" not in on.plan


@pytest.mark.parametrize(("shape", "k"), [((3, 5), 0), ((0, 5), 2), ((3, 0), 0)], ids=str)
def test_empty(once, shape, k):
    values, indices = once(xorlane.topk, np.zeros(shape, np.float32), k)
    assert values.shape == indices.shape == (shape[0], k)


@pytest.mark.parametrize(
    ("shape", "axis", "k"), [((50, 300), 0, 4), ((3, 900, 5), 1, 40), ((20, 6), 0, 20)], ids=str
)
def test_other_axes(on, shape, axis, k):
    check(on, noise(shape, pattern="tied"), k, axis)


@pytest.mark.parametrize(("dtype", "k", "copies"), [(np.float32, 3, 1), (BF16, 100, 7), (np.float64, 300, 1)])
def test_a_threshold_streams_an_outer_axis_across_its_rows(on, dtype, k, copies):
    x = np.tile(patterns(5003, dtype), (copies, 1))
    check(
        on,
        np.stack([x.T, x.T[::-1]]).copy(),
        k,
        1,
        largest=k != 3,
        schedule=xorlane.Schedule(strategy=xorlane.Strategy.threshold),
    )
    assert "along rows" in on.plan


@pytest.mark.parametrize(("dtype", "copies", "vector"), [(BF16, 2, 4), (BF16, 8, 4), (np.float32, 7, 2)])
def test_a_threshold_loads_vectors_of_rows_down_an_outer_axis(on, dtype, copies, vector):
    x = np.tile(patterns(2500, dtype), (copies, 1)).T.copy()
    check(on, x, 5, 0, largest=copies != 8, schedule=xorlane.Schedule(strategy=xorlane.Strategy.threshold))
    assert f"along rows: input {vector}" in on.plan


def test_each_row_of_a_vector_has_its_own_temperature_down_an_outer_axis(once):
    x, temperature = noise((3001, 12)), np.linspace(0.5, 2, 12, dtype=np.float32)
    logprobs, indices, _ = once(xorlane.topk_logprobs, x, 40, 0, temperature=temperature)
    assert "threshold" in once.plan and "along rows: input 2" in once.plan
    np.testing.assert_array_equal(indices.T, ranking(x.T)[:, :40])
    assert_log_close(
        logprobs, np.take_along_axis(support.log_softmax(x / temperature.astype(float), 0), indices, 0)
    )


def test_lengths_and_log_probabilities_down_an_outer_axis(once):
    x, lengths = noise((3001, 6)), np.array([3001, 1, 40, 700, 2999, 1025])
    logprobs, indices, _ = once(xorlane.topk_logprobs, x, 40, 0, lengths=lengths)
    assert "threshold" in once.plan and "along rows" in once.plan
    for row, length in enumerate(lengths):
        want = ranking(x[:length, row])[:40]
        assert indices[:, row].tolist() == [*want, *[-1] * (40 - len(want))]
        assert_log_close(logprobs[: len(want), row], support.log_softmax(x[:length, row].astype(float))[want])


@pytest.mark.parametrize("form", FORMS)
def test_lengths_with_every_strategy(once, form):
    lengths = np.array([-1, 0, 2, 7, 8, 130, 2500, 5003, 5004], np.int32)
    check_lengths(once, lengths, 5003, 8, schedule=schedule_of(once, form))


@pytest.mark.parametrize(("cols", "k"), [(8, 4), (8, 11), (8, 200), (0, 2), (9000, 5000)])
def test_short_rows_are_padded(once, cols, k):
    check_lengths(once, np.array([-1, 0, 2, 8, 9, 4500, 9000]), cols, k)


def test_payload_index_type_and_indices_alone(once):
    x = noise((4, 500))
    want = ranking(x)[:, :5]
    ids = np.random.default_rng(0).integers(0, 2**60, x.shape)
    np.testing.assert_array_equal(once(xorlane.topk, x, 5, payload=ids)[1], np.take_along_axis(ids, want, 1))
    np.testing.assert_array_equal(once(xorlane.topk, x, 5, payload=ids[0])[1], ids[0][want])
    assert_same_bits(once(xorlane.topk_indices, x, 5, index_dtype=np.int32), want.astype(np.int32))


@pytest.mark.parametrize("form", FORMS)
def test_log_probabilities_with_every_strategy(once, form):
    x = noise((3, 5003), BF16)
    temperature = np.array([0.5, 1, 2], np.float32)
    scaled = x.astype(float) / temperature[:, None]
    options = dict(temperature=temperature, dtype=np.float32, schedule=schedule_of(once, form))
    logprobs, indices, logsumexp = once(xorlane.topk_logprobs, x, 5, **options)
    np.testing.assert_array_equal(indices, ranking(x)[:, :5])
    assert_log_close(logprobs, np.take_along_axis(support.log_softmax(scaled), indices, 1))
    assert_log_close(logsumexp, np.log(np.exp(scaled).sum(-1)))


@pytest.mark.parametrize("k", [2049, 4098, 4100, 6145])
def test_a_list_that_ends_within_a_warp(gpu, k):
    x = noise(1 << 21, BF16)
    _, indices, _ = gpu(xorlane.topk_logprobs, x, k, lengths=np.array(370028), temperature=np.array(1.35))
    assert_same_bits(indices, np.argsort(-x[:370028].astype(float), kind="stable")[:k])


@pytest.mark.parametrize(("dtype", "k"), [(np.float32, 700), (BF16, 12)])
def test_a_cluster_holds_a_row_and_its_first_block_sorts(once, dtype, k):
    schedule = schedule_of(once, "radix cluster")
    check(once, Guarded(patterns(5003, dtype), shift=1).array, k, schedule=schedule)
    check_lengths(once, np.array([0, 2, 130, 2500, 5003]), 5003, k, schedule=schedule)
