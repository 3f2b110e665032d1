"""Turns the values that a traced function returns into an Operation that stores them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from .._arguments import ascii_name
from .._core import Operand, Operation, Per
from .._types import name_of
from .._variants import Result, StandIn, launch_with
from ._graph import Extent, Kind, Node
from ._precision import cheapened, has_f64, tempered
from ._print import Body, print_body
from ._signature import Input
from ._simplify import fetching, members_spelt_out, narrow_comparisons, recognised
from ._values import node_of
from ._verbs import Stored


def _stored(result: object) -> Stored:
    if isinstance(result, Stored):
        return result
    if result is None or isinstance(result, (list, tuple, dict)):
        raise TypeError(f"a row operation returns a value or a tuple of them, not {result!r}")
    node = node_of(result)
    return Stored(node, Per.element if node.extent is Extent.element else Per.row)


def results_of(returned: object) -> list[Stored]:
    return [_stored(each) for each in (returned if isinstance(returned, tuple) and returned else (returned,))]


def body_for(results: Sequence[Stored | None], *, as_traced: bool = False) -> Body:
    stores = {f"out_{i}": (each.node, each.per) for i, each in enumerate(results) if each}
    return print_body(stores, as_traced=as_traced)


def types_of_arrays(inputs: Sequence[Input], given: Mapping[str, Any]) -> dict[Node, str]:
    """The name of each given array's type, by the array's Node."""
    arrays = [
        (each, x)
        for each in inputs
        if isinstance(x := given[each.parameter.name], StandIn) and x.dtype is not None
    ]
    return {each.traced(x).node: name_of(x.dtype) for each, x in arrays}


def _simplified(results: Sequence[tuple[Node, str]], types: Mapping[Node, str]) -> list[Node]:
    """Runs the passes. `results` has each root with the type that it is stored in."""
    roots = recognised([node for node, _ in results])
    if "float64" in (*types.values(), *(dtype for _, dtype in results)) or has_f64(roots):
        roots = members_spelt_out(roots)
    else:
        typed = zip(members_spelt_out(tempered(roots)), (dtype for _, dtype in results), strict=True)
        roots = cheapened(list(typed), {node for node, dtype in types.items() if dtype == "float32"})
    return narrow_comparisons(fetching(roots))


def _stored_type(result: Result, out: Any, given: Mapping[str, Any]) -> str:
    asked = given.get(result.option or "")
    return name_of(out if out is not None else result.dtype if asked is None else asked)


def launch_storing(
    name: str,
    inputs: Sequence[Input],
    given: Mapping[str, Any],
    results: Sequence[tuple[Stored, Result] | None],
) -> Any:
    """Describes the launch that stores `results`. `given` has each input's StandIn, by its name."""
    taken = [(each, x) for each in inputs if isinstance(x := given[each.parameter.name], StandIn)]
    arrays = [each for each, x in taken if x.dtype is not None]
    numbers = [each.member for each, x in taken if x.dtype is None]
    operands = [Operand(each.member, each.per, broadcasts=each is not inputs[0]) for each in arrays]
    arguments: dict[str, Any] = {each.member: x for each, x in taken}

    names = [f"out_{i}" if result else None for i, result in enumerate(results)]
    for own, result in zip(names, results, strict=True):
        if own and result:
            stored, arguments[own] = result
            places = [each.member for each in arrays if each.per is stored.per is Per.element]
            is_float = stored.node.kind is Kind.real
            operands.append(Operand(own, stored.per, written=True, is_float=is_float, in_place_of=places))

    typed = [
        (result[0].node, _stored_type(result[1], out, given))
        for result, out in zip(results, given["out"], strict=True)
        if result
    ]
    roots = iter(_simplified(typed, types_of_arrays(inputs, given)))
    body = body_for([result and replace(result[0], node=next(roots)) for result in results])
    sizes = body.stages, body.state_size, body.group_size
    operation = Operation(ascii_name(name, 0), operands, numbers, body.code, *sizes)
    return launch_with(operation, arguments, names, body.group_size)
