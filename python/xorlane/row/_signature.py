"""What each parameter of a user's function is."""

import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

from .._arguments import Parameter, ascii_name
from .._core import ArgumentError, Per, Role
from .._types import is_float, name_of
from .._variants import StandIn
from ._graph import Extent, Kind, Node
from ._values import Value

ByElement: TypeAlias = Annotated[Value, Per.element]
ByRow: TypeAlias = Annotated[Value, Per.row]
ByColumn: TypeAlias = Annotated[Value, Per.column]


@dataclass(frozen=True)
class Input:
    parameter: Parameter
    # Its name in the kernel's source. The user's own may be a keyword there, a macro, or in any script.
    member: str
    per: Per = Per.element

    def traced(self, given: Any) -> Any:
        """What the user's function gets, for what a body does."""
        if not isinstance(given, StandIn):
            return given
        if given.dtype is None:
            return self._value(Extent.number, Kind.real)
        kind = (
            Kind.real
            if is_float(given.dtype)
            else Kind.boolean
            if name_of(given.dtype) == "bool"
            else Kind.integer
        )
        return self._value(Extent.row if self.per is Per.row else Extent.element, kind)

    def trial(self) -> Any:
        """What it gets before any call is known."""
        parameter = self.parameter
        if parameter.role is Role.number:
            return self._value(Extent.number, Kind.real)
        if parameter.role is not Role.fixed:
            return self._value(Extent.row if self.per is Per.row else Extent.element, Kind.unknown)
        if not parameter.is_required:
            return parameter.default
        return parameter.kind[0] if isinstance(parameter.kind, tuple) else parameter.kind(1)

    def _value(self, extent: Extent, kind: Kind) -> Value:
        return Value(Node(f"row.{self.member}", (), extent, kind))


def _alternatives(hint: Any) -> list[Any]:
    if typing.get_origin(hint) in (Annotated, typing.Literal) or not typing.get_args(hint):
        return [hint]
    return [each for part in typing.get_args(hint) for each in _alternatives(part)]


def _input(slot: int, given: inspect.Parameter, hint: Any) -> Input:
    if given.kind in (given.VAR_POSITIONAL, given.VAR_KEYWORD):
        raise ArgumentError(f"each parameter needs a name of its own, and `{given}` has none")
    hints = _alternatives(type(given.default) if hint is None else hint)
    pers = [each for part in hints for each in typing.get_args(part) if isinstance(each, Per)]
    choices = [typing.get_args(part) for part in hints if typing.get_origin(part) is typing.Literal]
    fixed = [*choices, *(kind for kind in (bool, int, str) if kind in hints)]
    if pers or not (float in hints or fixed):
        role = Role.array if slot == 0 else Role.array_or_number
    else:
        role = Role.number if float in hints else Role.fixed
    per = pers[0] if pers else Per.element
    if slot == 0 and (role is not Role.array or per is not Per.element or given.default is not given.empty):
        raise ArgumentError(f"`{given.name}` comes first, so it must be an array by element, with no default")
    kind = fixed[0] if role is Role.fixed else None
    if isinstance(kind, tuple) and not all(isinstance(choice, str) for choice in kind):
        kind = type(kind[0])
    parameter = Parameter(given.name, role, given.default, given.kind is given.KEYWORD_ONLY, kind)
    return Input(parameter, f"in_{ascii_name(given.name, slot)}", per)


def inputs_of(function: Callable[..., Any]) -> list[Input]:
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    if not parameters:
        raise ArgumentError("the function needs a parameter for its array")
    return [
        _input(slot, each, None if each.annotation is each.empty else each.annotation)
        for slot, each in enumerate(parameters)
    ]


def call_by_name(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """With those that it takes."""
    bound = inspect.signature(function).bind_partial()
    bound.arguments.update({name: arguments[name] for name in bound.signature.parameters})
    return function(*bound.args, **bound.kwargs)


def trace(function: Callable[..., Any], inputs: Sequence[Input], given: Mapping[str, Any]) -> Any:
    """Calls it on Values, for the stand-ins that a body gets."""
    return call_by_name(
        function, {each.parameter.name: each.traced(given[each.parameter.name]) for each in inputs}
    )
