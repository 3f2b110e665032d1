"""Reads the parameters of a user's function, and calls the function on traced values."""

import builtins
import contextlib
import inspect
import sys
import types
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Annotated, Any, TypeAlias

from .._arguments import Parameter, ascii_name
from .._core import ArgumentError, Per, Role
from .._types import is_float, name_of
from .._variants import StandIn
from ._advice import IN_GENERAL
from ._graph import INPUT, Extent, Kind, Leaf, Node, Type, in_order, is_trial
from ._integers import I64, Bounds
from ._opcodes.steps import CONVERT, Conversion
from ._opcodes.words import GATHER
from ._values import Value, apply
from ._words import Gatherable

ByElement: TypeAlias = Annotated[Value, Per.element]
ByRow: TypeAlias = Annotated[Value, Per.row]
ByColumn: TypeAlias = Annotated[Value, Per.column]
# The arrays that `gather` reads.
Table: TypeAlias = Annotated[Gatherable, Per.table]
Lookup: TypeAlias = Annotated[Gatherable, Per.lookup]
# Integers by row, or an int that comes with each launch and keeps all its 64 bits.
Seed: TypeAlias = Annotated[Value, Per.row, "seed"]
# An array of uint8 with two e2m1 floats in each byte.
PackedE2m1: TypeAlias = Annotated[Value, Per.element, "packed"]

_ANNOTATIONS = ("ByRow", "ByColumn", "Table", "Lookup", "Seed", "PackedE2m1")


@dataclass(frozen=True, eq=False)
class Input:
    parameter: Parameter
    # The input's name in the kernel's source. The user's name may be a C++ keyword or macro, or not be ASCII.
    member: str
    per: Per = Per.element
    is_seed: bool = False
    is_packed: bool = False

    @property
    def is_gathered(self) -> bool:
        return self.per in (Per.table, Per.lookup)

    def traced(self, given: Any) -> Any:
        """The argument for the user's function: a Value for a StandIn, and a compiled-in option as it is."""
        if not isinstance(given, StandIn):
            return given
        if given.dtype is None and self.is_seed:
            if not given.is_whole:
                raise TypeError(
                    f"`{self.parameter.name}` is a seed, so it takes an int or an array of integers"
                )
            return self._value(Extent.number, Kind.integer, bounds=I64, is_wide=True)
        if given.dtype is None:
            is_by_element = self.parameter.role is not Role.number and self.per is not Per.row
            number = self._value(Extent.number, Kind.real, stands_for_elements=is_by_element)
            if not given.is_whole:
                return number
            return apply(
                CONVERT, number, attribute=Conversion("cast<i32>({0})", Kind.integer, Bounds(-(2**24), 2**24))
            )
        if self.is_packed:
            return self._value(Extent.element, Kind.real)
        name = name_of(given.dtype)
        kind = Kind.real if is_float(name) else Kind.boolean if name == "bool" else Kind.integer
        value = self._value(
            self._extent,
            kind,
            name,
            is_wide=name in ("int64", "uint64"),
            bounds=None if kind is Kind.real else Bounds.of_type(name),
        )
        # The row language holds a uint32 as a u32, but its bounds call for an i64.
        return (
            apply(
                CONVERT, value, attribute=Conversion("cast<i64>({0})", kind, value.node.bounds, widens=True)
            )
            if name == "uint32" and not self.is_gathered
            else value
        )

    def trial(self) -> Any:
        """The argument for the trial trace, which runs before any call."""
        parameter = self.parameter
        if parameter.role is Role.number:
            return self._value(Extent.number, Kind.real)
        if parameter.role is not Role.fixed:
            return self._value(self._extent, Kind.unknown)
        if not parameter.is_required:
            return parameter.default
        return parameter.kind[0] if isinstance(parameter.kind, tuple) else parameter.kind(1)

    @property
    def _extent(self) -> Extent:
        return Extent.row if self.per in (Per.row, Per.lookup) else Extent.element

    def _value(self, extent: Extent, kind: Kind, dtype: str | None = None, **details: Any) -> Any:
        node = INPUT(attribute=Leaf(f"row.{self.member}", Type(extent, kind, **details), dtype=dtype))
        return Gatherable(node, self.per) if self.is_gathered else Value(node)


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
    marks = [each for part in hints if typing.get_origin(part) is Annotated for each in part.__metadata__]
    mark = next((each for each in ("seed", "packed") if each in marks), None)
    if mark == "packed" or per in (Per.table, Per.lookup):
        role = Role.array
    if slot == 0 and (role is not Role.array or per is not Per.element or given.default is not given.empty):
        raise ArgumentError(f"`{given.name}` comes first, so it must be an array by element, with no default")
    kind = fixed[0] if role is Role.fixed else None
    if isinstance(kind, tuple) and not all(isinstance(choice, str) for choice in kind):
        kind = type(kind[0])
    if kind is str and given.default is given.empty:
        raise ArgumentError(
            f"`{given.name}` needs a default or a Literal's choices, to trace the function with"
        )
    parameter = Parameter(given.name, role, given.default, given.kind is given.KEYWORD_ONLY, kind)
    # The member is in the text that names the operation, so it must show how the array is read.
    prefix = mark or (per.name if per in (Per.table, Per.lookup) else "in")
    return Input(parameter, f"{prefix}_{ascii_name(given.name, slot)}", per, mark == "seed", mark == "packed")


def _hint(function: Callable[..., Any], given: inspect.Parameter) -> Any:
    if not isinstance(given.annotation, str):
        return None if given.annotation is given.empty else given.annotation
    # The annotation is a string. Its names may be local to a function, or be imported only for a type
    # checker.
    row = sys.modules["xorlane.row"]
    names = vars(row) | {"row": row, "xorlane": sys.modules["xorlane"], "Literal": typing.Literal}
    try:
        return eval(given.annotation, names | getattr(function, "__globals__", {}))
    except NameError as error:
        if any(name in given.annotation for name in _ANNOTATIONS):
            raise ArgumentError(f"the annotation of `{given.name}` cannot be read: {error}") from None
        return None


def inputs_of(function: Callable[..., Any]) -> list[Input]:
    parameters = inspect.signature(function).parameters.values()
    if not parameters:
        raise ArgumentError("the function needs a parameter for its array")
    return [_input(slot, each, _hint(function, each)) for slot, each in enumerate(parameters)]


def with_tables_found(
    function: Callable[..., Any], inputs: Sequence[Input], roots: Sequence[Node]
) -> list[Input]:
    """A parameter that `gather` reads needs no annotation, since its index says what it is. `roots` are the
    results of a trial trace.
    """
    indices = {node.parts[0]: node.parts[1] for node in in_order(roots) if node.op is GATHER}
    found = list(inputs)
    for slot, given in enumerate(inspect.signature(function).parameters.values()):
        is_plain = inputs[slot].per is Per.element and inputs[slot].parameter.role is Role.array_or_number
        if is_plain and (index := indices.get(inputs[slot].trial().node)):
            found[slot] = _input(slot, given, Lookup if index.extent is Extent.element else Table)
    return found


def with_constants_captured(function: Callable[..., Any]) -> Callable[..., Any]:
    """Copies a function with the current values of its closure and of its global numbers.

    The function is traced again at later calls, when a loop's variable, for example, may have changed.
    """
    if not isinstance(function, types.FunctionType):
        return function

    def kept(cell: types.CellType) -> types.CellType:
        try:
            return types.CellType(cell.cell_contents)
        except ValueError:  # The variable is not assigned yet.
            return cell

    class Globals(dict[str, Any]):
        def __missing__(self, name: str) -> Any:
            return function.__globals__[name]

    # An import inside the function reads the module's `__name__` and the like without `__missing__`.
    copied = {
        name: x for name, x in function.__globals__.items() if isinstance(x, Real) or name.startswith("__")
    }
    cells = tuple(map(kept, function.__closure__ or ()))
    scope = Globals(copied, __builtins__=builtins)
    own = types.FunctionType(function.__code__, scope, function.__name__, function.__defaults__, cells)
    own.__kwdefaults__ = function.__kwdefaults__
    vars(own).update(vars(function))
    return own


def call_by_name(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Calls the function with those of `arguments` that it has parameters for."""
    bound = inspect.signature(function).bind_partial()
    bound.arguments.update({name: arguments[name] for name in bound.signature.parameters})
    try:
        return function(*bound.args, **bound.kwargs)
    except TypeError as error:
        if f"{Value.__module__}.Value" not in str(error):
            raise
        # A library such as JAX has refused a Value, and gave it no chance to raise its own error.
        raise TypeError(f"a traced value is no array of another library; {IN_GENERAL}") from error


@contextlib.contextmanager
def trial_arguments(inputs: Sequence[Input]) -> Iterator[dict[str, Any]]:
    """Gives the default options, and arrays whose types are unknown, for a trial trace in the block."""
    outer = is_trial.set(True)
    try:
        yield {each.parameter.name: each.trial() for each in inputs}
    finally:
        is_trial.reset(outer)


def trial_trace(function: Callable[..., Any], inputs: Sequence[Input]) -> Any:
    with trial_arguments(inputs) as arguments:
        return call_by_name(function, arguments)


def trace(function: Callable[..., Any], inputs: Sequence[Input], given: Mapping[str, Any]) -> Any:
    """Calls the function with a Value for each StandIn in `given`."""
    return call_by_name(
        function, {each.parameter.name: each.traced(given[each.parameter.name]) for each in inputs}
    )
