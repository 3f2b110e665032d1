"""An output beside the loss, such as the logits, which may or may not get a gradient."""

import gc

import pytest
import torch
import torch.nn.functional as F
from calls import needs_pytorch
from compiling import EVERYTHING, Compiled, interpreting, learnt
from torch.utils.checkpoint import checkpoint
from xorlane.torch import _compiler
from xorlane.torch._compiler import program


def model(x, w):
    logits = (x @ w).tanh()
    return F.cross_entropy(logits, torch.arange(len(x), device=x.device)), logits


def without_a_kernel(x, w):
    """Inductor reads this output's gradient."""
    hidden = x @ w
    return (hidden @ w.T)[0, 0], hidden


USES = {
    "loss": lambda loss, logits: loss,
    "logits": lambda loss, logits: logits.sum(),
    "both": lambda loss, logits: loss + (logits * logits).T.sum(),
}


def assert_same_step(compiled, function, use, x, w):
    ours, theirs = compiled(x, w), function(x, w)
    got, wanted = (torch.autograd.grad(use(*each), (x, w)) for each in (ours, theirs))
    torch.testing.assert_close((*ours, *got), (*theirs, *wanted), atol=1e-4, rtol=1e-4)
    assert not program.held_gradients


@pytest.mark.parametrize("function", [model, without_a_kernel])
@pytest.mark.parametrize("backend", [interpreting, _compiler.compile_graph], ids=["ATen", "Inductor"])
def test_each_step_may_use_other_outputs(noise, function, backend):
    compiled = Compiled(function, backend=backend, dynamic=True)
    for rows, use in zip((4, 3, 2, 3), [*USES.values(), USES["loss"]], strict=True):
        assert_same_step(compiled, function, use, *learnt(noise(rows, 5), noise(5, 8)))
    assert len(compiled.counts) == 2


def in_a_checkpoint(x, w):
    return checkpoint(model, x, w, use_reentrant=False)


def with_a_loss_of_one_dim(x, w):
    loss, logits = model(x, w)
    return loss.view(1), logits


@pytest.mark.parametrize("function", [model, in_a_checkpoint, with_a_loss_of_one_dim])
def test_the_kernel_reads_one_zero_for_the_logits(noise, monkeypatch, function):
    strides, launch = [], program._Runner.launch

    def spy(self, inputs, *others):
        strides.extend(x.stride() for x in inputs if torch.is_tensor(x) and x.shape == (4, 8))
        launch(self, inputs, *others)

    loss, _ = Compiled(function)(*learnt(noise(4, 5), noise(5, 8)))
    monkeypatch.setattr(program._Runner, "launch", spy)
    loss.backward()
    assert (0, 0) in strides


@pytest.mark.parametrize("function", [model, without_a_kernel])
def test_the_programs_gradient_is_not_overwritten(noise, function):
    gradient = noise(4, 8)
    copy = gradient.clone()
    loss, logits = Compiled(function, backend=_compiler.compile_graph)(*learnt(noise(4, 5), noise(5, 8)))
    torch.autograd.backward([loss, logits], [None, gradient])
    assert torch.equal(gradient, copy)


def test_a_failed_backward_pass_frees_the_gradient(noise):
    x, w = learnt(noise(4, 5), noise(5, 8))
    total = USES["both"](*Compiled(model)(x, w))
    w.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        total.backward()
    gc.collect()
    assert not program.held_gradients


def test_a_checkpoint_may_return_both_outputs(noise):
    compiled = Compiled(in_a_checkpoint)
    for use in USES.values():
        assert_same_step(compiled, model, use, *learnt(noise(4, 5), noise(5, 8)))


def test_the_output_may_be_changed_in_place(noise):
    def unsaved(x, w):
        hidden = x @ w
        return hidden.sum(), hidden

    x, w = learnt(noise(4, 5), noise(5, 8))
    assert_same_step(Compiled(unsaved), unsaved, lambda loss, hidden: loss + hidden.mul_(3).sum(), x, w)


def test_outputs_that_share_memory_still_do(noise):
    def with_a_view(x, w):
        loss, logits = model(x, w)
        return loss, logits, logits[1]

    _, logits, second = Compiled(with_a_view)(*learnt(noise(4, 5), noise(5, 8)))
    assert second._base is logits


@needs_pytorch("2.5")
@pytest.mark.parametrize("use", ["loss", "both"])
def test_capped_logits_are_computed_again_and_not_saved(noise, use):
    def capped(x, w):
        logits = (x @ w / 3).tanh() * 3
        return F.cross_entropy(logits, torch.arange(len(x), device=x.device)), logits

    compiled, (x, w) = Compiled(capped), learnt(noise(4, 5), noise(5, 8))
    assert_same_step(compiled, capped, USES[use], x, w)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda each: saved.append(each) or each, lambda each: each):
        compiled(x, w)
    (large,) = (each for each in saved if each.shape == (4, 8))
    torch.testing.assert_close(large, x @ w)


@needs_pytorch("2.6")
@pytest.mark.parametrize("use", ["loss", "both"])
def test_under_compiled_autograd(noise, use):
    x, w = learnt(noise(4, 5), noise(5, 8))
    wanted = torch.autograd.grad(USES[use](*model(x, w)), (x, w))
    torch.compiler.reset()
    total = USES[use](*torch.compile(model, backend=_compiler.compile_graph, options=EVERYTHING)(x, w))
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager", fullgraph=True)):
        total.backward()
    torch.testing.assert_close((x.grad, w.grad), wanted, atol=1e-4, rtol=1e-4)
