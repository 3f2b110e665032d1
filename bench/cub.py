"""CUB's top-k, from the headers of the cuda-cccl package, compiled for each case with nvcc."""

import ctypes
import subprocess
from pathlib import Path

import torch
from cases import Call, Case
from cub_headers import HEADERS

_SOURCE = Path(__file__).with_suffix(".cu")
_BUILT = _SOURCE.parent.parent / "build-cub"
_KEYS = {"f32": "float", "f16": "__half", "bf16": "__nv_bfloat16"}


def build(case: Case) -> Path:
    rows, cols = case.shape
    library = _BUILT / f"{case.dtype}_{rows}_{cols}_{case.k}.so"
    if not library.exists() or library.stat().st_mtime < max(
        each.stat().st_mtime for each in (_SOURCE, HEADERS or _SOURCE)
    ):
        _BUILT.mkdir(exist_ok=True)
        sizes = {"KEY": _KEYS[case.dtype], "ROWS": rows, "COLS": cols, "K": case.k}
        command = ["nvcc", "-O3", "-std=c++17", "-arch=native", "-shared", "-Xcompiler=-fPIC", f"-I{HEADERS}"]
        command += [f"-DCASE_{name}={value}" for name, value in sizes.items()]
        subprocess.run([*command, _SOURCE, "-o", library], check=True)
    return library


def top_k(case: Case) -> Call | None:
    if case.op != "topk" or not case.last_axis or (case.shape[0] > 1 and case.shape[1] > 1 << 21):
        return None
    function = ctypes.CDLL(str(build(case))).topK
    size = ctypes.c_size_t()
    function(None, ctypes.byref(size), None, None, None, None)

    def call(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        scratch = x.new_empty(max(size.value, 1), dtype=torch.uint8)
        values = x.new_empty((len(x), case.k))
        indices = torch.empty_like(values, dtype=torch.int32)
        pointers = [ctypes.c_void_p(tensor.data_ptr()) for tensor in (scratch, x, values, indices)]
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        if status := function(pointers[0], ctypes.byref(size), *pointers[1:], stream):
            raise RuntimeError(f"CUDA error {status}")
        return values, indices

    return call
