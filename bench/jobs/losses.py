"""Cross-entropy, log-probabilities, and the KL divergence that the examples write as a user's operation."""

import runpy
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

from ..case import Case
from .job import EXAMPLES, Job, matrix, tensors, widened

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
def _kl_in_cpp(student: A, teacher: Array, axis: int = -1, **options: Unpack[Rounded]) -> Any:
    return launch(_KL_IN_CPP, student=student, teacher=teacher, divergence=Result("float32"))


def _with_targets(case: Case) -> list[Tensor]:
    return [matrix(case), torch.randint(case.shape[1], case.shape[:1])]


def _kl(student: Tensor, teacher: Tensor) -> Tensor:
    log_q, log_p = widened(student).log_softmax(1), widened(teacher).log_softmax(1)
    return (log_p.exp() * (log_p - log_q)).sum(1)


def _cross_entropy(logits: Tensor, targets: Tensor, softcap: float = 0, **options: Any) -> Tensor:
    capped = softcap * (widened(logits) / softcap).tanh() if softcap else widened(logits)
    return functional.cross_entropy(capped, targets, reduction="none", **options)


def _cross_entropy_grad(
    logits: Tensor, targets: Tensor, softcap: float = 0, label_smoothing: float = 0
) -> tuple[Tensor, Tensor]:
    squashed = (widened(logits) / softcap).tanh() if softcap else widened(logits)
    wanted = (torch.arange(logits.shape[1], device=logits.device) == targets[:, None]) * (1 - label_smoothing)
    gradient = (squashed * (softcap or 1)).softmax(1) - wanted - label_smoothing / logits.shape[1]
    losses = _cross_entropy(logits, targets, softcap, label_smoothing=label_smoothing)
    return losses, (gradient * (1 - squashed**2) if softcap else gradient).to(logits.dtype)


def _logprob_entropy(logits: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
    logs = widened(logits).log_softmax(1)
    return logs.gather(1, tokens[:, None]).squeeze(1), -(logs.exp() * logs).sum(1)


JOBS = {
    "cross_entropy": Job(_with_targets, xorlane.cross_entropy, _cross_entropy),
    "cross_entropy_grad": Job(_with_targets, xorlane.cross_entropy_grad, _cross_entropy_grad),
    "logprob_entropy": Job(
        _with_targets,
        lambda *inputs, **options: xorlane.token_logprobs(*inputs, entropy=True, **options)[::2],
        _logprob_entropy,
    ),
    "kl": Job(tensors(2), runpy.run_path(str(EXAMPLES / "kl_divergence.py"))["kl_divergence"], _kl),
    "kl_in_cpp": Job(tensors(2), _kl_in_cpp, _kl),
}
