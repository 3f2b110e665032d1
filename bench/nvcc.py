"""Builds CUDA sources into cached shared libraries, and calls their launchers on PyTorch's tensors."""

import ctypes
import hashlib
import os
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch

_CACHE = Path(__file__).parents[1] / "build-bench" / "libraries"
# The headers of the cuda-cccl package, if it is installed. The toolkit's own CUB may be too old for top-k.
CCCL = next((each for path in sys.path if (each := Path(path, "cuda/cccl/headers/include")).is_dir()), None)


def build(source: str) -> Path:
    major, minor = torch.cuda.get_device_capability()
    command = ["nvcc", "-O3", "-std=c++17", f"-arch=sm_{major}{minor}", "-shared", "-Xcompiler=-fPIC"]
    cccl_version = ""
    if CCCL:
        command.append(f"-I{CCCL}")
        cccl_version = (CCCL / "cub/version.cuh").read_text()
    key = hashlib.sha256(repr((command, cccl_version, source)).encode()).hexdigest()[:32]
    library = _CACHE / f"{key}.so"
    if not library.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        file, unfinished = library.with_suffix(".cu"), library.with_suffix(f".{os.getpid()}.so")
        file.write_text(source)
        done = subprocess.run([*command, file, "-o", unfinished], capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(f"nvcc failed on {file}: {done.stderr}")
        unfinished.rename(library)
    return library


@cache
def launcher(source: str, name: str) -> Callable[..., None]:
    """Wraps an `extern "C"` function that takes pointers, `long long`s and lastly a stream.

    The function returns a cudaError_t. The wrapper takes tensors and ints, and adds the current stream.
    """
    function = ctypes.CDLL(str(build(source)))[name]

    def launch(*arguments: torch.Tensor | int) -> None:
        values = [
            ctypes.c_longlong(each) if isinstance(each, int) else ctypes.c_void_p(each.data_ptr())
            for each in arguments
        ]
        if status := function(*values, ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)):
            raise RuntimeError(f"{name} gave CUDA error {status}")

    return launch
