"""Runs benchmarks in two phases: it compiles everything on all cores, and then times one case at a time."""

import contextlib
import os
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
import xorlane

from . import nvcc
from .processes import Worker, process_pool
from .results import Result, describe, write_results
from .suites.benchmark import Benchmark

# Each compiling process holds a CUDA context and one case's tensors, so the GPU's memory limits their number.
_GPU_BYTES_PER_PROCESS = 4 << 30


def _ignoring_errors(call: Callable[[], object]) -> None:
    """Whatever fails to compile fails again when it is timed, and is reported then."""
    with contextlib.suppress(Exception):
        call()


def _compile_all(benchmarks: list[Benchmark]) -> None:
    """Fills the disk caches of nvcc's libraries, torch.compile, Triton and xorlane."""
    sources = dict.fromkeys(source for each in benchmarks for source in each.cuda_sources())
    tasks: list[Callable[[], object]] = [partial(nvcc.build, source) for source in sources]
    tasks += [call for each in benchmarks for call in each.first_calls()]
    warm_up_calls = [partial(_ignoring_errors, call) for each in benchmarks for call in each.warm_up_calls()]
    most = torch.cuda.get_device_properties(0).total_memory // _GPU_BYTES_PER_PROCESS
    with process_pool(max(1, min(len(os.sched_getaffinity(0)), most))) as pool:
        for task in tasks:
            pool.submit(_ignoring_errors, task)
        _ignoring_errors(partial(xorlane.warm_up, warm_up_calls))


def _print(results: list[Result]) -> None:
    by_case: dict[str, list[str]] = {}
    for result in results:
        figure = f"FAILED ({result.error})" if result.error else f"{result.microseconds:.2f}"
        by_case.setdefault(f"{result.suite}: {result.case}", []).append(f"{result.contender} {figure}")
    for case, figures in by_case.items():
        print(f"{case:48} {' | '.join(figures)}", flush=True)


def run(benchmarks: list[Benchmark], csv: Path) -> None:
    if not torch.cuda.is_available():
        raise ValueError("timing needs an NVIDIA GPU, and PyTorch sees none")
    csv.parent.mkdir(parents=True, exist_ok=True)
    gpu, start = torch.cuda.get_device_name(), time.monotonic()
    print(f"Compiling for {gpu}.", flush=True)
    _compile_all(benchmarks)
    print(f"Compiled in {time.monotonic() - start:.0f} s. Times are in microseconds.", flush=True)

    results: list[Result] = []
    with contextlib.closing(Worker("torch", "torch._dynamo")) as worker:
        for benchmark in benchmarks:
            try:
                new = benchmark.run(worker)
            except Exception as error:
                new = [Result(benchmark.suite, benchmark.name, "every contender", error=describe(error))]
            if any(result.error for result in new):
                worker.close()  # A CUDA fault would fail every later case in the same process.
            _print(new)
            results += [replace(result, gpu=gpu) for result in new]
            write_results(csv, results)  # After each case, so that an interrupted run keeps its results.
    print(f"Wrote {csv} after {time.monotonic() - start:.0f} s.")
