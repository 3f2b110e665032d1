#!/usr/bin/env python3
"""Times a cold compile and a disk hit for each case, and Triton's beside them."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import triton
from cases import DTYPES, Case, read_cases
from ours import ours
from peers import softmax_in_registers

CASES = read_cases(Path(__file__).with_name("cases.csv"))


def milliseconds(call: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e3


def first_call(case: Case, call: Callable[[torch.Tensor], object]) -> float:
    x = torch.zeros(case.shape, dtype=DTYPES[case.dtype], device="cuda")
    spare = [torch.empty(size, dtype=torch.uint8, device="cuda") for size in (1 << 10, 1 << 30)]
    del spare  # The results then need no call to the driver.
    return milliseconds(partial(call, x))


def triton_call(x: torch.Tensor) -> None:
    rows, cols = x.shape
    softmax_in_registers.fn[(rows,)](x, x, cols, BLOCK=triton.next_power_of_2(cols), num_warps=8)


def report(label: str) -> None:
    """Each library's first call of all also loads its compiler, and is left out."""
    small = Case("softmax", "f32", (1, 3), 1)
    first_call(small, ours(small))
    first_call(small, triton_call)
    in_registers = [
        case for case in CASES if case.op == "softmax" and case.last_axis and case.shape[1] <= 32768
    ]
    for name, times in (
        ("xorlane", [first_call(case, ours(case)) for case in CASES]),
        ("Triton", [first_call(case, triton_call) for case in in_registers]),
    ):
        print(f"{name}, {label}: median {statistics.median(times):.2f} ms, most {max(times):.2f} ms")


def main() -> None:
    if len(sys.argv) > 1:
        report(sys.argv[1])
        return
    with tempfile.TemporaryDirectory() as folder:
        caches = {
            "XORLANE_CACHE_DIR": f"{folder}/ours",
            "TRITON_CACHE_DIR": folder,
            "CUDA_CACHE_DISABLE": "1",
        }
        for label in ("a cold compile", "a disk hit"):
            subprocess.run([sys.executable, __file__, label], env=os.environ | caches, check=True)


if __name__ == "__main__":
    main()
