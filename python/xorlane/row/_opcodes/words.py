"""The opcodes of gathers, partners and random numbers, and those that work on the bits of a float."""

from dataclasses import replace

from ..._types import is_float
from .._graph import INPUT, Cost, Extent, Form, Kind, Leaf, Node, Op, Type, promoted
from .._integers import Bounds
from .steps import SHORT_NAMES, constant
from .verbs import for_each_element

INDEX = INPUT(attribute=Leaf("row.index()", Type(Extent.row, Kind.integer, Bounds(0, 2**56), is_wide=True)))

RANDOM = Op(
    "random", "row.random({0})", constant, Cost(13), lambda node: Type(Extent.element, Kind.real), Form.value
)


def _or_zero(of: Type) -> Type:
    return replace(of, bounds=of.bounds and of.bounds.join(Bounds(0, 0)), stands_for_elements=False)


# The attribute is the mask. Two partners swap their values, so they swap their gradients too.
PARTNER = Op(
    "partner",
    lambda node: f"partner<{node.attribute}>({{0}})",
    lambda g, y, x: (y.with_parts([for_each_element(g)]),),
    type=lambda node: _or_zero(node.parts[0].type),
    form=Form.value,
    is_continuous=True,
)

# The parts are the table or the lookup, and the index. A table gives a value by element, and has that extent.
GATHER = Op(
    "gather",
    "gather({0}, {1})",
    None,  # _backward/tables.py gives the table its gradient.
    Cost(4),
    lambda node: replace(_or_zero(node.parts[0].type), extent=max(part.extent for part in node.parts)),
    Form.value,
)


def _type_of_bitcast(node: Node) -> Type:
    to = node.attribute[0]
    kind, bounds = (Kind.real, None) if is_float(to) else (Kind.integer, Bounds.of_type(to))
    return replace(promoted(node, kind), bounds=bounds, is_wide=to.endswith("64"))


def _text_of_bitcast(node: Node) -> str:
    return f"bitcast<{', '.join(SHORT_NAMES[name] for name in node.attribute if name)}>({{0}})"


def _code_of_bitcast(node: Node) -> str:
    if node.attribute[0] == "float64":
        return node.text
    return f"{node.bounds.type if node.bounds else 'Real'}({node.text})"


# The attribute is the names of the new type and of the old one, which is None for an integer.
BITCAST = Op("bitcast", _text_of_bitcast, constant, type=_type_of_bitcast, code=_code_of_bitcast)

E8M0_FLOOR, E8M0_CEIL = (
    Op(f"e8m0_{way}", f"Real(e8m0{way.title()}({{0}}))", constant, Cost(8)) for way in ("floor", "ceil")
)

# Only the passes of _cost.py add these. The first is computed once for each group, and the second once for
# all the sweeps of a held row.
ONCE_IN_GROUPS = Op(
    "once_in_groups", "onceInGroups({0})", cost=Cost(0), type=lambda node: node.parts[0].type, form=Form.value
)
KEEP = Op("keep", "keep({0})", cost=Cost(0), form=Form.value)
