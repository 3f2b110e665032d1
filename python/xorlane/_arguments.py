"""A function's parameters, and the checks and errors of their arguments."""

import inspect
import numbers
import operator
import re
import typing
from dataclasses import dataclass
from typing import Any, Literal

from ._core import ArgumentError, Role
from ._types import Axes, SupportsDLPack

_ROLES = {"axis": Role.axis, "out": Role.out, "schedule": Role.schedule}
_PLAIN_KINDS: dict[Any, type] = {bool: bool, int: int, int | None: int, str: str}
_WANTED = {
    Role.array: "an array",
    Role.number: "a number",
    Role.array_or_number: "a number or an array",
    Role.axis: "an integer",
    Role.axes: "an integer, a sequence of them or None",
    Role.k: "one integer",
    Role.schedule: "a xorlane.Schedule",
}


def flag(name: str, value: object) -> bool:
    """Accepts a bool, NumPy's booleans, 0 or 1. None and "False" are refused, as they would be misread."""
    if getattr(value, "ndim", 0) or value not in (False, True):
        raise ArgumentError(f"`{name}` must be True or False, not {value!r}")
    return bool(value)


def dim_of(axis: int, rank: int) -> int:
    """Returns `axis` counted from the front. A scalar counts as a vector of one element."""
    if not -max(rank, 1) <= axis < max(rank, 1):
        raise ArgumentError(f"axis {axis} is out of range for a tensor of {rank} dims")
    return axis % max(rank, 1)


def ascii_name(name: str, place: int) -> str:
    """Returns an ASCII identifier that is valid in C++ and in an op's schema.

    A name that had to change gets `place` as a suffix, so that two such names cannot collide.
    """
    plain = "_".join(re.findall("[A-Za-z0-9]+", name)).lstrip("0123456789_")[:64]
    return plain if plain == name != "self" else f"{plain or 'v'}_{place}_"


def describe(value: object) -> str:
    if value is None or isinstance(value, (numbers.Number, str)):
        return f"{type(value).__name__} {value!r}" if value is not None else "None"
    return type(value).__name__


@dataclass(frozen=True)
class Parameter:
    name: str
    role: Role
    default: Any = inspect.Parameter.empty
    is_keyword: bool = True
    # For a compiled-in parameter (Role.fixed): bool, int, str, a tuple of choices, or None for an element
    # type.
    kind: Any = None

    @staticmethod
    def of(given: inspect.Parameter) -> "Parameter":
        """Derives the parameter's role from its name or its annotation."""
        hint, kind = given.annotation, None
        parts = (*typing.get_args(hint), getattr(hint, "__bound__", hint))
        parts += typing.get_args(parts[-1])
        if given.name in _ROLES:
            role = Role.axes if hint == Axes else _ROLES[given.name]
        elif SupportsDLPack in parts:
            role = Role.array_or_number if float in parts or int in parts else Role.array
        elif float in parts:
            role = Role.number
        elif given.name in ("k", "top_n"):
            role = Role.k
        else:
            role = Role.fixed
            is_choice = typing.get_origin(hint) is Literal
            kind = typing.get_args(hint) if is_choice else _PLAIN_KINDS.get(hint)
        return Parameter(given.name, role, given.default, given.kind is given.KEYWORD_ONLY, kind)

    @property
    def is_required(self) -> bool:
        # torch.compile may make a symbol of a number, to which PyTorch 2.4 cannot apply `is`.
        return isinstance(self.default, type) and self.default is inspect.Parameter.empty

    def checked(self, value: Any) -> Any:
        """Checks and returns the value of a compiled-in parameter that is not an element type."""
        if value is None and self.default is None:
            return None
        if self.kind is bool:
            return False if value is None and self.name == "keepdims" else flag(self.name, value)
        if isinstance(self.kind, tuple):
            if not (isinstance(value, str) and value in self.kind):
                choices = " or ".join([f'"{choice}"' for choice in self.kind])
                raise ArgumentError(f"`{self.name}` is {choices}, not {value!r}")
        elif self.kind is int and (isinstance(value, int) or hasattr(value, "__index__")):
            return operator.index(value)
        elif not isinstance(value, self.kind):
            wanted = "an integer" if self.kind is int else "a string"
            is_number = self.kind is int and isinstance(value, float)
            advice = f"; your own operation takes any number as {self.name}: float" if is_number else ""
            raise TypeError(f"`{self.name}` must be {wanted}, not {describe(value)}{advice}")
        return value

    def objection_to(self, value: object) -> str:
        return f"`{self.name}` must be {_WANTED[self.role]}, not {describe(value)}"
