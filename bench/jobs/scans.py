"""Scans along one axis."""

import xorlane

from .job import Job, tensors

JOBS = {
    "cumsum": Job(tensors(1), xorlane.cumsum, lambda x, axis=-1: x.cumsum(axis)),
    "logcumsumexp": Job(tensors(1), xorlane.logcumsumexp, lambda x, axis=-1: x.logcumsumexp(axis)),
}
