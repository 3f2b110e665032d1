"""Times one call beside the memory floor, PyTorch and the call's candidate schedules."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from xorlane._observing import Observer, observing
from xorlane._schedule import schedule_of

from .. import method
from ..results import WRONG, describe
from .calls import Call, Population, as_tuple
from .data import Tensors, make_tensors, read_bytes
from .formulas import formula_for, with_axes_last
from .goals import goal_of
from .report import Row

# PyTorch rounds to the input's type after each step, so this finds only gross mistakes. The differential test
# finds the others.
_TOLERANCE = 0.1


class Stopwatch:
    """Times calls on the GPU."""

    device = "cuda"

    def __init__(self) -> None:
        self._timer = method.QuickTimer()
        self.floor(1 << 20, 1 << 20)  # Builds the floor's kernel before any call's time limit starts.

    def input_sets(self, input_bytes: int) -> int:
        return method.input_sets(input_bytes)

    def time(self, run: Callable[[Tensors], Any], inputs: Sequence[Tensors]) -> float:
        return self._timer(run, [[each] for each in inputs])

    def floor(self, read: int, written: int) -> float:
        return method.floor_microseconds(read, written, self._timer)


@cache
def stopwatch() -> Stopwatch:
    return Stopwatch()


def agrees(call: Call, ours: Any, theirs: Any) -> bool:
    """Compares the float results, where both are finite. Indices and tokens may differ by ties or chance."""

    def is_close(got: Tensor, wanted: Tensor) -> bool:
        got = with_axes_last(call, got) if got.ndim == len(call.shape) else got
        if call.argument("sorted") is False:
            got, wanted = got.sort().values, wanted.sort().values
        elif call.name == "sampling_probs":  # Of the tokens that tie at a cutoff, PyTorch may keep any.
            got, wanted = got.amax(-1), wanted.amax(-1)
        got, wanted = got.float().flatten(), wanted.float().flatten()
        is_finite = got.isfinite() & wanted.isfinite()
        return bool(
            (got - wanted).where(is_finite, 0).norm() <= _TOLERANCE * wanted.where(is_finite, 0).norm()
        )

    if (
        call.name == "sample_with_logprobs"
    ):  # Only the best tokens' log-probabilities do not depend on chance.
        return is_close(ours[3], theirs[3])
    pairs = zip(as_tuple(ours), as_tuple(theirs), strict=False)
    return all(is_close(a, b) for a, b in pairs if a is not None and b is not None and a.is_floating_point())


def measure(population: Population, index: int, candidates: Sequence[str], watch: Stopwatch) -> Row:
    """`candidates` are Schedules as text."""
    call = population.call(index)
    torch.manual_seed(index)
    inputs = make_tensors(call, watch.input_sets(sum(x.bytes for x in call.arrays.values())), watch.device)

    def ours(tensors: Tensors, **changes: Any) -> Any:
        return call.public(**call.options | tensors | changes)

    read, written, goal = read_bytes(call, inputs[0]), call.written_bytes(), goal_of(call)
    floor = watch.floor(read, written)
    with observing(Observer(covers_shorter_rows=False)):
        results, time = ours(inputs[0]), watch.time(ours, inputs)
    row = Row(
        population.seed, index, str(call), goal.family, read + written, floor, goal.microseconds(floor), time
    )

    if times := {text: watch.time(partial(ours, schedule=schedule_of(text)), inputs) for text in candidates}:
        best = min(times, key=times.__getitem__)
        # The best of many times is partly luck, so the winner is timed again.
        again = watch.time(partial(ours, schedule=schedule_of(best)), inputs)
        row = replace(row, candidates=len(times), best_candidate=again, best_schedule=repr(schedule_of(best)))

    if (formula := formula_for(call)) is None:
        return row
    try:
        # PyTorch rounds these scans' totals to 16 bits at each step, and so loses the smaller terms.
        is_rounded = call.name in ("cumprod", "logcumsumexp")
        checked = inputs[0] | {"x": inputs[0]["x"].double()} if is_rounded else inputs[0]
        error = "" if agrees(call, results, formula(checked)) else WRONG
        return replace(row, pytorch=watch.time(formula, inputs), error=error)
    except RuntimeError as failure:  # For example, PyTorch ran out of memory. Our own time still counts.
        return replace(row, error=f"PyTorch: {describe(failure)}")
