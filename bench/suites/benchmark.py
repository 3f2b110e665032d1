"""A suite is a list of Benchmarks. Most of them are one case with its contenders: see kernels.py."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from ..processes import Worker
from ..results import Result


class Benchmark(ABC):
    """The runner's unit of work. Instances are pickled, since they are measured in another process."""

    suite: str
    name: str

    def warm_up_calls(self) -> list[Callable[[], object]]:
        """Calls on Placeholders, whose kernels `xorlane.warm_up` compiles."""
        return []

    def cuda_sources(self) -> list[str]:
        """Sources for nvcc."""
        return []

    def first_calls(self) -> list[Callable[[], object]]:
        """Picklable calls that leave a compiler's work in its disk cache. They run in parallel processes."""
        return []

    @abstractmethod
    def run(self, worker: Worker) -> list[Result]:
        """Checks and times each contender. Work on the GPU belongs in `worker`."""
