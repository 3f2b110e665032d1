"""The loss, the norms and the modules that have PyTorch's signatures, and linear_cross_entropy."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
import xorlane
import xorlane.torch as ours
from calls import needs_pytorch
from torch.nn import functional


def tensors_of(sample):
    given = (sample.input, *sample.args, *sample.kwargs.values())
    return [x for x in given if torch.is_tensor(x) and x.requires_grad]


def results_of(function, sample, grad=None):
    result = function(sample.input, *sample.args, **sample.kwargs)
    grad = torch.randn_like(result) if grad is None else grad.to(result.dtype)
    return grad, (result, *torch.autograd.grad(result, tensors_of(sample), grad))


def widened(x):
    is_float = torch.is_tensor(x) and x.is_floating_point()
    return x.detach().double().requires_grad_(x.requires_grad) if is_float else x


@needs_pytorch("2.9")
@pytest.mark.parametrize("name", ["cross_entropy", "rms_norm", "layer_norm"])
def test_pytorchs_own_samples(noise, name):
    """Ours, called and installed, must be as near to float64 as PyTorch's. The host gets one type."""
    pytest.importorskip("expecttest")
    from torch.testing._internal.common_methods_invocations import op_db

    (info,) = [each for each in op_db if each.name == f"nn.functional.{name}"]
    device, theirs = noise(1).device.type, getattr(functional, name)
    halves = [torch.float16, torch.bfloat16, torch.float64] if device == "cuda" else []
    for dtype in (torch.float32, *halves):
        for sample in info.sample_inputs(device, dtype, requires_grad=True):
            grad, own = results_of(theirs, sample)
            wide = sample.transform(widened)
            if name == "rms_norm" and wide.kwargs.get("eps") is None:
                wide.kwargs["eps"] = torch.finfo(torch.promote_types(dtype, torch.float32)).eps
            exact = results_of(theirs, wide, grad)[1]
            called = results_of(getattr(ours, name), sample, grad)[1]
            with ours.install(device):
                installed = results_of(theirs, sample, grad)[1]
            for got, like, want in zip(called + installed, own * 2, exact * 2, strict=True):
                assert (got.shape, got.dtype) == (like.shape, like.dtype) and got.isnan().equal(like.isnan())
                errors = [(each - want).nan_to_num().norm() for each in (got, like)]
                scale = want.nan_to_num().norm() + grad.double().norm()
                assert (
                    errors[0]
                    <= 2 * errors[1]
                    + 16 * torch.finfo(torch.promote_types(dtype, torch.float32)).eps * scale
                    + torch.finfo(dtype).eps * want.nan_to_num().norm()
                )
        for error in info.error_inputs(device) if info.error_inputs_func else ():
            given = error.sample_input
            with pytest.raises((xorlane.ArgumentError, error.error_type)):
                getattr(ours, name)(given.input, *given.args, **given.kwargs)
            with ours.install(device), pytest.raises(error.error_type, match=error.error_regex):
                theirs(given.input, *given.args, **given.kwargs)


@needs_pytorch("2.9")
def test_installed_backward_passes_run_on_our_kernels_and_have_gradients(noise):
    x, weight = (noise(*shape, dtype=torch.float64, requires_grad=True) for shape in ((3, 5), (5,)))
    targets = torch.tensor([4, -100, 0], device=x.device)

    def loss(x, weight):
        normed = functional.rms_norm(functional.layer_norm(x, (5,), weight, weight, 0.1), (5,), weight, 0.2)
        return functional.cross_entropy(normed, targets)

    want = torch.autograd.grad(loss(x, weight), (x, weight))
    with ours.install(x.device.type):
        result, before = loss(x, weight), sum(xorlane.cache_stats().values())
        torch.testing.assert_close(torch.autograd.grad(result, (x, weight)), want)
        assert sum(xorlane.cache_stats().values()) == before + 3
        assert torch.autograd.gradgradcheck(loss, (x, weight), fast_mode=True)
        torch.testing.assert_close(torch.func.grad(loss)(x, weight), want[0])
        torch.testing.assert_close(
            torch.compile(loss, fullgraph=True, backend="aot_eager")(x, weight), result
        )
        with torch.inference_mode():
            torch.testing.assert_close(loss(x, weight), result)


def test_the_loss_leaves_a_saved_tensor_as_it_is(noise):
    z = noise(1).new_tensor([0, 1]).requires_grad_()
    ours.cross_entropy(z.exp(), z.new_zeros((), dtype=torch.int64)).backward()
    assert z.grad.tolist() == pytest.approx([-0.847907, 2.304851], abs=1e-6)


@pytest.mark.parametrize("name", ["RMSNorm", "LayerNorm"])
def test_the_modules_load_pytorchs_state(noise, name):
    x = noise(2, 3, 4)
    theirs, own = (getattr(library, name)((3, 4), device=x.device) for library in (torch.nn, ours))
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter)
    own.load_state_dict(theirs.state_dict())
    with xorlane.record_plans() as plans:
        torch.testing.assert_close(own(x), theirs(x))
    assert len(plans) == 1
    torch.testing.assert_close(
        ours.RMSNorm(4, device=x.device, weight_offset=1)(x), functional.rms_norm(x, (4,))
    )


@needs_pytorch("2.9")
def test_autocast_gives_pytorchs_types(noise):
    x = noise(4, 8).half()
    device, targets = x.device.type, torch.arange(4, device=x.device)
    for name, other in (("cross_entropy", targets), ("rms_norm", (8,)), ("layer_norm", (8,))):
        with torch.autocast(device, torch.float16):
            want = getattr(functional, name)(x, other)
            torch.testing.assert_close(getattr(ours, name)(x, other), want, rtol=2e-3, atol=2e-3)
            with ours.install(device):
                torch.testing.assert_close(getattr(functional, name)(x, other), want, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_linear_cross_entropy(noise, reduction):
    inputs = [noise(*shape, dtype=torch.float64, requires_grad=True) for shape in ((2, 5, 4), (7, 4), (7,))]
    hidden, weight, bias = inputs
    targets, classes = torch.randint(7, (2, 5), device=hidden.device), noise(7, dtype=torch.float64).abs()
    options = {"reduction": reduction, "ignore_index": 3, "label_smoothing": 0.1}
    want = functional.cross_entropy(functional.linear(*inputs).transpose(1, 2), targets, classes, **options)
    with xorlane.record_plans() as plans:
        got = ours.linear_cross_entropy(
            hidden, weight, targets, bias=bias, class_weight=classes, chunk_rows=4, **options
        )
    assert len(plans) == 3
    grad = torch.randn_like(want)
    torch.testing.assert_close(got, want)
    for _ in range(2):
        gradients = [torch.autograd.grad(each, inputs, grad, retain_graph=True) for each in (got, want)]
        torch.testing.assert_close(*gradients)


def test_linear_cross_entropy_of_no_rows_and_of_second_order(noise):
    inputs = noise(3, 4, requires_grad=True), noise(7, 4, requires_grad=True)
    loss = ours.linear_cross_entropy(*inputs, torch.full((3,), -100, device=inputs[0].device))
    assert loss.isnan() and not any(
        each.any() for each in torch.autograd.grad(loss, inputs, retain_graph=True)
    )
    with pytest.raises(xorlane.ArgumentError, match="no second gradient"):
        torch.autograd.grad(loss, inputs, create_graph=True)


def test_linear_cross_entropy_under_autocast_never_has_the_whole_logits(gpu):
    inputs = [(torch.randn(rows, 64, device="cuda") / 4).requires_grad_() for rows in (8192, 32000)]
    targets = torch.randint(32000, (8192,), device="cuda")
    want = torch.autograd.grad(functional.cross_entropy(functional.linear(*inputs), targets), inputs)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with torch.autocast("cuda", torch.bfloat16):
        got = torch.autograd.grad(ours.linear_cross_entropy(*inputs, targets), inputs)
    assert torch.cuda.max_memory_allocated() - before < 8192 * 32000 * 2 / 2
    assert all((a - b).norm() < 0.01 * b.norm() for a, b in zip(got, want, strict=True))


def test_the_examples_loss_follows_pytorchs():
    example = Path(__file__).parents[3] / "examples/train_language_model.py"
    printed = subprocess.check_output([sys.executable, example, "--device", "cpu", "--steps", "3"], text=True)
    assert "differ by at most 0.00%" in printed
