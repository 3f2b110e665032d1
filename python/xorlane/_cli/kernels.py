"""The commands about the library's kernels."""

import argparse
import json
import math
import sys
import time as clock
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path

import xorlane

from .. import _core
from .._contexts import context_for, offline_context
from .._core import ArgumentError, Tuning
from .._observing import rehearse
from .common import Commands, Options, add_command, add_target, whole_number
from .problems import add_problem, call_of, calls_of, preview, read_problems


def explain(options: Options) -> None:
    """Show the schedule for a problem, or print its kernel's source. Needs no GPU and no compiler."""
    kernels = preview(options, options.target)
    if not kernels:
        print("There is nothing to launch: the result is empty.")
    for explanation, source in kernels[-1:]:
        print(source if options.source else explanation, end="")


def spec(options: Options) -> None:
    """List the library's operations as C calls them, or print the spec of one as JSON."""
    specs = {each["name"]: each for each in map(json.loads, _core.built_in_specs())}
    if options.name is None:
        for name, each in specs.items():
            members = [*each["operands"], *each.get("numbers", ()), *each.get("constants", ())]
            print(f"{name}({', '.join(member['name'] for member in members)})")
    else:
        print(json.dumps(specs[_core.built_in(options.name).name], indent=2))


def prebuild(options: Options) -> None:
    """Compile a list of problems into the cache or a bundle, for a GPU that need not be here.

    Each line is a problem as `explain` takes it, such as "topk bf16 32x151936 -k 50". A # starts a comment.
    """
    calls = calls_of(read_problems(options.file, options.target))
    planned = rehearse(calls.values())[None]
    open_context = partial(offline_context, options.target, options.multiprocessors, options.tuning)
    builder, start = open_context(), clock.monotonic()
    with ThreadPoolExecutor() as pool:
        jobs = {pool.submit(builder.warm_up, [call]): line for line, call in zip(calls, planned, strict=True)}
        for done, job in enumerate(as_completed(jobs), 1):
            job.result()
            print(f"[{done}/{len(jobs)}] {clock.monotonic() - start:5.1f} s  {jobs[job]}", flush=True)
    if options.bundle is not None:
        builder.warm_up(planned, options.bundle)
        print(f"The bundle is {options.bundle}, of {options.bundle.stat().st_size >> 10} KiB")
        return
    reader = open_context()
    reader.freeze(True)
    try:
        reader.warm_up(planned)
    except _core.FrozenError:
        advice = "check that XORLANE_CACHE_DIR is writable by you alone, and XORLANE_CACHE_MIB"
        raise ArgumentError(f"not all kernels were kept; {advice}") from None
    print(f"The cache is in {_core.default_cache_dir()}")


def time(options: Options) -> None:
    """Time a problem against the memory floor: a kernel that only moves the same bytes."""
    context = context_for(_gpu_of(options))
    (call,) = rehearse([call_of(options)])[None]
    ours, floor = _core.time_call(context, call)
    print(f"{context.name()}: {ours:.1f} us, {ours / floor:.2f} times the floor of {floor:.1f} us")


def _outcome(state: Tuning) -> str:
    if state.left_alone:
        return f"left alone, as {state.left_alone}"
    gain = f"{state.after:.2f} us" if state.after < state.before else "no faster one"
    return f"{state.before:.2f} us -> {gain}, of {state.candidates} candidates"


def tune(options: Options) -> int:
    """Time schedules for a list of problems on the GPU here, and keep the faster ones in a table.

    The list is as for `prebuild`. A program uses the table that XORLANE_TUNING names. The table keeps its
    entries for other problems, so an interrupted run loses only the problem that it was timing.
    """
    context = context_for(gpu := _gpu_of(options))
    problems = read_problems(options.file, target := context.target_name())
    calls = calls_of({line: problem for line, problem in problems.items() if preview(problem, target)}, gpu)
    lines = list(calls)
    if not lines:
        raise ArgumentError(f"{options.file} has nothing to time: every result is empty")
    print(f"Tuning on {context.name()}", flush=True)
    erase = "\r\033[K" if sys.stdout.isatty() else ""

    def report(state: Tuning) -> None:
        if state.is_done or erase:
            text = f"[{state.call + 1}/{state.calls}] {lines[state.call]}: {_outcome(state)}"
            print(erase + text, end="\n" if state.is_done else "", flush=True)
        for explanation in state.wrong if state.is_done else ():
            print(
                f"xorlane: this schedule gave wrong results, and is not used:\n{explanation}", file=sys.stderr
            )

    done = xorlane.tune(calls.values(), options.output, progress=report)
    gains = [each.before / each.after for each in done if not each.left_alone]
    mean = math.prod(gain ** (1 / len(gains)) for gain in gains)
    faster = sum(gain > 1 for gain in gains)
    print(f"{faster} of {len(gains)} are faster; the geometric mean is {mean:.2f} times the speed")
    print(f"The table is {options.output}")
    return int(any(each.wrong for each in done))


def _add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--gpu", type=whole_number, default=0, metavar="N", help="which one (default: 0)")
    parser.add_argument(
        "--host", action="store_true", help="run on the host back end, which says nothing of speed"
    )


def _gpu_of(options: Options) -> int | None:
    return None if options.host else int(options.gpu)


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, explain)
    add_problem(parser)
    add_target(parser)
    parser.add_argument("--source", action="store_true", help="print the source")

    add_command(commands, spec).add_argument("name", nargs="?", metavar="NAME", help="such as rmsNorm")

    parser = add_command(commands, prebuild)
    parser.add_argument("file", metavar="FILE", help="the list, or - to read it")
    add_target(parser)
    parser.add_argument(
        "--multiprocessors", type=whole_number, metavar="N", help="if not the target's typical number"
    )
    parser.add_argument("--tuning", type=Path, metavar="TABLE", help="take schedules from there")
    parser.add_argument("--bundle", type=Path, metavar="FILE", help="write the kernels there too")

    parser = add_command(commands, time)
    add_problem(parser)
    _add_device(parser)

    parser = add_command(commands, tune)
    parser.add_argument("file", metavar="FILE", help="the list, or - to read it")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default="xorlane-tuning.json",
        metavar="TABLE",
        help="default: %(default)s",
    )
    _add_device(parser)
