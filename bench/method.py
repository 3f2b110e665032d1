"""How a call is checked and timed.

A CUDA graph holds one call on each of several input sets, which together exceed the L2 cache where
32 sets can; the figure is the median replay over the number of calls. The floor is a plain kernel
that moves the bytes the job must move, timed the same way. Every result is checked against float64
before it is timed. A contender whose name ends in "_unsorted" may return its top-k in any order.
"""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import cupy
import torch
from cases import DATA, DTYPES, Call, Case, Contender
from peers import eager
from xorlane._core import timing_source

TOLERANCE = {torch.float32: 1e-4, torch.float16: 2e-3, torch.bfloat16: 1e-2}
ROTATED_BYTES = 400 << 20
# A call that takes longer is timed once.
SLOW_MICROSECONDS = 20_000

Input = TypeVar("Input")

_MOVE = cupy.RawKernel(timing_source, "move")
_MOVE_UNEVENLY = cupy.RawKernel(Path(__file__).with_name("move.cu").read_text(), "move")


def floor(case: Case) -> Call:
    """Reads the input once, and writes as many bytes where the output is as large."""
    write = "softmax" in case.op
    count = max(case.input_bytes // 16, 1)

    def call(x: torch.Tensor) -> torch.Tensor:
        y = torch.empty_like(x) if write else x.new_empty(8)
        arguments = (
            cupy.uint64(x.data_ptr()),
            cupy.uint64(y.data_ptr()),
            cupy.int64(count),
            cupy.int32(write),
        )
        with cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream):
            _MOVE(((count + 1023) // 1024,), (256,), arguments)
        return y

    return call


def is_right(case: Case, x: torch.Tensor, got: Any, any_order: bool) -> bool:
    if case.op == "topk":
        values, indices = got
        indices = indices.long()
        ordered = values.sort(case.axis, descending=True).values if any_order else values
        distinct = indices.sort(case.axis).values.diff(dim=case.axis).ne(0).all()
        return bool(
            ordered.equal(torch.topk(x, case.k, case.axis).values)
            and x.gather(case.axis, indices).equal(values)
            and distinct
        )
    if case.op == "argmax":
        return bool(
            x.gather(case.axis, got.long().unsqueeze(case.axis)).equal(x.amax(case.axis, keepdim=True))
        )
    # Along the last axis, since PyTorch can take seconds down a tall one.
    want = eager(replace(case, axis=-1))(x.movedim(case.axis, -1).double().contiguous())
    want = want.movedim(-1, case.axis) if want.dim() == x.dim() else want
    return bool((got.double() - want).norm() <= TOLERANCE[x.dtype] * want.norm())


def settle() -> None:
    """Times that are taken just after gigabytes of temporaries have been freed come out high."""
    torch.cuda.empty_cache()
    time.sleep(0.2)


def _microseconds_of(work: Callable[[], object]) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end) * 1e3)


def microseconds(call: Callable[[Input], object], inputs: list[Input], replays: int = 18) -> float:
    call(inputs[0])
    torch.cuda.synchronize()
    if (once := _microseconds_of(lambda: call(inputs[0]))) > SLOW_MICROSECONDS:
        return once
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = [call(x) for x in inputs]  # Held, so that each call writes its own memory.
    samples = []
    for _ in range(replays):
        graph.replay()  # Keeps the GPU busy while the timed replay is enqueued.
        samples.append(_microseconds_of(graph.replay) / len(outputs))
    return float(statistics.median(samples[3:]))


def moving_floor(read_bytes: int, written_bytes: int, sets: int) -> float:
    """The time of a plain kernel that reads and writes so many bytes."""
    reads, writes = math.ceil(read_bytes / 16), math.ceil(written_bytes / 16)
    blocks = math.ceil(reads / 1024)
    writes_in_block = 8 * math.ceil(writes / blocks / 8)  # Whole cache lines.

    def call(source: torch.Tensor) -> torch.Tensor:
        target = source.new_empty(4 * writes)
        addresses = (cupy.uint64(source.data_ptr()), cupy.uint64(target.data_ptr()))
        counts = (cupy.int64(reads), cupy.int64(writes), cupy.int32(writes_in_block))
        with cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream):
            _MOVE_UNEVENLY((blocks,), (256,), addresses + counts)
        return target

    return microseconds(call, [torch.randn(4 * reads, device="cuda") for _ in range(sets)])


def make_inputs(case: Case, data: str = "normal") -> list[torch.Tensor]:
    sets = min(32, max(4, math.ceil(ROTATED_BYTES / case.input_bytes)))
    noise = (torch.randn(case.shape, device="cuda") for _ in range(sets))
    return [DATA[data](x, case.axis).to(DTYPES[case.dtype]) for x in noise]


def measure(case: Case, data: str, contenders: dict[str, Contender], replays: int = 18) -> dict[str, float]:
    inputs = make_inputs(case, data)
    times = {"floor": microseconds(floor(case), inputs, replays)}
    for name, factory in contenders.items():
        try:
            call = factory(case)
            if call is None:
                continue
            if is_right(case, inputs[0], call(inputs[0]), name.endswith("_unsorted")):
                times[name] = microseconds(call, inputs, replays)
            else:
                print(f"  WRONG RESULT: {name} on {case.name}")
        except Exception as error:  # One contender's failure must not cost the whole run.
            print(f"  FAILED: {name} on {case.name}: {str(error)[:200]}")
    return times


def verdict(goal: float, times: dict[str, float]) -> str:
    if "xorlane" not in times:
        return ""
    ratio = times["xorlane"] / times["floor"]
    text = f" | {ratio:.2f}x floor, goal {goal}: {'met' if round(ratio, 2) <= goal else 'SHORT'}"
    peers = [each for name, each in times.items() if name not in ("floor", "xorlane")]
    return text + (f", {min(peers) / times['xorlane']:.2f}x the best peer's speed" if peers else "")
