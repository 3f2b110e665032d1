"""xorlane's Python functions, with the default options or with one option changed."""

from functools import partial
from typing import Any

import xorlane

from ..case import Case
from ..jobs import JOBS
from ..jobs.job import Run
from ..results import OURS, OURS_ANY_LENGTH, OURS_DEPENDENT, OURS_INVARIANT
from .contender import Contender

VERSION = f"xorlane {xorlane.__version__}"


class Xorlane(Contender):
    name = OURS
    compiles_in_warm_up = True
    # The default fit picks the same kernels, but only for the first few lengths that a process meets.
    fit = xorlane.Fit.exact

    def version(self) -> str:
        return VERSION

    def takes(self, case: Case) -> bool:
        return JOBS[case.operation].ours is not None

    def options(self) -> dict[str, Any]:
        return {"schedule": xorlane.Schedule(fit=self.fit, dependent_launch=self.dependent_launch)}

    def call(self, case: Case) -> Run:
        ours = JOBS[case.operation].ours
        assert ours is not None
        return partial(ours, **case.options, **self.options())


class DependentLaunch(Xorlane):
    name = OURS_DEPENDENT
    dependent_launch = True


class AnyLength(Xorlane):
    name = OURS_ANY_LENGTH
    fit = xorlane.Fit.any_length
    # A warm-up would also compile for every smaller number of rows.
    compiles_in_warm_up = False
    compiles_on_first_call = True


class BatchInvariant(Xorlane):
    name = OURS_INVARIANT

    def takes(self, case: Case) -> bool:
        return case.operation != "topk"  # Top-k is exact, and so needs no such option.

    def options(self) -> dict[str, Any]:
        return super().options() | {"batch_invariant": True}
