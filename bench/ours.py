"""xorlane as a contender."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
import xorlane
from cases import DTYPES, Call, Case
from method import settle


def ours(case: Case, **options: Any) -> Call:
    if case.op == "topk":
        return lambda x: xorlane.topk(x, case.k, case.axis, **options)
    return lambda x: getattr(xorlane, case.op)(x, case.axis, **options)


def precompile(cases: Iterable[Case], **options: Any) -> None:
    """Compiles on all cores, so that a sweep does not wait for one kernel after another."""

    def run(case: Case) -> None:
        ours(case, **options)(torch.zeros(case.shape, dtype=DTYPES[case.dtype], device="cuda"))

    with ThreadPoolExecutor() as pool:
        list(pool.map(run, cases))
    settle()
