"""The cost model's estimates, against the recorded times and against each other. Nothing is compiled."""

import itertools
import math
import re
from random import Random

import pytest
import xorlane
from xorlane import _core
from xorlane._observing import rehearse

from bench.case import cases_of
from bench.results import OURS, RECORDED, read_results


def preview(function, dtype, shape, **options):
    x = xorlane.Placeholder(shape, dtype)
    return _core.preview("sm_90", rehearse([lambda: function(x, **options)])[None])[-1]


def estimate(function, dtype, shape, **options):
    explanation, _ = preview(function, dtype, shape, **options)
    return float(re.search(r"estimate +(\S+) us", explanation)[1])


@pytest.mark.parametrize("family", ["softmax", "reductions", "topk"])
def test_estimates_are_near_the_recorded_times(family):
    recorded = {each.case: each.microseconds for each in read_results(RECORDED) if each.contender == OURS}
    errors = {}
    for case in cases_of(family):
        if case.name in recorded:
            time = estimate(getattr(xorlane, case.operation), case.dtype, case.shape, **case.options)
            errors[case.name] = abs(math.log(time / recorded[case.name]))
    assert len(errors) >= 10
    assert max(errors.values()) < math.log(1.5), errors
    assert sum(errors.values()) / len(errors) < math.log(1.2), errors


def test_top_k_takes_the_strategy_with_the_least_estimate():
    random = Random(1)
    for _ in range(40):
        cols = round(2 ** random.uniform(3, 20))
        shape = (2 ** random.randrange(max(26 - cols.bit_length(), 1)), cols)
        call = (xorlane.topk, random.choice(["f32", "bf16", "i64"]), shape)
        k = round(cols ** random.random())
        others = []
        for strategy in ("network", "threshold", "radix", "sieve"):
            schedule = xorlane.Schedule(strategy=getattr(xorlane.Strategy, strategy))
            try:
                others.append(estimate(*call, k=k, schedule=schedule))
            except xorlane.ArgumentError:  # The strategy cannot take this k.
                continue
        # A later candidate must win by 3%, and the figures are rounded to 0.1.
        assert 0.97 * estimate(*call, k=k) <= min(others) + 0.1, (call, k)


def test_log_probabilities_avoid_the_longest_network():
    """On an H100 the network takes 1.6 times its estimate here."""
    assert "strategy   threshold" in preview(xorlane.topk_logprobs, "f32", (32768, 1024), k=32)[0]


def test_a_tile_covers_whole_sectors_of_operands_that_lie_crosswise():
    x = xorlane.Placeholder((16384, 2048), "bf16", strides=(1, 16384))
    out = xorlane.Placeholder(x.shape, "bf16")
    explanation, _ = _core.preview("sm_90", rehearse([lambda: xorlane.softmax(x, out=out)])[None])[-1]
    rows, cols = map(int, re.search(r"tile +(\d+) x (\d+)", explanation).groups())
    assert min(rows, cols) * 2 >= 32


def test_the_estimate_of_a_batch_invariant_call_counts_its_arithmetic():
    call = (xorlane.softmax, "bf16", (4096, 4096))
    lengths = xorlane.Placeholder((4096,), "i32")
    assert estimate(*call, batch_invariant=True, lengths=lengths) > estimate(*call, batch_invariant=True)


def test_the_estimate_is_for_the_calls_own_rows_and_leaves_the_source_alone():
    fewer, more = (preview(xorlane.softmax, "f32", (rows, 1024)) for rows in (20000, 30000))
    assert "for 20000 rows on the H100" in fewer[0]
    assert "for 30000 rows on the H100" in more[0]
    assert fewer[1] == more[1]


@pytest.mark.parametrize("cols", [0, 1, 2, 33, 2**20 + 1, 2**31, 2**32 - 2])
def test_every_strategy_copes_with_rows_of_extreme_lengths(cols):
    """All strategies are asked for candidates, so none may crash on a call that it would never win."""
    for k, shape in itertools.product([1, 33, 5000, 2**29], [(1, cols), (3, cols, 5)]):
        lengths = xorlane.Placeholder((1,) * len(shape[:1] + shape[2:]), "i32")
        assert estimate(xorlane.topk, "bf16", shape, k=k, axis=1, lengths=lengths) > 0
