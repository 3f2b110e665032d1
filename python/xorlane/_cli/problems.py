"""A problem as the commands take it: an operation, a type and a shape."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import NoReturn

import xorlane

from .. import _core
from .._core import ArgumentError
from .._observing import rehearse
from .._types import INPUT_TYPE_NAMES
from .common import Options, read, shape, whole_number

TOP_K = ("topk", "topk_indices", "topk_logprobs", "route_experts")
OPERATIONS = (
    "softmax",
    "log_softmax",
    "rms_norm",
    "layer_norm",
    "sort",
    "argsort",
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


def call_of(problem: Options, gpu: int | None = None) -> "partial[object]":
    if (problem.k is not None) != (problem.operation in TOP_K):
        raise ArgumentError(f"{problem.operation} {'needs' if problem.k is None else 'takes no'} -k")
    x = xorlane.Placeholder(problem.shape, problem.dtype, gpu)
    schedule = xorlane.Schedule(fit=xorlane.Fit.any_length if problem.any_length else xorlane.Fit.exact)
    arguments = (x,) if problem.k is None else (x, problem.k)
    return partial(getattr(xorlane, problem.operation), *arguments, axis=problem.axis, schedule=schedule)


def calls_of(problems: dict[str, Options], gpu: int | None = None) -> dict[str, Callable[[], object]]:
    """The calls that a program makes for these problems, each under a line that describes it.

    A problem names only the first array, so it may stand for several kernels. A norm usually has a weight
    too, and PyTorch sums unsigned integers into signed ones.
    """
    calls: dict[str, Callable[[], object]] = {}
    for line, problem in problems.items():
        calls[line] = call = call_of(problem, gpu)
        if problem.operation in ("rms_norm", "layer_norm"):
            weight = xorlane.Placeholder([problem.shape[problem.axis]], problem.dtype, gpu)
            calls[f"{line}, with a weight"] = partial(call, weight=weight)
            if problem.operation == "layer_norm":
                calls[f"{line}, with a weight and a bias"] = partial(call, weight=weight, bias=weight)
        elif problem.operation in ("sum", "prod") and problem.dtype.startswith("u"):
            calls[f"{line}, into i64"] = partial(call, dtype="int64")
    return calls


def preview(problem: Options, target: str) -> list[tuple[str, str]]:
    return _core.preview(target, rehearse([call_of(problem)])[None])


class _LineParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ArgumentError(message)


def read_problems(file: str, target: str) -> dict[str, Options]:
    """Reads a list of problems, keyed by their lines. It checks all of them before anything is compiled."""
    parser = _LineParser(add_help=False, allow_abbrev=False)
    add_problem(parser)
    problems = {}
    for number, line in enumerate(read(file).splitlines(), 1):
        if words := line.partition("#")[0].split():
            try:
                problems[" ".join(words)] = problem = parser.parse_args(words)
                preview(problem, target)
            except ArgumentError as error:
                raise ArgumentError(f"{file}, line {number}: {error}") from None
    if not problems:
        raise ArgumentError(f"{file} lists no problem")
    return problems
