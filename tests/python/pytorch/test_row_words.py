"""Gradients and transforms of operations that use gathers, partners, random numbers and packed floats."""

import pytest
import torch
import xorlane
from xorlane import row


@xorlane.row_operation
def noisy_rope(x, angles, positions: row.ByRow, seed: row.Seed):
    turned = row.partner(x * x, 2) * row.gather(angles, positions)
    return row.where(row.random(seed) < 0.25, 0, turned) + row.partner(row.max(x), 4) * row.index


@xorlane.row_operation
def modulated(x, scale, shift, weight: row.ByColumn):
    return row.centred(x) * (1 + scale) * weight + shift * x


@xorlane.row_operation
def repacked(codes: row.PackedE2m1, x):
    return codes * x, row.cast(x, "float4_e2m1fn")


def test_gradients_through_partners_and_random_masks(noise):
    x, angles = noise(3, 6, dtype=torch.float64, requires_grad=True), noise(4, 2, dtype=torch.float64)
    positions = torch.tensor([3, 0, 1], device=x.device)
    assert torch.autograd.gradcheck(lambda x: noisy_rope(x, angles, positions, 2**40 + 1), x, fast_mode=True)


@xorlane.row_operation
def gathering(x, tokens, table: row.Table, lists: row.Lookup, shared: row.Lookup, position: row.ByRow):
    logits = x * row.gather(table, position) + row.gather(lists, tokens)
    return row.logsumexp(logits) * row.gather(shared, position) ** 2


@pytest.mark.parametrize("cols", [3, 70])  # The forward pass of the longer row saves values.
def test_gradients_of_tables_and_lookups(noise, cols):
    floats = [
        noise(*shape, dtype=torch.float64, requires_grad=True)
        for shape in ((2, 3, cols), (3, 2), (1, 3, 4), (3,))
    ]
    tokens = torch.randint(-1, 5, (2, 3, cols), device=floats[0].device)
    positions = torch.tensor([[0, 2, 2], [-1, 3, 1]], device=tokens.device)

    def loss(x, *gathered):
        return gathering(x, tokens, *gathered, positions)

    assert torch.autograd.gradcheck(loss, floats, fast_mode=True)
    if cols == 3:
        assert torch.autograd.gradgradcheck(loss, floats, fast_mode=True)
        compiled = torch.compile(loss, backend="aot_eager", fullgraph=True)
        torch.testing.assert_close(
            *(torch.autograd.grad(each(*floats).sum(), floats) for each in (compiled, loss))
        )


def test_a_table_that_is_gathered_twice_or_not_at_all(noise):
    x, table = noise(2, 3), noise(2, 3, dtype=torch.bfloat16, requires_grad=True)
    twice = xorlane.row_operation(lambda x, table: row.gather(table, 0) * row.gather(table, 1))
    with pytest.raises(xorlane.ArgumentError, match="at only one index"):
        twice(x, table).sum().backward()

    @xorlane.row_operation
    def perhaps(x, table: row.Table, *, gathers=True):
        return x * row.gather(table, 1) if gathers else x + 1

    perhaps(x, table, gathers=False).sum().backward()
    assert not table.grad.any()
    perhaps(x, table).sum().backward()
    torch.testing.assert_close(table.grad, torch.stack([0 * x[0], x.sum(0)]).bfloat16())


def test_vmap_gives_each_sample_its_own_indices(noise):
    x, angles = noise(2, 3, 6), noise(4, 2)
    positions = torch.tensor([3, 0, 1], device=x.device)
    counted = xorlane.row_operation(lambda x: x + row.index + row.random(3))
    for function in (lambda x: noisy_rope(x, angles, positions, 5), counted):
        assert torch.equal(torch.vmap(function)(x), torch.stack([function(each) for each in x]))


def test_packed_arrays_and_wide_seeds_under_torch_compile(noise):
    def step(codes, x, angles, positions):
        products, packed = repacked(codes, x)
        return noisy_rope(products, angles, positions, 2**40 + 1), packed

    x, angles = noise(3, 8, requires_grad=True), noise(4, 2)
    given = (
        torch.arange(12, dtype=torch.uint8, device=x.device).view(3, 4) * 21,
        x,
        angles,
        torch.arange(3, device=x.device),
    )
    got, want = torch.compile(step, backend="aot_eager", fullgraph=True)(*given), step(*given)
    assert torch.equal(got[0], want[0]) and torch.equal(got[1], want[1]) and got[1].shape == (3, 4)
    assert torch.equal(*(torch.autograd.grad(each[0].sum(), x)[0] for each in (got, want)))


@pytest.mark.parametrize(
    ("scale_shape", "shift_shape", "at_full_size"),
    [((3, 1, 8), (3, 1, 8), 1), ((5, 8), (1, 5, 8), 1), ((3, 1, 8), (5, 8), 2)],
)
def test_an_input_that_some_rows_share_is_summed_in_the_kernel(noise, scale_shape, shift_shape, at_full_size):
    given = [
        noise(*shape, dtype=torch.float64, requires_grad=True)
        for shape in ((3, 5, 8), scale_shape, shift_shape, (8,))
    ]
    x, scale, shift, weight = given
    grad = noise(3, 5, 8, dtype=torch.float64)
    want = torch.autograd.grad((x - x.mean(-1, keepdim=True)) * (1 + scale) * weight + shift * x, given, grad)
    result = modulated(*given)
    with xorlane.record_plans() as plans, torch.autograd.set_multithreading_enabled(False):
        torch.testing.assert_close(torch.autograd.grad(result, given, grad), want)
    (vectors,) = (line for line in plans[0].explain().splitlines() if line.startswith("vectors"))
    assert vectors.count("out_") == at_full_size
    compiled = torch.compile(modulated, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(torch.autograd.grad(compiled(*given), given, grad), want)


def test_second_derivatives_of_sums_over_some_rows(noise):
    given = [
        noise(*shape, dtype=torch.float64, requires_grad=True)
        for shape in ((2, 3, 4), (2, 1, 4), (2, 1, 4), (4,))
    ]
    assert torch.autograd.gradgradcheck(modulated, given, fast_mode=True)


def test_a_group_norms_weights_are_summed_over_the_batch_in_the_kernel(noise):
    scaled = xorlane.row_operation(lambda x, weight: row.centred(x) * weight)
    x, weight = (
        noise(4, 3, 2, 6, dtype=torch.float64),
        noise(3, 2, 1, dtype=torch.float64, requires_grad=True),
    )
    grad = noise(*x.shape, dtype=torch.float64)
    (got,) = torch.autograd.grad(scaled(x, weight, axis=(2, 3)), weight, grad)
    torch.testing.assert_close(got, ((x - x.mean((2, 3), keepdim=True)) * grad).sum(0).sum(-1, keepdim=True))
