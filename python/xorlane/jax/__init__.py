"""Each of xorlane's functions as a call of XLA's, which does not wait for the GPU. See docs/jax.md.

Under `jit`, `vmap` and `grad`, the functions of `xorlane` itself are these too.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import numpy as np

import xorlane

from .._frameworks import Jax
from . import _dispatch  # noqa: F401

F = TypeVar("F", bound=Callable[..., Any])


def through_xla(function: F) -> F:
    """Makes a `row_operation` run as these functions do."""

    def converted(x: Any) -> Any:
        return jax.numpy.asarray(x) if isinstance(x, np.ndarray) else x

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        token = Jax.goes_through_xla.set(True)
        try:
            return function(*map(converted, arguments), **{name: converted(x) for name, x in options.items()})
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
