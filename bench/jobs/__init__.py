"""The jobs, by the name that a case gives as its operation."""

from . import (
    gallery,
    losses,
    norms,
    products,
    reductions,
    sampler,
    scans,
    segments,
    selection,
    softmax,
    transpose,
)
from .job import Job

JOBS: dict[str, Job] = {
    name: job
    for module in (
        softmax,
        reductions,
        segments,
        scans,
        selection,
        sampler,
        losses,
        norms,
        products,
        gallery,
        transpose,
    )
    for name, job in module.JOBS.items()
}
