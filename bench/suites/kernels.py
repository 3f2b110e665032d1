"""Times one case on the GPU: the memory floor, and each contender whose result passes the job's check."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import torch
import xorlane
from torch import Tensor

from ..case import Case
from ..contenders.contender import Contender
from ..jobs import JOBS
from ..jobs.job import Run, as_list, bytes_of
from ..method import FLOOR_SOURCE, floor_microseconds, flops_per_microsecond, gpu_microseconds, input_sets
from ..processes import Worker
from ..results import FLOOR, WRONG, Result, describe
from .benchmark import Benchmark


class KernelBenchmark(Benchmark):
    def __init__(self, suite: str, case: Case, contenders: Iterable[Contender]) -> None:
        """Keeps the contenders that are installed and take the case. The first one sets the floor's bytes."""
        if case.operation not in JOBS:
            raise ValueError(f"`{case.operation}` is not one of the operations: {', '.join(JOBS)}")
        self.suite, self.name, self.case = suite, case.name, case
        self.contenders = [each for each in contenders if each.version() and each.takes(case)]

    def _inputs(self, device: str = "cuda") -> list[Tensor]:
        return JOBS[self.case.operation].make_inputs(self.case, device)

    def _call(self, contender: Contender) -> Run:
        return JOBS[self.case.operation].step(contender.call(self.case))

    def _call_on_placeholders(self, contender: Contender) -> None:
        types_and_shapes = [(str(x.dtype).removeprefix("torch."), x.shape) for x in self._inputs("meta")]
        placeholders = [xorlane.Placeholder(tuple(shape), dtype, gpu=0) for dtype, shape in types_and_shapes]
        self._call(contender)(*placeholders)

    def _call_once(self, contender: Contender) -> None:
        self._call(contender)(*self._inputs())
        torch.cuda.empty_cache()  # The other compiling processes need the memory.

    def warm_up_calls(self) -> list[Callable[[], object]]:
        return [
            partial(self._call_on_placeholders, each) for each in self.contenders if each.compiles_in_warm_up
        ]

    def cuda_sources(self) -> list[str]:
        return [FLOOR_SOURCE, *filter(None, (each.cuda_source(self.case) for each in self.contenders))]

    def first_calls(self) -> list[Callable[[], object]]:
        return [partial(self._call_once, each) for each in self.contenders if each.compiles_on_first_call]

    def run(self, worker: Worker) -> list[Result]:
        return worker.call(self._measure)

    def _measure(self) -> list[Result]:
        torch.manual_seed(0)
        inputs = [self._inputs()]
        read_bytes = JOBS[self.case.operation].read_bytes(inputs[0])
        inputs += [self._inputs() for _ in range(input_sets(read_bytes) - 1)]
        if JOBS[self.case.operation].learns:  # The backward pass reads the inputs again.
            read_bytes += bytes_of(inputs[0][:-1])
        check = JOBS[self.case.operation].check_for(self.case, inputs[0])

        results: list[Result] = []
        for contender in self.contenders:
            version, is_dependent = contender.version() or "", contender.dependent_launch
            result = Result(self.suite, self.name, contender.name, 0, version, is_dependent)
            try:
                call = self._call(contender)
                outputs = as_list(call(*(x.clone() for x in inputs[0])))  # A peer may overwrite its inputs.
                if not check(contender.in_checked_form(outputs)):
                    results.append(replace(result, error=WRONG))
                    continue
                if contender is self.contenders[0]:
                    floor = floor_microseconds(read_bytes, bytes_of(outputs))
                    if flops := JOBS[self.case.operation].flops(self.case):
                        floor = max(floor, flops / flops_per_microsecond())
                    results.append(Result(self.suite, self.name, FLOOR, floor))
                results.append(replace(result, microseconds=gpu_microseconds(call, inputs)))
            except Exception as error:  # One contender's failure must not cost the others their times.
                results.append(replace(result, error=describe(error)))
        return results
