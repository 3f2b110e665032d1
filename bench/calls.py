#!/usr/bin/env python3
"""Times warm calls from Python, on tensors so small that the host's time is all of it.

The goal is 1.1 times torch.softmax, and 0.5 microseconds for each array after an input and a result.
"""

import statistics
import timeit
from collections.abc import Callable

import torch
import xorlane
import xorlane.torch
from xorlane import row

CALLS = 200
ROUNDS = 40


def microseconds(calls: list[Callable[[], object]]) -> list[float]:
    """The contenders take turns, so that a drift hits all alike."""

    def batch(call: Callable[[], object]) -> float:
        torch.cuda.synchronize()
        return timeit.timeit(call, number=CALLS) / CALLS * 1e6

    rounds = [[batch(call) for call in calls] for _ in range(ROUNDS)]
    return [statistics.median(each) for each in zip(*rounds, strict=True)]


def main() -> None:
    x, y, mask = torch.zeros((3, 1, 128), device="cuda")
    weight, temperature = torch.nn.Parameter(torch.ones(128, device="cuda")), torch.ones(1, device="cuda")
    lengths = torch.ones(1, dtype=torch.int32, device="cuda")
    own = xorlane.row_operation(lambda x, y: row.sum(x * y))
    # Each with its number of further arrays.
    ours: dict[str, tuple[int, Callable[[], object]]] = {
        "softmax": (0, lambda: xorlane.softmax(x, -1)),
        "softmax, out": (0, lambda: xorlane.softmax(x, out=y)),
        "softmax, three array options": (
            3,
            lambda: xorlane.softmax(x, mask=mask, lengths=lengths, temperature=temperature),
        ),
        "xorlane.torch.softmax": (0, lambda: xorlane.torch.softmax(x, -1)),
        "sum": (0, lambda: xorlane.sum(x)),
        "rms_norm": (1, lambda: xorlane.rms_norm(x, weight, eps=1e-5)),
        "layer_norm": (2, lambda: xorlane.layer_norm(x, weight, weight)),
        "topk": (1, lambda: xorlane.topk(x, 4)),
        "topk_logprobs": (3, lambda: xorlane.topk_logprobs(x, 4, temperature=temperature)),
        "a row_operation": (1, lambda: own(x, y)),
    }
    others: dict[str, Callable[[], object]] = {
        "torch.softmax": lambda: torch.softmax(x, -1),
        "torch.topk": lambda: torch.topk(x, 4),
        "torch.rms_norm": lambda: torch.rms_norm(x, (128,), weight),
        "torch.ops.xorlane.rms_norm": lambda: torch.ops.xorlane.rms_norm.default(x, weight),
    }
    print(torch.cuda.get_device_name(), "- microseconds a call")
    with torch.no_grad():
        times = microseconds([*others.values(), *(call for _, call in ours.values())])
        with xorlane.torch.install():
            (installed,) = microseconds([others["torch.softmax"]])
    for name, time in [*zip(others, times, strict=False), ("torch.softmax under install()", installed)]:
        print(f"{name:30} {time:5.1f}")
    for (name, (further, _)), time in zip(ours.items(), times[len(others) :], strict=True):
        goal = 1.1 * times[0] + 0.5 * further
        print(f"{name:30} {time:5.1f} | goal {goal:.1f}: {'met' if time <= goal else 'SHORT'}")


if __name__ == "__main__":
    main()
