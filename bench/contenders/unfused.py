"""What a user would run without products: cuBLAS stores a chunk of the scores, and xorlane reads them."""

from functools import partial

from ..case import Case
from ..jobs.job import Run
from ..jobs.products import OF_SCORES
from .contender import Contender


class CublasThenXorlane(Contender):
    name = "cuBLAS, then xorlane"
    package = "torch"

    def takes(self, case: Case) -> bool:
        return case.operation in OF_SCORES

    def call(self, case: Case) -> Run:
        of_scores = OF_SCORES[case.operation]
        return partial(of_scores.in_chunks(of_scores.ours), **case.options)
