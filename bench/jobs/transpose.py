"""A transpose, which the suite of device functions builds from a generated layout conversion."""

from .job import Job, tensors

JOBS = {"transpose": Job(tensors(1), None, lambda x: x.T.contiguous())}
