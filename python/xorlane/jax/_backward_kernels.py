"""The gradients for which the library has backward kernels.

A rule takes each result's gradient, or None for zeros. By keyword it takes the same arguments as a formula
(see _formulas.py), and `wanted`, the names of the inputs that need gradients. It returns a dict with the
gradients that its kernel gives, and the formula supplies the rest.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import xorlane

from .._function import Function
from ._call import aligned
from ._formulas import registry

KERNELS: dict[Function, Callable[..., Any]] = {}
kernel = registry(KERNELS)

Known = Mapping[str, Any]
Gradients = dict[str, Any]


def _options(known: Known, names: str) -> dict[str, Any]:
    return {name: known[name] for name in ("axis", "batch_invariant", *names.split())}


def _of_softmax(backward: Any, grad: Any, *, x: Any, results: Any, **known: Any) -> Gradients:
    return {
        "x": backward(
            results[0], grad, dtype=x.dtype, **_options(known, "scale temperature mask lengths causal")
        )
    }


kernel(xorlane.softmax)(partial(_of_softmax, xorlane.softmax_backward))
kernel(xorlane.log_softmax)(partial(_of_softmax, xorlane.log_softmax_backward))


@kernel(xorlane.token_logprobs)
def _of_token_logprobs(*grads: Any, logits: Any, tokens: Any, **known: Any) -> Gradients:
    if tokens.shape[known["axis"]] != 1:
        return {}
    options = _options(known, "temperature softcap lengths")
    return {"logits": xorlane.token_logprobs_backward(logits, tokens, *grads[:3], **options)}


@kernel(xorlane.cross_entropy)
def _of_cross_entropy(grad: Any, *, logits: Any, targets: Any, **known: Any) -> Gradients:
    options = _options(known, "softcap lengths ignore_index label_smoothing z_loss weight")
    return {"logits": xorlane.cross_entropy_grad(logits, targets, scale=grad, **options).gradient}


def _is_summed(name: str, known: Known) -> bool:
    """Whether the kernel can give this weight's gradient. It sums over all rows, so all rows must share the
    weight.
    """
    if name not in known["wanted"] or not known["axes"]:
        return False
    return bool(known[name].size == known[name].shape[known["axis"]])


def _sums(known: Known, **sums: Any) -> Gradients:
    return {name: aligned(x, known["axes"], known[name].ndim) for name, x in sums.items() if x is not None}


def _of_rms(grad: Any, of_total: Any, x: Any, known: Known) -> Gradients:
    if grad is None:  # Only the total is used, so an infinity must not reach the gradient through the norm.
        return {"x": of_total, "residual": of_total, "weight": 0.0}
    dx, dweight = xorlane.rms_norm_backward(
        grad,
        x,
        grad_total=of_total,
        dweight=_is_summed("weight", known),
        **_options(known, "weight eps weight_offset"),
    )
    return {"x": dx, "residual": dx} | _sums(known, weight=dweight)


kernel(xorlane.rms_norm)(lambda grad, **known: _of_rms(grad, None, known["x"], known))
kernel(xorlane.add_rms_norm)(
    lambda grad, of_total, **known: _of_rms(grad, of_total, known["results"][1], known)
)


@kernel(xorlane.layer_norm)
def _of_layer_norm(grad: Any, *, x: Any, **known: Any) -> Gradients:
    # The kernel's sums have the weight's type, so they need a weight.
    sums_bias = _is_summed("bias", known) and known["weight"] is not None
    dx, dweight, dbias = xorlane.layer_norm_backward(
        grad, x, dweight=_is_summed("weight", known), dbias=sums_bias, **_options(known, "weight eps")
    )
    return {"x": dx} | _sums(known, weight=dweight, bias=dbias)
