"""Random row operations against exact integers and float64. A compiler that hangs on one hangs its test.

XORLANE_TEST_CALLS is the number of operations, and XORLANE_TEST_SEED the first one's seed.
"""

import os
from functools import partial

import numpy as np
import pytest
import support
import xorlane
from backends import Gpu
from row_programs import Program, wrapped
from word_programs import WordProgram
from xorlane.row import _results

FIRST = int(os.environ.get("XORLANE_TEST_SEED", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("XORLANE_TEST_CALLS", 3)))


def program_for(seed, has_words=False):
    """Every third has almost as many steps as a function may."""
    is_long = seed % 3 == 2 and not has_words
    shape = (2, 9) if is_long else [(3, 37), (1, 64), (5, 203), (2, 1)][seed // 3 % 4]
    program = (WordProgram if has_words else Program)(
        seed, shape, np.float64 if seed % 4 == 3 else np.float32
    )
    program.draw(*(12, 2) if is_long else (36, 5))
    if is_long:
        program.draw_chains(1200)
    return program


@pytest.mark.parametrize("has_words", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_against_the_reference(once, seed, has_words):
    program = program_for(seed, has_words)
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


def program_of_floats(seed, real):
    program = Program(seed, [(4, 70), (4, 9), (4, 128)][seed % 3], real)
    for _ in range(4):
        program.draw_float(), program.draw_float(), program.draw_float_verb()
    program.draw_simplified()
    return program


@pytest.mark.parametrize("seed", SEEDS)
def test_simplified_forms_agree_with_float64(once, seed, monkeypatch):
    """The first row is finite, and has the program's own reference. The others hold infinities and NaN, and
    their reference is the function in float64 with no pass run on it.
    """
    program, dtype = program_of_floats(seed, np.float32), [np.float16, np.float32][seed % 3 == 1]
    floats, others = program.arguments[:3], program.arguments[3:]
    for place, special in enumerate([-np.inf, np.inf, np.nan], 1):
        floats[0][place, program.random.integers(program.shape[1], size=2)] = special
    results = once(xorlane.row_operation(program.function()), *(x.astype(dtype) for x in floats), *others)
    monkeypatch.setattr(_results, "_simplified", lambda traced, given: traced)
    plain = once(xorlane.row_operation(program.function()), *(x.astype(np.float64) for x in floats), *others)
    for got, want, step in zip(results, plain, program.results(), strict=True):
        if step.is_float:
            got, want = (x.reshape(len(x), -1).astype(np.float64) for x in (got, want))
            rounding = np.spacing(abs(np.nan_to_num(want, posinf=0, neginf=0)).astype(dtype))
            assert (abs(got - step.want) <= step.error + rounding)[0].all()
            with np.errstate(invalid="ignore"):
                is_right = (abs(got - want) <= np.max(step.error) + rounding) | (got == want)
            assert (is_right | (np.isnan(got) & np.isnan(want))).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_gradients_agree_with_differences(once, seed):
    torch = pytest.importorskip("torch")
    torch.manual_seed(seed)
    program = program_of_floats(seed, np.float64)
    operation = xorlane.row_operation(program.function())
    given = [torch.from_numpy(x).to("cuda" if isinstance(once, Gpu) else "cpu") for x in program.arguments]
    # The noise moves the inputs off the eighths, where `floor` and the comparisons jump.
    floats = [(x + torch.rand_like(x) / 8).requires_grad_() for x in given[:3]]

    def total(*floats):
        results = [y for y in operation(*floats, *given[3:]) if y.is_floating_point()]
        return torch.cat([y.flatten() for y in results])

    assert torch.autograd.gradcheck(total, floats, eps=1e-7, fast_mode=True)


@pytest.mark.parametrize("target", ["sm_90", "sm_100"])
@pytest.mark.parametrize("seed", SEEDS)
def test_compiles_for_gpus(seed, target, tmp_path):
    program = program_for(seed, has_words=seed % 3 == 1)
    arguments = [xorlane.Placeholder(x.shape, x.dtype) for x in program.arguments]
    call = partial(xorlane.row_operation(program.function()), *arguments)
    try:
        xorlane.warm_up([call], target=target, bundle=tmp_path / "bundle")
    except xorlane.UnavailableError:
        if os.environ.get("XORLANE_REQUIRE_COMPILERS"):
            raise
        pytest.skip(f"no NVRTC here compiles for {target}")
    assert b"\x7fELF" in (tmp_path / "bundle").read_bytes()
