"""Splits a call's arguments into arrays and static values, and traces it once for each choice of those."""

import functools
import numbers
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._core import ArgumentError, Role
from .._frameworks.integrations import register_dispatcher
from .._function import Function
from .._observing import observer
from .._variants import ARRAY_ROLES
from ._call import Arrays, Call
from ._differentiation import differentiable, in_formula


def _seed_of(given: Any) -> Any:
    """Turns each PRNG key into an integer seed, of 32 bits unless jax_enable_x64 is on.

    A pair of uint32 counts as a key too, since that is what `PRNGKey` returns.
    """
    if given.dtype == "uint32" and given.shape[-1:] == (2,):
        given = jax.random.wrap_key_data(given)
    if not jax.dtypes.issubdtype(given.dtype, jax.dtypes.prng_key):
        return given
    draw = functools.partial(jax.random.bits, dtype=jax.dtypes.canonicalize_dtype("uint64"))
    return jax.vmap(draw)(given.ravel()).reshape(given.shape)


def _array(function: Function, slot: int, value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "iu":
        narrow = jax.dtypes.canonicalize_dtype(value.dtype)
        if (value.astype(narrow) != value).any():
            name = function.parameters[slot].name
            raise ArgumentError(f"{function.name}: `{name}` does not fit {narrow}; turn jax_enable_x64 on")
    return jnp.asarray(_seed_of(value) if function.seeds >> slot & 1 else value)


def _static(function: Function, slot: int, value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return tuple(_static(function, slot, each) for each in value)
    if isinstance(value, jax.core.Tracer):
        name = function.parameters[slot].name
        raise ArgumentError(f"{function.name}: `{name}` cannot be traced; make it a static argument")
    return (
        value.item() if isinstance(value, (np.generic, np.ndarray, jax.Array)) and value.ndim == 0 else value
    )


def _placed_alike(arrays: Arrays) -> Arrays:
    """Gives all arrays the same sharding.

    In a `shard_map` they then vary over the same mesh axes, so JAX sums a shared array's gradient over the
    shards. Along a mesh's explicit axes they are gathered, as XLA does by itself along automatic ones.
    """
    mesh = jax.sharding.get_abstract_mesh()
    if mesh.explicit_axes:
        arrays = jax.sharding.reshard(arrays, jax.sharding.PartitionSpec())
    if not mesh.manual_axes:
        return arrays
    never = functools.reduce(jnp.logical_or, (jnp.zeros_like(x, bool, ()) for x in arrays.values()))
    return {slot: jnp.where(never, x, x) for slot, x in arrays.items()}


def _apply(
    function: Function, statics: tuple[tuple[type, Any], ...], is_in_formula: bool, arrays: Arrays
) -> Any:
    values = [arrays.get(slot, value) for slot, (_, value) in enumerate(statics)]
    return differentiable(Call(function, values), is_in_formula)(_placed_alike(arrays))


_apply_cached = jax.jit(_apply, static_argnums=(0, 1, 2), inline=True)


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
            arrays[slot] = _array(function, slot, value)
            value = None
        elif parameter.role is Role.array and (value is not None or parameter.is_required):
            function.refuse(slot, value)
        value = _static(function, slot, value)
        statics.append((type(value), value))  # 1, 1.0 and True are equal, but do not mean the same.
    # We skip jit's cache in a warm-up, which must see every call, and for an unhashable argument, which gets
    # a clearer error that way.
    is_cached = observer.get() is None and all(kind.__hash__ for kind, _ in statics)
    results = (_apply_cached if is_cached else _apply)(function, tuple(statics), in_formula.get(), arrays)
    if function.result_type is None:
        return results[0]
    return tuple(results) if function.result_type is tuple else function.result_type(*results)


register_dispatcher("jax", dispatch)
