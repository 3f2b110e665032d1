"""The reductions, which give one value for each row. `axis` is one axis, several, or None for all."""

from typing import Any

from . import _core
from ._function import operation, takes_products
from ._options import Reducing
from ._types import A, Array, Axes, DType, Unpack, code_of, is_float
from ._variants import Result, dtype_of, launch


def _launch(name: str, x: Array, dtype: DType | None = None, **numbers: float) -> Any:
    return launch(name, input=x, output=Result(dtype_of(x) if dtype is None else dtype), **numbers)


def total_type(x: Array) -> DType:
    """The type of a sum or a product, as in each framework's own: 64 bits for integers, and None for floats.

    PyTorch's totals are always signed, and its types' names start with "torch.", so they get int64.
    """
    if is_float(dtype := dtype_of(x)):
        return None
    return "uint64" if str(dtype).startswith("uint") else "int64"


@takes_products
@operation
def sum(x: A, axis: Axes = -1, **options: Unpack[Reducing]) -> A:
    """The sum over `axis`: one, several, or all for None. Integers are added in 64 bits.

    >>> xorlane.sum(np.int8([[100, 100], [1, 2]]))
    array([200,   3])
    """
    return _launch("sum", x, total_type(x))


@takes_products
@operation
def prod(x: A, axis: Axes = -1, **options: Unpack[Reducing]) -> A:
    """The product over `axis`. Integers are multiplied in 64 bits.

    >>> xorlane.prod(np.float32([[2, 3], [4, 5]]), 0)
    array([ 8., 15.], dtype=float32)
    """
    return _launch("product", x, total_type(x))


@takes_products
@operation
def sum_of_squares(x: A, axis: Axes = -1, **options: Unpack[Reducing]) -> A:
    """The sum of x * x over `axis`. Integers are added in 64 bits.

    >>> xorlane.sum_of_squares(np.float32([[3, 4]]))
    array([25.], dtype=float32)
    """
    return _launch("sumOfSquares", x, total_type(x))


@takes_products
@operation
def mean(x: A, axis: Axes = -1, **options: Unpack[Reducing]) -> A:
    """The mean over `axis`.

    >>> xorlane.mean(np.float32([[1, 2], [3, 6]]), None, keepdims=True)
    array([[3.]], dtype=float32)
    """
    return _launch("mean", x)


@takes_products
@operation
def var(x: A, axis: Axes = -1, *, correction: float = 0, **options: Unpack[Reducing]) -> A:
    """The sum of squared deviations over `axis`, divided by the count minus `correction`.

    >>> xorlane.var(np.float32([[1, 3]]), correction=1)
    array([2.], dtype=float32)
    """
    return _launch("variance", x, correction=correction)


@takes_products
@operation
def logsumexp(x: A, axis: Axes = -1, **options: Unpack[Reducing]) -> A:
    """log(sum(exp(x))) over `axis`.

    >>> xorlane.logsumexp(np.float32([[1000, -np.inf]]))
    array([1000.], dtype=float32)
    """
    return _launch("logSumExp", x)


@takes_products
@operation
def max(x: A, axis: Axes = -1, **options: Unpack[Reducing]) -> A:
    """The greatest element over `axis`, or NaN if there is one.

    >>> xorlane.max(np.float32([[1, 3], [np.nan, 0]]))
    array([ 3., nan], dtype=float32)
    """
    return _launch("max", x)


@takes_products
@operation
def min(x: A, axis: Axes = -1, **options: Unpack[Reducing]) -> A:
    """The least element over `axis`, or NaN if there is one.

    >>> xorlane.min(np.int32([[1, 3], [2, 0]]), dim=0)
    array([1, 0], dtype=int32)
    """
    return _launch("min", x)


@takes_products
@operation
def argmax(x: A, axis: Axes = -1, **options: Unpack[Reducing]) -> A:
    """The index of the first NaN over `axis`, or else of the first maximum. It is int64.

    >>> xorlane.argmax(np.float32([[1, 3, 3]]))
    array([1])
    """
    return _launch("argmax", x, "int64")


@takes_products
@operation
def argmin(x: A, axis: Axes = -1, **options: Unpack[Reducing]) -> A:
    """The index of the first NaN over `axis`, or else of the first minimum. It is int64.

    >>> xorlane.argmin(np.float32([[1, 3, 0]]), dtype="int32")
    array([2], dtype=int32)
    """
    return _launch("argmin", x, "int64")


@operation
def reduce(
    x: A,
    axis: Axes = -1,
    *,
    combine: str,
    identity: str,
    map: str = "x",
    finish: str = "a",
    **options: Unpack[Reducing],
) -> A:
    """A reduction of your own over `axis`, written as C++ expressions.

    `map` transforms an element `x` with the index `i`. `combine` joins `a` and `b`; it must be associative
    and commutative, with `identity` as its neutral value. `finish` turns the total `a` and the count `n` into
    the result. The expressions are computed in `dtype`, widened to at least 32 bits. A mistake in one raises
    CompileError.

    >>> xorlane.reduce(np.float32([[1, -7, 3]]), map="fabs(x)", combine="fmax(a, b)", identity="0")
    array([7.], dtype=float32)
    """
    dtype = next(each for each in (*options["out"], options["dtype"], dtype_of(x)) if each is not None)
    custom = _core.custom_reduction(code_of(dtype), map, combine, identity, finish)
    return launch(custom, input=x, output=Result(dtype))
