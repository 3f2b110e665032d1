"""The operations that give one value a row."""

from collections.abc import Sequence
from functools import partial

from . import _core
from ._arguments import dim_of
from ._core import Reduction, Schedule
from ._frameworks import Array, DType, framework_of
from ._launch import launch, planner_of
from ._named import named
from ._replay import replayable

Axis = int | Sequence[int] | None

# Where C++ has another name.
_BUILT_INS = {
    "prod": "product",
    "sum_of_squares": "sumOfSquares",
    "var": "variance",
    "logsumexp": "logSumExp",
}


def _prepare(
    x: Array, axis: Axis, keepdims: bool, dtype: DType | None, reduction: Reduction | None = None
) -> tuple[list[int] | None, Array]:
    """The dims to reduce, and the array for the result."""
    framework = framework_of(x)
    dims = None if axis is None else [dim_of(a, x) for a in (axis if isinstance(axis, Sequence) else (axis,))]
    reduced = range(x.ndim) if dims is None else dims
    shape = [1 if dim in reduced else n for dim, n in enumerate(x.shape) if keepdims or dim not in reduced]
    return dims, framework.empty(x, shape, _result_type(reduction, x) if dtype is None else dtype)


def _result_type(reduction: Reduction | None, x: Array) -> DType:
    if reduction in (Reduction.argmax, Reduction.argmin):
        return "int64"
    if reduction in (Reduction.max, Reduction.min, None) or "float" in str(x.dtype):
        return x.dtype
    return "uint64" if str(x.dtype).startswith("uint") else "int64"  # As each framework's own sum.


def _run(
    reduction: Reduction,
    x: Array,
    axis: Axis,
    keepdims: bool,
    dtype: DType | None,
    batch_invariant: bool,
    schedule: Schedule | None,
    **numbers: float,
) -> Array:
    dims, out = _prepare(x, axis, keepdims, dtype, reduction)
    launch(
        planner_of(_BUILT_INS.get(reduction.name, reduction.name)),
        schedule,
        batch_invariant,
        dims,
        numbers,
        input=x,
        output=out,
    )
    return out


class Reducer:
    """Reduces `x` over `axis`: one, several, or all for None.

    The result has `dtype`: by default that of `x`, but 64 bits for indices and for sums and products of
    integers. `batch_invariant` makes a row's bits independent of the other rows and of its alignment.
    """

    def __init__(self, reduction: Reduction) -> None:
        self._reduction = reduction

    def __call__(
        self,
        x: Array,
        axis: Axis = -1,
        *,
        keepdims: bool = False,
        dtype: DType | None = None,
        batch_invariant: bool = False,
        schedule: Schedule | None = None,
    ) -> Array:
        return _run(self._reduction, x, axis, keepdims, dtype, batch_invariant, schedule)


sum = replayable(named("sum", Reducer(Reduction.sum), "The sum."))
prod = replayable(named("prod", Reducer(Reduction.prod), "The product."))
sum_of_squares = replayable(named("sum_of_squares", Reducer(Reduction.sum_of_squares), "The sum of x * x."))
mean = replayable(named("mean", Reducer(Reduction.mean), "The mean."))
logsumexp = replayable(named("logsumexp", Reducer(Reduction.logsumexp), "log(sum(exp(x)))."))
max = replayable(named("max", Reducer(Reduction.max), "The greatest element, or NaN."))
min = replayable(named("min", Reducer(Reduction.min), "The least element, or NaN."))
argmax = replayable(named("argmax", Reducer(Reduction.argmax), "The index of the first maximum or NaN."))
argmin = replayable(named("argmin", Reducer(Reduction.argmin), "The index of the first minimum or NaN."))


@replayable
def var(
    x: Array,
    axis: Axis = -1,
    *,
    correction: float = 0,
    keepdims: bool = False,
    dtype: DType | None = None,
    batch_invariant: bool = False,
    schedule: Schedule | None = None,
) -> Array:
    """The sum of squared deviations, over the count minus `correction`. Otherwise as `sum`."""
    return _run(Reduction.var, x, axis, keepdims, dtype, batch_invariant, schedule, correction=correction)


def reduce(
    x: Array,
    axis: Axis = -1,
    *,
    combine: str,
    identity: str,
    map: str = "x",
    finish: str = "a",
    keepdims: bool = False,
    dtype: DType | None = None,
    batch_invariant: bool = False,
    schedule: Schedule | None = None,
) -> Array:
    """A reduction of your own, as C++ expressions that are computed in `dtype`, widened to 32 bits.

    `map` is of an element `x` and its index `i`; `combine`, associative and commutative, of `a` and `b`;
    `finish` of the total `a` and the count `n`. A mistake in one raises CompileError.
    """
    dims, out = _prepare(x, axis, keepdims, dtype)
    planner = partial(_core.plan_custom_reduce, map, combine, identity, finish)
    launch(planner, schedule, batch_invariant, dims, {}, input=x, output=out)
    return out
