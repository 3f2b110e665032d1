"""Kernels for Triton to compile, so that there are real dumps to read. None is ever run."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

TARGETS = {
    "sm_80": GPUTarget("cuda", 80, 32),
    "sm_90": GPUTarget("cuda", 90, 32),
    "sm_100": GPUTarget("cuda", 100, 32),
    "gfx942": GPUTarget("hip", "gfx942", 64),
    "gfx1100": GPUTarget("hip", "gfx1100", 32),
}


@triton.jit
def tile(start, stride, ROWS: tl.constexpr, COLS: tl.constexpr):
    return start + tl.arange(0, ROWS)[:, None] * stride + tl.arange(0, COLS)[None, :]


@triton.jit
def matmul(a, b, c, n, k):
    row, col = tl.program_id(0) * 128, tl.program_id(1) * 64
    total = tl.zeros((128, 64), tl.float32)
    for first in range(0, k, 32):
        left = tl.load(tile(a + row * k + first, k, 128, 32))
        total = tl.dot(left, tl.load(tile(b + first * n + col, n, 32, 64)), total)
    tl.store(tile(c + row * n + col, n, 128, 64), total.to(tl.float16))


@triton.jit
def attention(queries, keys, values, results, n):
    first = tl.program_id(0) * 128 * 64
    own = tl.load(tile(queries + first, 64, 128, 64))
    peak, mass = tl.full((128,), -1e30, tl.float32), tl.zeros((128,), tl.float32)
    mixed = tl.zeros((128, 64), tl.float32)
    for key in range(0, n, 64):
        scores = tl.dot(own, tl.trans(tl.load(tile(keys + key * 64, 64, 64, 64))))
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        mixed = tl.dot(
            weights.to(tl.float16), tl.load(tile(values + key * 64, 64, 64, 64)), mixed * decay[:, None]
        )
        peak, mass = higher, mass * decay + tl.sum(weights, 1)
    tl.store(tile(results + first, 64, 128, 64), (mixed / mass[:, None]).to(tl.float16))


@triton.jit
def softmax(x, y, n):
    """It writes its rows as columns."""
    first = tl.program_id(0) * 32
    logits = tl.load(tile(x + first * 128, 128, 32, 128)).to(tl.float32)
    powers = tl.exp(logits - tl.max(logits, 1)[:, None])
    tl.store(tile(y + first, n, 128, 32), tl.trans(powers / tl.sum(powers, 1)[:, None]).to(tl.float16))


KERNELS = {"matmul": matmul, "attention": attention, "softmax": softmax}


def compiled(name, target):
    """Each stage's text, by its name. Pointers are to f16, and all arguments are multiples of 16."""
    kernel = KERNELS[name]
    signature = {argument: "i32" if argument in ("n", "k") else "*fp16" for argument in kernel.arg_names}
    aligned = {(place,): [["tt.divisibility", 16]] for place in range(len(signature))}
    return triton.compile(triton.compiler.ASTSource(kernel, signature, attrs=aligned), TARGETS[target]).asm
