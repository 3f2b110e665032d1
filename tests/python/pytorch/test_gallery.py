"""The gallery's operations and their gradients against PyTorch in float64, on the benchmark's jobs."""

from dataclasses import replace

import pytest
import torch

from bench.case import cases_of
from bench.jobs import JOBS
from bench.jobs.job import as_list


@pytest.mark.never_sampled
@pytest.mark.parametrize("case", cases_of("gallery"), ids=lambda case: case.operation)
def test_against_pytorch(noise, case):
    """A row of 256 columns has whole groups, and is long enough for a forward pass to save values."""
    if case.operation == "mxfp8" and not hasattr(torch, "float8_e8m0fnu"):
        pytest.skip("PyTorch has e8m0 from 2.7 on")
    job, case = JOBS[case.operation], replace(case, shape=(*(2, 3, 2)[: len(case.shape) - 1], 256))
    inputs = job.make_inputs(case, noise(1).device.type)
    assert job.check_for(case, inputs)(as_list(job.step(job.ours)(*inputs)))
