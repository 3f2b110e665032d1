"""A plain softmax in Triton, autotuned over the number of warps."""

from ..case import Case
from ..jobs.job import Run
from .contender import Contender

LONGEST_IN_REGISTERS = 32768


class TritonSoftmax(Contender):
    name = "Triton"
    package = "triton"
    compiles_on_first_call = True

    def takes(self, case: Case) -> bool:
        return case.operation == "softmax" and len(case.shape) == 2 and case.is_along_last_axis

    def call(self, case: Case) -> Run:
        from . import triton_kernels

        return (
            triton_kernels.softmax if case.shape[1] <= LONGEST_IN_REGISTERS else triton_kernels.long_softmax
        )
