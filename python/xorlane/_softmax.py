"""Softmax, its log form, and their gradients."""

from typing import Any

from ._function import operation
from ._options import Logits, Normalising
from ._types import A, Array, Unpack
from ._variants import Result, dtype_of, launch, scaling


def _launch(name: str, x: Array, options: Logits, **others: Any) -> Any:
    return launch(
        name,
        input=x,
        output=Result(dtype_of(x)),
        mask=options["mask"],
        lengths=options["lengths"],
        causal=options["causal"],
        **scaling(options["scale"], options["temperature"]),
        **others,
    )


@operation
def softmax(x: A, axis: int = -1, **options: Unpack[Normalising]) -> A:
    """exp(x) / sum(exp(x)) along `axis`. `out` may be `x`.

    >>> xorlane.softmax(np.float32([[0, 0, 7], [1, 1, 1]]), lengths=np.int32([2, 1]))
    array([[0.5, 0.5, 0. ],
           [1. , 0. , 0. ]], dtype=float32)
    """
    return _launch("softmax", x, options, zeroesMaskedRows=options["masked_rows"] == "zero")


@operation
def log_softmax(x: A, axis: int = -1, **options: Unpack[Normalising]) -> A:
    """x - log(sum(exp(x))) along `axis`. `out` may be `x`.

    >>> xorlane.log_softmax(np.float32([3, 5]), mask=np.array([True, False]))
    array([  0., -inf], dtype=float32)
    """
    return _launch("logSoftmax", x, options, zeroesMaskedRows=options["masked_rows"] == "zero")


@operation
def softmax_backward(y: A, grad: Array, axis: int = -1, **options: Unpack[Logits]) -> A:
    """The gradient of softmax's logits, given its result `y` and that result's gradient `grad`.

    The options are the forward pass's. What they mask gets 0.

    >>> xorlane.softmax_backward(np.float32([0.5, 0.5]), np.float32([1, 0]))
    array([ 0.25, -0.25], dtype=float32)
    """
    return _launch("softmaxBackward", y, options, gradient=grad)


@operation
def log_softmax_backward(y: A, grad: Array, axis: int = -1, **options: Unpack[Logits]) -> A:
    """The gradient of log_softmax's logits, given its result `y` and that result's gradient `grad`.

    The options are the forward pass's. What they mask gets 0.

    >>> y = xorlane.log_softmax(np.float32([0, 0, 9]), lengths=np.array(2))
    >>> xorlane.log_softmax_backward(y, np.float32([1, 0, 1]), lengths=np.array(2)).round(3)
    array([ 0.5, -0.5,  0. ], dtype=float32)
    """
    return _launch("logSoftmaxBackward", y, options, gradient=grad)
