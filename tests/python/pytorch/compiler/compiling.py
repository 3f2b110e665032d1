"""Compiles functions with the back end. Most tests skip Inductor's code generation, which takes seconds."""

import os
from unittest import mock

import torch
from functorch.compile import make_boxed_func
from torch._inductor import config
from torch._inductor.fx_passes.post_grad import view_to_reshape
from torch.utils import _pytree
from xorlane.torch import _compiler
from xorlane.torch._compiler import _compile_part

EVERYTHING = {"xorlane.cpu": True, "xorlane.everything": True}
# On a GPU, Inductor times a product of odd sizes, and pads it if that was quicker.
UNPADDED = EVERYTHING | {"shape_padding": False}


def _interpret(graph, example_inputs, **_):
    """Stands in for Inductor. ATen runs what the back end leaves."""
    view_to_reshape(graph)
    graph.graph.eliminate_dead_code()
    config.post_grad_custom_pre_pass(graph.graph)
    graph.graph.lint()
    graph.recompile()
    return make_boxed_func(graph.forward)


def _interpret_part(*arguments, **options):
    with mock.patch.object(_compiler, "compile_fx_inner", _interpret):
        return _compile_part(*arguments, **options)


def interpreting(graph, example_inputs, **options):
    with mock.patch.object(_compiler, "_compile_part", _interpret_part):
        return _compiler.compile_graph(graph, example_inputs, **options)


# Drawn graphs and models take ten times as long with Inductor's code generation.
BACKEND = _compiler.compile_graph if os.environ.get("XORLANE_TEST_INDUCTOR") else interpreting


class Compiled:
    def __init__(self, function, *, backend=interpreting, options=EVERYTHING, dynamic=False):
        torch.compiler.reset()
        self.reports = []
        options = {**options, "xorlane.report": self.reports.append}
        self._compiled = torch.compile(function, backend=backend, options=options, dynamic=dynamic)

    def __call__(self, *arguments, **options):
        return self._compiled(*arguments, **options)

    @property
    def counts(self):
        """How many pieces were taken in each graph."""
        return [len(report.taken) for report in self.reports]

    @property
    def sources(self):
        return [each.source for report in self.reports for each in report.taken]

    @property
    def reasons(self):
        return [each.reason for report in self.reports for each in report.left]

    def __str__(self):
        return "\n".join(map(str, self.reports))


def learnt(*tensors):
    return [x.requires_grad_() for x in tensors]


def step(function, inputs, dtype=None):
    """The results, and then the gradients of the inputs that need one. Floats are first given the `dtype`."""
    inputs = [
        x.detach().to(dtype if x.is_floating_point() else None).requires_grad_(x.requires_grad)
        for x in inputs
    ]
    results = _pytree.tree_leaves(function(*inputs))
    learnt, losses = [x for x in inputs if x.requires_grad], [y for y in results if y.requires_grad]
    if not losses:
        return results
    # These seeds are exact in every type.
    seeds = [
        (torch.arange(y.numel(), device=y.device) * 5 % 7 / 4 - 0.5).view(y.shape).to(y.dtype) for y in losses
    ]
    return [*results, *torch.autograd.grad(losses, learnt, seeds, allow_unused=True, materialize_grads=True)]


def error_of(x, exact):
    """The relative error in the 2-norm. What is not finite must be equal."""
    x, exact = x.detach().double(), exact.detach().double()
    is_finite = exact.isfinite()
    torch.testing.assert_close(x[~is_finite], exact[~is_finite], equal_nan=True)
    return float((x - exact)[is_finite].norm() / exact[is_finite].norm().clamp(min=1e-3))


def check(function, *inputs, compiled=None, **options):
    """Requires eager PyTorch's types and shapes, and about its accuracy against float64."""
    compiled = compiled or Compiled(function, **options)
    ours, eager, exact = step(compiled, inputs), step(function, inputs), step(function, inputs, torch.float64)
    floats = [x.dtype for x in (*inputs, *eager) if x.is_floating_point()]
    least = 4 * max(torch.finfo(dtype).eps for dtype in floats) ** (1 if torch.bfloat16 in floats else 0.9)
    for i, (x, theirs, truth) in enumerate(zip(ours, eager, exact, strict=True)):
        assert (x.dtype, x.shape) == (theirs.dtype, theirs.shape)
        if x.is_floating_point():
            assert error_of(x, truth) <= max(3 * error_of(theirs, truth), least), f"result {i}\n{compiled}"
        else:
            assert torch.equal(x, theirs), f"result {i}\n{compiled}"
    return compiled
