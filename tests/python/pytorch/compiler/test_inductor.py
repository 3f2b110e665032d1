"""The back end with Inductor's own code generation and caches."""

import importlib.metadata
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from calls import needs_pytorch
from compiling import EVERYTHING, Compiled, check, learnt
from torch._dynamo.utils import counters
from torch._inductor import config
from xorlane.torch import _compiler


def block(x, w, scale, labels):
    """Inductor's kernels both feed xorlane's and read their results."""
    h = F.layer_norm(x + (x @ w).flip(-1), x.shape[-1:], scale)
    return F.cross_entropy((h @ w).flatten(0, 1), labels.flatten()), h.transpose(0, 1).topk(2).values


def test_a_training_step_with_dynamic_shapes(noise):
    compiled = Compiled(block, backend=_compiler.compile_graph, dynamic=True)
    for batch, length in (2, 3), (5, 4):
        x, w, scale = learnt(noise(batch, length, 16), noise(16, 16), noise(16))
        check(block, x, w, scale, noise(batch, length, 16).argmax(-1), compiled=compiled)
    assert len(compiled.counts) == 2 and min(compiled.counts) >= 2


def test_its_name_is_enough(tmp_path):
    """A new process finds the back end without importing xorlane."""
    if not importlib.metadata.entry_points(group="torch_dynamo_backends", name="xorlane"):
        # The package runs from its source tree, so this stands in for the wheel's metadata.
        project = (Path(__file__).parents[4] / "pyproject.toml").read_text()
        (target,) = re.findall(r'torch_dynamo_backends\]\nxorlane = "(.*)"', project)
        (folder := tmp_path / "xorlane-0.dist-info").mkdir()
        (folder / "METADATA").write_text("Name: xorlane\nVersion: 0\n")
        (folder / "entry_points.txt").write_text(f"[torch_dynamo_backends]\nxorlane = {target}\n")
    program = f"""import torch
options = {EVERYTHING | {"xorlane.report": True}}
softmax = torch.compile(lambda x: x.softmax(-1), backend="xorlane", options=options)
print(softmax(torch.ones(1, 2)).tolist())"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "[[0.5, 0.5]]\n" and "def fused_max_sum(" in done.stderr, done.stderr


@needs_pytorch("2.6")
def test_a_cached_graph_is_served_only_to_the_same_xorlane(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    x = torch.randn(3, 8)

    def hits(options=EVERYTHING):
        torch.compiler.reset()
        counters.clear()
        _compiler.program.runner_for.cache_clear()
        with config.patch(fx_graph_cache=True):
            compiled = torch.compile(
                lambda x: x.softmax(-1), backend=_compiler.compile_graph, options=options
            )
            torch.testing.assert_close(compiled(x), x.softmax(-1))
        return counters["inductor"]["fxgraph_cache_hit"]

    assert [hits(), hits()] == [0, 1]
    assert hits(EVERYTHING | {"xorlane.report": (reports := []).append}) == 0 and reports
    monkeypatch.setattr(_compiler, "_hash_of_package", lambda: "another")
    assert [hits(), hits()] == [0, 1]


@needs_pytorch("2.6")
@pytest.mark.parametrize("keeps_graph", [False, True])
def test_a_gradient_overwrites_logits_that_nothing_else_holds(noise, monkeypatch, keeps_graph):
    def loss(x, w, labels):
        return F.cross_entropy(x @ w, labels)

    def noting(runner, inputs, numbers, outs):
        if isinstance(outs[0], torch.Tensor):
            overwrites.append(outs[0].data_ptr() == inputs[0].data_ptr())
        launch(runner, inputs, numbers, outs)

    launch, overwrites = _compiler.program._Runner.launch, []
    monkeypatch.setattr(_compiler.program._Runner, "launch", noting)
    x, w = learnt(noise(4, 8), noise(8, 32))
    labels = noise(4, 32).argmax(-1)
    value, wanted = Compiled(loss)(x, w, labels), torch.autograd.grad(loss(x, w, labels), [x, w])
    for _ in range(1 + keeps_graph):
        torch.testing.assert_close(torch.autograd.grad(value, [x, w], retain_graph=keeps_graph), wanted)
    assert any(overwrites) != keeps_graph


def test_a_result_does_not_overwrite_an_input_by_column(noise):
    """The backward pass sums the saved mask of the labels, and also stores a mask like it."""

    def loss(x, w, labels):
        return F.cross_entropy(x @ w, labels)

    x, w = learnt(noise(3, 8), noise(8, 11))
    labels = noise(3, 11).argmax(-1)
    got, wanted = (torch.autograd.grad(each(x, w, labels), [x, w]) for each in (Compiled(loss), loss))
    torch.testing.assert_close(got, wanted)


def test_a_users_own_pass_still_runs():
    seen = []
    options = EVERYTHING | {"post_grad_custom_pre_pass": lambda graph: seen.append(graph)}
    assert check(lambda x: x.softmax(-1), torch.randn(3, 8), options=options).counts == [1]
    assert len(seen) == 1


def test_cuda_graphs(gpu):
    compiled = Compiled(
        block, backend=_compiler.compile_graph, options=EVERYTHING | {"triton.cudagraphs": True}
    )
    counters.clear()
    for _ in range(4):  # The first step warms up, the second is recorded, and the others replay it.
        torch.compiler.cudagraph_mark_step_begin()
        x, w, scale = learnt(*(torch.randn(shape, device="cuda") for shape in ((2, 3, 16), (16, 16), (16,))))
        check(block, x, w, scale, x.argmax(-1), compiled=compiled)
    assert min(compiled.counts) >= 2 and not counters["inductor"]["cudagraph_skips"]


def _check_rank(rank, store):
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group("gloo", f"file://{store}", world_size=2, rank=rank)
    mesh = init_device_mesh("cpu", (2,))
    torch.manual_seed(0)

    def function(x, w):
        """The mean is over sharded columns, so an all-reduce comes between two pieces."""
        y = x @ w
        return (x * y.square().mean(-1, keepdim=True)).softmax(-1)

    whole = learnt(torch.randn(4, 8), torch.randn(8, 6) / 3)
    parts = learnt(
        *(
            distribute_tensor(x.detach(), mesh, [p])
            for x, p in zip(whole, [Replicate(), Shard(1)], strict=True)
        )
    )
    compiled = Compiled(function)
    results = compiled(*parts).full_tensor(), function(*whole)
    for y in results:
        y.sin().sum().backward()
    torch.testing.assert_close(*results)
    torch.testing.assert_close([x.grad.full_tensor() for x in parts], [x.grad for x in whole])
    assert compiled.counts[0] == 2 and compiled.counts[1] > 0
    torch.distributed.destroy_process_group()


@needs_pytorch("2.5")
def test_each_rank_of_a_dtensor_compiles_its_own_part(tmp_path):
    torch.multiprocessing.spawn(_check_rank, (tmp_path / "store",), nprocs=2)
