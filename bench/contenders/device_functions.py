"""Hand-written kernels round xorlane's generated device functions, and round CUB's block functions."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from torch import Tensor
from xorlane import DeviceHeader, LinearLayout, identity_1d

from .. import nvcc
from ..case import Case
from ..jobs.job import Run
from .contender import Contender, UnsortedTopK, version_of
from .ours import VERSION

MOST_K = 256


def _source(header: DeviceHeader, file: str, **constants: int) -> str:
    definitions = "".join(f"constexpr int {name} = {value};\n" for name, value in constants.items())
    return header.source() + definitions + Path(__file__).with_name(file).read_text()


@cache
def _block_source(threads: int, items: int) -> str:
    row = identity_1d(4, "register", "col") * identity_1d(32, "lane", "col")
    row *= identity_1d(threads // 32, "warp", "col") * identity_1d(items // 4, "register", "col")
    header = DeviceHeader()
    header.add_load("loadRow", row, "f32")
    header.add_topk("selectUnsorted", row, "f32", MOST_K, sorted=False)
    header.add_topk("selectSorted", row, "f32", MOST_K)
    header.add_reduce("sumRow", row, "f32", "sum", in_every_thread=False)
    return _source(header, "block_kernels.cu", kThreads=threads, kItems=items)


@dataclass
class _BlockKernel(Contender):
    """One block takes each row, with `items` elements in each thread."""

    name: str
    launcher: str  # Its name in block_kernels.cu.
    items: int

    def version(self) -> str | None:
        return version_of("cuda-cccl") if self.name.startswith("CUB") else VERSION

    def takes(self, case: Case) -> bool:
        return 32 <= case.shape[1] // self.items <= 1024

    def cuda_source(self, case: Case) -> str:
        return _block_source(case.shape[1] // self.items, self.items)


class SortedBlockTopK(_BlockKernel):
    def call(self, case: Case) -> Run:
        launch, k = nvcc.launcher(self.cuda_source(case), self.launcher), case.options["k"]

        def run(x: Tensor) -> tuple[Tensor, Tensor]:
            values, indices = x.new_empty((len(x), k)), x.new_empty((len(x), k), dtype=torch.int32)
            launch(x, len(x), k, values, indices)
            return values, indices

        return run


class UnsortedBlockTopK(SortedBlockTopK, UnsortedTopK):
    pass


@dataclass
class BlockSum(_BlockKernel):
    repeats: int

    def call(self, case: Case) -> Run:
        launch = nvcc.launcher(self.cuda_source(case), self.launcher)

        def run(x: Tensor) -> Tensor:
            sums = x.new_empty(len(x))
            launch(x, len(x), self.repeats, sums)
            return sums

        return run


def _tile(near: str, far: str) -> LinearLayout:
    """A tile of 64 x 64 whose vectors and neighbouring lanes lie along the dim `near`."""
    across = identity_1d(4, "register", near) * identity_1d(16, "lane", near)
    down = identity_1d(4, "register", far) * identity_1d(2, "lane", far) * identity_1d(4, "warp", far)
    return across * down * identity_1d(2, "register", far)


@dataclass
class Transpose(Contender):
    """Passes each tile through shared memory, with the derived swizzle or else in row-major order."""

    name: str
    is_swizzled: bool

    def version(self) -> str:
        return VERSION

    def cuda_source(self, case: Case) -> str:
        by_rows, by_cols = _tile("col", "row"), _tile("row", "col")
        row_major = identity_1d(64, "offset", "col") * identity_1d(64, "offset", "row")
        header = DeviceHeader()
        header.add_load("loadTile", by_rows, "f32")
        header.add_store("storeTile", by_rows, "f32")
        header.add_convert(
            "convertTile", by_rows, by_cols, "f32", memory=None if self.is_swizzled else row_major
        )
        return _source(header, "transpose.cu", kRows=case.shape[0], kCols=case.shape[1])

    def call(self, case: Case) -> Run:
        launch = nvcc.launcher(self.cuda_source(case), "launchTranspose")

        def run(x: Tensor) -> Tensor:
            y = x.new_empty(x.shape[::-1])
            launch(x, y)
            return y

        return run
