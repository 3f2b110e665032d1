"""The CSV file of results: reading, writing, comparing two runs, and updating the recorded run."""

import csv
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

RECORDED = Path(__file__).with_name("recorded.csv")

OURS = "xorlane"  # Its variants are named like "xorlane, any length".
OURS_DEPENDENT = "xorlane, dependent launch"
OURS_ANY_LENGTH = "xorlane, any length"
OURS_INVARIANT = "xorlane, batch invariant"
FLOOR = "memory floor"
PYTORCH = "PyTorch"
CUSTOM_SUITE = "custom"  # Cases from --cases.
WRONG = "wrong result"

# A GPU time is slower only if it grew by both of these margins.
GPU_NOISE = 0.03
GPU_NOISE_MICROSECONDS = 0.2
# These suites time the host, and hosts with the same GPU differ much more than their GPUs do.
HOST_SUITES = ("calls", "launches", "compiles", "layouts")
HOST_NOISE = 0.5


@dataclass(frozen=True)
class Result:
    suite: str
    case: str
    contender: str
    microseconds: float = 0  # 0 where there is an error.
    version: str = ""
    dependent_launch: bool = False
    another_run: bool = False  # The time was kept from an earlier run, since the contender could not run.
    gpu: str = ""
    error: str = ""

    @property
    def key(self) -> tuple[str, str, str]:
        return self.suite, self.case, self.contender

    @property
    def is_ours(self) -> bool:
        return self.contender.startswith(OURS)

    @property
    def is_peer(self) -> bool:
        return not self.is_ours and self.contender != FLOOR


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


_FLAGS = ("dependent_launch", "another_run")
_COLUMNS = [each.name for each in fields(Result)]


def write_results(path: Path, results: Iterable[Result]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, _COLUMNS, lineterminator="\n")
        writer.writeheader()
        for result in results:
            flags = {name: "yes" if getattr(result, name) else "" for name in _FLAGS}
            time = "" if result.error else f"{result.microseconds:.3f}"
            writer.writerow(asdict(result) | flags | {"microseconds": time})


def read_results(path: Path) -> list[Result]:
    with path.open(newline="") as file:
        reader = csv.DictReader(file, restval="")
        if reader.fieldnames != _COLUMNS:
            raise ValueError(f"{path} is not a file of results, whose columns are {', '.join(_COLUMNS)}")
        return [
            Result(
                row["suite"],
                row["case"],
                row["contender"],
                float(row["microseconds"] or 0),
                row["version"],
                dependent_launch=bool(row["dependent_launch"]),
                another_run=bool(row["another_run"]),
                gpu=row["gpu"],
                error=row["error"],
            )
            for row in reader
        ]


def comparable(recorded: list[Result], new: list[Result]) -> list[tuple[Result, Result]]:
    """Pairs each of xorlane's new times with the recorded time of the same case on the same GPU."""
    before = {(result.key, result.gpu): result for result in recorded}
    return [
        (before[result.key, result.gpu], result)
        for result in new
        if result.is_ours and not result.error and (result.key, result.gpu) in before
    ]


def is_slower(before: Result, after: Result) -> bool:
    growth = after.microseconds - before.microseconds
    if after.suite in HOST_SUITES:
        return growth > HOST_NOISE * before.microseconds
    return growth > max(GPU_NOISE * before.microseconds, GPU_NOISE_MICROSECONDS)


def merged(recorded: list[Result], new: list[Result]) -> list[Result]:
    """The recorded results, with each case that `new` has replaced.

    A peer that `new` lacks for such a case keeps its time, and is marked as from another run.
    """
    if failed := next((result for result in new if result.error), None):
        raise ValueError(f"a run with a failure cannot be recorded: {failed.contender} on {failed.case}")
    if len(gpus := {result.gpu for result in recorded + new}) > 1:
        raise ValueError(f"the record is for one GPU, but these results mix {' and '.join(sorted(gpus))}")
    if any(result.suite == CUSTOM_SUITE for result in new):
        raise ValueError("custom cases cannot be recorded; add them to a file in bench/cases")
    new_keys = {result.key for result in new}
    new_cases = {result.key[:2] for result in new}
    by_case: dict[tuple[str, str], list[Result]] = {result.key[:2]: [] for result in recorded + new}
    for result in new:
        by_case[result.key[:2]].append(result)
    for result in recorded:
        if result.key[:2] not in new_cases:
            by_case[result.key[:2]].append(result)
        elif result.key not in new_keys and result.is_peer:
            by_case[result.key[:2]].append(replace(result, another_run=True))
    return [result for results in by_case.values() for result in results]
