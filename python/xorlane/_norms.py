"""Normalisation by a row's own statistics, and its gradients."""

from typing import Any

from ._core import ArgumentError
from ._function import operation
from ._options import Rms, Rounded
from ._results import LayerNormGradients, NormedAndTotal, Quantised, QuantisedAndTotal, RmsNormGradients
from ._shaping import outs_by_keyword, without_a_last_none
from ._types import A, Array, Unpack
from ._variants import Result, dtype_of, launch


def _launch_rms(name: str, x: Array, weight: Array | None, options: Rms, **own: Any) -> Any:
    return launch(
        name, input=x, **own, weights=weight, epsilon=options["eps"], weightOffset=options["weight_offset"]
    )


@operation
def rms_norm(x: A, weight: Array | None = None, axis: int = -1, **options: Unpack[Rms]) -> A:
    """x / sqrt(mean(x**2) + `eps`) * `weight` along `axis`. The weight may have any float type.

    >>> xorlane.rms_norm(np.float32([2, -2]), np.float32([1, 3]), eps=0)
    array([ 1., -3.], dtype=float32)
    """
    return _launch_rms("rmsNorm", x, weight, options, output=Result(dtype_of(x)))


@outs_by_keyword(out=0, residual_out=1)
@operation
def add_rms_norm(
    x: A, residual: Array, weight: Array | None = None, axis: int = -1, **options: Unpack[Rms]
) -> NormedAndTotal[A]:
    """Adds x and `residual`, and returns the total's RMS norm along `axis` times `weight`, and the total.

    The total is rounded to the residual's type before it is normalised. `out` takes the norm and
    `residual_out` takes the total. Each of them may be either input.

    >>> xorlane.add_rms_norm(np.float32([1, 0]), np.float32([1, -2]), eps=0)
    NormedAndTotal(normed=array([ 1., -1.], dtype=float32), total=array([ 2., -2.], dtype=float32))
    """
    results = {"output": Result(dtype_of(x)), "total": Result(dtype_of(residual), None)}
    return _launch_rms("rmsNorm", x, weight, options, residual=residual, **results)


@without_a_last_none(Quantised)
@operation
def rms_norm_fp8(
    x: A,
    weight: Array | None = None,
    axis: int = -1,
    *,
    residual: Array | None = None,
    group: int = 0,
    scale: float | Array | None = None,
    power_of_two: bool = False,
    **options: Unpack[Rms],
) -> QuantisedAndTotal[A]:
    """The RMS norm along `axis`, times `weight`, as 8-bit floats and the f32 scales that multiply them.

    The call finds a scale for each row, or for each `group` of columns, and `power_of_two` rounds each scale
    up. Or you give the `scale`, as a number or as an array with one for each row. `dtype` is float8_e4m3fn,
    float8_e5m2 or float8_e4m3fnuz. With a `residual`, as in `add_rms_norm`, the total is a third result.

    >>> import ml_dtypes
    >>> values, scales = xorlane.rms_norm_fp8(np.float32([[2, -2]]), np.float32([896, 2]), eps=0)
    >>> values.astype(np.float32), scales
    (array([[448.,  -1.]], dtype=float32), array([[2.]], dtype=float32))
    """
    if scale is not None and (group or power_of_two):
        raise ArgumentError("a `scale` that is given goes with neither `group` nor `power_of_two`")
    given = {} if scale is None else {"scale" if dtype_of(scale) is None else "givenScales": scale}
    return _launch_rms(
        "rmsNormFp8InGroups" if group else "rmsNormFp8",
        x,
        weight,
        options,
        output=Result("float8_e4m3fn"),
        scales=Result("float32", None, keeps_dims=True, group_size=group),
        residual=residual,
        total=Result(dtype_of(residual or x), None).only_if(residual is not None),
        powerOfTwo=power_of_two,
        **({"group": group} if group else given),
    )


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


def _summed_over_rows(x: Array, weight: Array | None, is_wanted: bool) -> Result:
    return Result(dtype_of(weight or x), None).only_if(is_wanted)


@operation
def rms_norm_backward(
    grad: Array,
    x: A,
    weight: Array | None = None,
    axis: int = -1,
    *,
    grad_total: Array | None = None,
    dweight: bool = True,
    **options: Unpack[Rms],
) -> RmsNormGradients[A]:
    """The gradients of `rms_norm`'s `x` and `weight` along `axis`, given the gradient of its result.

    The weight's gradient is summed over the rows in a fixed order. It is None if `dweight` is False. After
    `add_rms_norm`, pass the total as `x` and its gradient as `grad_total`. `dx` may overwrite any of these
    arrays.

    >>> xorlane.rms_norm_backward(np.float32([[1, 1]]), np.float32([[-1, 1]]), eps=0)
    RmsNormGradients(dx=array([[1., 1.]], dtype=float32), dweight=array([-1.,  1.], dtype=float32))
    """
    results = {"output": Result(dtype_of(x)), "weightGradient": _summed_over_rows(x, weight, dweight)}
    return _launch_rms(
        "rmsNormBackward", x, weight, options, gradient=grad, **results, totalGradient=grad_total
    )


@operation
def layer_norm_backward(
    grad: Array,
    x: A,
    weight: Array | None = None,
    axis: int = -1,
    *,
    eps: float = 1e-5,
    dweight: bool = True,
    dbias: bool = True,
    **options: Unpack[Rounded],
) -> LayerNormGradients[A]:
    """The gradients of `layer_norm`'s `x`, `weight` and bias along `axis`, given the gradient of its result.

    Pass the forward call's `eps`. The gradients of the weight and the bias are summed over the rows in a
    fixed order, and are None if `dweight` or `dbias` is False. `dx` may overwrite `x` or the gradient.

    >>> xorlane.layer_norm_backward(np.float32([[1, 3]]), np.float32([[4, 6]]), eps=0)[1:]
    (array([-1.,  3.], dtype=float32), array([1., 3.], dtype=float32))
    """
    return launch(
        "layerNormBackward",
        input=x,
        gradient=grad,
        output=Result(dtype_of(x)),
        weights=weight,
        weightGradient=_summed_over_rows(x, weight, dweight),
        biasGradient=_summed_over_rows(x, weight, dbias),
        epsilon=eps,
    )
