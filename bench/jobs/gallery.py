"""The operations of examples/gallery.py, each with its formula in plain PyTorch.

A job whose name ends in `_and_backward` also finds the gradients, as a training step does.
"""

import runpy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..case import Case
from .job import DTYPES, EXAMPLES, Check, Job, Run, in_float64, is_close, matrix, tensors, widened

_OURS = runpy.run_path(str(EXAMPLES / "gallery.py"))
_EPS = _OURS["EPS"]


def _beside(
    shape_of: Callable[[tuple[int, ...]], tuple[int, ...]], count: int
) -> Callable[[Case], list[Tensor]]:
    """Makes a tensor of the case's shape, and `count` more whose shape follows from that."""
    return lambda case: [
        matrix(case),
        *(matrix(replace(case, shape=shape_of(case.shape))) for _ in range(count)),
    ]


def _soft_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return -(widened(labels) * widened(logits).log_softmax(-1)).sum(-1)


def _jsd(student: Tensor, teacher: Tensor, beta: float = 0.3) -> Tensor:
    log_q, log_p = widened(student).log_softmax(-1), widened(teacher).log_softmax(-1)
    p, q = log_p.exp(), log_q.exp()
    log_m = (beta * p + (1 - beta) * q).log()
    return (beta * p * (log_p - log_m) + (1 - beta) * q * (log_q - log_m)).sum(-1)


def _log_probabilities(logits: Tensor, tokens: Tensor) -> Tensor:
    return (widened(logits) / 0.9).log_softmax(-1).gather(-1, tokens[..., None])[..., 0]


def _grpo(logits: Tensor, tokens: Tensor, old: Tensor, reference: Tensor, advantage: Tensor) -> Tensor:
    log_p = _log_probabilities(logits, tokens)
    ratio, gap = (log_p - old).exp(), reference - log_p
    return 0.04 * (gap.exp() - gap - 1) - torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)


def _grpo_inputs(case: Case) -> list[Tensor]:
    """The other two policies are near the current one, so that only some ratios are clipped."""
    logits, tokens = matrix(case), torch.randint(case.shape[-1], case.shape[:-1])
    log_p = _log_probabilities(logits, tokens)
    return [
        logits,
        tokens,
        *(log_p + 0.3 * torch.randn_like(log_p) for _ in range(2)),
        torch.randn(len(logits), 1),
    ]


def _sink_softmax(scores: Tensor, sinks: Tensor) -> Tensor:
    both = torch.cat([widened(scores), widened(sinks)[..., None].expand(*scores.shape[:-1], 1)], -1)
    return both.softmax(-1)[..., :-1].to(scores.dtype)


def _sparsemax(x: Tensor) -> Tensor:
    totals = widened(x).sort(descending=True).values.cumsum(-1)
    thresholds = (totals - 1) / torch.arange(1, x.shape[-1] + 1, device=x.device)
    return (widened(x) - thresholds.amax(-1, keepdim=True)).relu().to(x.dtype)


def _group_norm_silu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    channels, affine = widened(x).flatten(1, 2), (widened(each).flatten() for each in (weight, bias))
    return functional.silu(torch.group_norm(channels, x.shape[1], *affine, eps=_EPS)).to(x.dtype).view_as(x)


def _adaln(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return (functional.layer_norm(widened(x), x.shape[-1:], eps=_EPS) * (1 + widened(scale)) + shift).to(
        x.dtype
    )


def _gated_rms_norm(x: Tensor, gate: Tensor, weight: Tensor) -> Tensor:
    normed = widened(x) * (widened(x).square().mean(-1, keepdim=True) + _EPS).rsqrt()
    return (normed * weight * functional.silu(widened(gate))).to(x.dtype)


def _swiglu_fp8(both: Tensor) -> tuple[Tensor, Tensor]:
    gate, up = widened(both).chunk(2, -1)
    y = (functional.silu(gate) * up).unflatten(-1, (-1, 128))
    scales = y.abs().amax(-1, keepdim=True).clamp(min=1e-10) / 448
    return (y / scales).flatten(-2).to(torch.float8_e4m3fn), scales[..., 0]


def _our_swiglu_fp8(both: Tensor, **options: Any) -> Any:
    return _OURS["swiglu_fp8"](*both.chunk(2, -1), **options)


def _qk_norm_rope(x: Tensor, weight: Tensor, cos: Tensor, sin: Tensor, positions: Tensor) -> Tensor:
    a, b = (widened(x) * (widened(x).square().mean(-1, keepdim=True) + _EPS).rsqrt() * weight).chunk(2, -1)
    cos, sin = cos[positions], sin[positions]
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(x.dtype)


def _rope_inputs(case: Case) -> list[Tensor]:
    """The shape is [batch, tokens, heads, width]."""
    _, tokens, _, width = case.shape
    angles = matrix(replace(case, shape=(tokens, width // 2)))
    return [*tensors(1, 1)(case), angles.cos(), angles.sin(), torch.arange(tokens)[:, None]]


def _our_qk_norm_rope(x: Any, *others: Any, **options: Any) -> Any:
    return _OURS["qk_norm_rope"](x, *others, half=x.shape[-1] // 2, **options)


def _dropout_add_norm(x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    total = functional.dropout(widened(x), 0.1) + residual
    return functional.layer_norm(total, x.shape[-1:], widened(weight), widened(bias), _EPS).to(
        x.dtype
    ), total.to(x.dtype)


def _drops_a_tenth(formula: Run, case: Case, inputs: list[Tensor]) -> Check:
    """Each contender draws its own mask, which shows in the sum: a dropped element equals the residual."""
    x, residual, weight, bias = in_float64(inputs)

    def check(results: list[Tensor]) -> bool:
        is_dropped = results[1] == inputs[1]
        total = (x / 0.9).masked_fill(is_dropped, 0) + residual
        wanted = functional.layer_norm(total, x.shape[-1:], weight, bias, _EPS), total
        # Five standard deviations, and the few elements that are too small to change the sum.
        is_fair = abs(float(is_dropped.double().mean()) - 0.1) < 1.5 / x.numel() ** 0.5 + 0.005
        return is_fair and all(is_close(case, *pair) for pair in zip(results, wanted, strict=True))

    return check


def _mxfp8(x: Tensor) -> tuple[Tensor, Tensor]:
    y = x.float().unflatten(-1, (-1, 32))
    bits = (y.abs().amax(-1, keepdim=True) / 448).view(torch.int32)
    exponents = ((bits + 0x7FFFFF) >> 23).clamp(min=1)
    values = (y / (exponents << 23).view(torch.float32)).flatten(-2).to(torch.float8_e4m3fn)
    return values, exponents[..., 0].to(torch.uint8).view(torch.float8_e8m0fnu)


def _nvfp4(x: Tensor) -> tuple[Tensor, Tensor]:
    y = x.float().unflatten(-1, (-1, 16))
    scales = (y.abs().amax(-1, keepdim=True) / 6).clamp(2**-6, 448).to(torch.float8_e4m3fn)
    size = (y / scales.float()).abs()
    codes = (
        torch.where(size < 2, size * 2, torch.where(size < 4, size + 2, size / 2 + 4)).round().clamp(max=7)
    )
    codes = (codes + 8 * (y < 0)).flatten(-2)
    return (codes[..., ::2] + 16 * codes[..., 1::2]).to(torch.uint8), scales[..., 0]


def _has_the_same_bytes(formula: Run, case: Case, inputs: list[Tensor]) -> Check:
    """A contender that multiplies by a reciprocal may round a tie the other way, so 1% of the bytes may
    differ.
    """
    wanted = [x.view(torch.uint8) for x in formula(*inputs)]
    return lambda results: all(
        got.shape == want.shape and float((got.view(torch.uint8) != want).float().mean()) <= 0.01
        for got, want in zip(results, wanted, strict=True)
    )


def _with_backward(job: Job, learns: tuple[int, ...], is_loss: bool) -> Job:
    def inputs(case: Case) -> list[Tensor]:
        grad = torch.randn(case.shape[:-1]) if is_loss else torch.randn(case.shape).to(DTYPES[case.dtype])
        return [*job.inputs(case), grad]

    return replace(job, inputs=inputs, learns=learns)


JOBS = {
    "soft_cross_entropy": Job(
        lambda case: [matrix(case), matrix(case).softmax(-1)],
        _OURS["soft_cross_entropy"],
        _soft_cross_entropy,
    ),
    "jsd": Job(tensors(2), _OURS["jsd"], _jsd),
    "grpo": Job(_grpo_inputs, _OURS["grpo"], _grpo),
    "sink_softmax": Job(_beside(lambda shape: (shape[1], 1), 1), _OURS["sink_softmax"], _sink_softmax),
    "sparsemax": Job(lambda case: [matrix(case) / 3], _OURS["sparsemax"], _sparsemax),
    "group_norm_silu": Job(
        _beside(lambda shape: (*shape[1:3], 1), 2),
        partial(_OURS["group_norm_silu"], axis=(2, 3)),
        _group_norm_silu,
    ),
    "adaln": Job(_beside(lambda shape: (shape[0], 1, shape[2]), 2), _OURS["adaln"], _adaln),
    "gated_rms_norm": Job(tensors(2, 1), _OURS["gated_rms_norm"], _gated_rms_norm),
    "swiglu_fp8": Job(tensors(1), _our_swiglu_fp8, _swiglu_fp8),
    "qk_norm_rope": Job(_rope_inputs, _our_qk_norm_rope, _qk_norm_rope),
    "dropout_add_norm": Job(
        tensors(2, 2), partial(_OURS["dropout_add_norm"], seed=1), _dropout_add_norm, _drops_a_tenth
    ),
    "mxfp8": Job(tensors(1), _OURS["mxfp8"], _mxfp8, _has_the_same_bytes),
    "nvfp4": Job(tensors(1), _OURS["nvfp4"], _nvfp4, _has_the_same_bytes),
}
JOBS |= {
    f"{name}_and_backward": _with_backward(JOBS[name], learns, is_loss)
    for name, learns, is_loss in [
        ("jsd", (0,), True),
        ("grpo", (0,), True),
        ("sink_softmax", (0, 1), False),
        ("adaln", (0, 1, 2), False),
        ("gated_rms_norm", (0, 1, 2), False),
    ]
}
