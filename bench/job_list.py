"""Each job of jobs.csv but the sampler's: its inputs, xorlane's call, and the same in plain PyTorch."""

import runpy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import xorlane
from torch import Tensor
from torch.nn import functional
from xorlane import _core
from xorlane._function import operation
from xorlane._options import Rounded
from xorlane._types import A, Array, Unpack
from xorlane._variants import Result, launch

Shape = tuple[int, ...]
# It takes the tensors, and the case's options by keyword. It gives a tensor, or a tuple of them.
Run = Callable[..., Any]

EPSILON = 1e-6
ROUTED_SCALE = 2.5
EXAMPLES = Path(__file__).parents[1] / "examples"


@dataclass(frozen=True)
class Job:
    inputs: Callable[[torch.dtype, Shape], list[Tensor]]
    ours: Run
    eager: Run
    # Makes results comparable that may differ and both be right. It takes the inputs, and then the results.
    settled: Callable[[list[Tensor], list[Tensor]], list[Tensor]] = lambda inputs, results: results


def noise(matrices: int, vectors: int, dtype: torch.dtype, shape: Shape) -> list[Tensor]:
    """Some of the case's shape, and then some along a row."""
    shapes = [shape] * matrices + [shape[-1:]] * vectors
    return [torch.empty(each, dtype=dtype, device="cuda").normal_(0, 3) for each in shapes]


def with_targets(dtype: torch.dtype, shape: Shape) -> list[Tensor]:
    return [*noise(1, 0, dtype, shape), torch.randint(shape[1], shape[:1], device="cuda")]


def with_weights(dtype: torch.dtype, shape: Shape) -> list[Tensor]:
    return [*noise(1, 0, dtype, shape), torch.rand(shape[:2], device="cuda")]


def wide(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


_KL_IN_CPP = _core.Operation(
    "klDivergence",
    [
        _core.Operand("student", _core.Per.element),
        _core.Operand("teacher", _core.Per.element),
        _core.Operand("divergence", _core.Per.row, written=True),
    ],
    [],
    (EXAMPLES / "kl_divergence/kl_divergence.cuh").read_text().replace("klDivergence", "rowBody"),
    stages=1,
    state_size=8,
    group_size=0,
)


@operation
def kl_in_cpp(student: A, teacher: Array, axis: int = -1, **options: Unpack[Rounded]) -> Any:
    return launch(_KL_IN_CPP, student=student, teacher=teacher, divergence=Result("float32"))


def kl(student: Tensor, teacher: Tensor) -> Tensor:
    log_q, log_p = wide(student).log_softmax(1), wide(teacher).log_softmax(1)
    return (log_p.exp() * (log_p - log_q)).sum(1)


def cross_entropy(logits: Tensor, targets: Tensor, softcap: float = 0, **options: Any) -> Tensor:
    capped = softcap * (wide(logits) / softcap).tanh() if softcap else wide(logits)
    return functional.cross_entropy(capped, targets, reduction="none", **options)


def cross_entropy_grad(
    logits: Tensor, targets: Tensor, softcap: float = 0, label_smoothing: float = 0
) -> tuple[Tensor, Tensor]:
    squashed = (wide(logits) / softcap).tanh() if softcap else wide(logits)
    wanted = (torch.arange(logits.shape[1], device=logits.device) == targets[:, None]) * (1 - label_smoothing)
    gradient = (squashed * (softcap or 1)).softmax(1) - wanted - label_smoothing / logits.shape[1]
    losses = cross_entropy(logits, targets, softcap, label_smoothing=label_smoothing)
    return losses, (gradient * (1 - squashed**2) if softcap else gradient).to(logits.dtype)


def logprob_entropy(logits: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
    logs = wide(logits).log_softmax(1)
    return logs.gather(1, tokens[:, None]).squeeze(1), -(logs.exp() * logs).sum(1)


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, EPSILON)


def rms_norm_fp8(x: Tensor, weight: Tensor, group: int = 0) -> tuple[Tensor, Tensor]:
    groups = rms_norm(wide(x), wide(weight)).view(len(x), -1, group or x.shape[1])
    scales = groups.abs().amax(2) / torch.finfo(torch.float8_e4m3fn).max
    return (groups / scales[:, :, None]).view(x.shape).to(torch.float8_e4m3fn), scales


def norm_backward(is_centred: bool, grad: Tensor, x: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
    def centred(y: Tensor) -> Tensor:
        return y - y.mean(1, keepdim=True) if is_centred else y

    spread = centred(wide(x))
    factor = ((spread * spread).mean(1, keepdim=True) + EPSILON).rsqrt()
    normed, weighted = spread * factor, wide(grad) * weight
    dx = factor * (centred(weighted) - normed * (normed * weighted).mean(1, keepdim=True))
    sums = [(normed * grad).sum(0), *([wide(grad).sum(0)] if is_centred else [])]
    return tuple(each.to(x.dtype) for each in (dx, *sums))


def route(logits: Tensor, bias: Tensor, k: int, groups: int, top_groups: int) -> tuple[Tensor, Tensor]:
    scores = wide(logits).sigmoid()
    by_group = (scores + bias).view(len(logits), groups, -1)
    totals = by_group.topk(2).values.sum(2, keepdim=True)
    is_kept = totals >= totals.topk(top_groups, 1).values[:, -1:]
    experts = by_group.where(is_kept, -torch.inf).view_as(logits).topk(k).indices
    return functional.normalize(scores.gather(1, experts), 1) * ROUTED_SCALE, experts


def by_expert(inputs: list[Tensor], results: list[Tensor]) -> list[Tensor]:
    """Each expert's total weight, in which the few rows with a near tie count for little."""
    weights, experts = results
    return [torch.bincount(experts.flatten(), weights.flatten().double(), inputs[0].shape[1]).float()]


def topk(x: Tensor, k: int, axis: int = -1) -> tuple[Tensor, ...]:
    return tuple(x.sort(axis, descending=True) if k == x.shape[axis] else x.topk(k, axis))


def as_values(inputs: list[Tensor], results: list[Tensor]) -> list[Tensor]:
    """Ties may go either way, and indices alone may come in any order."""
    (x,), indices = inputs, results[-1].long()
    axis = 0 if len(indices) != len(x) else 1
    named = x.gather(axis, indices)
    return [results[0], named] if len(results) == 2 else [named.sort(axis).values]


JOBS = {
    "route": Job(
        lambda dtype, shape: [*noise(1, 0, dtype, shape), torch.randn(shape[1], device="cuda") / 10],
        lambda logits, bias, **options: xorlane.route_experts(
            logits,
            bias=bias,
            scoring="sigmoid",
            renormalize=True,
            scale=ROUTED_SCALE,
            index_dtype="int32",
            **options,
        ),
        route,
        by_expert,
    ),
    "topk": Job(partial(noise, 1, 0), partial(xorlane.topk, index_dtype="int32"), topk, as_values),
    "topk_indices": Job(
        partial(noise, 1, 0),
        partial(xorlane.topk_indices, sorted=False, index_dtype="int32"),
        lambda x, k: x.topk(k, sorted=False).indices,
        as_values,
    ),
    "cross_entropy": Job(with_targets, xorlane.cross_entropy, cross_entropy),
    "cross_entropy_grad": Job(with_targets, xorlane.cross_entropy_grad, cross_entropy_grad),
    "logprob_entropy": Job(
        with_targets,
        lambda *tensors, **options: xorlane.token_logprobs(*tensors, entropy=True, **options)[::2],
        logprob_entropy,
    ),
    "kl": Job(partial(noise, 2, 0), runpy.run_path(str(EXAMPLES / "kl_divergence.py"))["kl_divergence"], kl),
    "kl_in_cpp": Job(partial(noise, 2, 0), kl_in_cpp, kl),
    "rms_norm": Job(partial(noise, 1, 1), partial(xorlane.rms_norm, eps=EPSILON), rms_norm),
    "layer_norm": Job(
        partial(noise, 1, 2),
        partial(xorlane.layer_norm, eps=EPSILON),
        lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias, EPSILON),
    ),
    "add_rms_norm": Job(
        partial(noise, 2, 1),
        partial(xorlane.add_rms_norm, eps=EPSILON),
        lambda x, residual, weight: (rms_norm(total := x + residual, weight), total),
    ),
    "rms_norm_fp8": Job(partial(noise, 1, 1), partial(xorlane.rms_norm_fp8, eps=EPSILON), rms_norm_fp8),
    "rms_norm_backward": Job(
        partial(noise, 2, 1), partial(xorlane.rms_norm_backward, eps=EPSILON), partial(norm_backward, False)
    ),
    "layer_norm_backward": Job(
        partial(noise, 2, 1), partial(xorlane.layer_norm_backward, eps=EPSILON), partial(norm_backward, True)
    ),
    "combine": Job(
        with_weights, xorlane.weighted_sum, lambda x, weights: (x * weights[:, :, None]).sum(1).to(x.dtype)
    ),
}
