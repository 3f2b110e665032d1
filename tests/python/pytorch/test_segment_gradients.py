"""Segments in PyTorch: gradients, torch.compile, jagged tensors, the example and the benchmark's jobs."""

import runpy
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch
import xorlane as xl
from xorlane import row

from bench.case_draws import drawn_segments
from bench.jobs import JOBS
from bench.jobs.job import as_list

# The first and the last element are in no segment.
OFFSETS = [1, 3, 4, 9]


@xl.row_operation
def shares(x, weight: row.ByColumn, centre: row.ByRow):
    far = (x - centre) ** 2 * row.exp(weight)
    return far / row.sum(far), row.mean(far)


def leaf(noise, *shape):
    return noise(*shape, dtype=torch.float64, requires_grad=True)


def offsets_for(x, offsets=OFFSETS):
    return torch.tensor(offsets, device=x.device)


@pytest.mark.parametrize(
    "name",
    ["sum", "prod", "sum_of_squares", "mean", "var", "logsumexp", "max", "min", "softmax", "log_softmax"],
)
def test_a_function_against_differences(noise, name):
    x = leaf(noise, 10, 3)
    function = partial(getattr(xl, name), axis=0, segments=offsets_for(x))
    assert torch.autograd.gradcheck(function, x, fast_mode=True)
    if name in ("logsumexp", "softmax"):
        assert torch.autograd.gradgradcheck(function, x, fast_mode=True)


@pytest.mark.parametrize("factor", ["scale", "temperature"])
def test_a_softmaxs_mask_and_factor(noise, factor):
    def function(x, mask, each):
        return xl.softmax(x, mask=mask, segments=offsets_for(x), **{factor: each.exp()})

    inputs = leaf(noise, 2, 10), leaf(noise, 10), leaf(noise, 1, 3)
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True)


def test_only_the_winners_of_topk_get_a_gradient(noise):
    x = noise(1).new_tensor([9, 1, 2, 3, 4, 7, 5, 6, 0, 9]).requires_grad_()
    values = xl.topk(x, 2, segments=offsets_for(x)).values
    (got,) = torch.autograd.grad(values, x, x.new_tensor([[1, 2], [3, 4], [5, 6]]))
    assert got.tolist() == [0, 2, 1, 3, 0, 5, 0, 6, 0, 0]


@pytest.mark.parametrize("centres", [(3, 2), (1, 2), (3, 1)])
def test_a_users_operation_against_differences(noise, centres):
    inputs = leaf(noise, 10, 2), leaf(noise, 10), leaf(noise, *centres)
    function = partial(shares, axis=0, segments=offsets_for(inputs[0]))
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True)


def test_an_empty_segment_spoils_no_gradient(noise):
    x = noise(4, requires_grad=True)
    means = xl.mean(x, segments=offsets_for(x, [0, 0, 4]))
    assert means[0].isnan() and torch.autograd.grad(means[1], x)[0].tolist() == [0.25] * 4


def test_one_compiled_graph_serves_any_segments(noise):
    def pool(x, offsets):
        return xl.sum(xl.softmax(x, 0, segments=offsets) * x, 0, segments=offsets)

    compiled = torch.compile(pool, backend="aot_eager", dynamic=True, fullgraph=True)
    for offsets in ([0, 2, 2, 7, 11], [0, 5, 6, 8, 8, 13]):
        x = noise(offsets[-1], 3, requires_grad=True)
        got, want = (each(x, offsets_for(x, offsets)) for each in (compiled, pool))
        torch.testing.assert_close(got, want)
        torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), x) for each in (got, want)))


def test_a_jagged_tensor_brings_its_own_offsets(noise):
    values = noise(9, 4, requires_grad=True)
    x = torch.nested.nested_tensor_from_jagged(values, offsets_for(values, [0, 2, 3, 9]))
    pieces = values.split([2, 1, 6])

    sums = xl.sum(x, 1)
    torch.testing.assert_close(sums, torch.stack([each.sum(0) for each in pieces]))
    assert torch.autograd.grad(sums.sum(), values)[0].eq(1).all()
    assert xl.max(x, 1, keepdims=True).shape == (3, 1, 4)
    weights = xl.softmax(x, 1)
    assert weights.shape == x.shape
    torch.testing.assert_close(weights.values(), torch.cat([each.softmax(0) for each in pieces]))
    torch.testing.assert_close(xl.softmax(x).values(), values.softmax(-1))
    with pytest.raises(xl.ArgumentError, match="cannot span dim 0"):
        xl.sum(x, 0)


def jagged(values):
    offsets = offsets_for(values, [0, 2, 3, 9])
    return torch.nested.nested_tensor_from_jagged(values, offsets, min_seqlen=1, max_seqlen=6)


def test_a_jagged_tensor_compiles_into_one_graph(noise):
    def pool(x):
        weights = xl.softmax(x, 1)
        return weights, xl.sum(weights * x, 1)

    values = noise(9, 4, requires_grad=True)
    compiled = torch.compile(pool, backend="aot_eager", fullgraph=True)
    (weights, got), (_, want) = compiled(x := jagged(values)), pool(jagged(values))
    assert weights.shape == x.shape
    torch.testing.assert_close(got, want)
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), values) for each in (got, want)))


def test_a_jagged_result_is_padded_to_the_longest_sequence(noise):
    assert xl.softmax(jagged(noise(9, 4)), 1).to_padded_tensor(0.0).shape == (3, 6, 4)


def test_a_sum_over_a_jagged_tensors_rows_is_dense(noise):
    @xl.row_operation
    def both_ways(x):
        return row.sum(x), row.sum_over_rows(x)

    along, across = both_ways(jagged(values := noise(9, 4)))
    torch.testing.assert_close((along.values(), across), (values.sum(1), values.sum(0)))


def test_what_a_jagged_tensor_cannot_do_is_refused(noise):
    x = jagged(noise(9, 4))
    with pytest.raises(xl.ArgumentError, match="has no axis 4"):
        xl.sum(x, 4)
    with pytest.raises(TypeError, match="`axis` must be"):
        xl.sum(x, 1.0)
    with pytest.raises(xl.ArgumentError, match="`causal` takes no queries"):
        xl.softmax(x, causal=True)
    with pytest.raises(xl.ArgumentError, match="`mask` is nested, but the input is not"):
        xl.softmax(x.values(), mask=x > 0)
    with pytest.raises(xl.ArgumentError, match="ragged along dim 1"):
        xl.sum(x.transpose(1, 2), 2)


def test_one_exported_program_serves_any_segments(noise):
    class Pool(torch.nn.Module):
        def forward(self, x, offsets):
            return xl.sum(x, 0, segments=offsets)

    x, shapes = noise(10, 3), ({0: torch.export.Dim("elements")}, {0: torch.export.Dim("offsets", min=3)})
    program = torch.export.export(Pool(), (x, offsets_for(x)), dynamic_shapes=shapes)
    others = x[:7], offsets_for(x, [0, 2, 7])
    torch.testing.assert_close(program.module()(*others), Pool()(*others))


def test_the_example_of_graph_attention():
    runpy.run_path(str(Path(__file__).parents[3] / "examples/graph_attention.py"), run_name="__main__")


@pytest.mark.parametrize("index", range(8))
def test_the_benchmarks_drawn_cases_pass_their_checks(noise, index):
    case = drawn_segments(1, index)
    job, case = JOBS[case.operation], replace(case, shape=(300, min(case.shape[1], 9)))
    inputs = job.make_inputs(case, noise(1).device.type)
    assert job.check_for(case, inputs)(as_list(job.ours(*inputs, **case.options)))
