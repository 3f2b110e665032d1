"""What the calls of a warm-up give back to their caller, and which later calls it covers."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import xorlane as xl
from xorlane import _contexts, _core
from xorlane._observing import rehearse

X = np.float32([[1, 2, 4], [3, 0, 0]])
LIKE_X = xl.Placeholder(X.shape, "f32")


@pytest.fixture
def restart():
    """Forgets the loaded kernels, as a new process would."""
    kept = dict(_contexts._contexts)

    def forget():
        _contexts._replaced.extend(_contexts._contexts.values())
        _contexts._contexts.clear()
        _core.forget_contexts()

    forget()
    yield forget
    xl.freeze(False)
    forget()
    _contexts._contexts.update(kept)


def offline(calls, **options):
    try:
        xl.warm_up(calls, target="sm_90", **options)
    except xl.UnavailableError as error:
        pytest.skip(str(error))


def source_of(call):
    return _core.preview("sm_90", rehearse([call])[None])[-1][1]


@pytest.mark.parametrize("how", ["plainly", "bundle", "target"])
def test_a_call_on_real_arrays_gives_its_true_result(how, tmp_path, restart):
    out, seen = np.full(2, np.nan, np.float32), []

    def branch():
        seen.append("right" if xl.sum(X).tolist() == [7, 3] else "wrong")

    calls = [branch, partial(xl.sum, X, out=out)]
    if how == "target":
        xl.freeze()
        offline(calls)
    else:
        xl.warm_up(calls, bundle=tmp_path / "kernels" if how == "bundle" else None)
    assert seen == ["right"] and out.tolist() == [7, 3]
    if how == "bundle":
        xl.load_bundle(tmp_path / "kernels")
        xl.warm_up(calls)  # Frozen.
        assert seen == ["right"] * 2


def test_tuning_runs_a_call_on_real_arrays_too(tmp_path):
    seen, fixed = [], xl.Schedule(repeats=1)
    (done,) = xl.tune([lambda: seen.append(xl.sum(X, schedule=fixed).tolist())], tmp_path / "table")
    assert seen == [[7, 3]] and "of its own" in done.left_alone


def test_a_callable_that_raises_leaves_true_values_and_no_bundle(tmp_path):
    out = np.zeros(2, np.float32)
    with pytest.raises(ZeroDivisionError):
        xl.warm_up([lambda: (xl.sum(X, out=out), 1 / 0)], bundle=tmp_path / "kernels")
    assert out.tolist() == [7, 3] and not list(tmp_path.iterdir())
    with pytest.raises(xl.ArgumentError, match="only the calls of a warm_up"):
        xl.sum(LIKE_X)


def test_a_mistake_that_the_callable_catches_is_not_noted():
    def careful():
        with pytest.raises(xl.ArgumentError, match="`weight` has shape"):
            xl.rms_norm(X, X[0, :2])

    assert rehearse([careful]) == {}


def test_a_call_whose_results_nobody_can_read_waits_for_the_others(restart):
    rehearse([partial(xl.sum, X), partial(xl.add_rms_norm, X, X)])
    assert not _contexts._contexts


def test_a_placeholder_among_real_arrays_gives_placeholders():
    made, weight = [], xl.Placeholder((3,), "f32")
    rehearse([lambda: made.extend([xl.rms_norm(X, weight), xl.rms_norm(X.T, weight, 0)])])
    assert [(type(x), x.shape, x.strides) for x in made] == [
        (xl.Placeholder, (2, 3), (3, 1)),
        (xl.Placeholder, (3, 2), (1, 3)),
    ]
    for call in (partial(xl.rms_norm, X, weight, out=X), partial(xl.softmax, LIKE_X, out=X)):
        with pytest.raises(xl.ArgumentError, match="`out` would stay unwritten"):
            xl.warm_up([call])
    with pytest.raises(xl.ArgumentError, match="only the calls of a warm_up"):
        xl.rms_norm(X, weight)


@pytest.mark.parametrize(("rehearsed", "served"), [(None, 7), (7, None)])
def test_a_warm_up_of_the_sampler_covers_both_kinds_of_seed(rehearsed, served, tmp_path, restart):
    xl.warm_up([partial(xl.sample, LIKE_X, seed=rehearsed)], bundle=tmp_path / "kernels")
    xl.load_bundle(tmp_path / "kernels")
    assert xl.sample(X, seed=served, temperature=0).tolist() == [2, 0]
    assert xl.sample(X, seed=served, top_k=np.int32([1, 1])).tolist() == [2, 0]


@pytest.mark.parametrize(
    "view",
    [lambda x: x[:, 1:, 1:], lambda x: x[:, -1], lambda x: x.transpose(1, 2, 0), lambda x: x[::-1, :, ::2]],
    ids=["offset", "last step", "permuted", "flipped"],
)
def test_a_placeholder_with_strides_gets_the_kernel_of_that_array(view):
    x = view(np.zeros((4, 6, 64), np.float16))
    strides = [stride // 2 for stride in x.strides]
    like = xl.Placeholder(x.shape, x.dtype, strides=strides, offset=x.ctypes.data % 256 // 2)
    assert source_of(partial(xl.softmax, like)) == source_of(partial(xl.softmax, x))
    assert source_of(partial(xl.softmax, like)) != source_of(partial(xl.softmax, replace(like, strides=None)))


def test_a_placeholders_offset_decides_its_alignment():
    sources = [source_of(partial(xl.softmax, xl.Placeholder((4, 64), "f16", offset=at))) for at in (0, 8, 1)]
    assert sources[0] == sources[1] != sources[2]
    for wrong in ({"strides": (1,)}, {"strides": (1.5, 1)}, {"strides": 1}, {"offset": -1}):
        with pytest.raises(xl.ArgumentError, match=f"a Placeholder's {next(iter(wrong))}"):
            xl.Placeholder((4, 64), "f16", **wrong)


def test_record_plans_round_a_warm_up_shows_a_schedule_without_a_gpu():
    with xl.record_plans() as plans:
        offline([partial(xl.sum, replace(LIKE_X, gpu=0)), lambda: xl.sum(X)])
    assert [plan.explain().splitlines()[0] for plan in plans] == ["sum over rows of 3 f32"] * 2
    assert "xorlane_sum" in plans[0].source() and plans[0].schedule().layout is not None


def test_a_bundle_and_a_tuning_table_do_not_replace_each_other(tmp_path):
    table, bundle, calls = tmp_path / "table", tmp_path / "bundle", [partial(xl.sum, LIKE_X)]
    table.write_text(text := json.dumps({"xorlane-tuning": 1, "target": "sm_90"}))
    with pytest.raises(xl.ArgumentError, match="is a tuning table, which the bundle would overwrite"):
        xl.warm_up(calls, bundle=table)
    xl.warm_up(calls, bundle=bundle)
    written = bundle.read_bytes()
    with pytest.raises(xl.ArgumentError, match="is not JSON"):
        xl.tune(calls, bundle)
    assert table.read_text() == text and bundle.read_bytes() == written
