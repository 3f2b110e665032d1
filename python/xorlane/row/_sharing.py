"""Keeps the C++ of nested groups and partners from growing exponentially.

A group's result or a partner is not a step, so it holds a copy of its operand, and each use of it holds
another. Ten rounds of `y + partner(y)` would hold 1023 partners. In such a body, this pass computes each of
those values once for each pass, into a variable that its users only refer to:

    const auto v1 = asVariable(partner<1>(row.in_x));
    const auto v2 = asVariable(partner<2>(map(..., row.in_x, referenceTo(v1))));
    row.out_0 = afterVariables(map(..., row.in_x, referenceTo(v1), referenceTo(v2)), v1, v2);

`afterVariables` tells a sweep which variables to compute first. device/row/by_pass.cuh has these three
functions.
"""

from collections.abc import Sequence

from ._graph import Extent, Form, Node, Op, in_order, rewritten
from ._opcodes.verbs import arguments_of
from ._regions import REGION

# Up to this many copies compile quickly, and leave the compiler free to place each one's work.
_MOST_COPIES = 12


def _wrapper(name: str) -> Op:
    return Op(
        name,
        lambda node: f"{name}({arguments_of(node)})",
        type=lambda node: node.parts[0].type,
        form=Form.value,
    )


_VARIABLE, _REFERENCE, _AFTER = map(_wrapper, ("asVariable", "referenceTo", "afterVariables"))


def _sweeps(node: Node) -> bool:
    return node.is_stage or node.op.is_scan


def _holds_operand(node: Node) -> bool:
    is_own_value = node.group_size > 0 or (node.op.form is Form.value and node.op is not REGION)
    return is_own_value and not node.op.is_scan and node.extent is Extent.element and len(node.parts) > 0


def _after_its_variables(x: Node) -> Node:
    if x.extent is not Extent.element:
        return x
    # A verb of the whole row or a scan has computed its own.
    nodes = in_order([x], {node for node in in_order([x]) if _sweeps(node)})
    variables = [node for node in nodes if node.op is _VARIABLE]
    return _AFTER(x, *variables) if variables else x


def with_copies_shared(roots: Sequence[Node]) -> list[Node]:
    """Runs on a graph of regions."""
    copies: dict[Node, int] = {}
    for node in in_order(roots):
        held = [copies[x] for x in node.operands if node.extent is x.extent is Extent.element]
        copies[node] = _holds_operand(node) + sum(held)
    if max(copies.values()) <= _MOST_COPIES:
        return list(roots)

    def rule(node: Node, _: Node) -> Node | None:
        if _sweeps(node):
            return node.with_parts(map(_after_its_variables, node.parts))
        return _REFERENCE(_VARIABLE(node)) if _holds_operand(node) else None

    return list(map(_after_its_variables, rewritten(roots, rule)))
