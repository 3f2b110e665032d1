"""Each job's formula, run by PyTorch eagerly and under torch.compile."""

from functools import partial

import torch

from ..case import Case
from ..jobs import JOBS
from ..jobs.job import Run
from ..results import PYTORCH
from .contender import Contender


class Eager(Contender):
    name = PYTORCH
    package = "torch"

    def call(self, case: Case) -> Run:
        return partial(JOBS[case.operation].formula, **case.options)


class TorchCompile(Contender):
    name = "torch.compile"
    package = "torch"
    compiles_on_first_call = True

    def takes(self, case: Case) -> bool:
        return JOBS[case.operation].suits_torch_compile

    def call(self, case: Case) -> Run:
        from torch._inductor import config

        # The compiling processes share the GPU, so their autotuning is noise. The timing process tunes again.
        config.autotune_local_cache = False
        torch.compiler.reset()
        return partial(torch.compile(JOBS[case.operation].formula, dynamic=False), **case.options)
