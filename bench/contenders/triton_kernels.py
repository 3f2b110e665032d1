"""The Triton softmax: one program for each row, which holds the row in registers or else reads it twice."""

from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl
import triton.testing
from torch import Tensor


def _tuned(*warps: int) -> Any:
    configs = [triton.Config({}, num_warps=count) for count in warps]
    return triton.autotune(configs, key=["cols"], do_bench=partial(triton.testing.do_bench, warmup=5, rep=25))


@_tuned(1, 4, 8, 16, 32)
@triton.jit
def _in_registers(src: tl.tensor, dst: tl.tensor, cols: int, BLOCK: tl.constexpr) -> None:
    col = tl.arange(0, BLOCK)
    at = tl.program_id(0).to(tl.int64) * cols + col
    x = tl.load(src + at, mask=col < cols, other=-float("inf")).to(tl.float32)
    e = tl.exp(x - tl.max(x, 0))
    tl.store(dst + at, e / tl.sum(e, 0), mask=col < cols)


@_tuned(8, 16, 32)
@triton.jit
def _online(src: tl.tensor, dst: tl.tensor, cols: int, BLOCK: tl.constexpr) -> None:
    row = tl.program_id(0).to(tl.int64) * cols
    peak = -float("inf")
    total = 0.0
    for start in range(0, cols, BLOCK):
        col = start + tl.arange(0, BLOCK)
        x = tl.load(src + row + col, mask=col < cols, other=-float("inf")).to(tl.float32)
        higher = tl.maximum(peak, tl.max(x, 0))
        total = total * tl.exp(peak - higher) + tl.sum(tl.exp(x - higher), 0)
        peak = higher
    for start in range(0, cols, BLOCK):
        col = start + tl.arange(0, BLOCK)
        x = tl.load(src + row + col, mask=col < cols).to(tl.float32)
        tl.store(dst + row + col, tl.exp(x - peak) / total, mask=col < cols)


def softmax(x: Tensor) -> Tensor:
    y, (rows, cols) = torch.empty_like(x), x.shape
    _in_registers[(rows,)](x, y, cols, BLOCK=triton.next_power_of_2(cols))
    return y


def untuned_softmax(x: Tensor) -> Tensor:
    """Compiles a single kernel, for timing Triton's compiler."""
    y, (rows, cols) = torch.empty_like(x), x.shape
    _in_registers.fn[(rows,)](x, y, cols, BLOCK=triton.next_power_of_2(cols), num_warps=8)
    return y


def long_softmax(x: Tensor) -> Tensor:
    y, (rows, cols) = torch.empty_like(x), x.shape
    _online[(rows,)](x, y, cols, BLOCK=16384)
    return y
