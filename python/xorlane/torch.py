"""softmax, log_softmax and topk with PyTorch's signatures, as custom ops that have gradients.

They work under torch.compile and in CUDA graphs. Top-k is always sorted, and the lower index wins a tie.
"""

from typing import Any

import torch
from torch._C import _are_functorch_transforms_active as _has_transforms
from torch._C import _is_tracing
from torch._C import _len_torch_dispatch_stack as _modes
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from . import _maps, _topk
from ._core import ArgumentError
from ._replay import replayable

__all__ = ["log_softmax", "softmax", "topk"]

_HALVES = (torch.float16, torch.bfloat16)


def _softmax(x: torch.Tensor, dim: int, log: bool, dtype: torch.dtype) -> torch.Tensor:
    out = torch.empty_like(x, dtype=dtype, memory_format=torch.contiguous_format)
    return (_maps.log_softmax if log else _maps.softmax)(x, dim, out=out)


def _softmax_backward(
    y: torch.Tensor, grad: torch.Tensor, dim: int, log: bool, dtype: torch.dtype
) -> torch.Tensor:
    backward = _maps.log_softmax_backward if log else _maps.softmax_backward
    return backward(y.detach(), grad.detach(), dim, out=y.new_empty(y.shape, dtype=dtype))


def _top_k(x: torch.Tensor, k: int, dim: int, largest: bool) -> tuple[torch.Tensor, torch.Tensor]:
    return _topk.topk(x, k, dim, largest=largest)


_softmax_op = torch.library.custom_op("xorlane::softmax", _softmax, mutates_args=())
_softmax_backward_op = torch.library.custom_op(
    "xorlane::softmax_backward", _softmax_backward, mutates_args=()
)
_top_k_op = torch.library.custom_op("xorlane::topk", _top_k, mutates_args=())


def _fake_top_k(x: torch.Tensor, k: int, dim: int, largest: bool) -> tuple[torch.Tensor, torch.Tensor]:
    shape = list(x.shape)
    if shape:
        shape[dim] = k
    return x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)


_softmax_op.register_fake(lambda x, dim, log, dtype: x.new_empty(x.shape, dtype=dtype))
_softmax_backward_op.register_fake(lambda y, grad, dim, log, dtype: y.new_empty(y.shape, dtype=dtype))
_top_k_op.register_fake(_fake_top_k)


def _save_softmax(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    x, ctx.dim, ctx.log, _ = inputs
    ctx.dtype = x.dtype
    ctx.save_for_backward(output)


def _softmax_gradient(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    (y,) = ctx.saved_tensors
    if not torch.is_grad_enabled():
        result = _softmax_backward_op(y, grad, ctx.dim, ctx.log, ctx.dtype)
    elif ctx.log:  # This gradient will have one of its own, which PyTorch derives from the formula.
        result = grad - y.exp() * grad.sum(ctx.dim, keepdim=True)
    else:
        result = y * (grad - (y * grad).sum(ctx.dim, keepdim=True))
    return result.to(ctx.dtype), None, None, None


def _save_top_k(ctx: Any, inputs: tuple[Any, ...], output: tuple[torch.Tensor, torch.Tensor]) -> None:
    ctx.shape, ctx.dim = inputs[0].shape, inputs[2]
    ctx.save_for_backward(output[1])


def _top_k_gradient(ctx: Any, grad: torch.Tensor, _: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    return grad.new_zeros(ctx.shape).scatter(ctx.dim, ctx.saved_tensors[0], grad), None, None, None


_softmax_op.register_autograd(_softmax_gradient, setup_context=_save_softmax)
_top_k_op.register_autograd(_top_k_gradient, setup_context=_save_top_k)


_eager_softmax = replayable(_softmax)


def _is_watched(x: torch.Tensor) -> bool:
    """Whether PyTorch must see the op. Its dispatcher would otherwise cost more than the rest of the call."""
    if is_compiling():
        return True
    if forward_ad._current_level >= 0:  # A custom op would give a tangent of zero.
        raise NotImplementedError("xorlane.torch has no forward-mode gradients")
    is_plain = type(x) is torch.Tensor and not (x.requires_grad or x.is_meta)
    return not is_plain or _modes() or _has_transforms() or _is_tracing()


def _into(out: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
    if out.dtype != result.dtype:
        raise ArgumentError(f"`out` has the type {out.dtype}, but must have {result.dtype}")
    return out.resize_(result.shape).copy_(result)


def _normalise(
    x: torch.Tensor, dim: int, log: bool, dtype: torch.dtype | None, out: torch.Tensor | None
) -> torch.Tensor:
    if dtype is None:
        if (dtype := x.dtype) in _HALVES and torch.is_autocast_enabled() and x.is_cuda:
            dtype = torch.float32
    elif not (dtype == torch.float32 and x.dtype in _HALVES):  # The kernel widens by itself.
        x = x.to(dtype)
    result = (_softmax_op if _is_watched(x) else _eager_softmax)(x, dim, log, dtype)
    return result if out is None else _into(out, result)


def softmax(
    input: torch.Tensor, dim: int, dtype: torch.dtype | None = None, *, out: torch.Tensor | None = None
) -> torch.Tensor:
    """As `torch.softmax`."""
    return _normalise(input, dim, False, dtype, out)


def log_softmax(
    input: torch.Tensor, dim: int, dtype: torch.dtype | None = None, *, out: torch.Tensor | None = None
) -> torch.Tensor:
    """As `torch.log_softmax`."""
    return _normalise(input, dim, True, dtype, out)


def topk(
    input: torch.Tensor,
    k: int,
    dim: int | None = None,
    largest: bool = True,
    sorted: bool = True,
    *,
    out: tuple[torch.Tensor, torch.Tensor] | None = None,
) -> Any:
    """As `torch.topk`."""
    results = (_top_k_op if _is_watched(input) else _top_k)(input, k, -1 if dim is None else dim, largest)
    if out is not None:
        if (given := [to.dtype for to in out]) != [input.dtype, torch.int64]:  # Before either is written.
            raise ArgumentError(f"`out` has the types {given}, but must have {input.dtype} and torch.int64")
        results = tuple(map(_into, out, results))
    return torch.return_types.topk(results)
