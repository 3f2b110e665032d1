"""The functions of xorlane.torch, which have PyTorch's signatures."""

import gc
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import xorlane
import xorlane.torch as ours


@pytest.mark.parametrize("dim", [0, -1])
def test_first_and_second_gradients(noise, dim):
    x = noise(3, 4, dtype=torch.float64, requires_grad=True)
    for function in (ours.softmax, ours.log_softmax, lambda x, dim: ours.topk(x, 2, dim, False).values):
        assert torch.autograd.gradcheck(function, (x, dim))
        assert torch.autograd.gradgradcheck(function, (x, dim))


def test_signatures_and_results_are_torchs(noise):
    x = noise(5, 9)
    for name in ("softmax", "log_softmax"):
        out = x.new_empty(0)
        assert getattr(ours, name)(x, 0, out=out) is out
        torch.testing.assert_close(out, getattr(torch, name)(x, 0))
        for given, options in [
            (x.t(), {}),
            (x.bfloat16(), {"dtype": x.dtype}),
            (x.int(), {"dtype": torch.float64}),
        ]:
            got, want = (getattr(library, name)(input=given, dim=1, **options) for library in (ours, torch))
            torch.testing.assert_close(got, want, check_stride=True)
    assert ours.softmax(x[0, 0], 0) == 1
    out = (x.new_empty(0), x.new_empty(0, dtype=torch.int64))
    got, want = ours.topk(x, k=3, dim=0, largest=False, out=out), torch.topk(x, 3, 0, False)
    assert got.values is out[0] and got.values.equal(want.values) and got.indices.equal(want.indices)


def test_under_compile_and_fake_tensors(noise):
    def loss(library, x):
        values, indices = library.topk(library.log_softmax(x * 2, -1), 3)
        return (library.softmax(values, -1) * indices).sum()

    x = noise(4, 20, requires_grad=True)
    compiled = torch.compile(loss, fullgraph=True, backend="inductor" if x.is_cuda else "aot_eager")
    torch.testing.assert_close(
        *(torch.autograd.grad(total, x) for total in (compiled(ours, x), loss(torch, x)))
    )
    torch.testing.assert_close(compiled(ours, x.detach()), loss(torch, x.detach()))
    with torch._subclasses.FakeTensorMode():
        assert ours.topk(torch.empty(8, 9), 2).indices.shape == (8, 2)
    assert ours.softmax(torch.empty(8, 9, device="meta"), 0).is_meta


@pytest.mark.parametrize("dynamic", [False, True])
def test_out_under_compile(noise, dynamic):
    def call(x, values, indices, p):
        ours.topk(x, 2, out=(values, indices))
        ours.softmax(x, -1, out=p)

    x = noise(5, 9)
    out = (x.new_empty(5, 2), x.new_empty((5, 2), dtype=torch.int64), torch.empty_like(x))
    torch.compile(call, fullgraph=True, dynamic=dynamic, backend="aot_eager")(x, *out)
    torch.testing.assert_close(out, (*x.topk(2), x.softmax(-1)))


def test_a_compile_does_not_walk_sys_modules(monkeypatch):
    """Another thread may import a module meanwhile. Here a key does so when Dynamo looks at it."""

    class Importing(str):
        __slots__ = ()

        def __hash__(self):
            if is_armed:
                monkeypatch.setitem(sys.modules, f"late{len(sys.modules)}", sys)
            return super().__hash__()

    is_armed = False
    monkeypatch.setitem(sys.modules, Importing("importing"), sys)
    is_armed = True
    got = torch.compile(lambda x: xorlane.softmax(x), backend="eager", fullgraph=True)(torch.zeros(2))
    is_armed = False
    assert got.tolist() == [0.5, 0.5]


def test_in_a_cuda_graph_and_under_autocast(gpu):
    x = torch.zeros((2, 1 << 20), device="cuda", dtype=torch.float16)
    graph = torch.cuda.CUDAGraph()
    gc.collect()  # Freeing an earlier test's CUDA objects during the capture would break it.
    with torch.cuda.graph(graph), torch.autocast("cuda"):
        best = ours.topk(ours.softmax(x, -1), 1)
    x[:, 77] = 100
    graph.replay()
    assert best.indices.tolist() == [[77], [77]] and best.values.dtype == torch.float32


def test_the_sampling_example():
    pytest.importorskip("transformers")
    example = Path(__file__).parents[3] / "examples/sampling.py"
    assert b"the same tokens" in subprocess.check_output([sys.executable, example, "--steps", "8"])


def test_what_would_give_a_wrong_gradient_or_type_is_refused(noise):
    x = noise(2, 4)
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jacfwd(lambda x: ours.softmax(x, -1))(x)
    with pytest.raises(xorlane.ArgumentError, match="`out` has the types"):
        ours.topk(x, 1, out=(x.int(), x.long()))
