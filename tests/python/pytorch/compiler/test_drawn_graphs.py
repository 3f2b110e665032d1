"""Random graphs of views, pointwise operators and reductions, compiled with every piece taken."""

import os
import random

import pytest
import torch
from compiling import BACKEND, Compiled, check

FIRST = int(os.environ.get("XORLANE_TEST_SEED", 0))
GRAPHS = int(os.environ.get("XORLANE_TEST_CALLS", 20))

UNARY = [
    "{x}.tanh()", "{x}.sigmoid()", "{x} * 0.75", "1.5 - {x}", "-{x}", "{x}.sin()", "({x}.abs() + 1).log()",
    "({x} * {x} + 1).rsqrt()", "torch.nn.functional.silu({x})", "torch.nn.functional.gelu({x})", "{x}.relu()",
    "{x}.clamp(-0.8125, 0.875)", "{x}.square() / 3", "{x}.contiguous()", "{x}.double().to({x}.dtype)",
    "{x} / {x}.shape[{d}]", "{x} + torch.arange({x}.shape[-1], device={x}.device) / 8",
]  # fmt: skip
BINARY = ["{x} + {y}", "{x} * {y}", "{x} - {y}", "{x} / ({y}.abs() + 1)", "torch.where({y} > 0.3, {x}, 0.25)"]
REDUCING = [
    "{x}.sum({dims}, keepdim={keep})", "{x}.mean({dims}, keepdim={keep})", "{x}.amax({dims}, keepdim={keep})",
    "{x}.var({dims}, correction=0, keepdim={keep})", "{x}.logsumexp({dims}, keepdim={keep})",
    "{x}.min({d}, keepdim={keep}).values", "{x}.softmax({d})", "({x} / 0.5).log_softmax({d})",
    "{x} - {x}.mean({dims}, keepdim=True)",
    "{x} * ({x}.square().mean({dims}, keepdim=True) + 1).rsqrt()",
    "torch.nn.functional.layer_norm({x}, {x}.shape[-1:], eps=0.1)",
    "{x} * ({x} > 0.3).sum({d}, keepdim=True)",
    "{x} * ({x} > 1.1).any({d}, keepdim=True)",
]  # fmt: skip
MOVING = [
    "{x}.transpose({d}, {e})", "{x}.flatten({low}, {high})", "{x}.unflatten({d}, (2, -1))",
    "{x}.unsqueeze({d})",
    "{x}.unsqueeze({d}).expand(*{x}.shape[:{d}], 3, *{x}.shape[{d}:])", "{x}.reshape({x}.shape[::-1])",
    "{x}.chunk(2, {d})[-1]", "torch.cat([-{x}.chunk(2, -1)[1], {x}.chunk(2, -1)[0]], -1)", "{x}.flip({d})",
    "{x}[..., 1:]", "{x}.select({d}, 0)", "{x}.sort({d}).values", "{x}.topk(2, {d}).values",
    "{x}.gather({d}, {x}.argmax({d}, keepdim=True))", "{x}.clone().mul_({y}.tanh())",
    "torch.cat([{x}, {x}[..., :1] / 2], -1).softmax(-1)[..., :-1]",
    "{x}.cumsum({d}) / 4", "{x} @ {x}.mT @ {x} / 16",
]  # fmt: skip


def draw(seed, device):
    """Returns a function's source, and its inputs."""
    dice = random.Random(seed)
    torch.manual_seed(seed)
    shape = [dice.choice([1, 2, 3, 4, 6]) for _ in range(dice.randint(1, 3))] + [
        dice.choice([4, 6, 8, 16, 35])
    ]
    dtype = dice.choice([torch.float32, torch.float32, torch.float64])
    values = {}
    for i in range(dice.randint(1, 3)):
        own = [size if i == 0 or dice.random() < 0.6 else 1 for size in shape]
        x = torch.randn(own, device=device, dtype=dtype)
        values[f"x{i}"] = (x.mT.contiguous().mT if dice.random() < 0.2 else x).requires_grad_(seed % 3 > 0)
    inputs, lines = dict(values), []
    count = dice.randint(4, 12)
    while len(lines) < count:
        x, y = dice.choice(list(values)[-3:]), dice.choice(list(values))
        rank = values[x].ndim
        d, e = (dice.choice([rank - 1, dice.randrange(max(rank, 1))]) for _ in range(2))
        family = dice.choice([UNARY, BINARY, BINARY, REDUCING, REDUCING, MOVING])
        details = {"dims": sorted({d, e}), "keep": dice.random() < 0.7, "low": min(d, e), "high": max(d, e)}
        text = dice.choice(family).format(x=x, y=y, d=d, e=e, **details)
        try:
            value = eval(text, {"torch": torch, **values})
        except (RuntimeError, IndexError):  # The shapes do not fit.
            continue
        if 1 < value.numel() < 5000 and value.std() > 0.01 and value.abs().max() < 30:
            values[name := f"v{len(lines)}"] = value
            lines.append(f"    {name} = {text}\n")
    results = {f"v{count - 1}", *(f"v{dice.randrange(count)}" for _ in range(3))}
    return (
        f"def drawn({', '.join(inputs)}):\n{''.join(lines)}    return {', '.join(sorted(results))}\n",
        inputs,
    )


@pytest.mark.parametrize("seed", range(FIRST, FIRST + GRAPHS))
def test_a_drawn_graph_agrees_with_eager_pytorch(noise, seed):
    source, inputs = draw(seed, noise(1).device)
    print(source, {name: (x.shape, x.stride()) for name, x in inputs.items()})
    exec(source, names := {"torch": torch, "__name__": __name__})
    compiled = Compiled(names["drawn"], backend=BACKEND, dynamic=seed % 5 == 4)
    check(names["drawn"], *inputs.values(), compiled=compiled)
    assert not [reason for reason in compiled.reasons if "refuses" in reason]
