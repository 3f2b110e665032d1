#!/usr/bin/env python3
"""Times the whole jobs of jobs.csv, by the method of method.py.

A job's floor is a plain kernel that reads as many bytes as its inputs have, and writes as many as its result.
"""

import argparse
import csv
import math
import re
import runpy
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import xorlane
from cases import DTYPES
from method import ROTATED_BYTES, TOLERANCE, microseconds, moving_floor, verdict
from torch import Tensor
from torch.nn import functional
from xorlane import _core
from xorlane._function import operation
from xorlane._options import Rounded
from xorlane._types import A, Array, Unpack
from xorlane._variants import Result, launch

Run = Callable[..., Tensor]

EPSILON = 1e-6
EXAMPLES = Path(__file__).parents[1] / "examples"

_KL_IN_CPP = _core.Operation(
    "klDivergence",
    [
        _core.Operand("student", _core.Per.element),
        _core.Operand("teacher", _core.Per.element),
        _core.Operand("divergence", _core.Per.row, written=True),
    ],
    [],
    (EXAMPLES / "kl_divergence/kl_divergence.cuh").read_text().replace("klDivergence", "rowBody"),
    stages=1,
    state_size=8,
    group_size=0,
)


@operation
def kl_in_cpp(student: A, teacher: Array, axis: int = -1, **options: Unpack[Rounded]) -> Any:
    return launch(_KL_IN_CPP, student=student, teacher=teacher, divergence=Result("float32"))


def torch_kl(student: Tensor, teacher: Tensor) -> Tensor:
    wide = torch.promote_types(student.dtype, torch.float32)
    log_q, log_p = student.to(wide).log_softmax(1), teacher.to(wide).log_softmax(1)
    return (log_p.exp() * (log_p - log_q)).sum(1)


@dataclass(frozen=True)
class Job:
    """Its arguments are some matrices of the case's shape, and then some vectors along a row."""

    matrices: int
    vectors: int
    ours: Run
    eager: Run

    def inputs(self, dtype: torch.dtype, shape: tuple[int, ...]) -> list[Tensor]:
        shapes = [shape] * self.matrices + [shape[-1:]] * self.vectors
        return [(3 * torch.randn(each, device="cuda")).to(dtype) for each in shapes]


JOBS = {
    "kl": Job(2, 0, runpy.run_path(str(EXAMPLES / "kl_divergence.py"))["kl_divergence"], torch_kl),
    "kl_in_cpp": Job(2, 0, kl_in_cpp, torch_kl),
    "rms_norm": Job(
        1,
        1,
        lambda x, weight, **options: xorlane.rms_norm(x, weight, eps=EPSILON, **options),
        lambda x, weight: functional.rms_norm(x, weight.shape, weight, EPSILON),
    ),
    "layer_norm": Job(
        1,
        2,
        lambda x, weight, bias, **options: xorlane.layer_norm(x, weight, bias, eps=EPSILON, **options),
        lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias, EPSILON),
    ),
}


def measure(
    job: Job, dtype: torch.dtype, shape: tuple[int, ...], contenders: dict[str, Run]
) -> dict[str, float]:
    first = job.inputs(dtype, shape)
    read_bytes = sum(x.nbytes for x in first)
    sets = min(32, max(4, math.ceil(ROTATED_BYTES / read_bytes)))
    times = {"floor": moving_floor(read_bytes, job.eager(*first).nbytes, sets)}
    inputs = [first] + [job.inputs(dtype, shape) for _ in range(sets - 1)]
    want = job.eager(*(x.double() for x in first))
    for name, run in contenders.items():
        if (run(*first).double() - want).norm() <= TOLERANCE[dtype] * want.norm():
            times[name] = microseconds(lambda tensors, run=run: run(*tensors), inputs)  # type: ignore[misc]
        else:
            print(f"  WRONG RESULT: {name}")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=Path, default=Path(__file__).with_name("jobs.csv"))
    parser.add_argument("--only", default="", help="run the cases whose name matches")
    parser.add_argument("--skip", action="append", default=[], help="leave a contender out")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # The peers' deprecation and tuning notices.

    print(torch.cuda.get_device_name(), "- microseconds a call")
    for case in csv.DictReader(options.cases.read_text().splitlines()):
        name = f"{case['job']} {case['dtype']} {case['shape']}"
        if case["job"] not in JOBS or not re.search(options.only, name):
            continue
        job = JOBS[case["job"]]
        torch.manual_seed(0)
        torch.compiler.reset()
        contenders = {
            "xorlane": job.ours,
            "torch": job.eager,
            "torch_compile": torch.compile(job.eager, dynamic=False),
        }
        wanted = {name: run for name, run in contenders.items() if name not in options.skip}
        times = measure(job, DTYPES[case["dtype"]], tuple(map(int, case["shape"].split("x"))), wanted)
        figures = " ".join(f"{name}={time:.1f}" for name, time in times.items())
        print(f"{name:36} {figures}{verdict(float(case['goal']), times)}", flush=True)
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
