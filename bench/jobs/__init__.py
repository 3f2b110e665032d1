"""The jobs, by the name that a case gives as its operation."""

from . import gallery, losses, norms, products, reductions, sampler, selection, softmax, transpose
from .job import Job

JOBS: dict[str, Job] = {
    name: job
    for module in (softmax, reductions, selection, sampler, losses, norms, products, gallery, transpose)
    for name, job in module.JOBS.items()
}
