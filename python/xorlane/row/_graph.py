"""The expression graph that tracing a function builds.

For example, `x / row.sum(x)` has three Nodes: the operand `x`, a `sum` verb whose one part is `x`, and a
division whose parts are those two.
"""

import contextvars
import enum
from collections.abc import Container
from dataclasses import dataclass

from ._integers import Bounds

# True during the trial trace, which runs when an operation is defined and before any array's type is known.
is_trial = contextvars.ContextVar("is_trial", default=False)


class Extent(enum.IntEnum):
    """How many values a Node has: one for the whole call, one for each row, or one for each element."""

    number = 0
    row = 1
    element = 2


class Kind(enum.IntEnum):
    """The kind of number. A step on two kinds gives the later one, so an integer plus a real is a real."""

    boolean = 0
    integer = 1
    real = 2
    unknown = 3  # An array's kind in the trial trace.


@dataclass(frozen=True, eq=False)
class Node:
    """An operand, a literal, a verb, or a step, which is an operator or a function of its parts."""

    # The expression in the row language, with {0}, {1} and so on in the places of the parts. An operation's
    # name is a hash of these texts, and exported programs hold that name, so the texts must not change.
    text: str
    parts: tuple["Node", ...]
    extent: Extent
    kind: Kind
    # The C++ that computes the step from plain numbers. Unlike `text`, it has the casts that keep integers
    # exact, which depend on the call's types. It is None for an operand, a verb, or a member of a verb's
    # result.
    scalar: str | None = None
    # The range of an integer or a condition.
    bounds: Bounds | None = None
    is_operator: bool = False
    # For a verb: its name, and the size of its state, counted in f32s. Its `text` is only its argument list.
    verb: str = ""
    state: int = 0
    # The size of the state's widest member, counted in f32s: 2 for an i64 or an f64, and 4 for an i128.
    alignment: int = 1
    # Whether the value may have 64 bits even in a body that computes in f32.
    is_wide: bool = False
    takes_logarithm: bool = False
    group_size: int = 0
    # For a fold: the two arguments of its `combine` function, the result, and the C++ type of all three.
    combine: tuple["Node", "Node", "Node", str] | None = None
    # Whether the value would be by element, had the call passed an array where it passed a number.
    stands_for_elements: bool = False
    # The type of a `cast`, which becomes the type of the result if this Node is returned.
    dtype: str | None = None


def in_order(roots: list[Node], ends: Container[Node] = ()) -> list[Node]:
    """The roots and all their parts, with each Node after its parts. The parts of `ends` are not followed."""
    done: dict[Node, None] = {}
    waiting = roots[::-1]
    while waiting:
        parts = () if waiting[-1] in ends and waiting[-1] not in roots else waiting[-1].parts
        if missing := [part for part in parts if part not in done]:
            waiting += missing[::-1]
        else:
            done[waiting.pop()] = None
    return list(done)
