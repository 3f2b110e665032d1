"""Softmax, with its causal form and its backward passes."""

from functools import partial

import torch
import xorlane
from torch import Tensor

from ..case import Case
from .job import Check, Job, Run, is_close, matrix, tensors


def _check_along_last_axis(formula: Run, case: Case, inputs: list[Tensor]) -> Check:
    """Moves the axis to the end first, since PyTorch's softmax can take seconds down a tall outer axis."""
    wanted = formula(inputs[0].movedim(case.axis, -1).double().contiguous()).movedim(-1, case.axis)
    return lambda results: is_close(case, results[0], wanted)


def _causal_softmax(x: Tensor) -> Tensor:
    index = torch.arange(x.shape[-1], device=x.device)
    return x.masked_fill(index > index[:, None], -torch.inf).softmax(-1)


JOBS = {
    "softmax": Job(tensors(1), xorlane.softmax, lambda x, axis=-1: x.softmax(axis), _check_along_last_axis),
    "log_softmax": Job(
        tensors(1), xorlane.log_softmax, lambda x, axis=-1: x.log_softmax(axis), _check_along_last_axis
    ),
    "causal_softmax": Job(tensors(1), partial(xorlane.softmax, causal=True), _causal_softmax),
    "softmax_backward": Job(
        lambda case: [matrix(case).softmax(-1), matrix(case)],
        xorlane.softmax_backward,
        lambda y, grad: torch.ops.aten._softmax_backward_data(grad, y, -1, y.dtype),
    ),
    "log_softmax_backward": Job(
        lambda case: [matrix(case).log_softmax(-1), matrix(case)],
        xorlane.log_softmax_backward,
        lambda y, grad: torch.ops.aten._log_softmax_backward_data(grad, y, -1, y.dtype),
    ),
}
