"""Block-level top-k and sum against CUB's, and a transpose. Every case has 2^25 floats."""

from collections.abc import Collection

from ..case import Case
from ..contenders.contender import Contender
from ..contenders.device_functions import MOST_K, BlockSum, SortedBlockTopK, Transpose, UnsortedBlockTopK
from .benchmark import Benchmark
from .kernels import KernelBenchmark

_ELEMENTS = 1 << 25
_TILES = (256, 512, 1024, 2048, 4096, 8192)
_ITEMS = (4, 8, 16)


def device_functions(skipped: Collection[str]) -> list[Benchmark]:
    top_k: list[Contender] = []
    sums: list[Contender] = []
    for items in _ITEMS:
        top_k.append(UnsortedBlockTopK(f"xorlane, {items} items", "launchUnsortedTopK", items))
        top_k.append(SortedBlockTopK(f"xorlane, sorted, {items} items", "launchSortedTopK", items))
        sums.append(BlockSum(f"xorlane, {items} items", "launchSum", items, 1))
        sums.append(BlockSum(f"xorlane, 32 times, {items} items", "launchSum", items, 32))
        if "CUB" not in skipped:
            top_k.append(UnsortedBlockTopK(f"CUB, {items} items", "launchCubTopK", items))
            sums.append(BlockSum(f"CUB, {items} items", "launchCubSum", items, 1))
            sums.append(BlockSum(f"CUB, 32 times, {items} items", "launchCubSum", items, 32))

    benchmarks: list[Benchmark] = []
    for tile in _TILES:
        shape = (_ELEMENTS // tile, tile)
        for k in (8, 32, 128, MOST_K):
            benchmarks.append(KernelBenchmark("device", Case("topk", "f32", shape, {"k": k}), top_k))
        benchmarks.append(KernelBenchmark("device", Case("sum", "f32", shape), sums))
    transposes = [Transpose("xorlane", True), Transpose("xorlane, no swizzle", False)]
    return [*benchmarks, KernelBenchmark("device", Case("transpose", "f32", (4096, 8192)), transposes)]
