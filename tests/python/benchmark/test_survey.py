"""The survey's calls, goals, processes and report, which need neither a GPU nor PyTorch."""

import csv
import os
import time
from dataclasses import replace

import numpy as np
import pytest
import xorlane
from xorlane import _core
from xorlane._contexts import context_for
from xorlane._observing import Observer, observing

from bench.draws import FUNCTIONS
from bench.survey.calls import Array, Population
from bench.survey.goals import goal_of
from bench.survey.report import Row, report
from bench.survey.run import Machine, survey

TINY = Population(1, 1000, 20_000)


def indices_of(population, name, count):
    found = (index for index in range(10_000) if population.call(index).name == name)
    return [next(found) for _ in range(count)]


def test_the_calls_are_valid_and_cover_every_function():
    calls = [Population(1).call(index) for index in range(250)]
    assert {call.name for call in calls} == set(FUNCTIONS)
    for call in calls:
        call.rehearse()[0].check()
        assert 100e3 <= sum(x.bytes for x in call.arrays.values()) + call.written_bytes() <= 500e6
    for part in ("axis=0", "fit=any_length", "batch_invariant=True", "]+", "f64", "i32["):
        assert any(part in str(call) for call in calls)


def test_a_call_follows_its_seed_and_index():
    texts = [str(Population(seed).call(index)) for seed, index in [(1, 7), (1, 7), (2, 7), (1, 8)]]
    assert texts[0] == texts[1]
    assert len(set(texts)) == 3


@pytest.mark.parametrize(
    ("array", "text", "size"),
    [
        (Array("float32", (8, 100), (100, 1), 0, 800), "f32[8,100]", 3200),
        (Array("bfloat16", (8, 99), (100, 1), 1, 800), "bf16[8,99:100,1]+1", 2 * 799),
        (Array("float32", (8, 50), (100, 1), 0, 800), "f32[8,50:100,1]", 1600),
        (Array("int8", (100, 8), (2, 200), 0, 1600), "i8[100,8:2,200]", 1599),
    ],
)
def test_an_arrays_text_and_bytes(array, text, size):
    assert (repr(array), array.bytes) == (text, size)


def test_a_goal_is_a_factor_for_large_calls_and_a_latency_for_small_ones():
    goal = goal_of(TINY.call(*indices_of(TINY, "sum", 1)))
    assert (goal.microseconds(100), goal.microseconds(1.5)) == (120, 3.5)


def test_the_report_has_the_worst_first_and_counts_each_kind_of_miss():
    good = Row(1, 0, "good()", "softmax", 1000, floor=10, goal=12, xorlane=11, pytorch=10.9)
    rows = [
        replace(good, candidates=9, best_candidate=10.5),
        replace(good, index=1, call="behind()", pytorch=10),
        replace(good, index=2, call="cliff()", xorlane=25, pytorch=0, candidates=9, best_candidate=12.5),
        replace(good, index=3, call="slow()", xorlane=13, pytorch=99),
        Row(1, 4, "crash()", error="it crashed"),
    ]
    text = report(rows, worst=2)
    assert text.index("cliff()") < text.index("slow()") < text.index("behind()")
    assert "good()" not in text
    for line in (
        "FAILED 4: crash(): it crashed",
        "Meet their goals: 2 of 4 (50%).",
        "Take over twice their goals: 1 of 4 (25%).",
        "Are over 2% slower than PyTorch: 1 of 3 (33%).",
        "Are within 10% of their best candidate: 1 of 2 (50%).",
        "The farthest is call 2, at 2.00 times its best.",
    ):
        assert line in text.splitlines()


def crash_then_time(population, index, candidates):
    if index == indices_of(population, "max", 1)[0]:
        os._exit(3)
    return Row(population.seed, index, "timed", xorlane=5)


def hang(population, index, candidates):
    time.sleep(600)


HOST = Machine(gpu=None, compilers=1, modules=(), start_timing=int, measure=crash_then_time, most_seconds=300)


def test_a_crash_costs_only_its_own_call(tmp_path):
    indices = indices_of(TINY, "max", 2)
    survey(TINY, indices, tmp_path / "survey.csv", machine=HOST)
    with (tmp_path / "survey.csv").open() as file:
        rows = [(int(row["index"]), row["xorlane"], row["error"]) for row in csv.DictReader(file)]
    assert rows == [(indices[0], "0", "its process ended with status 3"), (indices[1], "5", "")]


def test_the_time_limit_ends_a_call_that_hangs(tmp_path):
    indices, start = indices_of(TINY, "max", 1), time.monotonic()
    assert (
        survey(TINY, indices, tmp_path / "survey.csv", seconds=3, machine=replace(HOST, measure=hang)) == []
    )
    assert time.monotonic() - start < 100


def test_each_candidate_is_a_schedule_for_another_kernel():
    call = TINY.call(*indices_of(TINY, "max", 1))
    exact = xorlane.Schedule(fit=xorlane.Fit.exact)
    candidates = _core.candidates_for(context_for(None), call.rehearse(schedule=exact)[0])
    kernels = _core.preview("sm_90", [call.rehearse(schedule=each)[0] for each in [exact, *candidates]])
    assert len({source for _, source in kernels}) == len(candidates) + 1 > 5


def test_a_timed_call_for_any_length_needs_one_kernel():
    before = xorlane.cache_stats()
    with observing(Observer(covers_shorter_rows=False)):
        total = xorlane.sum(np.ones(4000, np.int16), schedule=xorlane.Schedule(fit=xorlane.Fit.any_length))
    assert total == 4000
    assert sum(xorlane.cache_stats()[kind] - before[kind] for kind in ("compiles", "disk_hits")) <= 1
