"""Reductions along one axis."""

import xorlane
from torch import Tensor

from ..case import Case
from .job import Check, Job, Run, tensors


def _check_argmax(formula: Run, case: Case, inputs: list[Tensor]) -> Check:
    """Accepts any index of a maximum, since peers break ties differently."""
    (x,), axis = inputs, case.axis
    wanted = x.amax(axis, keepdim=True)
    return lambda results: bool(x.gather(axis, results[0].long().unsqueeze(axis)).equal(wanted))


JOBS = {
    "sum": Job(tensors(1), xorlane.sum, lambda x, axis=-1: x.sum(axis)),
    "mean": Job(tensors(1), xorlane.mean, lambda x, axis=-1: x.mean(axis)),
    "max": Job(tensors(1), xorlane.max, lambda x, axis=-1: x.amax(axis)),
    "argmax": Job(tensors(1), xorlane.argmax, lambda x, axis=-1: x.argmax(axis), _check_argmax),
    "var": Job(tensors(1), xorlane.var, lambda x, axis=-1: x.var(axis, correction=0)),
    "logsumexp": Job(tensors(1), xorlane.logsumexp, lambda x, axis=-1: x.logsumexp(axis)),
}
