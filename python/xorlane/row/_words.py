"""The functions of `xorlane.row` that read other places than an element's own, or that work on a float's
bits.
"""

from dataclasses import dataclass

from .._core import ArgumentError, Per
from .._types import TYPE_NAMES, DType, code_of, is_float, size_of
from ._graph import INPUT, Extent, Kind, Node, is_trial
from ._opcodes import words
from ._opcodes.steps import CAST, CONVERT, FLOAT4, Conversion
from ._opcodes.verbs import for_each_element
from ._values import Number, Value, apply, node_of, real, refuse_traced

_MOST_PARTNER_COLUMNS = 1024

index = Value(words.INDEX)


@dataclass(frozen=True)
class Gatherable:
    """What a function gets for a table or a lookup. Only `gather` takes it."""

    node: Node
    per: Per


def _integer(what: str, x: Number) -> Node:
    if (node := node_of(x)).kind is Kind.real:
        raise TypeError(f"{what} must be an integer")
    return node


def gather(table: Gatherable | Value, index: Number, /) -> Value:
    """Reads an array at an index. An index out of range gives 0.

    With an index by row, a table of shape (N, W) gives `table[index, row.col % W]`. With an index by element,
    an array of shape (..., N) gives `array[..., index]` in each row. Annotate such an array as `row.Lookup`
    to take one element for each row.
    """
    at = _integer("the index of `gather`", index)
    is_parameter = isinstance(table, Value) and table.node.op is INPUT and table.node.extent is Extent.element
    if not isinstance(table, Gatherable) and not (is_parameter and is_trial.get()):
        raise TypeError(
            "`gather` takes a parameter other than the first, annotated as row.Table or row.Lookup"
        )
    if isinstance(table, Gatherable) and table.per is Per.table and at.extent is Extent.element:
        raise TypeError("`gather` takes one index for each row from a row.Table; for more, use a row.Lookup")
    found = Value(words.GATHER(table.node, at))
    bounds = found.node.bounds
    if bounds is None or found.node.kind is Kind.boolean:
        return found
    # The row language holds a uint32 as a u32, but its bounds call for an i64.
    return apply(
        CONVERT,
        found,
        attribute=Conversion("{0}", Kind.integer, bounds, bounds.type + "({0})", bounds.type != "Col"),
    )


def partner(x: Number, mask: int, /) -> Value:
    """Gives each element the value of `x` at the column `row.col ^ mask`, or 0 if the row ends before that.

    For heads of 128, the mask 64 swaps the two halves, as RoPE does. The mask 1 swaps neighbours.
    """
    refuse_traced("a partner's mask", mask)
    if not isinstance(mask, int) or not 0 < mask < _MOST_PARTNER_COLUMNS:
        raise ArgumentError(f"a partner's mask is an int from 1 to {_MOST_PARTNER_COLUMNS - 1}; not {mask!r}")
    return Value(words.PARTNER(for_each_element(node_of(x)), attribute=int(mask)))


def random(seed: Number, /) -> Value:
    """A uniform number in [0, 1) for each element, which depends only on the seed, `row.index` and `row.col`.

    Annotate the seed's parameter as `row.Seed`. A plain int is compiled in, so each new value compiles a
    kernel.
    """
    node = node_of(seed)
    if node.kind is Kind.real or node.extent is Extent.element:
        raise TypeError("`random` takes one integer, or one for each row; annotate its parameter as row.Seed")
    return Value(words.RANDOM(node))


def named_type(node: Node) -> str | None:
    """The type that the last step of a value gave it, if any. A result then has that type."""
    if node.op in (words.E8M0_FLOOR, words.E8M0_CEIL):
        return "float8_e8m0fnu"
    name: str | None = (
        node.attribute[0] if node.op is words.BITCAST else node.attribute if node.op is CAST else None
    )
    return None if name == FLOAT4 else name


def bitcast(x: Number, dtype: DType) -> Value:
    """The same bits as another type. A result then has that type.

    An integer gives its low bits. For a type of 32 or 64 bits, a float gives the bits of a float32 or a
    float64. For a narrower type, the float must be an input of that size, or come straight from `row.cast`.
    """
    to, node = TYPE_NAMES[code_of(dtype)], node_of(x)
    if to == "bool":
        raise ArgumentError("`bitcast` cannot give booleans; compare with 0 instead")
    own = None
    if node.kind is Kind.real and not is_trial.get():
        own = node.attribute.dtype if node.op is INPUT else named_type(node)
        if size_of(to) >= 4:
            own = f"float{8 * size_of(to)}"
        elif own is None or not is_float(own) or size_of(own) != size_of(to):
            raise TypeError(
                f"`bitcast` to {to} needs a float of {8 * size_of(to)} bits; use row.cast(x, dtype) first"
            )
    result = apply(words.BITCAST, x, attribute=(to, own))
    return apply(CAST, result, attribute=to) if to == "float64" else result


def e8m0_floor(x: Number, /) -> Value:
    """The size of `x`, rounded down to a power of two from 2^-127 to 2^127. A result is a float8_e8m0fnu."""
    return apply(words.E8M0_FLOOR, real(x))


def e8m0_ceil(x: Number, /) -> Value:
    """The size of `x`, rounded up to a power of two from 2^-127 to 2^127. A result is a float8_e8m0fnu."""
    return apply(words.E8M0_CEIL, real(x))
