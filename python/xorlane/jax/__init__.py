"""xorlane's functions as XLA custom calls, which do not wait for the GPU. See docs/jax.md.

Under `jit`, `vmap` and `grad`, the functions of `xorlane` itself become the same custom calls.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax

import xorlane

from .._frameworks import Jax
from .._function import function_of
from . import _dispatch  # noqa: F401

F = TypeVar("F", bound=Callable[..., Any])


def through_xla(function: F) -> F:
    """Wraps a `row_operation`, so that it runs as an XLA custom call outside a trace too."""

    own = function_of(function)
    lead = own.parameters[own.lead].name

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        # The first array decides the framework, so we make it a JAX array even if it is NumPy's.
        given = [jax.numpy.asarray(x) if slot == own.lead else x for slot, x in enumerate(arguments)]
        if lead in options:
            options[lead] = jax.numpy.asarray(options[lead])
        token = Jax.goes_through_xla.set(True)
        try:
            return function(*given, **options)
        finally:
            Jax.goes_through_xla.reset(token)

    return cast(F, call)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    name: through_xla(each)
    for name in xorlane.__all__
    if hasattr(each := getattr(xorlane, name), "_function")
}
__all__ = ["through_xla", *_FUNCTIONS]


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in _FUNCTIONS:
        raise AttributeError(f"xorlane.jax has no `{name}`")
    return _FUNCTIONS[name]


def __dir__() -> list[str]:
    return __all__
