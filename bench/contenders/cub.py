"""CUB's top-k, scans and segmented sum, from the cuda-cccl package. nvcc compiles them for each case."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from .. import nvcc
from ..case import Case
from ..jobs.job import Run
from ..jobs.segments import segment_count
from .contender import Contender, UnsortedTopK

_KEYS = {"f32": "float", "f16": "__half", "bf16": "__nv_bfloat16"}
_LONGEST_BATCHED_ROW = 1 << 21


def _source(file: str, macros: Mapping[str, object]) -> str:
    definitions = "".join(f"#define CASE_{name} {value}\n" for name, value in macros.items())
    return definitions + Path(__file__).with_name(file).read_text()


class CubTopK(UnsortedTopK):
    name = "CUB"
    package = "cuda-cccl"

    def takes(self, case: Case) -> bool:
        return super().takes(case) and (case.shape[0] == 1 or case.shape[1] <= _LONGEST_BATCHED_ROW)

    def cuda_source(self, case: Case) -> str:
        rows, cols = case.shape
        macros = {"KEY": _KEYS[case.dtype], "ROWS": rows, "COLS": cols, "K": case.options["k"]}
        macros["IS_BATCHED"] = int(cols <= _LONGEST_BATCHED_ROW)
        return _source("cub_top_k.cu", macros)

    def call(self, case: Case) -> Run:
        launch = nvcc.launcher(self.cuda_source(case), "topK")
        size = torch.zeros(1, dtype=torch.int64)
        launch(0, size, 0, 0, 0)  # With null pointers, CUB only says how much scratch memory it needs.
        scratch_bytes = max(int(size), 1)

        def run(x: Tensor) -> tuple[Tensor, Tensor]:
            values = x.new_empty((len(x), case.options["k"]))
            indices = torch.empty_like(values, dtype=torch.int32)
            launch(x.new_empty(scratch_bytes, dtype=torch.uint8), size, x, values, indices)
            return values, indices

        return run


class CubScan(Contender):
    name = "CUB"
    package = "cuda-cccl"

    def takes(self, case: Case) -> bool:
        return case.operation in ("cumsum", "logcumsumexp") and case.dtype == "f32" and len(case.shape) == 2

    def cuda_source(self, case: Case) -> str:
        macros = {"ROWS": case.shape[1 - case.axis], "COLS": case.shape[case.axis], "AXIS": case.axis}
        return _source("cub_scan.cu", macros | {"IS_LOG": int(case.operation == "logcumsumexp")})

    def call(self, case: Case) -> Run:
        launch = nvcc.launcher(self.cuda_source(case), "scan")
        size = torch.zeros(1, dtype=torch.int64)
        launch(0, size, 0, 0)
        scratch_bytes = max(int(size), 1)

        def run(x: Tensor) -> Tensor:
            result = torch.empty_like(x)
            launch(x.new_empty(scratch_bytes, dtype=torch.uint8), size, x, result)
            return result

        return run


class CubSegmentedSum(Contender):
    name = "CUB"
    package = "cuda-cccl"

    def takes(self, case: Case) -> bool:
        return case.operation == "segment_sum" and case.dtype == "f32" and case.shape[1] == 1

    def cuda_source(self, case: Case) -> str:
        return _source("cub_segmented_sum.cu", {})

    def call(self, case: Case) -> Run:
        launch = nvcc.launcher(self.cuda_source(case), "segmentedSum")
        size, count = torch.zeros(1, dtype=torch.int64), segment_count(case)
        launch(0, size, 0, 0, count, 0)
        scratch_bytes = max(int(size), 1)

        def run(x: Tensor, offsets: Tensor) -> Tensor:
            sums = x.new_empty(count)
            launch(x.new_empty(scratch_bytes, dtype=torch.uint8), size, x, offsets, count, sums)
            return sums

        return run
