"""Turns the values that a traced function returns into an Operation that stores them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .._arguments import ascii_name
from .._core import Operand, Operation, Per
from .._types import name_of, size_of
from .._variants import Result, StandIn, launch_with
from ._cost import cost_of, with_group_operands_kept, with_groups_shared, with_values_kept
from ._graph import Extent, Kind, Node
from ._opcodes.steps import FLOAT4
from ._precision import cheapened, divided_logits, has_f64, tempered
from ._print import Body, print_body
from ._signature import Input
from ._simplify import fetching, members_spelt_out, narrow_comparisons, recognised, without_last_cast
from ._values import node_of
from ._verbs import Stored

# A Variant's arguments by their names: a StandIn for each array or number, and each option's value.
Given = Mapping[str, Any]


class Output(NamedTuple):
    value: Stored
    result: Result
    # The type whose precision the value needs, if that is not the type that it is stored in.
    precision: str | None = None

    def with_node(self, node: Node) -> "Output":
        return self._replace(value=replace(self.value, node=node))


@dataclass(frozen=True)
class Traced:
    """What one Variant of an operation reads and writes. An output that the Variant lacks is None."""

    inputs: Sequence[Input]
    outputs: Sequence[Output | None]
    # The size of a group, for a body that has operands by group but no verb over groups.
    group_size: int = 0
    # Values that must not be approximated, whatever the outputs' types.
    exact: Sequence[Node] = ()
    # Whether the pass `tempered` has run, so that it must not choose other divisions now.
    is_tempered: bool = False

    @property
    def roots(self) -> list[Node]:
        return [each.value.node for each in self.outputs if each]

    def with_roots(self, roots: Sequence[Node]) -> "Traced":
        rest = iter(roots)
        return replace(self, outputs=[each and each.with_node(next(rest)) for each in self.outputs])

    def arrays(self, given: Given) -> list[tuple[Input, StandIn]]:
        taken = [(each, given.get(each.parameter.name)) for each in self.inputs]
        return [(each, x) for each, x in taken if isinstance(x, StandIn) and x.dtype is not None]

    def computing_type(self, given: Given) -> str:
        return "float64" if any(name_of(x.dtype) == "float64" for _, x in self.arrays(given)) else "float32"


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


def _stored_type(result: Result, out: Any, given: Given) -> str:
    asked = given.get(result.option or "")
    return name_of(out if out is not None else result.dtype if asked is None else asked)


def _simplified(traced: Traced, given: Given) -> Traced:
    """Runs the passes."""
    outputs = [(each, out) for each, out in zip(traced.outputs, given["out"], strict=True) if each]
    types = [
        FLOAT4 if each.value.is_packed else _stored_type(each.result, out, given) for each, out in outputs
    ]
    roots = recognised([*map(without_last_cast, traced.roots, types), *traced.exact])
    if "float64" in (traced.computing_type(given), *types) or has_f64(roots):
        roots = members_spelt_out(roots)
    else:
        precisions = [each.precision or type for (each, _), type in zip(outputs, types, strict=True)]
        precisions += ["float32"] * len(traced.exact)
        roots = roots if traced.is_tempered else tempered(roots, divided_logits(roots))
        fine = {each.traced(x).node for each, x in traced.arrays(given) if name_of(x.dtype) == "float32"}
        roots = cheapened(list(zip(members_spelt_out(roots), precisions, strict=True)), fine)
    return traced.with_roots(narrow_comparisons(fetching(roots[: len(outputs)])))


def launch_storing(name: str, traced: Traced, given: Given) -> Any:
    """Describes the launch that stores the outputs."""
    inputs = traced.inputs
    taken = [(each, x) for each in inputs if isinstance(x := given[each.parameter.name], StandIn)]
    arrays = [each for each, _ in traced.arrays(given)]
    numbers = [each.member for each, x in taken if x.dtype is None]
    operands = [
        Operand(each.member, each.per, is_packed=each.is_packed, broadcasts=each is not inputs[0])
        for each in arrays
    ]
    arguments: dict[str, Any] = {each.member: x for each, x in taken}

    names = [f"out_{i}" if output else None for i, output in enumerate(traced.outputs)]
    for own, output in zip(names, traced.outputs, strict=True):
        if own and output:
            stored, arguments[own] = output.value, output.result
            places = [each.member for each in arrays if each.per is stored.per is Per.element]
            is_float = stored.node.kind is Kind.real
            operands.append(
                Operand(
                    own,
                    stored.per,
                    written=True,
                    is_float=is_float,
                    is_packed=stored.is_packed,
                    in_place_of=places,
                )
            )

    simplified = _simplified(traced, given)
    real_bytes = size_of(traced.computing_type(given))
    held = {
        each.traced(x).node: size_of(x.dtype) for each, x in traced.arrays(given) if each.per is Per.element
    }
    simplified = simplified.with_roots(
        with_values_kept(with_groups_shared(with_group_operands_kept(simplified.roots)), held, real_bytes)
    )
    body = body_for([output and output.value for output in simplified.outputs])
    group_size = body.group_size or traced.group_size
    sizes = body.stages, body.state_size, group_size
    operation = Operation(
        ascii_name(name, 0),
        operands,
        numbers,
        body.code,
        *sizes,
        whole_numbers=[each.member for each in inputs if each.is_seed],
        partner_group_size=body.partner_group_size,
        uses_row_index=body.uses_row_index,
        cost=cost_of(simplified.roots, held, real_bytes),
        scans=body.scans,
    )
    return launch_with(operation, arguments, names, group_size)
