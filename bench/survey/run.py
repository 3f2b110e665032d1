"""Compiles calls into the disk cache on all cores but one, while one process times those that are ready."""

import contextlib
import csv
import itertools
import os
import queue
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass, fields, replace
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from xorlane import _core
from xorlane._contexts import _load_nvrtc_from_wheel, context_for
from xorlane._schedule import schedule_of

from ..processes import Worker, WorkerError
from ..results import WRONG
from .calls import Population
from .report import Row

T = TypeVar("T")


@dataclass(frozen=True)
class Compiled:
    index: int
    seconds: float = 0
    explanation: str = ""
    candidates: Sequence[str] = ()  # Schedules as text.
    error: str = ""


@cache
def _compiler_for(target: str | None) -> _core.Context:
    """Compiles for the GPU without opening it, which would disturb the timings. None is the host back end."""
    os.nice(10)  # The timing process comes first.
    if target is None:
        return context_for(None)
    _load_nvrtc_from_wheel()
    return _core.offline_context_for(target)


def _compile(target: str | None, population: Population, index: int, has_candidates: bool) -> Compiled:
    context, (bound, _), start = _compiler_for(target), population.call(index).rehearse(), time.process_time()
    explanation = _core.compile_call(context, bound)
    seconds = time.process_time() - start
    candidates = _core.candidates_for(context, bound) if has_candidates else []
    return Compiled(index, seconds, explanation, [each._text for each in candidates])


def _compile_candidate(target: str | None, population: Population, index: int, schedule: str) -> None:
    bound, _ = population.call(index).rehearse(schedule=schedule_of(schedule))
    _core.compile_call(_compiler_for(target), bound)


def _start_timing() -> None:
    from .measure import stopwatch  # Only the timing process imports PyTorch.

    stopwatch()


def _measure(population: Population, index: int, candidates: Sequence[str]) -> Row:
    from .measure import measure, stopwatch

    return measure(population, index, candidates, stopwatch())


@dataclass(frozen=True)
class Machine:
    """Says where calls are compiled and timed. A test uses the host back end, and a clock of its own."""

    gpu: int | None = 0
    compilers: int = max(len(os.sched_getaffinity(0)) - 1, 1)
    modules: Sequence[str] = ("torch",)
    start_timing: Callable[[], object] = _start_timing
    measure: Callable[[Population, int, Sequence[str]], Row] = _measure
    most_seconds: float = 30  # For one compile, or for the timing of one call. It is then taken to hang.


class _Compilers:
    def __init__(self, population: Population, machine: Machine) -> None:
        self._population, self._most_seconds = population, machine.most_seconds
        self._target = None if machine.gpu is None else _core.target_as_json(context_for(machine.gpu))
        self._workers = [Worker() for _ in range(machine.compilers)]
        self._idle: queue.Queue[Worker] = queue.Queue()
        for worker in self._workers:
            self._idle.put(worker)
        # Each of these threads only waits for a worker.
        self._calls, self._candidates = (ThreadPoolExecutor(machine.compilers) for _ in range(2))
        self._is_closed = False

    def submit(self, index: int, has_candidates: bool) -> Future[Compiled]:
        return self._calls.submit(self._compile, index, has_candidates)

    def close(self) -> None:
        self._is_closed = True
        self._calls.shutdown(wait=False, cancel_futures=True)
        for _ in range(2):  # A thread may start a worker while the others are closed.
            for worker in self._workers:
                worker.close()
            self._calls.shutdown()
        self._candidates.shutdown()

    def _in_a_worker(self, function: Callable[..., T], *arguments: object) -> T:
        worker = self._idle.get()
        try:
            if self._is_closed:
                raise WorkerError("the survey has ended")
            return worker.call(
                partial(function, self._target, self._population, *arguments), self._most_seconds
            )
        finally:
            self._idle.put(worker)

    def _compile(self, index: int, has_candidates: bool) -> Compiled:
        def compiles(schedule: str) -> bool:
            with contextlib.suppress(WorkerError):  # For example, the candidate has too few registers.
                self._in_a_worker(_compile_candidate, index, schedule)
                return True
            return False

        try:
            compiled = self._in_a_worker(_compile, index, has_candidates)
        except WorkerError as error:
            return Compiled(index, error=f"compiling: {error}")
        kept = itertools.compress(compiled.candidates, self._candidates.map(compiles, compiled.candidates))
        return replace(compiled, candidates=list(kept))


class _Timer:
    """The process that times. It is replaced after a failure, since a CUDA fault fails all later calls."""

    def __init__(self, population: Population, machine: Machine, deadline: float) -> None:
        self._population, self._machine, self._deadline = population, machine, deadline
        self._worker = Worker(*machine.modules)
        self._starter = ThreadPoolExecutor(1)
        self._start()

    def _start(self) -> None:
        self._started = self._starter.submit(
            self._worker.call, self._machine.start_timing, self._seconds_left()
        )

    def _seconds_left(self) -> float:
        return max(self._deadline - time.monotonic(), 0)

    def close(self) -> None:
        self._starter.shutdown()
        self._worker.close()

    def time(self, compiled: Compiled) -> Row | None:
        """Returns None if the survey's time ran out. Raises WorkerError if the process cannot start."""
        start, error = time.monotonic(), compiled.error
        if not error:
            if self._started.exception() is not None and self._seconds_left():
                self._started.result()
            start = time.monotonic()
            measure = partial(self._machine.measure, self._population, compiled.index, compiled.candidates)
            try:
                row = self._worker.call(measure, min(self._machine.most_seconds, self._seconds_left()))
            except WorkerError as failure:
                error = str(failure)
            if error and not self._seconds_left():
                return None
            if error or row.error not in ("", WRONG):
                self._worker.close()
                self._start()
        if error:
            row = Row(
                self._population.seed, compiled.index, str(self._population.call(compiled.index)), error=error
            )
        return replace(row, compile_seconds=compiled.seconds, timing_seconds=time.monotonic() - start)


def survey(
    population: Population,
    indices: Sequence[int],
    file: Path,
    *,
    with_candidates: int = 0,
    seconds: float = 3600,
    explains: bool = False,
    machine: Machine = Machine(),
) -> list[Row]:
    """Times the calls in the order in which they become ready, and writes each row to `file` at once.

    The first `with_candidates` calls also have their candidate schedules timed. `seconds` is a time limit.
    """
    deadline, rows = time.monotonic() + seconds, []
    file.parent.mkdir(parents=True, exist_ok=True)
    with (
        file.open("w", newline="", buffering=1) as opened,
        contextlib.closing(_Timer(population, machine, deadline)) as timer,
        contextlib.closing(_Compilers(population, machine)) as compilers,
        contextlib.suppress(futures.TimeoutError, KeyboardInterrupt),
    ):
        writer = csv.DictWriter(opened, [each.name for each in fields(Row)], lineterminator="\n")
        writer.writeheader()
        pending = [compilers.submit(index, place < with_candidates) for place, index in enumerate(indices)]
        for ready in futures.as_completed(pending, deadline - time.monotonic()):
            if (row := timer.time(ready.result())) is None:
                break
            rows.append(row)
            writer.writerow({k: round(v, 3) if isinstance(v, float) else v for k, v in asdict(row).items()})
            if explains:
                print(f"{row.index}: {row.call}\n{ready.result().explanation}", flush=True)
    return rows
