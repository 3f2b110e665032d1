"""Turns the variants of one operation into functions that help() and pickle tell apart."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def named(name: str, variant: Callable[_Parameters, _Result], summary: str) -> Callable[_Parameters, _Result]:
    """`summary` goes above the docstring of the variant's class."""

    @functools.wraps(variant, updated=())
    def function(*arguments: _Parameters.args, **options: _Parameters.kwargs) -> _Result:
        return variant(*arguments, **options)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{summary}\n\n{inspect.getdoc(variant)}"
    return function
