"""Rows that are the products of queries with keys, and exact search. docs/products.md has their rules."""

from typing import Any, Literal

from .._function import operation
from .._options import Searching
from .._results import Neighbours
from .._types import A, Array, Unpack
from .._variants import Result, launch
from .rows import Instruction, Products

_METRICS = ("l2", "inner_product", "cosine")


def products(
    queries: Array,
    keys: Array,
    *,
    scale: float = 1.0,
    bias: Array | None = None,
    tf32: bool = False,
    instruction: Instruction = "automatic",
) -> Any:
    """Stands for the float32 array `scale * queries @ keys.mT + bias`, which is never stored.

    `queries` is [..., Q, D] and `keys` is [..., N, D], both float16, bfloat16 or float32. `bias` is [..., N].
    Pass the result in place of the array to `topk`, `topk_indices`, a reduction, `token_logprobs`,
    `cross_entropy`, or a `row_operation` whose results are by row or by group.

    `tf32` lets tensor cores multiply float32 operands, of which they keep 10 bits after the point.
    `instruction` overrides what multiplies.

    >>> keys = np.float32([[1, 0], [0, 1], [1, 1]])
    >>> xorlane.topk(xorlane.products(np.float32([[2, 1]]), keys), 2)
    TopK(values=array([[3., 2.]], dtype=float32), indices=array([[2, 0]]))
    """
    if getattr(scale, "requires_grad", False):
        raise TypeError(
            "products: `scale` is a number, and gets no gradient; multiply the queries by it instead"
        )
    return Products(queries, keys, scale, bias, tf32, instruction)


@operation
def nearest(
    queries: A,
    keys: Array,
    k: int,
    *,
    metric: Literal["l2", "inner_product", "cosine"] = "l2",
    **options: Unpack[Searching],
) -> Neighbours[A]:
    """The `k` nearest `keys` of each of the `queries`, the nearest first, with their float32 distances.

    `queries` is [..., Q, D] and `keys` is [..., N, D]. The `metric` "l2" gives squared distances, of which
    the least wins. With the other two, the greatest wins. The lower index wins a tie, and NaN is the
    farthest. If there are fewer than `k` keys, the other places get the index -1.

    >>> xorlane.nearest(np.float32([[4096]]), np.float32([[4097], [4096]]), 2)
    Neighbours(distances=array([[0., 1.]], dtype=float32), indices=array([[1, 0]]))
    """
    launched: Neighbours[A] = launch(
        "nearest",
        input=queries,
        output=Result("float32", None),
        indices=Result("int64", "index_dtype"),
        productKeys=keys,
        allowed=options["allowed"],
        lengths=options["lengths"],
        metric=_METRICS.index(metric),
    )
    return launched
