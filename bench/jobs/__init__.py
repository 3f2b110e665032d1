"""The jobs, by the name that a case gives as its operation."""

from . import gallery, losses, norms, products, reductions, sampler, scans, selection, softmax, transpose
from .job import Job

JOBS: dict[str, Job] = {
    name: job
    for module in (softmax, reductions, scans, selection, sampler, losses, norms, products, gallery, transpose)
    for name, job in module.JOBS.items()
}
