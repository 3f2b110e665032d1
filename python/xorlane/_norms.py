"""Normalisation by a row's own statistics."""

from ._function import operation
from ._options import Rounded
from ._types import A, Array, Unpack
from ._variants import Result, dtype_of, launch


@operation
def rms_norm(
    x: A, weight: Array | None = None, axis: int = -1, *, eps: float = 1e-6, **options: Unpack[Rounded]
) -> A:
    """x / sqrt(mean(x**2) + `eps`) * `weight` along `axis`. The weight may have any float type.

    >>> xorlane.rms_norm(np.float32([2, -2]), np.float32([1, 3]), eps=0)
    array([ 1., -3.], dtype=float32)
    """
    return launch("rmsNorm", input=x, output=Result(dtype_of(x)), weights=weight, epsilon=eps)


@operation
def layer_norm(
    x: A,
    weight: Array | None = None,
    bias: Array | None = None,
    axis: int = -1,
    *,
    eps: float = 1e-5,
    **options: Unpack[Rounded],
) -> A:
    """(x - mean(x)) / sqrt(var(x) + `eps`) * `weight` + `bias` along `axis`. Each may have any float type.

    >>> xorlane.layer_norm(np.float32([5, 9]), bias=np.float32([10, 10]), eps=0)
    array([ 9., 11.], dtype=float32)
    """
    return launch("layerNorm", input=x, output=Result(dtype_of(x)), weights=weight, bias=bias, epsilon=eps)
