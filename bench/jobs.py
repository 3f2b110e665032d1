#!/usr/bin/env python3
"""Times the whole jobs of jobs.csv, by the method of method.py. sampler.py has the sampler's.

A job's floor is a plain kernel that reads as many bytes as its inputs have, and writes as many as its
results.
"""

import argparse
import ast
import csv
import importlib.util
import math
import re
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cases
import torch
import xorlane
from cases import DATA, DTYPES
from job_list import JOBS, Run
from method import ROTATED_BYTES, TOLERANCE, microseconds, moving_floor, settle, verdict
from peers import PEERS
from torch import Tensor

# A call that is all latency is also timed with dependent launch.
SMALL_BYTES = 4 << 20


@dataclass(frozen=True)
class Case:
    name: str
    job: str
    dtype: torch.dtype
    shape: tuple[int, ...]
    options: dict[str, Any]
    goal: float

    @staticmethod
    def of(line: dict[str, str]) -> "Case":
        options = dict(option.split("=") for option in line["options"].split())
        return Case(
            " ".join([line["job"], line["dtype"], line["shape"], line["options"]]).strip(),
            line["job"],
            DTYPES[line["dtype"]],
            tuple(map(int, line["shape"].split("x"))),
            {name: ast.literal_eval(value) for name, value in options.items()},
            float(line["goal"]),
        )

    def inputs(self) -> list[list[Tensor]]:
        make = partial(JOBS[self.job].inputs, self.dtype, self.shape)
        first = make()
        sets = min(32, max(4, math.ceil(ROTATED_BYTES / bytes_of(first))))
        return [first, *(make() for _ in range(sets - 1))]


def selecting_peers(case: Case) -> dict[str, Run]:
    """They leave their results unsorted, so they take no part in a sort."""
    if not case.job.startswith("topk") or case.options["k"] == case.shape[1]:
        return {}
    dtype = next(name for name, each in DTYPES.items() if each == case.dtype)
    plain = cases.Case("topk", dtype, case.shape, case.options.get("axis", 1), case.options["k"])
    calls = {name: peer(plain) for name, peer in PEERS.items() if name.endswith("_unsorted")}
    return {name: lambda x, call=call, **_: call(x) for name, call in calls.items() if call}


def on_other_data(case: Case) -> str:
    job, axis = JOBS[case.job], case.options.get("axis", 1)
    noise = [x.float() / 3 for (x,) in case.inputs()]
    times = {
        name: microseconds(partial(job.ours, **case.options), [make(x, axis).to(case.dtype) for x in noise])
        for name, make in DATA.items()
    }
    normal = times.pop("normal")
    return " ".join(f"{name}={time / normal:.2f}x" for name, time in times.items())


def as_list(results: Any) -> list[Tensor]:
    return [results] if isinstance(results, Tensor) else list(results)


def bytes_of(tensors: Any) -> int:
    return sum(x.nbytes for x in as_list(tensors))


def is_right(case: Case, got: Any, wanted: Any) -> bool:
    tolerances = TOLERANCE | {torch.float8_e4m3fn: 5e-2}
    return all(
        (ours.double() - want.double()).norm()
        <= max(tolerances[ours.dtype], tolerances[case.dtype]) * want.double().norm()
        for ours, want in zip(as_list(got), as_list(wanted), strict=True)
    )


def measure(case: Case, contenders: dict[str, Run]) -> dict[str, float]:
    inputs = case.inputs()
    job, wide = JOBS[case.job], [x.double() if x.is_floating_point() else x for x in inputs[0]]
    wanted = job.settled(wide, as_list(job.eager(*wide, **case.options)))
    right = {}
    for name, run in contenders.items():
        try:
            got = as_list(run(*(x.clone() for x in inputs[0]), **case.options))
        except Exception as error:  # One contender's failure must not cost the whole run.
            print(f"  FAILED: {name}: {str(error)[:200]}")
            continue
        if name.endswith("_unsorted"):
            values, order = got[0].sort(descending=True)
            got = [values, got[1].gather(1, order)][-len(wanted) :]
        if is_right(case, job.settled(inputs[0], got), wanted):
            right[name] = partial(run, **case.options)
        else:
            print(f"  WRONG RESULT: {name}")
    written = bytes_of(job.ours(*inputs[0], **case.options))
    del wanted, wide

    settle()
    times = {"floor": moving_floor(bytes_of(inputs[0]), written, len(inputs))}
    for name, run in right.items():
        for tensors in inputs:  # Whatever a peer keeps for each input is made outside the graph.
            run(*tensors)
        settle()
        times[name] = microseconds(lambda tensors, run=run: run(*tensors), inputs)  # type: ignore[misc]
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=Path, default=Path(__file__).with_name("jobs.csv"))
    parser.add_argument("--only", default="", help="run the cases whose name matches")
    parser.add_argument("--skip", action="append", default=[], help="leave a contender out")
    parser.add_argument("--patterns", action="store_true", help="also time top-k on other data")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # The peers' deprecation and tuning notices.
    has_liger = "liger" not in options.skip and importlib.util.find_spec("liger_kernel")
    liger = importlib.import_module("liger") if has_liger else None

    print(torch.cuda.get_device_name(), "- microseconds a call")
    for case in map(Case.of, csv.DictReader(options.cases.read_text().splitlines())):
        if case.job not in JOBS or not re.search(options.only, case.name):
            continue
        job = JOBS[case.job]
        torch.manual_seed(0)
        torch.compiler.reset()
        contenders = {"xorlane": job.ours}
        if math.prod(case.shape) * case.dtype.itemsize < SMALL_BYTES:
            contenders["xorlane_dependent"] = partial(
                job.ours, schedule=xorlane.Schedule(dependent_launch=True)
            )
        contenders["torch"] = job.eager
        if not case.job.startswith("topk"):  # Inductor falls back to the eager kernel.
            contenders["torch_compile"] = torch.compile(job.eager, dynamic=False)
        contenders |= selecting_peers(case)
        if liger and case.job in liger.JOBS:  # Last, since it may overwrite its inputs.
            liger.forget_statistics()
            contenders["liger"] = liger.JOBS[case.job]
        times = measure(case, {name: run for name, run in contenders.items() if name not in options.skip})
        figures = " ".join(f"{name}={time:.{2 if time < 10 else 1}f}" for name, time in times.items())
        if "xorlane_dependent" in times:
            times["xorlane"] = times.pop("xorlane_dependent")
        print(f"{case.name:36} {figures}{verdict(case.goal, times)}", flush=True)
        if options.patterns and case.job.startswith("topk"):
            print(" ", on_other_data(case), flush=True)


if __name__ == "__main__":
    main()
