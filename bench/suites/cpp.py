"""Runs the programs of bench/cpp, which time the launch path and the layout algebra."""

import json
import subprocess
import timeit
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..contenders.contender import version_of
from ..contenders.ours import VERSION
from ..processes import Worker
from ..results import OURS, Result
from .benchmark import Benchmark

_OPERANDS = Path(__file__).parents[1] / "cpp/layout_operands.jsonl"
# Triton's Python binding has no division.
_TRITON_METHODS = {
    "product": "__mul__",
    "compose": "compose",
    "invert": "invert",
    "invertAndCompose": "invert_and_compose",
}


@dataclass
class Launches(Benchmark):
    program: Path
    suite = "launches"
    name = "from C++"

    def run(self, worker: Worker) -> list[Result]:
        lines = [line.split(";") for line in subprocess.check_output([self.program], text=True).splitlines()]
        return [
            Result(self.suite, case, contender, float(time), VERSION if contender.startswith(OURS) else "")
            for case, contender, time in lines
        ]


def _triton_microseconds(line: dict[str, Any]) -> float:
    from triton._C.libtriton.linear_layout import LinearLayout

    first, *rest = (
        LinearLayout.from_bases(each["bases"], *zip(*each["out"], strict=True), False)
        for each in line["args"]
    )
    method = getattr(first, _TRITON_METHODS[line["op"]])
    return min(timeit.repeat(lambda: method(*rest), number=1000, repeat=5)) / 1000 * 1e6


@dataclass
class Layouts(Benchmark):
    program: Path
    suite = "layouts"
    name = "the algebra"

    def run(self, worker: Worker) -> list[Result]:
        report = subprocess.check_output(
            [self.program, "--benchmark_format=json", "--benchmark_min_time=0.2"]
        )
        runs = json.loads(report)["benchmarks"]
        results = []
        for line, run in zip(map(json.loads, _OPERANDS.read_text().splitlines()), runs, strict=True):
            error = "it allocates memory" if run["allocations"] else ""
            results.append(
                Result(self.suite, line["name"], OURS, run["cpu_time"] / 1000, VERSION, error=error)
            )
            if line["op"] in _TRITON_METHODS and (version := version_of("triton")):
                time = _triton_microseconds(line)
                results.append(Result(self.suite, line["name"], "Triton from Python", time, version))
        return results


def built_benchmarks(build: Path) -> list[Benchmark]:
    """The programs that the CMake build in `build` has."""
    folder = build.resolve() / "bench"
    both: list[Launches | Layouts] = [Launches(folder / "launch_bench"), Layouts(folder / "layout_bench")]
    for each in both:
        if not each.program.exists():
            print(f"Skipping the suite `{each.suite}`, since {each.program} has not been built.")
    return [each for each in both if each.program.exists()]
