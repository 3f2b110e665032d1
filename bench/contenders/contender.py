"""What the benchmark needs to know about a library in order to time it."""

import importlib.metadata
from abc import ABC, abstractmethod
from functools import cache

from torch import Tensor

from ..case import Case
from ..jobs.job import Run


@cache
def version_of(package: str) -> str | None:
    try:
        return f"{package} {importlib.metadata.version(package)}"
    except importlib.metadata.PackageNotFoundError:
        return None


class Contender(ABC):
    """Instances are pickled, so they hold no kernels. They import an optional package only inside `call`."""

    name: str
    package: str  # Its name on PyPI.
    dependent_launch = False
    # How its kernels compile before the timing starts. For nvcc, see `cuda_source`.
    compiles_in_warm_up = False
    compiles_on_first_call = False

    def version(self) -> str | None:
        """None if the package is not installed."""
        return version_of(self.package)

    def takes(self, case: Case) -> bool:
        return True

    def cuda_source(self, case: Case) -> str | None:
        """The source that `call` passes to nvcc, if any."""
        return None

    @abstractmethod
    def call(self, case: Case) -> Run:
        """A function of the job's input tensors that returns the job's results."""

    def in_checked_form(self, results: list[Tensor]) -> list[Tensor]:
        """Converts results to the form that the job checks. This step is not timed."""
        return results


class UnsortedTopK(Contender):
    """A top-k along the rows of a matrix that returns its values and indices in any order."""

    def takes(self, case: Case) -> bool:
        is_top_k = case.operation in ("topk", "topk_int32", "topk_indices")
        # With k equal to the row's length, the job is a sort, and unsorted results would be no work at all.
        return is_top_k and len(case.shape) == 2 and case.axis == 1 and case.options["k"] < case.shape[1]

    def in_checked_form(self, results: list[Tensor]) -> list[Tensor]:
        values, order = results[0].sort(descending=True)
        return [values, results[1].gather(1, order)]
