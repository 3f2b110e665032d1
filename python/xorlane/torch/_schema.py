"""Derives an op's schema from a function's parameters.

The op has the same arguments, with these exceptions. A parameter that takes a number or an array becomes two
arguments, the second named `..._number`. A Schedule is passed as text. `out` is left out, and the op
`..._out` takes those tensors first. A result that is None becomes an empty boolean tensor, since DTensor has
no optional results. The last argument is `_digest`, which _digest.py explains.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from .._arguments import Parameter, ascii_name
from .._core import Role
from .._function import Function
from .._schedule import schedule_of

_TYPES = {
    Role.array: "Tensor",
    Role.number: "Scalar",
    Role.axis: "int",
    Role.axes: "int[1]?",
    Role.k: "SymInt",
    Role.schedule: "str",
}
_FIXED_TYPES = {bool: "bool", int: "int", None: "ScalarType"}


def _literal(default: Any) -> str | None:
    if isinstance(default, str):
        return f'"{default}"' if default.isascii() and default.isidentifier() else None
    return (
        repr(default)
        if default is None or (isinstance(default, (int, float)) and math.isfinite(default))
        else None
    )


def _declare(slot: int, parameter: Parameter) -> Iterator[tuple[str, Any]]:
    kind = _TYPES.get(parameter.role) or _FIXED_TYPES.get(parameter.kind, "str")
    name = ascii_name(parameter.name, slot)
    if parameter.role is Role.array_or_number:
        yield f"Tensor? {name}", parameter.default if parameter.is_required else None
        yield f"Scalar? {name}_number", None if parameter.is_required else parameter.default
    else:
        yield f"{kind}{'?' if parameter.default is None else ''} {name}", parameter.default


class Schema:
    def __init__(self, function: Function) -> None:
        self._function = function
        # The index of each parameter's first argument in the op, by the parameter's slot.
        self.places: dict[int, int] = {}
        declared: list[tuple[str, Any]] = []
        for slot, parameter in enumerate(function.parameters):
            if parameter.role is not Role.out:
                self.places[slot] = len(declared)
                declared += _declare(slot, parameter)
        declared.append(("str _digest", "none"))
        self._defaults = [[-1] if text.startswith("int[") else default for text, default in declared]

        # Only the last arguments can have defaults.
        literals = [_literal(default) for _, default in declared]
        first = max(place + 1 for place, literal in enumerate(literals) if literal is None)
        arguments = ", ".join(
            text if place < first else f"{text}={literals[place]}" for place, (text, _) in enumerate(declared)
        )
        results = ", ".join(["Tensor"] * function.result_count)
        self.functional = f"({arguments}) -> ({results})"
        outs = ", ".join(f"Tensor(a{i}!) out{i or ''}" for i in range(function.result_count))
        self.out = f"({outs}, {arguments}) -> ()"

        roles = [parameter.role for parameter in function.parameters]
        self._eithers = [slot for slot, role in enumerate(roles) if role is Role.array_or_number]
        self._places = [self.places.get(slot, -1) for slot in range(len(roles))]
        self._schedule = function.slots["schedule"]

    def filled(self, arguments: Sequence[Any]) -> list[Any]:
        """Restores the trailing arguments that PyTorch drops when they equal their defaults."""
        return [*arguments, *self._defaults[len(arguments) :]]

    def values(self, arguments: Sequence[Any]) -> list[Any]:
        """Converts the op's arguments into a value for each of the function's parameters."""
        arguments = [*arguments, *self._defaults[len(arguments) :], None]
        values = [arguments[place] for place in self._places]
        for slot in self._eithers:
            if values[slot] is None:
                values[slot] = arguments[self._places[slot] + 1]
        if values[self._schedule] is not None:
            values[self._schedule] = schedule_of(values[self._schedule])
        return values
