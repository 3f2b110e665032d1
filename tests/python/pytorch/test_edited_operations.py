"""A user's operation that is edited between runs, under torch.compile's caches and in exported programs."""

import io
import os
import subprocess
import sys
from pathlib import Path

import torch
import xorlane as xl
import xorlane.torch
from calls import assert_same, needs_pytorch
from cases import scaled_loss, summaries
from xorlane.torch import _digest

TRAINING = """
import sys, torch, xorlane
from torch._dynamo.utils import counters

is_edited = sys.argv[1] == "edited"

@xorlane.row_operation
def product(x, w, *, trains=False):
    return x * w

@product.backward
def _(g, x, w, trains):
    return g * w, g * x if trains and is_edited else None

x, w = torch.full((2, 3), 5.0, requires_grad=True), torch.ones(2, 3, requires_grad=True)
for _ in range(2):  # The second time shows that the cache is in use.
    torch.compiler.reset()
    torch.compile(lambda x, w: product(x, w, trains=True), fullgraph=True)(x, w).backward(torch.ones(2, 3))
print(w.grad if w.grad is None else w.grad.max().item(), counters["aot_autograd"]["autograd_cache_hit"])
"""


@needs_pytorch("2.7")  # The first that caches backward passes.
def test_an_edited_backward_function_under_a_warm_cache(tmp_path):
    def run(version):
        environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", TRAINING, version], env=environment, text=True)

    assert [run(each).split() for each in ("first", "edited")] == [["None", "1"], ["10.0", "1"]]


def test_an_upgrade_changes_the_graph_that_the_caches_are_keyed_by(monkeypatch):
    def graph():
        codes = []
        torch.compiler.reset()
        torch.compile(
            xl.softmax, fullgraph=True, backend=lambda traced, _: codes.append(traced.code) or traced
        )(torch.ones(3, 7))
        return codes

    assert (before := graph()) == graph()
    monkeypatch.setattr(_digest, "__version__", "99.0.0")
    monkeypatch.setattr(_digest, "_hash_of_package", _digest._hash_of_package.__wrapped__)
    assert graph() != before


def test_a_backward_function_that_is_replaced_after_a_compile(noise):
    product = xl.row_operation(lambda x, w, times=1: x * w * times)
    compiled = torch.compile(
        lambda x, w, n: product(x, w, n), fullgraph=True, dynamic=True, backend="aot_eager"
    )
    x, w = noise(2, 3, requires_grad=True), noise(2, 3, requires_grad=True)
    product.backward(lambda g, w, times: (g * w * times, None))
    compiled(x, w, 2).sum().backward()
    assert w.grad is None
    product.backward(lambda g, x, w, times: (g * w * times, g * x * times))
    compiled(x, w, 2).sum().backward()
    assert w.grad.equal(2 * x)


def test_an_exported_program_takes_a_backward_function_that_comes_later(noise):
    triple = xl.row_operation(lambda x: 3 * x)

    class Model(torch.nn.Module):
        def forward(self, x):
            return triple(x)

    x, saved = noise(2, 3), io.BytesIO()
    torch.export.save(torch.export.export(Model(), (x,), strict=True), saved)
    triple.backward(lambda g: 3 * g)
    torch.export.load(saved).module()(x.requires_grad_()).sum().backward()
    assert x.grad.eq(3).all()


def test_new_options_follow_those_that_stored_programs_pass_by_position():
    for line in (Path(__file__).parents[2] / "data/stored/0.2.0.schemas.txt").read_text().splitlines():
        stored = torch._C.parse_schema(line)
        now = getattr(torch.ops.xorlane, stored.name.removeprefix("xorlane::")).default._schema
        start, _, results = str(stored).partition(") ->")
        assert str(now).startswith(start + ",") and str(now).endswith(results)
        assert all(each.has_default_value() for each in now.arguments[len(stored.arguments) :])


def test_the_calls_in_stored_programs_still_run():
    """An exported program holds an op's name, and its arguments without the digest."""
    x, weight, target = torch.zeros(2, 3), torch.ones(3), torch.zeros(2, dtype=torch.int64)
    want = scaled_loss(x, weight, target)
    assert_same(torch.ops.xorlane.scaled_loss_088f4687(x, weight, None, target, None), want)
    backward = torch.ops.xorlane.scaled_loss_088f4687_backward(*want, x, weight, None, target, None)
    assert [each.shape for each in backward] == [(2, 3), (3,), (0,)]
    assert_same(torch.ops.xorlane.summaries_231466b3(x), summaries(x))
    assert_same(torch.ops.xorlane.softmax_ex(x), xl.softmax(x))
    assert_same(torch.ops.xorlane.softmax_backward_ex(x, x), xl.softmax_backward(x, x))
    assert_same(torch.ops.xorlane.topk_ex(x, 2), tuple(xl.topk(x, 2)))
