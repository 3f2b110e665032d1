"""Bundles and tuning tables, from Python. Those that replace a Context run in a process of their own."""

import json
import os
import subprocess
import sys
from functools import partial

import pytest
import xorlane


def run(script, folder, **variables):
    program = f"import numpy as np, pytest, xorlane\nif True:{script}"
    subprocess.run([sys.executable, "-c", program], cwd=folder, env=os.environ | variables, check=True)


def test_a_bundle_serves_with_no_compiler_and_no_cache(tmp_path):
    logits = xorlane.Placeholder((2, 9), "f32")
    calls = [partial(xorlane.topk, logits, 2), partial(xorlane.sum, logits)]
    xorlane.warm_up(calls, bundle=tmp_path / "kernels")
    script = """
        xorlane.load_bundle("kernels")
        x = np.arange(900, dtype=np.float32).reshape(100, 9)
        assert (xorlane.topk(x, 2).indices == [8, 7]).all() and xorlane.sum(x[:2]).tolist() == [36, 117]
        assert xorlane.cache_stats()["compiles"] == 0
        with pytest.raises(xorlane.FrozenError, match="the warm-up that writes kernels"):
            xorlane.mean(x)
        with pytest.raises(xorlane.ArgumentError, match="cannot read absent"):
            xorlane.load_bundle("absent")
        assert xorlane.sum(x[:2])[0] == 36
    """
    run(script, tmp_path, XORLANE_HOST_CXX="none", XORLANE_CACHE_DIR=str(tmp_path / "empty"))


def test_a_bundle_is_for_one_device(tmp_path):
    calls = [partial(xorlane.sum, xorlane.Placeholder((2, 9), "f32", gpu)) for gpu in (None, 0)]
    for some, cause in [(calls, "for one device"), ([], "one or more"), ([calls[0], int], "called none")]:
        with pytest.raises(xorlane.ArgumentError, match=cause):
            xorlane.warm_up(some, bundle=tmp_path / "kernels")


def test_what_the_tuner_keeps_is_used_and_gives_the_same_results(once, tmp_path):
    table, seen, gpu = tmp_path / "table.json", [], 0 if once.is_gpu else None
    x = xorlane.Placeholder((2, 7), "i32", gpu)
    done = xorlane.tune([partial(xorlane.max, x)] * 2, table, progress=seen.append)
    assert done[0].candidates >= 8 and not done[0].wrong and done[0].after <= done[0].before
    assert "earlier call" in done[1].left_alone
    assert [state.is_done for state in seen].count(True) == 2 < len(seen)

    kept = json.loads(table.read_text()).get("schedules", [])
    assert [each["problem"] for each in kept] == [done[0].problem] * (done[0].after < done[0].before)
    script = f"""
        x = np.arange(14, dtype=np.int32).reshape(2, 7)
        xorlane.max(x)
        xorlane.load_tuning("table.json", gpu=None)
        with xorlane.record_plans() as plans:
            assert xorlane.max(x).tolist() == [6, 13]
        assert ("from the tuning table" in plans[0].explain()) == {bool(kept)}
    """
    run(script, tmp_path, XORLANE_HOST_TARGET=json.loads(table.read_text())["target"])
