"""`install`, the losses after a linear layer, and functions and modules with PyTorch's own signatures.

Importing this package registers the ops `torch.ops.xorlane.*`.
"""

import sys
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

import xorlane

from .._core import ArgumentError
from .._results import TopK
from . import _ops  # noqa: F401
from ._call import check_devices
from ._functional import cross_entropy, layer_norm, rms_norm
from ._install import Installation, install
from ._linear_loss import linear_cross_entropy, linear_loss
from ._modules import LayerNorm, RMSNorm

if "torch.distributed.tensor" in sys.modules:
    from . import _sharding  # noqa: F401

__all__ = [
    "Installation",
    "LayerNorm",
    "RMSNorm",
    "cross_entropy",
    "install",
    "layer_norm",
    "linear_cross_entropy",
    "linear_loss",
    "log_softmax",
    "rms_norm",
    "softmax",
    "topk",
]

_HALVES = (torch.float16, torch.bfloat16)
# Before 2.7, torch.compile mistakes the tuple that makes a torch.return_types.topk for its first field.
_MISREADS_RETURN_TYPES = torch.__version__ < "2.7"


def _refuse_forward_mode() -> None:
    raise NotImplementedError("xorlane.torch has no forward-mode gradients")


def _into(function: Any, out: Tensor, result: Tensor) -> Tensor:
    check_devices(function.__name__, result, out=out)
    if out.dtype != result.dtype:
        raise ArgumentError(f"`out` has the type {out.dtype}, but must have {result.dtype}")
    # torch.compile cannot resize an input of its graph, even to the shape that it has.
    return (out if out.shape == result.shape else out.resize_(result.shape)).copy_(result)


def _normalise(function: Any, x: Tensor, dim: int, dtype: torch.dtype | None, out: Tensor | None) -> Tensor:
    if forward_ad._current_level >= 0:
        _refuse_forward_mode()
    if dtype is None:
        if x.dtype in _HALVES and torch.is_autocast_enabled() and x.is_cuda:
            dtype = torch.float32
    elif not (dtype == torch.float32 and x.dtype in _HALVES):  # The kernel itself widens 16-bit floats.
        x = x.to(dtype)
    result = function(x, dim, dtype=dtype).contiguous()
    return result if out is None else _into(function, out, result)


def softmax(
    input: Tensor, dim: int, dtype: torch.dtype | None = None, *, out: Tensor | None = None
) -> Tensor:
    """As `torch.softmax`."""
    return _normalise(xorlane.softmax, input, dim, dtype, out)


def log_softmax(
    input: Tensor, dim: int, dtype: torch.dtype | None = None, *, out: Tensor | None = None
) -> Tensor:
    """As `torch.log_softmax`."""
    return _normalise(xorlane.log_softmax, input, dim, dtype, out)


def topk(
    input: Tensor,
    k: int,
    dim: int | None = None,
    largest: bool = True,
    sorted: bool = True,
    *,
    out: tuple[Tensor, Tensor] | None = None,
) -> torch.return_types.topk:
    """As `torch.topk`. The lower index wins a tie."""
    if forward_ad._current_level >= 0:
        _refuse_forward_mode()
    if out is not None and (given := [to.dtype for to in out]) != [input.dtype, torch.int64]:
        raise ArgumentError(f"`out` has the types {given}, but must have {input.dtype} and torch.int64")
    values, indices = xorlane.topk(input, k, -1 if dim is None else dim, largest=largest, sorted=sorted)
    if out is not None:
        values, indices = _into(xorlane.topk, out[0], values), _into(xorlane.topk, out[1], indices)
    if _MISREADS_RETURN_TYPES and torch.compiler.is_dynamo_compiling():
        return TopK(values, indices)
    return torch.return_types.topk((values, indices))
