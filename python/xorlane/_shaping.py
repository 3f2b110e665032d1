"""Decorators that change how a public function takes its `out` arrays or returns its results."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ._function import function_of

F = TypeVar("F", bound=Callable[..., Any])


def outs_by_keyword(**places: int) -> Callable[[F], F]:
    """Adds keywords that each take the array for one result. `out` still takes a tuple for all."""

    def decorate(public: F) -> F:
        function = function_of(public)
        name, count = function.name, function.result_count

        @functools.wraps(public)
        def call(*arguments: Any, **options: Any) -> Any:
            outs = {place: options.pop(keyword, None) for keyword, place in places.items()}
            given = [out for out in outs.values() if out is not None]
            if isinstance(outs[places["out"]], (tuple, list)):
                if len(given) > 1:
                    raise TypeError(f"{name}: with a tuple as `out`, no other keyword takes a result")
                options["out"] = given[0]
            elif given:
                options["out"] = tuple([outs.get(place) for place in range(count)])
            return public(*arguments, **options)

        signature = inspect.signature(public)
        further = [
            signature.parameters["out"].replace(name=keyword) for keyword in places if keyword != "out"
        ]
        vars(call)["__signature__"] = signature.replace(parameters=[*signature.parameters.values(), *further])
        function.publics.add(call)
        return cast(F, call)

    return decorate


def without_a_last_none(shorter: Any) -> Callable[[F], F]:
    """Drops the last result when it is None, and lets `out` omit it. `shorter` is the type of the other
    results.
    """

    def decorate(public: F) -> F:
        count = len(shorter._fields)

        @functools.wraps(public)
        def call(*arguments: Any, **options: Any) -> Any:
            if isinstance(out := options.get("out"), (tuple, list)) and len(out) == count:
                options["out"] = (*out, None)
            results = public(*arguments, **options)
            return shorter(*results[:count]) if results[count] is None else results

        function_of(public).publics.add(call)
        return cast(F, call)

    return decorate
