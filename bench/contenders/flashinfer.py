"""FlashInfer's top-k and sampler. Their first call compiles for many minutes."""

import os
from typing import Any

import torch
from torch import Tensor

from ..case import Case
from ..jobs.job import Run
from ..jobs.sampler import settings_in_use
from .contender import Contender, UnsortedTopK


class FlashInferTopK(UnsortedTopK):
    name = "FlashInfer"
    package = "flashinfer-python"
    compiles_on_first_call = True

    def takes(self, case: Case) -> bool:
        return super().takes(case) and case.shape[1] <= 1 << 21  # It does not finish on a row of 2^26.

    def call(self, case: Case) -> Run:
        # This selects its own kernels. By default it hands most cases to CUB, which is a contender itself.
        os.environ.setdefault("FLASHINFER_TOPK_ALGO", "auto")
        import flashinfer

        return lambda x: flashinfer.top_k(x, case.options["k"])


class FlashInferSampler(Contender):
    """Calls the functions that a serving engine would call for the case's settings, softmax included."""

    name = "FlashInfer"
    package = "flashinfer-python"
    dependent_launch = True
    compiles_on_first_call = True

    def takes(self, case: Case) -> bool:
        return case.operation == "sample"

    def call(self, case: Case) -> Run:
        from flashinfer import sampling

        in_use = settings_in_use(case.options)

        def run(*inputs: Tensor) -> Any:
            logits, temperature, top_k, top_p, min_p, _ = inputs
            if not in_use:
                return sampling.sampling_from_logits(logits)
            has_greedy_rows = "mixed" in case.options
            probs = sampling.softmax(logits, temperature.clamp(min=1e-6) if has_greedy_rows else temperature)
            if {"top_k", "min_p"} <= in_use:
                probs = sampling.top_k_renorm_probs(probs, torch.where(top_k > 0, top_k, case.shape[1]))
                return sampling.min_p_sampling_from_probs(sampling.top_p_renorm_probs(probs, top_p), min_p)
            if "top_k" in in_use:
                return sampling.top_k_top_p_sampling_from_probs(probs, top_k, top_p)
            if "min_p" in in_use:
                return sampling.min_p_sampling_from_probs(probs, min_p)
            return sampling.top_p_sampling_from_probs(probs, top_p)

        return run
