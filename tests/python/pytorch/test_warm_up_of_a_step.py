"""A warm-up of a whole training step."""

import copy

import pytest
import torch
import xorlane as xl
import xorlane.torch


@pytest.mark.parametrize("place", ["cpu", "gpu"])
def test_a_rehearsed_step_trains_as_any_other_and_its_backward_pass_is_seen(place, request):
    device = "cpu" if place == "cpu" else request.getfixturevalue("gpu") and "cuda"
    torch.manual_seed(0)
    x, ours = torch.randn(2, 4, device=device), torch.nn.Linear(4, 8, device=device)
    theirs = copy.deepcopy(ours)

    def step(model):
        model(x).softmax(-1).square().sum().backward()
        torch.optim.SGD(model.parameters(), lr=1).step()

    step(theirs)
    with xl.torch.install(device), xl.record_plans() as plans:
        xl.warm_up([lambda: step(ours)])
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    assert [plan.explain().split()[0] for plan in plans] == ["softmax", "softmaxBackward"]
    assert torch.autograd.is_multithreading_enabled()


@pytest.mark.parametrize("records", [False, True])
def test_a_users_forward_pass_is_warm_whether_or_not_it_saves_values(records):
    spread = xl.row_operation(lambda x: xl.row.max(x) + records)
    x = torch.arange(70.0, requires_grad=True)
    with torch.set_grad_enabled(records):
        xl.warm_up([lambda: spread(x)])
    xl.freeze()
    try:
        with torch.set_grad_enabled(not records):
            assert spread(x) == 69 + records
    finally:
        xl.freeze(False)


def test_the_gradient_of_an_input_that_some_rows_share_is_warm_for_any_batch():
    modulated = xl.row_operation(lambda x, scale: x * scale + 7)

    def step(batch):
        x, scale = torch.ones(batch, 6, 8), torch.ones(batch, 1, 8, requires_grad=True)
        return torch.autograd.grad(modulated(x, scale), scale, x)[0]

    xl.warm_up([lambda: step(4)])
    before = xl.cache_stats()
    assert step(4).eq(6).all()
    assert all(xl.cache_stats()[name] == before[name] for name in ("compiles", "disk_hits"))
    xl.freeze()
    try:
        assert all(step(batch).eq(6).all() for batch in (4, 3, 2))
    finally:
        xl.freeze(False)


def test_an_immutable_out_is_refused_in_a_call_that_pytorch_dispatches():
    class Subclass(torch.Tensor):
        pass

    out = pytest.importorskip("jax.numpy").zeros(4)
    with pytest.raises(xl.ArgumentError, match="JAX's arrays are immutable"):
        xl.softmax(torch.ones(4).as_subclass(Subclass), out=out)
    assert out.tolist() == [0] * 4
