"""Each formula of the table, on special values and on integers of every width, against eager PyTorch."""

import itertools
import math

import pytest
import torch
from compiling import Compiled

FLOATS = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, 2.5, -3.0, 100.0, 1e-30, math.inf, -math.inf, math.nan]
INTEGERS = [0, 1, -1, 3, 63, 64, 127, -128, 255, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63)]
FORMULAS = {
    "floats": [
        [f"a.{name}()" for name in ("abs", "atan", "ceil", "cos", "erf", "exp", "exp2")],
        [f"a.{name}()" for name in ("expm1", "floor", "log", "log1p", "log2", "neg", "reciprocal")],
        [f"a.{name}()" for name in ("relu", "round", "rsqrt", "sigmoid", "sign", "sin")],
        ["a.sqrt()", "a.tanh()", "a.trunc()", "a.isnan()", "a.isinf()", "a.bool()", "a.copysign(b.abs())"],
        ["a / b", "a ** b", "a ** 2", "a ** 3", "a ** -1", "a ** 0", "2 ** a", "a / 0", "a / 3"],
        ["a.maximum(b)", "a.minimum(b)", "a.clamp(-1, 2)", "a.clamp(min=b)", "a < b", "a != b", "a >= 0.5"],
        ["a.logical_and(b)", "a.logical_or(b)", "a.logical_not()", "(a > 0) * b", "a.where(b > 0, -1e30)"],
    ],
    "integers": [
        ["a + b", "a - b", "a * b", "-a", "a.abs()", "(a * b) >> 3", "a * 3 < b", "(a + b).long() + 1"],
        ["a & b", "a | b", "a ^ b", "~a", "a.long() >> b.long()", "a.maximum(b)", "a.relu()", "a == -1"],
        ["a / b", "a * 0.5", "a > 0.5", "a.float()", "a.int()", "a.byte().long()", "a.long() * a.long() > b"],
        ["~((a > 0) * 1)", "(a > 0) + (b > 0)", "(a > 0) * (b > 0)", "(a > 0) + b", "a.where(b > 0, 7)"],
    ],
}  # fmt: skip
CASES = [
    *itertools.product([torch.float32, torch.bfloat16], FORMULAS["floats"]),
    *itertools.product([torch.uint8, torch.int32, torch.int64], FORMULAS["integers"]),
]


def values_of(dtype, device):
    values = torch.tensor(FLOATS if dtype.is_floating_point else INTEGERS, device=device).to(dtype)
    return [x.contiguous() for x in torch.meshgrid(values, values, indexing="ij")]


def assert_agrees(texts, a, b):
    names = {"math": math, "torch": torch, "__name__": __name__}
    function = eval(f"lambda a, b: [{', '.join(texts)}]", names)
    compiled = Compiled(function)
    for text, got, wanted in zip(texts, compiled(a, b), function(a, b), strict=True):
        torch.testing.assert_close(
            got, wanted, equal_nan=True, msg=lambda why, text=text: f"{text}: {why}\n{compiled}"
        )
    assert compiled.sources and not [reason for reason in compiled.reasons if "refuses" in reason]


@pytest.mark.parametrize(("dtype", "texts"), CASES, ids=lambda x: str(x)[:20])
def test_pointwise_operators(noise, dtype, texts):
    # The choice depends on a reduction, so the kernel computes each formula.
    chosen = [
        f"torch.where((b == 1).any(-1, keepdim=True), y := {text}, torch.ones_like(y))" for text in texts
    ]
    assert_agrees(chosen, *values_of(dtype, noise(1).device))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int8, torch.int64], ids=str)
@pytest.mark.parametrize("dims", ["-1", "0"])
def test_reductions(noise, dtype, dims):
    verbs = ["sum", "prod", "amax", "amin", "argmax", "argmin", "any"]
    verbs += ["mean", "var", "logsumexp", "softmax", "log_softmax"] * dtype.is_floating_point
    pairs = torch.stack(values_of(dtype, noise(1).device), int(dims))
    assert_agrees([f"a.{verb}({dims})" for verb in verbs], pairs, pairs)
