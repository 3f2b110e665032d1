"""Replaces ATen's kernels with xorlane's.

The replacements sit in PyTorch's dispatcher. A function mode would slow every other op, and would miss other
threads and C++ callers.
"""

import warnings
from collections.abc import Callable
from types import TracebackType
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

import xorlane

from .._core import ArgumentError, FrozenError, UnavailableError
from .._function import function_of
from . import _aten_norms, _aten_scans, _aten_segments, _functional
from ._call import records

# xorlane takes these types, but most of PyTorch's kernels refuse them.
_TYPES_LEFT_TO_PYTORCH = frozenset((torch.bool, torch.uint16, torch.uint32, torch.uint64))


def _run(function: Any, *arguments: Any, **options: Any) -> Any:
    """Runs a function natively, since the call has been through PyTorch's dispatcher already."""
    return function_of(function).native.run(arguments, options)


def _widens(x: Tensor, narrow: torch.dtype, wide: torch.dtype) -> bool:
    """Whether this is f16 to f32 on a GPU, the only conversion that PyTorch's softmax kernels make."""
    return bool(x.is_cuda) and (narrow, wide) == (torch.float16, torch.float32)


def _softmax(function: Any, x: Tensor, dim: int, half_to_float: bool) -> Any:
    if half_to_float and not _widens(x, x.dtype, torch.float32):
        return None
    return _run(function, x, dim, dtype=torch.float32 if half_to_float else None).contiguous()


def _softmax_backward(function: Any, grad: Tensor, y: Tensor, dim: int, input_dtype: torch.dtype) -> Any:
    has_types = grad.dtype == y.dtype and (input_dtype == y.dtype or _widens(y, input_dtype, y.dtype))
    if not has_types or grad.shape != y.shape:
        return None
    return _run(function, y, grad, dim, dtype=input_dtype).contiguous()


def _topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    return _run(xorlane.topk, x, k, dim, largest=largest, sorted=sorted)


def _sort(x: Tensor, *, stable: bool | None, dim: int = -1, descending: bool = False) -> Any:
    """PyTorch's results keep a dense input's strides, so we take only contiguous inputs."""
    return _run(xorlane.sort, x, dim, descending=descending) if x.is_contiguous() else None


def _logsumexp(x: Tensor, dim: list[int], keepdim: bool = False) -> Any:
    return _run(xorlane.logsumexp, x, dim, keepdims=keepdim) if dim else None


def _argmax(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    return _run(xorlane.argmax, x, dim, keepdims=keepdim)


def _var(x: Tensor, dim: list[int] | None = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    correction = 1 if correction is None else correction
    result = _run(xorlane.var, x, dim or None, correction=correction, keepdims=keepdim)
    # With too few elements, we let PyTorch run and give its warning.
    return result if x.numel() > correction * result.numel() else None


def _check_targets(x: Tensor, target: Tensor, ignore_index: int) -> None:
    """Runs PyTorch's own check of the targets: an IndexError on the CPU, and on a GPU a device-side assert.

    That is one launch, which reads one element a row. Its losses are thrown away, so any memory of the right
    size serves as its input.
    """
    dense = x.detach() if x.is_contiguous() else x.new_empty(x.shape)
    torch.ops.aten.nll_loss_forward.default(
        dense.view(target.numel(), -1), target.reshape(-1), None, 0, ignore_index
    )


def _cross_entropy(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: int = 1,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Any:
    """PyTorch composes this loss from other ops, so ours runs above autograd. A traced call is left to
    PyTorch.
    """
    is_watched = torch._C._len_torch_dispatch_stack() or torch._C._are_functorch_transforms_active()
    is_plain = (
        type(x) in (Tensor, torch.nn.Parameter) and type(target) is Tensor and forward_ad._current_level < 0
    )
    has_plain_weight = weight is None or (weight.dtype == x.dtype and not weight.requires_grad)
    if is_watched or not (is_plain and has_plain_weight and target.dtype == torch.int64):
        return None
    if records([x]) and torch._C._autograd._top_saved_tensors_default_hooks(True) is not None:
        # Our backward pass reads the logits, and PyTorch's does not. Under such hooks, as in a checkpoint,
        # autograd would not notice if the program changed them in between.
        x = x.clone()
    named = ("none", "mean", "sum")[reduction]
    loss = _functional.cross_entropy(x, target, weight, None, ignore_index, None, named, label_smoothing)
    _check_targets(x, target, ignore_index)
    return loss


# Our kernel for each of ATen's ops. A kernel that returns None leaves the call to PyTorch.
_KERNELS: dict[str, Callable[..., Any]] = {
    "_softmax": lambda *given: _softmax(xorlane.softmax, *given),
    "_log_softmax": lambda *given: _softmax(xorlane.log_softmax, *given),
    "_softmax_backward_data": lambda *given: _softmax_backward(xorlane.softmax_backward, *given),
    "_log_softmax_backward_data": lambda *given: _softmax_backward(xorlane.log_softmax_backward, *given),
    "topk": _topk,
    "sort.stable": _sort,
    "logsumexp": _logsumexp,
    "argmax": _argmax,
    "var.correction": _var,
    **_aten_scans.KERNELS,
    "segment_reduce": _aten_segments.segment_reduce,
    "native_layer_norm": _aten_norms.layer_norm,
    "native_layer_norm_backward": _aten_norms.layer_norm_backward,
    "_fused_rms_norm": _aten_norms.rms_norm,
    "_fused_rms_norm_backward": _aten_norms.rms_norm_backward,
    "cross_entropy_loss": _cross_entropy,
}


def _theirs(name: str, key: str) -> Callable[..., Any] | None:
    is_lacking = name == "_fused_rms_norm_backward" and key == "CPU"
    return None if is_lacking else torch.library.get_kernel(f"aten::{name}", key).call_boxed


def _with_fallback(theirs: Callable[..., Any] | None, ours: Callable[..., Any]) -> Callable[..., Any]:
    def kernel(keys: Any, *arguments: Any, **options: Any) -> Any:
        if theirs is None:
            return ours(*arguments, **options)
        is_ours = arguments[0].numel() and arguments[0].dtype not in _TYPES_LEFT_TO_PYTORCH
        try:
            result = ours(*arguments, **options) if is_ours else None
        except (ArgumentError, FrozenError, TypeError):
            result = None
        return theirs(keys, *arguments, **options) if result is None else result

    return kernel


# For each dispatch key: the library that holds our kernels, and the Installations that want it.
_installed: dict[str, tuple[torch.library.Library, set["Installation"]]] = {}


class Installation:
    """The handle that `install` returns. As a context manager, it uninstalls on exit."""

    def __init__(self, key: str) -> None:
        self._key = key
        if key not in _installed:
            library = torch.library.Library("aten", "IMPL")
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
                places = [(name, key) for name in _KERNELS] + [("cross_entropy_loss", f"Autograd{key}")]
                for name, at, theirs in [(name, at, _theirs(name, at)) for name, at in places]:
                    library.impl(name, _with_fallback(theirs, _KERNELS[name]), at, with_keyset=True)
            _installed[key] = library, set()
        _installed[key][1].add(self)

    def uninstall(self) -> None:
        """PyTorch's kernels come back once every Installation is gone."""
        if self._key in _installed:
            library, holders = _installed[self._key]
            holders.discard(self)
            if not holders:
                del _installed[self._key]
                library._destroy()

    def __enter__(self) -> "Installation":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.uninstall()


def install(device_type: str = "cuda") -> Installation:
    """Makes PyTorch's own functions run on xorlane, in all threads.

    The functions are softmax, log_softmax, topk, sort, argsort, logsumexp, argmax, var, cross_entropy,
    rms_norm, layer_norm, segment_reduce and the scans, such as cumsum. PyTorch still runs a call that xorlane
    does not support, or that would compile while xorlane is frozen. With "cpu", CPU tensors run on the host
    back end, which is for testing.

    >>> with xorlane.torch.install("cpu"), xorlane.record_plans() as plans:
    ...     torch.zeros(2).softmax(0), len(plans)
    (tensor([0.5000, 0.5000]), 1)
    """
    if device_type not in ("cuda", "cpu"):
        raise ArgumentError(f'install: `device_type` is "cuda" or "cpu", not {device_type!r}')
    if not hasattr(torch.library, "get_kernel"):
        raise UnavailableError(f"install needs PyTorch 2.9 or later, and this is {torch.__version__}")
    if device_type == "cuda" and not torch.backends.cuda.is_built():
        raise UnavailableError(
            f'install: PyTorch {torch.__version__} was built for the CPU only; try install("cpu")'
        )
    return Installation(device_type.upper())
