"""Random row operations against exact integers and float64. A compiler that hangs on one hangs its test.

XORLANE_TEST_CALLS is the number of operations, and XORLANE_TEST_SEED the first one's seed.
"""

import os
from functools import partial

import numpy as np
import pytest
import support
import xorlane
from row_programs import Program, wrapped

FIRST = int(os.environ.get("XORLANE_TEST_SEED", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("XORLANE_TEST_CALLS", 3)))


def program_for(seed):
    """Every third has almost as many steps as a function may."""
    is_long = seed % 3 == 2
    shape = (2, 9) if is_long else [(3, 37), (1, 64), (5, 203), (2, 1)][seed // 3 % 4]
    program = Program(seed, shape, np.float64 if seed % 4 == 3 else np.float32)
    program.draw(*(12, 2) if is_long else (36, 5))
    if is_long:
        program.draw_chains(1200)
    return program


@pytest.mark.parametrize("seed", SEEDS)
def test_against_the_reference(once, seed):
    program = program_for(seed)
    schedule = program.pick([None, *support.ladder(once)]) if program.group <= 4 else None
    results = once(xorlane.row_operation(program.function()), *program.arguments, schedule=schedule)
    for place, (got, step) in enumerate(zip(results, program.results(), strict=True)):
        got = got if step.is_by_element else got[:, None]
        want = np.broadcast_to(step.want, got.shape)
        if step.is_float:
            is_right = abs(got - want) <= step.error
        else:
            # A value whose bounds allow both signs and all 64 bits keeps those bits in an int64.
            want = np.frompyfunc(wrapped, 2, 1)(want, got.dtype != np.int64)
            is_right = got.astype(object) == want
        assert is_right.all(), f"result {place}: {got[~is_right][0]}, not {want[~is_right][0]}"


@pytest.mark.parametrize("target", ["sm_90", "sm_100"])
@pytest.mark.parametrize("seed", SEEDS)
def test_compiles_for_gpus(seed, target, tmp_path):
    program = program_for(seed)
    arguments = [xorlane.Placeholder(x.shape, x.dtype) for x in program.arguments]
    call = partial(xorlane.row_operation(program.function()), *arguments)
    try:
        xorlane.warm_up([call], target=target, bundle=tmp_path / "bundle")
    except xorlane.UnavailableError:
        if os.environ.get("XORLANE_REQUIRE_COMPILERS"):
            raise
        pytest.skip(f"no NVRTC here compiles for {target}")
    assert b"\x7fELF" in (tmp_path / "bundle").read_bytes()
