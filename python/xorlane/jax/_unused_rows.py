"""Gives a gradient of zeros to each row whose results all have a gradient of 0.

In a row that holds NaN, a formula turns a gradient of 0 into NaN. `jax.custom_vjp` could prevent that, but it
would forbid forward mode. So we put an identity on the tangents before the formula and another after it,
and give them their own transposes. A probe, with one number for each row, passes through both. In reverse
mode, the identity after the formula sends back as the probe's gradient whether the row is used, and the
identity before the formula clears the gradients of the other rows.
"""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

# Returns its two operands, an array and the probe. `result_axes` is None before the formula. After the
# formula it has the reduced axes, counted from the end so that a batch dim in front does not move them.
_identity = Primitive("xorlane_unused_rows")
_identity.multiple_results = True
_identity.def_impl(lambda *operands, result_axes: operands)
_identity.def_abstract_eval(lambda *operands, result_axes: operands)
mlir.register_lowering(_identity, lambda context, *operands, result_axes: operands)


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], **parameters: Any) -> Any:
    x, probe = tangents
    if isinstance(x, ad.Zero):
        return primals, tangents
    probe = jnp.zeros_like(primals[1]) if isinstance(probe, ad.Zero) else probe
    return primals, _identity.bind(x, probe, **parameters)


def _transpose(grads: Sequence[Any], *operands: Any, result_axes: tuple[int, ...] | None) -> list[Any]:
    grad, uses = grads
    if not isinstance(grad, ad.Zero):
        if result_axes is not None:
            uses = (grad != 0).any(result_axes, keepdims=True).astype("float32")
        elif not isinstance(uses, ad.Zero):
            # A finite 0 stays, because it has a derivative with respect to the results' gradients.
            grad = jnp.where((uses != 0) | jnp.isfinite(grad), grad, 0)
    return [x if ad.is_undefined_primal(own) else None for x, own in zip((grad, uses), operands, strict=True)]


def _batch(operands: Sequence[Any], dims: Sequence[int | None], **parameters: Any) -> Any:
    pairs = list(zip(operands, dims, strict=True))
    size = next(x.shape[dim] for x, dim in pairs if dim is not None)
    batch = [
        jnp.broadcast_to(x, (size, *x.shape)) if dim is None else jnp.moveaxis(x, dim, 0) for x, dim in pairs
    ]
    return _identity.bind(*batch, **parameters), (0, 0)


ad.primitive_jvps[_identity] = _jvp
ad.primitive_transposes[_identity] = _transpose
batching.primitive_batchers[_identity] = _batch


class UnusedRows:
    """The probe of one call of a formula. Every array has the rank of `lead`."""

    def __init__(self, lead: Any, axes: Sequence[int]) -> None:
        self._axes = tuple(axis - lead.ndim for axis in axes)
        rows = [1 if dim in axes else extent for dim, extent in enumerate(lead.shape)]
        self._probe = jnp.zeros_like(lead, "float32", rows)

    def shape_of(self, x: Any) -> tuple[int, ...]:
        return tuple(jnp.broadcast_shapes(x.shape, self._probe.shape))

    def watch_input(self, x: Any) -> Any:
        """Broadcasts a shared input to every row, so that we clear its gradients before they are summed."""
        x = jnp.broadcast_to(x, self.shape_of(x))
        x, self._probe = _identity.bind(x, self._probe, result_axes=None)
        return x

    def watch_result(self, result: Any) -> Any:
        return _identity.bind(result, self._probe, result_axes=self._axes)[0]
