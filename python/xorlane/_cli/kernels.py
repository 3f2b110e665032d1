"""The commands that take problems: an operation, a type and a shape."""

import argparse
import time as clock
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from typing import NoReturn

import xorlane

from .. import _core
from .._contexts import context_for, offline_context
from .._core import ArgumentError
from .._observing import rehearse
from .._types import INPUT_TYPE_NAMES
from .common import Commands, Options, add_command, add_target, read, shape, whole_number

TOP_K = ("topk", "topk_indices", "topk_logprobs", "route_experts")
OPERATIONS = (
    "softmax",
    "log_softmax",
    "rms_norm",
    "layer_norm",
    "sample",
    "sampling_probs",
    *TOP_K,
    *_core.Reduction.__members__,
)


def add_problem(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("operation", choices=OPERATIONS, metavar="OPERATION", help=", ".join(OPERATIONS))
    parser.add_argument("dtype", choices=INPUT_TYPE_NAMES, metavar="DTYPE", help=", ".join(INPUT_TYPE_NAMES))
    parser.add_argument("shape", type=shape, metavar="SHAPE", help="such as 32x151936")
    parser.add_argument("-k", "--k", type=whole_number, help="for top-k")
    parser.add_argument("--axis", type=int, default=-1)
    parser.add_argument(
        "--any-length", action="store_true", help="for all lengths and row counts up to the shape's"
    )


def call_of(problem: Options) -> Callable[[], object]:
    if (problem.k is not None) != (problem.operation in TOP_K):
        raise ArgumentError(f"{problem.operation} {'needs' if problem.k is None else 'takes no'} -k")
    x = xorlane.Placeholder(problem.shape, problem.dtype)
    schedule = xorlane.Schedule(fit=xorlane.Fit.any_length if problem.any_length else xorlane.Fit.exact)
    arguments = (x,) if problem.k is None else (x, problem.k)
    return partial(getattr(xorlane, problem.operation), *arguments, axis=problem.axis, schedule=schedule)


def preview(problem: Options, target: str) -> list[tuple[str, str]]:
    return _core.preview(target, rehearse([call_of(problem)])[None])


def explain(options: Options) -> None:
    """Tell how a problem is laid on a GPU, or print its kernel's source. Needs no GPU and no compiler."""
    kernels = preview(options, options.target)
    if not kernels:
        print("There is nothing to launch: the result is empty.")
    for explanation, source in kernels[-1:]:
        print(source if options.source else explanation, end="")


class LineParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ArgumentError(message)


def prebuild(options: Options) -> None:
    """Compile a list of problems into the cache, for a GPU that need not be here.

    Each line is a problem as `explain` takes it, such as "topk bf16 32x151936 -k 50". A # starts a comment.
    """
    parser = LineParser(add_help=False, allow_abbrev=False)
    add_problem(parser)
    calls = {}
    for number, line in enumerate(read(options.file).splitlines(), 1):
        if words := line.partition("#")[0].split():
            try:
                problem = parser.parse_args(words)
                preview(problem, options.target)  # Finds every mistake before the first compile.
            except ArgumentError as error:
                raise ArgumentError(f"{options.file}, line {number}: {error}") from None
            calls[" ".join(words)] = call_of(problem)
    if not calls:
        raise ArgumentError(f"{options.file} lists no problem")
    start = clock.monotonic()
    build = partial(xorlane.warm_up, target=options.target, multiprocessors=options.multiprocessors)
    with ThreadPoolExecutor() as pool:
        jobs = {pool.submit(build, [call]): line for line, call in calls.items()}
        for done, job in enumerate(as_completed(jobs), 1):
            job.result()
            print(f"[{done}/{len(jobs)}] {clock.monotonic() - start:5.1f} s  {jobs[job]}", flush=True)
    reader = offline_context(options.target, options.multiprocessors)
    reader.freeze(True)
    try:
        reader.warm_up(rehearse(calls.values())[None])
    except _core.FrozenError:
        advice = "check that XORLANE_CACHE_DIR is writable by you alone, and XORLANE_CACHE_MIB"
        raise ArgumentError(f"not all kernels were kept; {advice}") from None
    print(f"The cache is in {_core.default_cache_dir()}")


def time(options: Options) -> None:
    """Time a problem against the floor: a kernel that only moves its bytes.

    The host's clock times a run of launches, so a figure of a few microseconds is that of launching.
    """
    context = context_for(None if options.host else options.gpu)
    (call,) = rehearse([call_of(options)])[None]
    ours, floor = _core.time_plan(context, call)
    print(f"{context.name()}: {ours:.1f} us, {ours / floor:.2f} times the floor of {floor:.1f} us")


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, explain)
    add_problem(parser)
    add_target(parser)
    parser.add_argument("--source", action="store_true", help="print the source")

    parser = add_command(commands, prebuild)
    parser.add_argument("file", metavar="FILE", help="the list, or - to read it")
    add_target(parser)
    parser.add_argument(
        "--multiprocessors", type=whole_number, metavar="N", help="if not the target's typical number"
    )

    parser = add_command(commands, time)
    add_problem(parser)
    parser.add_argument("--gpu", type=whole_number, default=0, metavar="N", help="which one (default: 0)")
    parser.add_argument(
        "--host", action="store_true", help="run on the host back end, which says nothing of speed"
    )
