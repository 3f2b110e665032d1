"""The survey's tensors and formulas, on the CPU and with a clock that does not tick."""

import inspect
import math

import pytest
import torch

from bench.jobs import JOBS
from bench.suites.options import fused
from bench.survey.calls import Population, as_tuple
from bench.survey.data import make_tensors, read_bytes
from bench.survey.formulas import formula_for
from bench.survey.measure import Stopwatch, agrees, measure

TINY = Population(1, 1000, 20_000)


class StoppedWatch(Stopwatch):
    device = "cpu"

    def __init__(self):
        pass

    def input_sets(self, input_bytes):
        return 1

    def time(self, run, inputs):
        run(inputs[0])
        return 3

    def floor(self, read, written):
        return 2


def first_index(*parts):
    return next(index for index in range(10_000) if all(part in str(TINY.call(index)) for part in parts))


def test_each_formula_gives_as_many_elements_as_its_function():
    for call in map(TINY.call, range(250)):
        (tensors,) = make_tensors(call, 1, "cpu")
        for name, array in call.arrays.items():
            assert (tensors[name].stride(), tensors[name].storage_offset()) == (array.strides, array.offset)
        sizes = [x.numel() for x in as_tuple(formula_for(call)(tensors)) if x is not None]
        wanted = [math.prod(x.shape) for x in call.rehearse()[1]]
        if call.name == "rms_norm_fp8" and call.argument("scale") is not None:
            del wanted[1]  # The formula does not return the scales that it was given.
        assert sizes == wanted, str(call)


@pytest.mark.parametrize("parts", [("softmax(", "axis=0", "mask="), ("cross_entropy_grad(", "lengths=")])
def test_a_call_is_checked_and_timed(parts):
    row = measure(TINY, first_index(*parts), [], StoppedWatch())
    assert (row.error, row.floor, row.goal, row.xorlane, row.pytorch) == ("", 2, 4, 3, 3)


def test_a_wrong_result_is_noticed():
    call = TINY.call(first_index("layer_norm(", "x=f32"))
    wanted = formula_for(call)(*make_tensors(call, 1, "cpu"))
    right = wanted.movedim(-1, call.axes[0])
    assert agrees(call, right, wanted)
    assert not agrees(call, right * 1.2, wanted)


def test_what_lies_past_the_lengths_is_not_counted():
    call = TINY.call(first_index("cross_entropy(", "lengths="))
    (tensors,) = make_tensors(call, 1, "cpu")
    whole = read_bytes(call, tensors | {"lengths": torch.full_like(tensors["lengths"], call.cols)})
    assert whole == sum(x.bytes for x in call.arrays.values())
    assert (
        read_bytes(call, tensors | {"lengths": torch.zeros_like(tensors["lengths"])})
        == whole - call.lead.bytes
    )


def test_each_fused_forms_formula_takes_its_options():
    for benchmark in fused():
        job, case = JOBS[benchmark.case.operation], benchmark.case
        inspect.signature(job.formula).bind(*job.make_inputs(case, "meta"), **case.options)
