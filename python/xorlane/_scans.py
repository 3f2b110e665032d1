"""The scans, in which each element of the result combines the elements up to and including its own."""

from typing import Any

from ._function import operation
from ._options import Rounded
from ._reductions import total_type
from ._types import A, Array, DType, Unpack
from ._variants import Result, dtype_of, launch


def _launch(name: str, x: Array, reverse: bool, dtype: DType | None = None) -> Any:
    return launch(name, input=x, output=Result(dtype_of(x) if dtype is None else dtype), reverse=reverse)


@operation
def cumsum(x: A, axis: int = -1, *, reverse: bool = False, **options: Unpack[Rounded]) -> A:
    """The running sum along `axis`, from its end if `reverse`. Integers give 64 bits. `out` may be `x`.

    >>> xorlane.cumsum(np.float32([1, 2, 3]))
    array([1., 3., 6.], dtype=float32)
    >>> xorlane.cumsum(np.int8([100, 100, 1]), reverse=True)
    array([201, 101,   1])
    """
    return _launch("cumsum", x, reverse, total_type(x))


@operation
def cumprod(x: A, axis: int = -1, *, reverse: bool = False, **options: Unpack[Rounded]) -> A:
    """The running product along `axis`, from its end if `reverse`. Integers give 64 bits. `out` may be `x`.

    >>> xorlane.cumprod(np.float32([[2, 3], [4, 5]]), 0)
    array([[ 2.,  3.],
           [ 8., 15.]], dtype=float32)
    """
    return _launch("cumprod", x, reverse, total_type(x))


@operation
def cummax(x: A, axis: int = -1, *, reverse: bool = False, **options: Unpack[Rounded]) -> A:
    """The running maximum along `axis`, from its end if `reverse`. NaN propagates. `out` may be `x`.

    >>> xorlane.cummax(np.float32([1, 3, 2, np.nan, 4]))
    array([ 1.,  3.,  3., nan, nan], dtype=float32)
    """
    return _launch("cummax", x, reverse)


@operation
def cummin(x: A, axis: int = -1, *, reverse: bool = False, **options: Unpack[Rounded]) -> A:
    """The running minimum along `axis`, from its end if `reverse`. NaN propagates. `out` may be `x`.

    >>> xorlane.cummin(np.int32([3, 1, 2]), reverse=True)
    array([1, 1, 2], dtype=int32)
    """
    return _launch("cummin", x, reverse)


@operation
def logcumsumexp(x: A, axis: int = -1, *, reverse: bool = False, **options: Unpack[Rounded]) -> A:
    """log(cumsum(exp(x))) along `axis`, without overflow, from its end if `reverse`. `out` may be `x`.

    >>> xorlane.logcumsumexp(np.float32([-np.inf, 0, 0, 200])).round(3)
    array([   -inf,   0.   ,   0.693, 200.   ], dtype=float32)
    """
    return _launch("logcumsumexp", x, reverse)
