"""Times xorlane and its peers, and generates the docs' tables from the recorded times."""

import argparse
import re
import sys
from pathlib import Path

from .case import read_cases
from .random_cases import draw_cases
from .report.docs import write_docs
from .results import RECORDED, Result, comparable, is_slower, merged, read_results, write_results


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "command",
        nargs="?",
        default="run",
        choices=("run", "compare", "record", "docs"),
        help="`run` (the default) times the suites on a GPU, writes --csv and compares it with "
        "bench/recorded.csv. `compare` only compares. `record` merges --csv into the recorded file and "
        "updates the docs. `docs` only updates the docs",
    )
    add = parser.add_argument
    add("--csv", type=Path, default=Path("build-bench/results.csv"), help="default: %(default)s")
    add("--only", default="", metavar="REGEX", help="run what matches in `suite: case`, such as '^sampler'")
    add("--skip", action="append", default=[], metavar="PEER", help="leave a peer out, such as torch.compile")
    add("--cases", type=Path, metavar="CSV", help="run these cases instead; bench/cases has examples")
    add("--random", type=int, default=0, metavar="COUNT", help="run this many random shapes instead")
    add("--seed", type=int, default=1, help="for --random")
    add("--build", type=Path, default=Path("build"), help="a CMake build with -DXORLANE_BENCHMARKS=ON")
    return parser


def _run(arguments: argparse.Namespace) -> None:
    # These modules need PyTorch, which the other commands do without.
    from . import runner, suites

    cases = read_cases(arguments.cases) if arguments.cases else []
    cases += draw_cases(arguments.random, arguments.seed)
    if arguments.cases or arguments.random:
        benchmarks = suites.custom_benchmarks(cases, arguments.skip)
    else:
        benchmarks = suites.all_benchmarks(arguments.skip, arguments.build)
    chosen = [each for each in benchmarks if re.search(arguments.only, f"{each.suite}: {each.name}")]
    if not chosen:
        raise ValueError("no case was selected")
    runner.run(chosen, arguments.csv)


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
    try:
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
