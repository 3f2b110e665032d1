"""What an option, other data or a fused form costs. The docs divide these times by the plain cases' times."""

from dataclasses import replace

from ..case import Case, cases_of
from ..contenders.ours import AnyLength, BatchInvariant, Xorlane
from ..jobs.job import OTHER_DATA
from ..jobs.sampler import OTHER_LOGITS
from .benchmark import Benchmark
from .kernels import KernelBenchmark

_MOST_EXPERTS = 512


def options() -> list[Benchmark]:
    cases = cases_of("softmax") + cases_of("reductions") + cases_of("topk")
    return [KernelBenchmark("options", case, [AnyLength(), BatchInvariant()]) for case in cases]


def other_data() -> list[Benchmark]:
    top_k = [case for case in cases_of("topk") + cases_of("selection") if case.operation.startswith("topk")]
    cases = [replace(case, data=data) for case in top_k for data in OTHER_DATA]
    sampler = [case for case in cases_of("sampler") if case.operation == "sample"]
    cases += [replace(case, data=data) for case in sampler for data in OTHER_LOGITS]
    return [KernelBenchmark("data", case, [Xorlane()]) for case in cases]


def _fused_forms(case: Case) -> list[Case]:
    """Routers where a row is short enough to be a model's experts, and otherwise log-probabilities."""
    if case.shape[1] > _MOST_EXPERTS:
        return [replace(case, operation="topk_logprobs")]
    if not case.is_along_last_axis:  # A router's formula takes no axis.
        return []
    routers: list[dict[str, object]] = [
        {"scoring": "softmax"},
        {"scoring": "softmax", "renormalize": True},
        {"scoring": "sigmoid"},
    ]
    unbiased = [replace(case, operation="route", options=case.options | each) for each in routers]
    return [*unbiased, replace(case, operation="route_biased")]


def fused() -> list[Benchmark]:
    return [
        KernelBenchmark("fused", form, [Xorlane()])
        for case in cases_of("topk")
        for form in _fused_forms(case)
    ]
