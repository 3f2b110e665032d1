"""How a call is timed on the GPU and on the host. docs/performance.md describes the method."""

import math
import statistics
import time
import timeit
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from . import nvcc

Inputs = Sequence[Sequence[Any]]  # The arguments of several calls.

FLOOR_SOURCE = Path(__file__).with_name("floor.cu").read_text()

_ROTATED_BYTES = 400 << 20  # Eight times an H100's L2 cache.
_SLOW_MICROSECONDS = 20_000  # A slower call is timed once, without a graph.
_QUICKLY_SLOW_MICROSECONDS = 3000  # The same for the QuickTimer.
_WARM_UP_REPLAYS = 3
_HOST_CALLS = 200  # A longer batch would fill the driver's queue, and so time the GPU.
_HOST_ROUNDS = 40


def input_sets(input_bytes: int) -> int:
    """How many sets of inputs the calls take in turn, so that no call finds its input in the L2 cache."""
    return min(32, max(4, math.ceil(_ROTATED_BYTES / input_bytes)))


def _elapsed(work: Callable[[], object]) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end) * 1e3)


def _make_room() -> None:
    """Frees PyTorch's cached memory when there is much of it, since PyTorch cannot do so during a capture."""
    if torch.cuda.memory_reserved() > torch.cuda.get_device_properties(0).total_memory / 3:
        torch.cuda.empty_cache()
        time.sleep(0.2)  # Kernels run slower just after gigabytes have been freed.


def _captured(
    call: Callable[..., object], inputs: Inputs, stream: torch.cuda.Stream, pool: object = None
) -> tuple[torch.cuda.CUDAGraph, list[object]]:
    """A graph with one call for each set of inputs. Outputs are kept, so that calls do not share them."""
    # `torch.cuda.graph` would free the cached memory each time, and every timing would need the pause above.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        graph.capture_begin(pool=pool)
        try:
            outputs = [call(*tensors) for tensors in inputs]
        finally:
            graph.capture_end()
    return graph, outputs


def _median_replay(graph: torch.cuda.CUDAGraph, warm_ups: int, count: int) -> float:
    samples = []
    for _ in range(warm_ups + count):
        graph.replay()  # Keeps the GPU busy while the timed replay is enqueued.
        samples.append(_elapsed(graph.replay))
    return float(statistics.median(samples[warm_ups:]))


def gpu_microseconds(call: Callable[..., object], inputs: Inputs) -> float:
    """The time of one call: the median replay of a graph that has one call for each set of inputs."""
    _make_room()
    call(*inputs[0])
    torch.cuda.synchronize()
    if (once := _elapsed(partial(call, *inputs[0]))) > _SLOW_MICROSECONDS:
        return once
    for tensors in inputs[1:]:  # Whatever a peer keeps for each input must be made outside the graph.
        call(*tensors)
    torch.cuda.synchronize()

    graph, outputs = _captured(call, inputs, torch.cuda.Stream())
    return _median_replay(graph, _WARM_UP_REPLAYS, 15 if once < 1000 else 3) / len(outputs)


class QuickTimer:
    """Times a call as `gpu_microseconds` does, but with fewer replays, and in memory that it has reserved.

    All its graphs share one pool of memory. The call must not keep anything for each input.
    """

    def __init__(self) -> None:
        def reserve(size: int) -> None:
            torch.empty(size, dtype=torch.uint8, device="cuda")[:1].zero_()  # PyTorch keeps the memory.

        free = torch.cuda.mem_get_info()[0]
        reserve(free // 3)
        self._stream = torch.cuda.Stream()
        self._pool_owner, _ = _captured(reserve, [[free // 6]], self._stream)

    def __call__(self, call: Callable[..., object], inputs: Inputs) -> float:
        call(*inputs[0])  # Also keeps the GPU busy while the next call is enqueued.
        if (once := _elapsed(partial(call, *inputs[-1]))) > _QUICKLY_SLOW_MICROSECONDS:
            return min(once, _elapsed(partial(call, *inputs[0]))) if once < _SLOW_MICROSECONDS else once
        graph, outputs = _captured(call, inputs, self._stream, self._pool_owner.pool())
        first = _median_replay(graph, 0, 1)
        return (first if first > _QUICKLY_SLOW_MICROSECONDS else _median_replay(graph, 1, 5)) / len(outputs)


@cache
def floor_microseconds(
    read_bytes: int,
    written_bytes: int,
    timer: Callable[[Callable[..., object], Inputs], float] = gpu_microseconds,
) -> float:
    """The memory floor: the time of a kernel that only reads and writes so many bytes."""
    reads, writes = math.ceil(read_bytes / 16), math.ceil(written_bytes / 16)
    launch = nvcc.launcher(FLOOR_SOURCE, "launchFloor")

    def call(source: Tensor) -> Tensor:
        target = source.new_empty(4 * writes)
        launch(source, target, reads, writes)
        return target

    inputs = [[torch.randn(4 * reads, device="cuda")] for _ in range(input_sets(read_bytes))]
    return timer(call, inputs)


@cache
def flops_per_microsecond() -> float:
    """The rate that cuBLAS reaches on a large square product in bf16."""
    square = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    return float(2 * len(square) ** 3 / gpu_microseconds(torch.mm, [[square, square]] * 4))


def host_microseconds(calls: Sequence[Callable[[], object]]) -> list[float]:
    """The host's median time for each call. The calls take turns, so that a drift affects them alike."""

    def batch(call: Callable[[], object]) -> float:
        torch.cuda.synchronize()
        return timeit.timeit(call, number=_HOST_CALLS) / _HOST_CALLS * 1e6

    rounds = [[batch(call) for call in calls] for _ in range(_HOST_ROUNDS)]
    return [statistics.median(each) for each in zip(*rounds, strict=True)]
