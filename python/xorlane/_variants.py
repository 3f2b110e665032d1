"""Runs a function's body, which says what operation to launch and which argument goes to which operand.

The body runs once for each Variant: a choice of the compiled-in options, the arrays' types, and the arguments
that are left out. It gets a StandIn for each array or number, and never sees a shape, an address or a
number's value. So the native call can cache what the body returned, and a warm call does not run it.

For example, `rms_norm(x, w)` and `rms_norm(x[:2], w, eps=0.1)` share a Variant, and `rms_norm(x)` has
another.
"""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from . import _core
from ._arguments import Parameter
from ._core import ArgumentError, Operand, Operation, Role
from ._frameworks import Framework
from ._types import DType, name_of

ARRAY_ROLES = (Role.array, Role.array_or_number)
OPERAND_ROLES = (*ARRAY_ROLES, Role.number)


@dataclass(frozen=True)
class StandIn:
    slot: int
    dtype: DType  # None if the argument is a number.
    is_reciprocal: bool = False
    is_whole: bool = False  # Whether a Python int was given where an array may be.


@dataclass(frozen=True)
class Result:
    """A result, whose type is `dtype` unless the call gives `out` or the option named `option`."""

    dtype: DType
    option: str | None = "dtype"
    keeps_dims: bool = False
    group_size: int = 0
    is_wanted: bool = True  # A result that is not wanted is None.
    # The least and the greatest integer that the result may be, where that is known.
    bounds: tuple[int, int] | None = None
    # For a vector that serves the whole call: its length, from the lead's number of elements. The native call
    # knows this too, but PyTorch's tracers need it for sizes that are symbolic.
    extent: Callable[[Any], Any] | None = None
    # For a sum over only some of the rows: the slot of an array that has the result's extents along the dims
    # of rows.
    like: int = -1

    def only_if(self, is_wanted: bool) -> "Result":
        return replace(self, is_wanted=is_wanted)


@dataclass(frozen=True)
class _Launch:
    operation: Operation
    arguments: Mapping[str, Any]
    results: Sequence[str | None]
    group_size: int


def launch(operation: str | Operation, /, **arguments: Any) -> Any:
    """Makes what a body returns. `arguments` have the spec's names, with the lead first and the Results in
    order.
    """
    results = {name: value for name, value in arguments.items() if isinstance(value, Result)}
    return launch_with(
        _core.built_in(operation) if isinstance(operation, str) else operation,
        arguments,
        [name if result.is_wanted else None for name, result in results.items()],
        max(result.group_size for result in results.values()),
    )


def launch_with(
    operation: Operation, arguments: Mapping[str, Any], results: Sequence[str | None], group_size: int = 0
) -> Any:
    """As `launch`, but `results` names the results in order. A result whose name is None is not made."""
    return _Launch(operation, arguments, results, group_size)


def of_segments(launched: _Launch, offsets: StandIn) -> Any:
    """The same launch, with each segment as a row."""
    arguments = {**launched.arguments, "segmentOffsets": offsets}
    return replace(launched, operation=_core.of_segments(launched.operation), arguments=arguments)


def dtype_of(array: Any) -> DType:
    return array.dtype


def scaling(scale: Any = None, temperature: Any = None) -> dict[str, Any]:
    """Turns a scale or a temperature into the spec's arguments."""
    if scale is not None and temperature is not None:
        raise ArgumentError("give a scale or a temperature, not both")
    if (given := scale or temperature) is None:
        return {}
    if given.dtype is not None:
        return {"scales": given, "dividesByScales": given is temperature}
    return {"scale": StandIn(given.slot, None, is_reciprocal=given is temperature)}


def _reword(operation: str, function: str, names: Mapping[str, str], message: str) -> str:
    def renamed(match: re.Match[str]) -> str:
        return function if match[1] is None else f"`{names.get(match[1], match[1])}`"

    return re.sub(rf"`(\w+)`|\b{operation}\b", renamed, message).replace("Fit::anyLength", "Fit.any_length")


@dataclass(frozen=True)
class Variant:
    inputs: Mapping[int, Operand]  # The operand of each array argument, by its slot.
    results: Sequence[tuple[Operand, DType] | None]
    keeps_dims: bool
    group_size: int
    gather: int | None  # The slot of the index array that selects entries of the lead.
    keys: int | None  # If the rows are products, the slot of the keys. The lead then has the queries.
    offsets: int | None  # If the rows are segments, the slot of their offsets.
    native: _core.Variant
    extents: Mapping[str, Callable[[Any], Any]]  # See `Result.extent`.
    uses_row_index: bool
    likes: Mapping[str, int]  # `Result.like` of each result that has one, by its operand's name.


def _is_narrowed(dtype: DType, framework: Framework) -> bool:
    """Whether the framework gives 32 bits for this 64-bit integer type, as JAX does by default."""
    name = name_of(dtype)
    return name in ("int64", "uint64") and name_of(framework.dtype(name)) != name


def arguments_for(
    parameters: Sequence[Parameter], items: Sequence[Any], results: int, framework: Framework
) -> dict[str, Any]:
    """Returns the keyword arguments for a body.

    `items` has an entry for each array or number: the array's type, `int` or `float`, or None if the argument
    is left out. It also has the value of each compiled-in option, and for `out` a type or None for each
    result. Other parameters have no entry.
    """
    arguments: dict[str, Any] = {}
    rest = iter(items)
    for slot, parameter in enumerate(parameters):
        item = next(rest) if parameter.role in (*OPERAND_ROLES, Role.fixed) else None
        if parameter.role is Role.out:
            item = [next(rest) for _ in range(results)]
        elif parameter.role in OPERAND_ROLES and item is not None:
            item = StandIn(
                slot,
                None if item is float or item is int else item,
                is_whole=item is int and parameter.role is Role.array_or_number,
            )
        elif parameter.role is Role.fixed and parameter.kind is not None:
            item = parameter.checked(item)
        elif parameter.role is Role.fixed and item is not None:
            try:
                item = name_of(item) if _is_narrowed(item, framework) else framework.dtype(item)
            except ArgumentError as error:
                raise ArgumentError(f"`{parameter.name}`: {error}") from None
        arguments[parameter.name] = item
    return arguments


def _type_that_holds(bounds: tuple[int, int], dtype: DType, framework: Framework) -> DType:
    """Returns `dtype`, or in place of one that would be narrowed, a 32-bit type that holds the bounds.

    If neither does, the result is narrowed as the framework's own are, and saturates.
    """
    low, high = bounds
    needs_unsigned = low >= 0 and 2**31 <= high < 2**32
    return "uint32" if needs_unsigned and _is_narrowed(dtype, framework) else dtype


def variant_of(
    function: str, launched: _Launch, arguments: Mapping[str, Any], framework: Framework
) -> Variant:
    operands = {operand.name: operand for operand in launched.operation.operands}
    given = {name: value for name, value in launched.arguments.items() if isinstance(value, StandIn)}
    constants = [(name, float(value)) for name, value in launched.arguments.items() if isinstance(value, int)]
    # Errors must use the function's names. For an argument that is left out or compiled in, the spec's name
    # is the function's in camel case.
    names = {re.sub("_(.)", lambda match: match[1].upper(), name): name for name in arguments}
    names |= {name: list(arguments)[value.slot] for name, value in given.items()}

    dtypes: list[DType] = []
    for name, out in zip(launched.results, arguments["out"], strict=True):
        if name is None:
            if out is not None:
                raise ArgumentError(f"`out[{len(dtypes)}]` must be None, as the call has no such result")
            dtypes.append(None)
            continue
        result: Result = launched.arguments[name]
        asked = arguments.get(result.option or "")
        if out is not None and asked is not None and name_of(out) != name_of(asked):
            raise ArgumentError(f"`out` has type {out}, but `{result.option}` is {asked}")
        dtypes.append(name_of(out) if out is not None else result.dtype if asked is None else asked)
        if result.bounds is not None and out is None:
            dtypes[-1] = _type_that_holds(result.bounds, dtypes[-1], framework)
        names[name] = result.option if out is None and result.option else "out"
    results = [
        None if name is None else (operands[name], framework.dtype(dtype))
        for name, dtype in zip(launched.results, dtypes, strict=True)
    ]

    offsets = given["segmentOffsets"].slot if "segmentOffsets" in given else None
    keeps_dims = (
        arguments.get("keepdims", False)
        or offsets is not None
        or any(launched.arguments[name].keeps_dims for name in launched.results if name)
    )
    likes = {name: launched.arguments[name].like for name in launched.results if name}
    native = _core.Variant(
        launched.operation,
        [(name, value.slot, value.is_reciprocal, value.is_whole) for name, value in given.items()],
        constants,
        [("", "", -1) if each is None else (each[0].name, each[1], likes[each[0].name]) for each in results],
        launched.group_size,
        keeps_dims,
        arguments.get("batch_invariant", False),
        functools.partial(_reword, launched.operation.name, function, names),
    )
    inputs = {value.slot: operands[name] for name, value in given.items() if value.dtype is not None}
    gather = given[launched.operation.gather].slot if launched.operation.gather in given else None
    keys = given["productKeys"].slot if "productKeys" in given else None
    extents = {
        name: extent for name in launched.results if name and (extent := launched.arguments[name].extent)
    }
    likes = {name: slot for name, slot in likes.items() if slot >= 0}
    uses_row_index = launched.operation.uses_row_index
    return Variant(
        inputs,
        results,
        keeps_dims,
        launched.group_size,
        gather,
        keys,
        offsets,
        native,
        extents,
        uses_row_index,
        likes,
    )
