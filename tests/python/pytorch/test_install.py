import concurrent.futures
import re
import subprocess
import sys

import pytest
import torch
import xorlane as xl
import xorlane.torch
from calls import needs_pytorch
from cases import as_tuple
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

pytestmark = needs_pytorch("2.9")


def kernels_of(call):
    with xl.record_plans() as plans:
        call()
    return [plan.explain().split()[0] for plan in plans]


def test_an_unmodified_program_runs_on_our_kernels(noise):
    x = noise(4, 9)
    calls = {
        "softmax": lambda: torch.nn.Softmax(1)(x),
        "logSoftmax": lambda: torch.nn.functional.cross_entropy(x, x.abs()),
        "crossEntropy": lambda: torch.nn.CrossEntropyLoss()(x, x.new_zeros(4, dtype=torch.int64)),
        "rmsNorm": lambda: torch.nn.RMSNorm(9, device=x.device)(x),
        "layerNorm": lambda: torch.nn.LayerNorm((4, 9), device=x.device)(x),
        "topK": lambda: x.topk(3),
        "logSumExp": lambda: torch.logsumexp(x, (0, 1)),
        "argmax": lambda: x.argmax(),
        "variance": lambda: x.var(0),
    }
    for name, call in calls.items():
        want = call()
        with xl.torch.install(x.device.type):
            assert kernels_of(call) == [name]
            torch.testing.assert_close(call(), want)
        assert kernels_of(call) == []


def test_sorts_are_ours_and_stable(noise):
    x = noise(40, 3).round()
    for call in (lambda: x.sort(dim=0, descending=True, stable=True), lambda: x.argsort(dim=0, stable=True)):
        want = call()
        with xl.torch.install(x.device.type):
            assert kernels_of(call) == ["topK"]
            torch.testing.assert_close(call(), want)
    with xl.torch.install(x.device.type):
        assert kernels_of(x.sort) == ["topK"] and x.T.sort().values.stride() == x.T.stride()


@pytest.mark.parametrize("name", ["cumsum", "cumprod", "logcumsumexp", "cummax", "cummin"])
def test_large_scans_are_ours(noise, name):
    x = (noise(9, 4000) * 2).round().T  # It has ties, and is not contiguous.
    x[5, 0] = torch.nan
    scan = getattr(torch, name)
    for given in (x.sign() + (x == 0), *([] if name == "logcumsumexp" else [x.nan_to_num().int()])):
        want = scan(given, 0)
        with xl.torch.install(x.device.type):
            assert len(kernels_of(lambda given=given: scan(given, 0))) == 1
            assert kernels_of(lambda given=given: scan(given[:99], 0)) == []
            got = scan(given, 0)
        torch.testing.assert_close(got, want, equal_nan=True)
        assert all(each.is_contiguous() for each in as_tuple(got))


def test_a_scan_that_rounds_its_input_or_is_flat_is_left_to_pytorch(noise):
    x = noise(2, 20000)
    with xl.torch.install(x.device.type):
        assert kernels_of(lambda: (x.cumsum(1, dtype=torch.int64), x.flatten().cumsum(0))) == []
        assert kernels_of(lambda: x.half().cumsum(1, dtype=torch.float32)) == ["cumsum"]


@pytest.mark.parametrize("reduce", ["sum", "mean", "prod", "max", "min"])
def test_reductions_of_segments_are_ours(noise, reduce):
    x = noise(9, 3, requires_grad=True)
    lengths, offsets = (torch.tensor(each, device=x.device) for each in ([2, 0, 7], [1, 2, 2, 8]))

    def step(**segments):
        result = torch.segment_reduce(x, reduce, **segments)
        return result, *torch.autograd.grad(result[::2].sum(), x)

    for segments in ({"lengths": lengths}, {"offsets": offsets}):
        want = step(**segments)
        with xl.torch.install(x.device.type):
            assert len(kernels_of(lambda segments=segments: step(**segments))) == 1
            assert kernels_of(lambda segments=segments: step(**segments, initial=1)) == []
            torch.testing.assert_close(step(**segments), want, equal_nan=True)
            with pytest.raises(RuntimeError, match="sum to data"):
                step(lengths=lengths + 1)


def test_backward_passes_and_other_threads_use_them_too(noise):
    x = noise(4, 9, requires_grad=True)

    def gradient():
        return torch.autograd.grad((x.softmax(0) * x.log_softmax(1)).sum(), x)

    want, before = gradient(), sum(xl.cache_stats().values())
    with xl.torch.install(x.device.type), concurrent.futures.ThreadPoolExecutor() as pool:
        torch.testing.assert_close(pool.submit(gradient).result(), want)
    assert sum(xl.cache_stats().values()) == before + 4


def test_what_we_do_not_take_goes_on_to_pytorch(noise):
    x = noise(4, 9)
    with xl.torch.install(x.device.type):
        assert kernels_of(lambda: (x.cfloat().var(), x.int().logsumexp(0), x[:0].softmax(1))) == []
        with pytest.raises(RuntimeError, match="selected index k out of range"):
            x.topk(10)
        with pytest.raises(IndexError, match="Dimension out of range"):
            x.softmax(2)
        xl.freeze()
        try:
            assert noise(3, 1237).softmax(1).sum().round() == 3
        finally:
            xl.freeze(False)


def test_a_pytorch_without_cuda_is_named(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    with pytest.raises(xl.UnavailableError, match="built for the CPU only"):
        xl.torch.install()


def test_installations_nest(noise):
    x = noise(4, 9)
    outer = xl.torch.install(x.device.type)
    with xl.torch.install(x.device.type):
        pass
    assert kernels_of(x.argmax) == ["argmax"]
    outer.uninstall()
    outer.uninstall()
    assert kernels_of(x.argmax) == []


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "topk", "logsumexp", "argmax", "var"])
def test_pytorchs_own_samples(noise, name):
    """Compares with PyTorch's kernels in float64. The host back end compiles slowly, so it gets one type."""
    pytest.importorskip("expecttest")
    from torch.testing._internal.common_methods_invocations import op_db

    device = noise(1).device.type
    seen = []
    for info in (
        each for each in op_db if each.name == name and (device == "cuda" or not each.variant_test_name)
    ):
        for dtype in info.supported_dtypes(device) if device == "cuda" else [torch.float32]:
            records = info.supports_autograd and dtype.is_floating_point
            for sample in info.sample_inputs(device, dtype, requires_grad=records):
                with xl.torch.install(device), xl.record_plans() as plans:
                    got = as_tuple(info(sample.input, *sample.args, **sample.kwargs))
                    grad = torch.randn_like(got[0]) if records else None
                    gradient = torch.autograd.grad(got[0], sample.input, grad)[0] if records else None
                seen += plans
                check_sample(info, sample, got, grad, gradient)
            for error in info.error_inputs(device) if info.error_inputs_func else ():
                given = error.sample_input
                with xl.torch.install(device), pytest.raises(error.error_type, match=error.error_regex):
                    info(given.input, *given.args, **given.kwargs)
    assert seen


def check_sample(info, sample, got, grad, gradient):
    theirs = as_tuple(info(sample.input, *sample.args, **sample.kwargs))
    assert [(y.shape, y.dtype, y.is_contiguous()) for y in got] == [
        (y.shape, y.dtype, y.is_contiguous()) for y in theirs
    ]
    if info.name == "topk":  # Ties may go to other indices, and an unsorted result may have any order.
        dim = sample.args[1] if len(sample.args) > 1 else -1
        assert got[0].sort(dim).values.equal(theirs[0].sort(dim).values)
        assert got[0].equal(sample.input.gather(dim, got[1]))
        assert grad is None or gradient.equal(torch.zeros_like(gradient).scatter(dim, got[1], grad))
    elif grad is None:
        torch.testing.assert_close(got, theirs, equal_nan=True)
    elif grad.dtype == sample.input.dtype == torch.float64:  # There is no finer type to compare both with.
        own = torch.autograd.grad(theirs[0], sample.input, grad)[0]
        torch.testing.assert_close((got, gradient), (theirs, own), rtol=1e-12, atol=1e-13, equal_nan=True)
    else:
        wide = sample.input.detach().double().requires_grad_()
        options = sample.kwargs | ({"dtype": torch.float64} if sample.kwargs.get("dtype") else {})
        want = info(wide, *sample.args, **options)
        torch.testing.assert_close(got[0], want.to(got[0].dtype), equal_nan=True)
        # A gradient starts from the rounded result, in PyTorch too. Ours must be as near as its own.
        exact = torch.autograd.grad(want, wide, grad.double())[0]
        own = torch.autograd.grad(theirs[0], sample.input, grad)[0]
        assert gradient.isnan().equal(own.isnan())
        errors = [(each - exact).nan_to_num().norm() for each in (gradient, own)]
        assert errors[0] <= 2 * errors[1] + 4 * torch.finfo(own.dtype).eps * grad.double().norm()


def test_a_hugging_face_model_generates_the_same_tokens(noise):
    """The weights are random, so that a GPU machine needs no network."""
    transformers = pytest.importorskip("transformers")
    device = noise(1).device.type
    config = transformers.GPT2Config(n_layer=2, n_embd=96, initializer_range=0.2)
    model = (
        transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").to(device).eval()
    )
    prompt = torch.tensor([[464, 3139, 286, 4881]], device=device)
    options = {"input_ids": prompt, "do_sample": False, "max_new_tokens": 100 if device == "cuda" else 4}
    want = model.generate(**options)
    assert len(set(want[0, 4:].tolist())) > 1
    with xl.torch.install(device), xl.record_plans() as plans:
        assert model.generate(**options).equal(want)
    assert {plan.explain().split()[0] for plan in plans} == {"layerNorm", "softmax", "argmax"}


@pytest.mark.parametrize("target", [-1, 3, 2**32])
def test_a_target_out_of_range_fails_as_in_pytorch(target):
    logits, targets = torch.zeros(2, 3), torch.tensor([-100, target])
    for x in (logits, logits.T.contiguous().T):
        with xl.torch.install("cpu"), pytest.raises(IndexError, match=f"Target {target} is out of bounds"):
            functional.cross_entropy(x, targets)


BAD_TARGET = """
import torch, xorlane.torch
logits, targets = torch.zeros(2, 3, device="cuda"), torch.tensor([0, -100], device="cuda")
xorlane.torch.install()
torch.cuda.set_sync_debug_mode("error")
torch.nn.functional.cross_entropy(logits, targets)
torch.cuda.set_sync_debug_mode("default")
torch.cuda.synchronize()
print("no wait", flush=True)
torch.nn.functional.cross_entropy(logits, targets - 1).item()
"""


def test_on_a_gpu_that_is_a_device_side_assert_with_no_wait(gpu):
    ended = subprocess.run([sys.executable, "-c", BAD_TARGET], capture_output=True, text=True, check=False)
    assert "no wait" in ended.stdout and "device-side assert" in ended.stderr


def test_what_pytorch_refuses_is_still_refused():
    x = torch.ones(2, 3)
    for call in (
        lambda: torch._softmax(x, 1, True),
        lambda: torch._softmax_backward_data(x.double(), x, 1, x.dtype),
        lambda: x.bool().topk(1),
        lambda: x.bool().argmax(),
    ):
        with pytest.raises(RuntimeError) as theirs:
            call()
        with xl.torch.install("cpu"), pytest.raises(theirs.type, match=re.escape(str(theirs.value))):
            call()


def test_logits_that_change_after_the_loss(noise):
    x = noise(4, 9, requires_grad=True)

    def loss(x):
        logits = x + 1
        total = functional.cross_entropy(logits, x.new_zeros(4, dtype=torch.int64))
        return total + logits.div_(2).sin().sum()

    want = torch.autograd.grad(loss(x), x)
    with xl.torch.install(x.device.type):
        with pytest.raises(RuntimeError, match=r"(?s)inplace.*install\(\).*logits\.clone\(\)"):
            loss(x).backward()
        # Here autograd does not look for changes.
        torch.testing.assert_close(torch.autograd.grad(checkpoint(loss, x, use_reentrant=False), x), want)
