"""The time of a first call, with an empty disk cache and then with a full one, beside Triton's."""

import os
import statistics
import tempfile
import time

import torch

from ..case import Case, cases_of
from ..contenders.contender import Contender
from ..contenders.ours import Xorlane
from ..contenders.triton import LONGEST_IN_REGISTERS, TritonSoftmax
from ..jobs.job import DTYPES, Run
from ..processes import Worker, process_pool
from ..results import Result
from .benchmark import Benchmark


class _UntunedTriton(TritonSoftmax):
    def takes(self, case: Case) -> bool:
        return super().takes(case) and case.shape[1] <= LONGEST_IN_REGISTERS

    def call(self, case: Case) -> Run:
        from ..contenders.triton_kernels import untuned_softmax

        return untuned_softmax


def _first_call_microseconds(contender: Contender, case: Case) -> float:
    x, call = torch.zeros(case.shape, dtype=DTYPES[case.dtype], device="cuda"), contender.call(case)
    cached = [torch.empty(size, dtype=torch.uint8, device="cuda") for size in (1 << 10, 1 << 30)]
    del cached  # PyTorch keeps this memory, so allocating the results needs no call to the driver.
    torch.cuda.synchronize()
    start = time.perf_counter()
    call(x)
    return (time.perf_counter() - start) * 1e6


def _measure(label: str, folder: str) -> list[Result]:
    """Must run in a new process. The other suites check these kernels' results."""
    os.environ["XORLANE_CACHE_DIR"] = f"{folder}/xorlane"
    os.environ["TRITON_CACHE_DIR"] = f"{folder}/triton"
    os.environ["CUDA_CACHE_DISABLE"] = "1"
    cases = cases_of("softmax") + cases_of("reductions") + cases_of("topk")
    results = []
    for contender in (Xorlane(), _UntunedTriton()):
        if version := contender.version():
            _first_call_microseconds(contender, Case("softmax", "f32", (1, 3)))  # This loads the compiler.
            times = [_first_call_microseconds(contender, case) for case in cases if contender.takes(case)]
            results.append(
                Result("compiles", f"{label}, median", contender.name, statistics.median(times), version)
            )
            results.append(Result("compiles", f"{label}, longest", contender.name, max(times), version))
    return results


class Compiles(Benchmark):
    suite = "compiles"
    name = "first calls"

    def run(self, worker: Worker) -> list[Result]:
        results = []
        with tempfile.TemporaryDirectory() as folder:
            for label in ("cold compile", "disk hit"):
                with process_pool(1) as process:
                    results += process.submit(_measure, label, folder).result()
        return results
