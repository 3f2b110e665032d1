"""How a call is timed on the GPU and on the host. docs/performance.md describes the method."""

import math
import statistics
import time
import timeit
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import torch
from torch import Tensor

from . import nvcc

FLOOR_SOURCE = Path(__file__).with_name("floor.cu").read_text()

_ROTATED_BYTES = 400 << 20  # Eight times an H100's L2 cache.
_SLOW_MICROSECONDS = 20_000  # A slower call is timed once, without a graph.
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


def gpu_microseconds(call: Callable[..., object], inputs: Sequence[Sequence[Tensor]]) -> float:
    """The time of one call: the median replay of a graph that has one call for each set of inputs."""
    _make_room()
    call(*inputs[0])
    torch.cuda.synchronize()
    if (once := _elapsed(partial(call, *inputs[0]))) > _SLOW_MICROSECONDS:
        return once
    for tensors in inputs[1:]:  # Whatever a peer keeps for each input must be made outside the graph.
        call(*tensors)
    torch.cuda.synchronize()

    # `torch.cuda.graph` would free the cached memory each time, and every timing would need the pause above.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin()
        try:
            outputs = [call(*tensors) for tensors in inputs]  # Kept, so that each call writes its own memory.
        finally:
            graph.capture_end()
    samples = []
    for _ in range(_WARM_UP_REPLAYS + (15 if once < 1000 else 3)):
        graph.replay()  # Keeps the GPU busy while the timed replay is enqueued.
        samples.append(_elapsed(graph.replay) / len(outputs))
    return float(statistics.median(samples[_WARM_UP_REPLAYS:]))


@cache
def floor_microseconds(read_bytes: int, written_bytes: int) -> float:
    """The memory floor: the time of a kernel that only reads and writes so many bytes."""
    reads, writes = math.ceil(read_bytes / 16), math.ceil(written_bytes / 16)
    launch = nvcc.launcher(FLOOR_SOURCE, "launchFloor")

    def call(source: Tensor) -> Tensor:
        target = source.new_empty(4 * writes)
        launch(source, target, reads, writes)
        return target

    inputs = [[torch.randn(4 * reads, device="cuda")] for _ in range(input_sets(read_bytes))]
    return gpu_microseconds(call, inputs)


def host_microseconds(calls: Sequence[Callable[[], object]]) -> list[float]:
    """The host's median time for each call. The calls take turns, so that a drift affects them alike."""

    def batch(call: Callable[[], object]) -> float:
        torch.cuda.synchronize()
        return timeit.timeit(call, number=_HOST_CALLS) / _HOST_CALLS * 1e6

    rounds = [[batch(call) for call in calls] for _ in range(_HOST_ROUNDS)]
    return [statistics.median(each) for each in zip(*rounds, strict=True)]
