"""One call's times, and the report on a survey."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

_NOISE = 1.02
_NEAR_BEST = 1.1


@dataclass(frozen=True)
class Row:
    """A row of the CSV file. Times are in microseconds, and are 0 where nothing was timed."""

    seed: int
    index: int
    call: str
    family: str = ""
    bytes: int = 0
    floor: float = 0
    goal: float = 0
    xorlane: float = 0
    pytorch: float = 0
    candidates: int = 0
    best_candidate: float = 0
    best_schedule: str = ""
    compile_seconds: float = 0
    timing_seconds: float = 0
    error: str = ""

    @property
    def over_goal(self) -> float:
        return self.xorlane / self.goal

    @property
    def is_behind_pytorch(self) -> bool:
        return self.xorlane > _NOISE * self.pytorch > 0

    @property
    def over_best(self) -> float:
        return max(self.xorlane / self.best_candidate, 1)


_HEADING = (
    f"{'index':>5} {'x goal':>6} {'xorlane':>9} {'goal':>8} {'floor':>7} {'PyTorch':>9} {'best':>8}  call"
)


def _line(row: Row) -> str:
    def figure(time: float, width: int) -> str:
        return f"{time:{width}.1f}" if time else "-".rjust(width)

    times = map(figure, (row.xorlane, row.goal, row.floor, row.pytorch, row.best_candidate), (9, 8, 7, 9, 8))
    return f"{row.index:5} {row.over_goal:6.2f} {' '.join(times)}  {row.call}"


def _share(rows: Sequence[Row], holds: Callable[[Row], bool]) -> str:
    count = sum(map(holds, rows))
    return f"{count} of {len(rows)} ({count / len(rows):.0%})"


def _family_line(family: str, rows: Sequence[Row]) -> str:
    ratios = [row.over_goal for row in rows]
    met = _share(rows, lambda row: row.over_goal <= 1)
    return f"{family:16} {met:>18} {statistics.median(ratios):7.2f} {max(ratios):7.2f}"


def report(rows: Sequence[Row], worst: int) -> str:
    """Lists the `worst` calls, and then all others that are slower than PyTorch. Ends with the summary."""
    timed = sorted((row for row in rows if row.xorlane), key=lambda row: -row.over_goal)
    failures = [f"FAILED {row.index}: {row.call}: {row.error}" for row in rows if row.error]
    if not timed:
        return "\n".join([*failures, "No call was timed."])
    lines = ["The worst calls, with times in microseconds:", _HEADING, *map(_line, timed[:worst])]
    if behind := [row for row in timed[worst:] if row.is_behind_pytorch]:
        lines += ["", "Other calls that are slower than PyTorch:", *map(_line, behind)]
    lines += ["", f"{'family':16} {'meet their goals':>18} {'median':>7} {'worst':>7}  (x goal)"]
    for family in sorted({row.family for row in timed}):
        lines.append(_family_line(family, [row for row in timed if row.family == family]))
    lines += ["", *failures, f"Meet their goals: {_share(timed, lambda row: row.over_goal <= 1)}."]
    lines.append(f"Take over twice their goals: {_share(timed, lambda row: row.over_goal > 2)}.")
    if compared := [row for row in timed if row.pytorch]:
        lines.append(
            f"Are over 2% slower than PyTorch: {_share(compared, lambda row: row.is_behind_pytorch)}."
        )
    if tuned := [row for row in timed if row.candidates]:
        near, farthest = (
            _share(tuned, lambda row: row.over_best <= _NEAR_BEST),
            max(tuned, key=lambda row: row.over_best),
        )
        lines.append(f"Are within 10% of their best candidate: {near}.")
        lines.append(f"The farthest is call {farthest.index}, at {farthest.over_best:.2f} times its best.")
    return "\n".join([*lines, f"Failed: {len(failures)}."])
