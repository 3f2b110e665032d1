"""The operations that give a row for a row."""

from typing import Literal

from ._arguments import dim_of, flag, split_scale
from ._core import ArgumentError, Schedule
from ._frameworks import Array, DType, framework_of
from ._launch import launch, planner_of
from ._named import named
from ._replay import replayable


def _output(x: Array, out: Array | None, dtype: DType | None) -> Array:
    if out is None:
        return framework_of(x).empty_like(x, x.dtype if dtype is None else dtype)
    if dtype is not None and out.dtype != framework_of(x).dtype(dtype):
        raise ArgumentError(f"`out` has type {out.dtype}, but `dtype` is {dtype}")
    framework_of(out).mark_written(out)
    return out


class Softmax:
    """The result goes into `out` (which may be `x`) or a new array of `dtype`.

    `scale` multiplies the logits and `temperature` divides them: a number, or an array with one a row.
    `mask` broadcasts to `x`: floats are added after scaling, and booleans keep the logits where true.
    `lengths` masks each row from that position on. `causal` takes the dim before `axis` as queries,
    of which the last sees every key. A fully masked row is NaN, or zero with `masked_rows="zero"`.
    `batch_invariant` makes a row's bits independent of the other rows and of its alignment.
    """

    def __init__(self, built_in: str) -> None:
        self._planner = planner_of(built_in)

    def __call__(
        self,
        x: Array,
        axis: int = -1,
        *,
        out: Array | None = None,
        dtype: DType | None = None,
        scale: float | Array | None = None,
        temperature: float | Array | None = None,
        mask: Array | None = None,
        lengths: Array | None = None,
        causal: bool = False,
        masked_rows: Literal["nan", "zero"] = "nan",
        batch_invariant: bool = False,
        schedule: Schedule | None = None,
    ) -> Array:
        out = _output(x, out, dtype)
        factor, scales = split_scale(scale, temperature)
        if masked_rows not in ("nan", "zero"):
            raise ArgumentError(f'masked_rows is "nan" or "zero", not "{masked_rows}"')
        numbers = {
            "scale": factor,
            "causal": flag("causal", causal),
            "zeroesMaskedRows": masked_rows == "zero",
        }
        tensors = {"input": x, "output": out, "scales": scales, "mask": mask, "lengths": lengths}
        launch(self._planner, schedule, batch_invariant, [dim_of(axis, x)], numbers, **tensors)
        return out


class SoftmaxBackward:
    """`y` is the forward pass's result and `grad` its gradient. The options are the forward pass's."""

    def __init__(self, built_in: str) -> None:
        self._planner = planner_of(built_in)

    def __call__(
        self,
        y: Array,
        grad: Array,
        axis: int = -1,
        *,
        out: Array | None = None,
        dtype: DType | None = None,
        scale: float | Array | None = None,
        temperature: float | Array | None = None,
        batch_invariant: bool = False,
        schedule: Schedule | None = None,
    ) -> Array:
        out = _output(y, out, dtype)
        factor, scales = split_scale(scale, temperature)
        tensors = {"input": y, "gradient": grad, "output": out, "scales": scales}
        launch(self._planner, schedule, batch_invariant, [dim_of(axis, y)], {"scale": factor}, **tensors)
        return out


softmax = replayable(named("softmax", Softmax("softmax"), "exp(x) / sum(exp(x)) along `axis`."))
log_softmax = replayable(named("log_softmax", Softmax("logSoftmax"), "x - log(sum(exp(x))) along `axis`."))
softmax_backward = named(
    "softmax_backward", SoftmaxBackward("softmaxBackward"), "The gradient of softmax's logits."
)
log_softmax_backward = named(
    "log_softmax_backward", SoftmaxBackward("logSoftmaxBackward"), "The gradient of log_softmax's logits."
)


@replayable
def rms_norm(
    x: Array,
    weight: Array | None = None,
    axis: int = -1,
    *,
    eps: float = 1e-6,
    out: Array | None = None,
    dtype: DType | None = None,
    batch_invariant: bool = False,
    schedule: Schedule | None = None,
) -> Array:
    """x / sqrt(mean(x**2) + eps) * weight along `axis`, rounded once. `weight` may have any float type."""
    out = _output(x, out, dtype)
    tensors = {"input": x, "output": out, "weights": weight}
    launch(planner_of("rmsNorm"), schedule, batch_invariant, [dim_of(axis, x)], {"epsilon": eps}, **tensors)
    return out


@replayable
def layer_norm(
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    axis: int = -1,
    *,
    eps: float = 1e-5,
    out: Array | None = None,
    dtype: DType | None = None,
    batch_invariant: bool = False,
    schedule: Schedule | None = None,
) -> Array:
    """(x - mean(x)) / sqrt(var(x) + eps) * weight + bias along `axis`, rounded once.

    `weight` and `bias` may each have any float type.
    """
    out = _output(x, out, dtype)
    tensors = {"input": x, "output": out, "weights": weight, "bias": bias}
    launch(planner_of("layerNorm"), schedule, batch_invariant, [dim_of(axis, x)], {"epsilon": eps}, **tensors)
    return out
