"""The host's time for a warm call from Python, on tensors so small that the GPU's time does not count."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
import xorlane
from xorlane import row

from ..contenders.contender import version_of
from ..contenders.ours import VERSION
from ..jobs.job import as_list
from ..method import host_microseconds
from ..processes import Worker
from ..results import OURS, PYTORCH, WRONG, Result, describe
from .benchmark import Benchmark

Call = Callable[[], Any]


def _calls() -> dict[str, tuple[Call, Call]]:
    """xorlane's call, and PyTorch's way to the same first result."""
    import xorlane.torch as xorlane_torch

    x, y, mask, out = torch.randn((4, 1, 128), device="cuda")
    weight = torch.nn.Parameter(torch.ones(128, device="cuda"))
    temperature = torch.ones(1, device="cuda")
    lengths = torch.full((1,), 100, dtype=torch.int32, device="cuda")
    index = torch.arange(128, device="cuda")
    dot = xorlane.row_operation(lambda x, y: row.sum(x * y))
    return {
        "softmax": (lambda: xorlane.softmax(x, -1), lambda: torch.softmax(x, -1)),
        "softmax with out": (lambda: xorlane.softmax(x, out=out), lambda: torch.softmax(x, -1, out=out)),
        "softmax with a mask, lengths and temperatures": (
            lambda: xorlane.softmax(x, mask=mask, lengths=lengths, temperature=temperature),
            lambda: (x / temperature + mask).where(index < lengths, -torch.inf).softmax(-1),
        ),
        "sum": (lambda: xorlane.sum(x), lambda: torch.sum(x, -1)),
        "rms_norm": (
            lambda: xorlane.rms_norm(x, weight, eps=1e-5),
            lambda: torch.rms_norm(x, (128,), weight, 1e-5),
        ),
        "layer_norm": (
            lambda: xorlane.layer_norm(x, weight, weight),
            lambda: torch.layer_norm(x, (128,), weight, weight),
        ),
        "topk": (lambda: xorlane.topk(x, 4), lambda: torch.topk(x, 4)),
        "topk_logprobs with temperatures": (
            lambda: xorlane.topk_logprobs(x, 4, temperature=temperature),
            lambda: (x / temperature).log_softmax(-1).topk(4),
        ),
        "a row_operation of two arrays": (lambda: dot(x, y), lambda: (x * y).sum(-1)),
        "xorlane.torch.softmax": (lambda: xorlane_torch.softmax(x, -1), lambda: torch.softmax(x, -1)),
        "torch.ops.xorlane.rms_norm": (
            lambda: torch.ops.xorlane.rms_norm.default(x, weight),
            lambda: torch.ops.aten.rms_norm.default(x, (128,), weight),
        ),
    }


def _error_of(ours: Call, theirs: Call) -> str:
    try:
        wanted = as_list(theirs())[0].clone()
        return "" if torch.allclose(as_list(ours())[0], wanted, rtol=1e-4, atol=1e-5) else WRONG
    except Exception as error:  # One call's failure must not cost the others their times.
        return describe(error)


def _measure() -> list[Result]:
    import xorlane.torch as xorlane_torch

    results: list[Result] = []
    timed: dict[Result, Call] = {}
    with torch.no_grad():
        for name, (ours, theirs) in _calls().items():
            if error := _error_of(ours, theirs):
                results.append(Result("calls", name, OURS, error=error))
            else:
                timed[Result("calls", name, OURS, version=VERSION)] = ours
                timed[Result("calls", name, PYTORCH, version=version_of("torch") or "")] = theirs
        times = host_microseconds(list(timed.values()))
        results += [replace(result, microseconds=time) for result, time in zip(timed, times, strict=True)]

        # This call cannot take turns with the others, since install() would replace PyTorch's calls too.
        x = torch.randn((1, 128), device="cuda")
        wanted = torch.softmax(x, -1)
        with xorlane_torch.install():
            failure = _error_of(lambda: torch.softmax(x, -1), lambda: wanted)
            (time,) = host_microseconds([lambda: torch.softmax(x, -1)])
    return [*results, Result("calls", "torch.softmax under install()", OURS, time, VERSION, error=failure)]


class Calls(Benchmark):
    suite = "calls"
    name = "from Python"

    def run(self, worker: Worker) -> list[Result]:
        return worker.call(_measure)
