"""The weighted sum that combines each token's experts."""

from ._function import operation
from ._options import Rounded
from ._types import A, Array, Unpack
from ._variants import Result, dtype_of, launch


@operation
def weighted_sum(
    x: A, weights: Array, *, index: Array | None = None, axis: int = -2, **options: Unpack[Rounded]
) -> A:
    """The sum along `axis` of `x` times `weights`: [tokens, k, width] with [tokens, k] gives [tokens, width].

    With an `index` of [tokens, k], `x` is [entries, width]. An index out of range, such as -1, is skipped.

    >>> xorlane.weighted_sum(np.float32([[1, 2], [10, 20]]), np.float32([[3, 5]]), index=np.int32([[1, -1]]))
    array([[30., 60.]], dtype=float32)
    """
    return launch("weightedSum", input=x, weights=weights, output=Result(dtype_of(x)), index=index)
