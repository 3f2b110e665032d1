"""The other libraries. CUB and FlashInfer take part where their packages are installed."""

import importlib.util
import os

import cub
import torch
import triton
import triton.language as tl
from cases import Call, Case, Contender
from cub_headers import HEADERS


def eager(case: Case) -> Call:
    if case.op == "topk":
        return lambda x: tuple(torch.topk(x, case.k, case.axis))
    function = getattr(torch, {"max": "amax"}.get(case.op, case.op))
    options = {"correction": 0} if case.op == "var" else {}
    return lambda x: function(x, case.axis, **options)


def compiled(case: Case) -> Call | None:
    if case.op == "topk":  # Inductor falls back to the eager kernel.
        return None
    torch._dynamo.reset()
    call: Call = torch.compile(eager(case), dynamic=False)
    return call


@triton.autotune([triton.Config({}, num_warps=w) for w in (1, 4, 8, 16, 32)], key=["cols"])
@triton.jit
def softmax_in_registers(src: tl.tensor, dst: tl.tensor, cols: int, BLOCK: tl.constexpr) -> None:
    col = tl.arange(0, BLOCK)
    at = tl.program_id(0).to(tl.int64) * cols + col
    x = tl.load(src + at, mask=col < cols, other=-float("inf")).to(tl.float32)
    e = tl.exp(x - tl.max(x, 0))
    tl.store(dst + at, e / tl.sum(e, 0), mask=col < cols)


@triton.autotune([triton.Config({}, num_warps=w) for w in (8, 16, 32)], key=["cols"])
@triton.jit
def _softmax_online(src: tl.tensor, dst: tl.tensor, cols: int, BLOCK: tl.constexpr) -> None:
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


def triton_softmax(case: Case) -> Call | None:
    if case.op != "softmax" or len(case.shape) != 2 or not case.last_axis:
        return None
    rows, cols = case.shape
    fits = cols <= 32768
    kernel = softmax_in_registers if fits else _softmax_online
    block = triton.next_power_of_2(cols) if fits else 16384

    def call(x: torch.Tensor) -> torch.Tensor:
        y = torch.empty_like(x)
        kernel[(rows,)](x, y, cols, BLOCK=block)
        return y

    return call


def flashinfer_unsorted(case: Case) -> Call | None:
    # On a row of 2^26 elements it does not finish.
    if case.op != "topk" or not case.last_axis or case.shape[-1] > 1 << 21:
        return None
    # Its own kernels: by default it hands most cases to CUB, which is a contender itself.
    os.environ.setdefault("FLASHINFER_TOPK_ALGO", "auto")
    import flashinfer

    return lambda x: flashinfer.top_k(x, case.k)


PEERS: dict[str, Contender] = {"torch": eager, "torch_compile": compiled, "triton": triton_softmax}
if importlib.util.find_spec("flashinfer"):
    PEERS["flashinfer_unsorted"] = flashinfer_unsorted
if HEADERS:
    PEERS["cub_unsorted"] = cub.top_k
