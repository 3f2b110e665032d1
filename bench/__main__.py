"""Times xorlane and its peers, and generates the docs' tables from the recorded times."""

import argparse
import re
import sys
import time
from pathlib import Path

from .case import read_cases
from .case_draws import drawn_products, drawn_segments
from .report.docs import write_docs
from .results import RECORDED, Result, comparable, is_slower, merged, read_results, write_results


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "command",
        nargs="?",
        default="run",
        choices=("run", "compare", "record", "docs", "survey", "models"),
        help="`run` (the default) times the suites on a GPU, writes --csv and compares it with "
        "bench/recorded.csv. `compare` only compares. `record` merges --csv into the recorded file and "
        "updates the docs. `docs` only updates the docs. `survey` times random calls of every function. "
        "`models` times training steps under torch.compile",
    )
    add = parser.add_argument
    add("--csv", type=Path, help="default: build-bench/results.csv, or build-bench/survey.csv for a survey")
    add(
        "--only",
        default="",
        metavar="REGEX",
        help="run what matches in `suite: case`, such as '^sampler', or in a survey's call",
    )
    add("--skip", action="append", default=[], metavar="PEER", help="leave a peer out, such as torch.compile")
    add("--cases", type=Path, metavar="CSV", help="run these cases instead; bench/cases has examples")
    add("--products", type=int, metavar="COUNT", help="run this many random cases of products instead")
    add("--segments", type=int, metavar="COUNT", help="run this many random cases of segments instead")
    add("--build", type=Path, default=Path("build"), help="a CMake build with -DXORLANE_BENCHMARKS=ON")
    add = parser.add_argument_group("survey").add_argument
    add("--seed", type=int, default=1, help="default: %(default)s")
    add("--count", type=int, default=400, help="the number of calls to draw; default: %(default)s")
    add("--index", type=int, nargs="+", help="time only these calls of the seed, and explain their kernels")
    add("--bytes", type=float, nargs=2, default=(), metavar=("LEAST", "MOST"), help="default: 100e3 500e6")
    add(
        "--candidates", type=int, default=0, metavar="COUNT", help="time this many calls' other schedules too"
    )
    add("--seconds", type=float, default=3600, help="stop after this long; default: %(default)s")
    add("--worst", type=int, default=30, metavar="COUNT", help="the calls to print; default: %(default)s")
    return parser


def _run(arguments: argparse.Namespace) -> None:
    # These modules need PyTorch, which the other commands do without.
    from . import runner, suites

    if arguments.products or arguments.segments:
        cases = [drawn_products(arguments.seed, index) for index in range(arguments.products or 0)]
        cases += [drawn_segments(arguments.seed, index) for index in range(arguments.segments or 0)]
        benchmarks = suites.custom_benchmarks(
            list({case.name: case for case in cases}.values()), arguments.skip
        )
    elif arguments.cases:
        benchmarks = suites.custom_benchmarks(read_cases(arguments.cases), arguments.skip)
    else:
        benchmarks = suites.all_benchmarks(arguments.skip, arguments.build)
    chosen = [each for each in benchmarks if re.search(arguments.only, f"{each.suite}: {each.name}")]
    if not chosen:
        raise ValueError("no case was selected")
    runner.run(chosen, arguments.csv)


def _survey(arguments: argparse.Namespace) -> int:
    # These modules need xorlane, which the other commands do without.
    import xorlane

    from .processes import WorkerError
    from .survey.calls import Population
    from .survey.report import report
    from .survey.run import survey

    population, start = Population(arguments.seed, *arguments.bytes), time.monotonic()
    indices = arguments.index or range(arguments.count)
    if arguments.only:
        indices = [index for index in indices if re.search(arguments.only, str(population.call(index)))]
    if not indices:
        raise ValueError("no call was selected")
    limits = {"with_candidates": arguments.candidates, "seconds": arguments.seconds}
    try:
        rows = survey(population, indices, arguments.csv, explains=bool(arguments.index), **limits)
    except (xorlane.UnavailableError, WorkerError) as error:
        raise ValueError(f"a survey needs an NVIDIA GPU, PyTorch and nvcc: {error}") from None
    print(report(rows, arguments.worst))
    print(
        f"Wrote {len(rows)} of {len(indices)} calls to {arguments.csv} in {time.monotonic() - start:.0f} s."
    )
    print(f"To time a call again: python -m bench survey --seed {arguments.seed} --index INDEX", end="")
    print(" --bytes {:g} {:g}".format(*arguments.bytes) if arguments.bytes else "")
    return 1 if any(row.error for row in rows) else 0


def compare(recorded: list[Result], new: list[Result]) -> int:
    """Prints what got slower and what failed, and returns the exit status."""
    pairs = comparable(recorded, new)
    slower = [pair for pair in pairs if is_slower(*pair)]
    failed = [result for result in new if result.error]
    for before, after in slower:
        times = f"{before.microseconds:.2f} -> {after.microseconds:.2f} us"
        print(f"SLOWER {after.suite}: {after.case}: {after.contender}: {times}")
    for result in failed:
        print(f"FAILED {result.suite}: {result.case}: {result.contender}: {result.error}")
    print(f"{len(pairs)} of xorlane's times have a record on this GPU.", end=" ")
    print(f"Slower: {len(slower)}. Failed: {len(failed)}.")
    return 1 if slower or failed else 0


def main() -> int:
    parser = _parser()
    arguments = parser.parse_args()
    is_survey = arguments.command == "survey"
    arguments.csv = arguments.csv or Path("build-bench", "survey.csv" if is_survey else "results.csv")
    try:
        if is_survey:
            return _survey(arguments)
        if arguments.command == "models":
            from . import models  # This needs PyTorch, which the other commands do without.

            return models.run(arguments.only)
        if arguments.command == "run":
            _run(arguments)
        if arguments.command in ("run", "compare"):
            return compare(read_results(RECORDED), read_results(arguments.csv))
        if arguments.command == "record":
            write_results(RECORDED, merged(read_results(RECORDED), read_results(arguments.csv)))
        write_docs(read_results(RECORDED))
        return 0
    except (OSError, ValueError, re.error) as error:
        parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
