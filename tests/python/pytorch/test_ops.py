"""Each function gives what it does in eager mode under each of PyTorch's tracers and transforms."""

import io
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import xorlane as xl
from calls import assert_same, needs_pytorch, tensors_of, with_gradients
from cases import CASES, Case, as_tuple
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


class Seen(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, arguments=(), options=None):
        if op.namespace == "xorlane":
            self.calls.append((op, arguments))
        return op(*arguments, **(options or {}))


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        return self.function(*tensors)


def backend_for(x):
    return "inductor" if x.is_cuda else "aot_eager"


def test_every_function_has_a_case():
    functions = {each for name in xl.__all__ if hasattr(each := getattr(xl, name), "_function")}
    assert len(functions) > 20 and functions <= {case.function for case in CASES.values()}


def test_opcheck(noise, case):
    tensors = tensors_of(case, noise)
    outs = case(*tensors)
    with Seen() as seen:
        case(*tensors, out=outs)
        results = as_tuple(
            case(*(with_gradients([x.clone() for x in tensors]) if case.has_gradient else tensors))
        )
        if case.has_gradient:
            sum(result.sum() for result in results).backward()
    has_all = not isinstance(outs, tuple) or len(as_tuple(outs)) == len(seen.calls[1][0]._schema.returns)
    assert seen.calls[0][0].name() == seen.calls[1][0].name() + "_out" * has_all
    for op, arguments in seen.calls[:2]:
        torch.library.opcheck(op, arguments)
    for op, arguments in seen.calls[2:]:
        torch.library.opcheck(op, [x.detach() if torch.is_tensor(x) else x for x in arguments])


def test_compile_with_dynamic_shapes(noise, case):
    def both(*tensors):
        results = case(*tensors)
        if not isinstance(results, tuple):
            return results, case(*tensors, out=torch.empty_like(results))
        return results, case(*tensors, out=tuple([x if x is None else torch.empty_like(x) for x in results]))

    compiled = torch.compile(both, fullgraph=True, dynamic=True, backend=backend_for(noise(1)))
    for shape in ((4, 3, 5), (6, 4, 9)):
        tensors = tensors_of(case, noise, shape)
        want = case(*tensors)
        with torch._dynamo.config.patch(error_on_recompile=True):
            for got in compiled(*tensors):
                assert type(got) is type(want)
                assert_same(got, want)


@pytest.mark.parametrize("strict", [False, True])
def test_export(noise, case, strict):
    if case.function is xl.rms_norm_fp8 and torch.__version__ < "2.7":
        pytest.skip("this PyTorch cannot save floats of 8 bits")
    tensors = tensors_of(case, noise)
    saved = io.BytesIO()
    torch.export.save(torch.export.export(Module(case), tuple(tensors), strict=strict), saved)
    others = tensors_of(case, noise)
    assert_same(torch.export.load(saved).module()(*others), case(*others))


def test_make_fx_and_jit_trace(noise, case):
    def call(*tensors):
        return as_tuple(case(*tensors))

    tensors, others = tensors_of(case, noise), tensors_of(case, noise)
    for options in ({}, {"tracing_mode": "symbolic"}, {"pre_dispatch": True}):
        assert_same(make_fx(call, **options)(*tensors)(*others), case(*others))
    if hasattr(torch.jit, "trace"):  # The newest PyTorch has none.
        assert_same(torch.jit.trace(call, tensors, check_trace=False)(*others), case(*others))


@needs_pytorch("2.5")
def test_vmap(noise, case):
    samples = [tensors_of(case, noise) for _ in range(2)]
    count = len(samples[0])
    for batched in {(True,) * count, (True,) + (False,) * (count - 1), (count == 1,) + (True,) * (count - 1)}:
        each = [
            [x if own else first for x, first, own in zip(s, samples[0], batched, strict=True)]
            for s in samples
        ]
        given = [torch.stack(xs, -1) if own else xs[0] for *xs, own in zip(*each, batched, strict=True)]
        got = torch.vmap(lambda *xs: as_tuple(case(*xs)), tuple(-1 if own else None for own in batched))(
            *given
        )
        want = [torch.stack(parts) for parts in zip(*(as_tuple(case(*s)) for s in each), strict=True)]
        torch.testing.assert_close(as_tuple(got), want)


@needs_pytorch("2.5")
def test_vmap_of_scalars_and_into_out(noise):
    x = noise(3, 4)
    assert_same(torch.vmap(xl.sum)(x[0]), x[0])
    out = torch.empty_like(x)
    torch.vmap(lambda row, to: xl.softmax(row, out=to), 1)(x, out)
    torch.testing.assert_close(out, x.softmax(0))
    with pytest.raises(xl.ArgumentError, match="dim of queries"):
        torch.vmap(lambda row: xl.softmax(row, causal=True))(x)


def test_results_have_the_strides_that_the_fake_kernel_says(noise):
    x = noise(4, 6, 8)
    for given in (
        x.permute(2, 0, 1),
        x[:, ::2].transpose(0, 1),
        x[:1].expand(3, 6, 8),
        x[..., :1].expand(4, 6, 3),
    ):
        torch.library.opcheck(torch.ops.xorlane.rms_norm, (given,), test_utils="test_faketensor")


def test_a_number_may_follow_from_a_dynamic_shape(noise):
    def call(x):
        return xl.log_softmax(x, scale=x.shape[-1] ** -0.5)

    x, wider = noise(3, 6), noise(3, 8)
    assert_same(make_fx(call, tracing_mode="symbolic")(x)(wider), call(wider))
    exported = torch.export.export(Module(call), (x,), dynamic_shapes=[({1: torch.export.Dim("n", min=2)},)])
    assert_same(exported.module()(wider), call(wider))
    compiled = torch.compile(call, fullgraph=True, dynamic=True, backend=backend_for(x))
    compiled(x)
    with torch._dynamo.config.patch(error_on_recompile=True):
        assert_same(compiled(wider), call(wider))


@needs_pytorch("2.5")  # In 2.4, reading such a scalar breaks the graph.
def test_numpys_scalars_under_compile(noise):
    scale, eps = 1 / np.sqrt(64), np.float32(0.5)

    def call(x):
        return xl.softmax(xl.rms_norm(x, eps=eps), scale=scale)

    x = noise(3, 6)
    assert_same(torch.compile(call, fullgraph=True, backend=backend_for(x))(x), call(x))


def test_in_place_under_compile(noise):
    x = noise(3, 7)
    want = xl.softmax(x)
    torch.compile(lambda x: xl.softmax(x, out=x), fullgraph=True, backend=backend_for(x))(x)
    assert_same(x, want)


def test_a_schedule_made_under_compile_reaches_the_kernel(noise):
    def call(x):
        return xl.softmax(x, schedule=xl.Schedule(fit=xl.Fit.any_length, repeats=2))

    with xl.record_plans() as plans:
        torch.compile(call, fullgraph=True, backend="eager")(noise(3, 7))
    assert plans[0].schedule().repeats == 2


def test_each_function_can_be_compiled_by_itself(noise):
    x = noise(3, 7)
    for function in (xl.sum, xl.prod, xl.mean, xl.var, xl.max, xl.min, xl.argmax, xl.argmin, xl.logsumexp):
        assert_same(torch.compile(function, fullgraph=True, backend="eager")(x), function(x))


def test_autocast_changes_no_type(noise):
    x = noise(3, 7).bfloat16()
    with torch.autocast(x.device.type, torch.bfloat16):
        assert_same(xl.softmax(x.clone().requires_grad_()), xl.softmax(x))


def test_in_a_cuda_graph(gpu, case):
    def noise(*shape, **options):
        return torch.randn(shape, device="cuda", **options)

    tensors, graph = tensors_of(case, noise), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = case(*tensors)
    tensors[0].normal_()
    graph.replay()
    assert_same(results, case(*tensors))


def test_tensors_that_are_not_plain_memory(noise):
    class Tagged(torch.Tensor):
        pass

    x = noise(3, 7)
    assert_same(xl.softmax(torch._neg_view(x)), xl.softmax(-x))
    assert type(xl.sum(x.as_subclass(Tagged))) is Tagged
    assert xl.topk(x.to("meta"), 2).indices.shape == (3, 2)
    assert_same(torch.fx.symbolic_trace(lambda x: xl.rms_norm(x))(x), xl.rms_norm(x))
    with pytest.raises(NotImplementedError, match="Sparse"):
        xl.softmax(x.to_sparse())
    with pytest.raises(
        xl.ArgumentError, match=r"`x`: arrays of (torch\.complex64|that type) are not supported"
    ):
        xl.softmax(x.cfloat())


def test_tensors_whose_address_is_not_their_memory(noise):
    from torch.distributed._functional_collectives import AsyncCollectiveTensor

    x = noise(4, 8)
    assert_same(xl.softmax(AsyncCollectiveTensor(x)[1:]), xl.softmax(x[1:]))
    with pytest.raises(xl.ArgumentError, match=r"must have layout=torch\.jagged"):
        xl.softmax(torch.nested.nested_tensor([x, x[1:]]))
    view = x[1:]
    x.untyped_storage().resize_(0)
    with pytest.raises(xl.ArgumentError, match="`x`: its storage has only 0 bytes"):
        xl.softmax(view)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (Case(xl.sum, (), {"keepdims": "False"}), xl.ArgumentError, "`keepdims` must be True or False"),
        (Case(xl.rms_norm, (None, 1e-5)), TypeError, "eps is a keyword"),
        (Case(xl.rms_norm, (), {"eps": None}), TypeError, "`eps` must be a number, not None"),
        (Case(xl.softmax, (), {"lengths": 6}), TypeError, "`lengths` must be an array"),
        (
            Case(xl.softmax, (), {"temperature": [1, 2]}),
            TypeError,
            "`temperature` must be a number or an array",
        ),
        (
            Case(xl.softmax, (), {"schedule": "any_length"}),
            TypeError,
            "`schedule` must be a xorlane.Schedule",
        ),
        (
            Case(xl.softmax, (), {"dtype": "real"}),
            xl.ArgumentError,
            "`dtype`: 'real' is not one of PyTorch's",
        ),
        (Case(xl.topk, (torch.ones(2, dtype=torch.int64),)), TypeError, "`k` must be one integer"),
    ],
)
def test_an_op_refuses_as_the_native_call_does(call, error, message):
    for requires_grad in (False, True):
        with pytest.raises(error, match=message):
            call(torch.ones(2, 3, requires_grad=requires_grad))


def test_a_pytorch_that_is_too_old_is_refused():
    with pytest.raises(xl.UnavailableError, match=r"needs PyTorch 2\.4 or later, and this is 2\.3\.1"):
        xl._frameworks.PyTorch(SimpleNamespace(__version__="2.3.1+cu121"))


COLD_START = """
import sys, xorlane
assert "torch" not in sys.modules
double = xorlane.row_operation(lambda x: 2 * x)
import torch
from torch.fx.experimental.proxy_tensor import make_fx

class Model(torch.nn.Module):
    def forward(self, x):
        return xorlane.topk(double(xorlane.rms_norm(x)), 2).values

x, model = torch.randn(2, 5), Model()
assert "xorlane.torch" not in sys.modules
assert ({})(x).equal(model(x))
"""


@pytest.mark.parametrize(
    "tracer",
    [
        "torch.compile(model, fullgraph=True, backend='aot_eager')",
        "torch.export.export(model, (x + 1,)).module()",
        "make_fx(model)(x + 1)",
    ],
)
def test_from_a_cold_start(tracer):
    subprocess.run([sys.executable, "-c", COLD_START.format(tracer)], check=True)


def test_a_compiled_sampler_takes_new_seeds_from_the_generator(noise):
    logits = noise(4, 1000)
    twice = torch.compile(lambda x: (xl.sample(x), xl.sample(x)), fullgraph=True, backend=backend_for(logits))
    torch.manual_seed(1)
    draws = [*twice(logits), *twice(logits)]
    assert len({tuple(each.tolist()) for each in draws}) == 4
    torch.manual_seed(1)
    assert_same(twice(logits)[0], draws[0])
