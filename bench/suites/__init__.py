"""Lists every suite's benchmarks, in the order in which they run."""

from collections.abc import Collection
from pathlib import Path

from ..case import FAMILIES, Case, cases_of
from ..contenders import PEERS
from ..contenders.ours import DependentLaunch, Xorlane
from ..results import CUSTOM_SUITE
from .benchmark import Benchmark
from .calls import Calls
from .compiles import Compiles
from .cpp import built_benchmarks
from .device_functions import device_functions
from .kernels import KernelBenchmark
from .options import fused, options, other_data


def _against_peers(suite: str, cases: list[Case], skipped: Collection[str]) -> list[Benchmark]:
    names = dict.fromkeys(peer.name for peer in PEERS)
    if unknown := set(skipped) - set(names):
        raise ValueError(f"`{unknown.pop()}` is not one of the peers: {', '.join(names)}")
    contenders = [Xorlane(), DependentLaunch(), *(peer for peer in PEERS if peer.name not in skipped)]
    return [KernelBenchmark(suite, case, contenders) for case in cases]


def custom_benchmarks(cases: list[Case], skipped: Collection[str]) -> list[Benchmark]:
    return _against_peers(CUSTOM_SUITE, cases, skipped)


def all_benchmarks(skipped: Collection[str], build: Path) -> list[Benchmark]:
    return [
        *(each for family in FAMILIES for each in _against_peers(family, cases_of(family), skipped)),
        *options(),
        *other_data(),
        *fused(),
        *device_functions(skipped),
        Calls(),
        Compiles(),
        *built_benchmarks(build),
    ]
