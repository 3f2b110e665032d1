"""The norms with the signatures of ATen's kernels, which `install` replaces.

ATen passes each row's mean and factor, its reciprocal standard deviation, from the forward pass to the
backward pass. A function here returns None for a call that PyTorch should run or refuse.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._function import function_of, operation
from .._losses import real_result
from .._options import Common
from .._types import A, Array, Unpack
from .._variants import Result, dtype_of, launch
from ._functional import default_eps, ends_with


class _NormResults(NamedTuple):
    first: Any
    second: Any
    third: Any = None


@operation
def _aten_norm(
    x: A,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 0,
    is_centred: bool = False,
    axis: int = -1,
    **options: Unpack[Common],
) -> _NormResults:
    real = real_result(x)
    own = {"bias": bias} if is_centred else {}
    results = {"output": Result(dtype_of(x)), "factors": real, "means": real.only_if(is_centred)}
    return launch(
        "layerNorm" if is_centred else "rmsNorm", input=x, **results, weights=weight, **own, epsilon=eps
    )


@operation
def _aten_norm_backward(
    grad: Array,
    x: A,
    factors: Array,
    weight: Array | None = None,
    is_centred: bool = False,
    dweight: bool = False,
    dbias: bool = False,
    axis: int = -1,
    **options: Unpack[Common],
) -> _NormResults:
    summed = Result(dtype_of(weight or x))
    return launch(
        "layerNormBackward" if is_centred else "rmsNormBackward",
        input=x,
        gradient=grad,
        output=Result(dtype_of(x)),
        weights=weight,
        factors=factors,
        weightGradient=summed.only_if(dweight),
        biasGradient=summed.only_if(dbias),
    )


def _run(function: Any, *arguments: Any) -> Any:
    return function_of(function).native.run(arguments, {})


def _flat(x: Tensor | None, shape: Sequence[int]) -> Tensor | None:
    return x if x is None or len(shape) == 1 else x.flatten(-len(shape))


def _fits(x: Tensor, shape: Sequence[int], *vectors: Tensor | None) -> bool:
    return ends_with(x, shape) and all(
        [each is None or (each.shape == tuple(shape) and each.dtype == x.dtype) for each in vectors]
    )


def _forward(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float, is_centred: bool
) -> Any:
    y, *statistics = _run(_aten_norm, *(_flat(each, shape) for each in (x, weight, bias)), eps, is_centred)
    kept = (*x.shape[: -len(shape)], *[1] * len(shape))
    return y.contiguous().view(x.shape), *(
        each.view(kept) for each in reversed(statistics) if each is not None
    )


def _backward(
    grad: Tensor, x: Tensor, shape: Sequence[int], factors: Tensor, weight: Tensor | None, *flags: bool
) -> Any:
    dx, *sums = _run(
        _aten_norm_backward, *(_flat(each, shape) for each in (grad, x, factors, weight)), *flags
    )
    return dx.contiguous().view(x.shape), *(each if each is None else each.view(shape) for each in sums)


def layer_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> Any:
    return _forward(x, shape, weight, bias, eps, True) if _fits(x, shape, weight, bias) else None


def layer_norm_backward(
    grad: Tensor,
    x: Tensor,
    shape: Sequence[int],
    _means: Tensor,
    factors: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mask: Sequence[bool],
) -> Any:
    if not (_fits(x, shape, weight, bias) and factors.dtype in (torch.float32, torch.float64)):
        return None
    dx, *sums = _backward(grad, x, shape, factors, weight, True, *mask[1:])
    return dx if mask[0] else None, *sums


def rms_norm(x: Tensor, shape: Sequence[int], weight: Tensor | None, eps: float | None) -> Any:
    return (
        _forward(x, shape, weight, None, default_eps(x) if eps is None else eps, False)
        if _fits(x, shape, weight)
        else None
    )


def rms_norm_backward(
    grad: Tensor,
    x: Tensor,
    shape: Sequence[int],
    factors: Tensor,
    weight: Tensor | None,
    mask: Sequence[bool],
) -> Any:
    dx, dweight, _ = _backward(grad, x, shape, factors, weight, False, mask[1], False)
    return dx if mask[0] else None, dweight
