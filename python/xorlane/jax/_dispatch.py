"""Sorts a call's arguments into arrays and what is static, and traces it once for each choice of those."""

import functools
import numbers
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._core import ArgumentError, Role
from .._function import Function
from .._observing import observer
from .._variants import ARRAY_ROLES
from ._call import Arrays, Call
from ._differentiation import differentiable


def _seed_of(keys: Any) -> Any:
    """One for each key. Without 64-bit types, it has 32 bits."""
    draw = functools.partial(jax.random.bits, dtype=jax.dtypes.canonicalize_dtype("uint64"))
    return jax.vmap(draw)(keys.ravel()).reshape(keys.shape)


def _static(function: Function, slot: int, value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return tuple(_static(function, slot, each) for each in value)
    if isinstance(value, jax.core.Tracer):
        name = function.parameters[slot].name
        raise ArgumentError(f"{function.name}: `{name}` cannot be traced; make it a static argument")
    return (
        value.item() if isinstance(value, (np.generic, np.ndarray, jax.Array)) and value.ndim == 0 else value
    )


def _varying_alike(arrays: Arrays) -> Arrays:
    """In a `shard_map`, all then vary alike, and JAX sums a shared one's gradient over the shards."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return arrays
    never = functools.reduce(jnp.logical_or, (jnp.zeros_like(x, bool, ()) for x in arrays.values()))
    return {slot: jnp.where(never, x, x) for slot, x in arrays.items()}


def _apply(function: Function, statics: tuple[tuple[type, Any], ...], arrays: Arrays) -> Any:
    values = [arrays.get(slot, value) for slot, (_, value) in enumerate(statics)]
    return differentiable(Call(function, values))(_varying_alike(arrays))


_apply_once = jax.jit(_apply, static_argnums=(0, 1), inline=True)


def dispatch(function: Function, values: Sequence[Any]) -> Any:
    if values[function.slots["out"]] is not None:
        raise ArgumentError(f"{function.name}: JAX's arrays cannot be written, so it takes no `out` for them")
    if function.seed >= 0 and values[function.seed] is None:
        raise ArgumentError(f"{function.name}: JAX has no generator, so give a key or integers as `seed`")
    arrays: Arrays = {}
    statics = []
    for slot, (parameter, value) in enumerate(zip(function.parameters, values, strict=True)):
        if (
            parameter.role in ARRAY_ROLES
            and hasattr(value, "shape")
            and not isinstance(value, numbers.Number)
        ):
            is_key = slot == function.seed and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
            arrays[slot] = _seed_of(value) if is_key else jnp.asarray(value)
            value = None
        elif parameter.role is Role.array and (value is not None or parameter.is_required):
            function.refuse(slot, value)
        value = _static(function, slot, value)
        statics.append((type(value), value))  # 1, 1.0 and True are equal, but do not mean the same.
    # A warm-up must see every call, and an argument with no hash gets its own error.
    is_once = observer.get() is None and all(kind.__hash__ for kind, _ in statics)
    results = (_apply_once if is_once else _apply)(function, tuple(statics), arrays)
    if function.result_type is None:
        return results[0]
    return tuple(results) if function.result_type is tuple else function.result_type(*results)
