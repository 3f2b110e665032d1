"""What tracing a function leaves: expressions of the row language, as a graph."""

import contextvars
import enum
from collections.abc import Container
from dataclasses import dataclass

from ._integers import Bounds

# True during the trial trace, which runs when an operation is defined and before any array's type is known.
is_trial = contextvars.ContextVar("is_trial", default=False)


class Extent(enum.IntEnum):
    number = 0
    row = 1
    element = 2


class Kind(enum.IntEnum):
    """Of two that meet, the later wins."""

    boolean = 0
    integer = 1
    real = 2
    unknown = 3  # In the trace that only counts the results.


@dataclass(frozen=True, eq=False)
class Node:
    # With {0}, {1} and so on for the parts.
    text: str
    parts: tuple["Node", ...]
    extent: Extent
    kind: Kind
    # The C++ that computes it from parts that are plain numbers, or None for an operand, a verb or its
    # members. It has the casts that make integers exact, which depend on a call's types. `text` has none,
    # since an operation's name is a hash of that.
    scalar: str | None = None
    # For an integer or a condition.
    bounds: Bounds | None = None
    is_operator: bool = False
    # A verb's name, and the numbers in its state. Its text is then only its arguments.
    verb: str = ""
    state: int = 0
    # The numbers that its state's widest member may take: 2 for an i64 or an f64, and 4 for an i128.
    alignment: int = 1
    # It may be an f64 where the body computes in f32.
    is_wide: bool = False
    takes_logarithm: bool = False
    group_size: int = 0
    # A fold's two arguments, what its function makes of them, and the C++ type of all three.
    combine: tuple["Node", "Node", "Node", str] | None = None
    # It would be by element, if the call had passed an array where it passed a number.
    stands_for_elements: bool = False
    # The type that it was last cast to.
    dtype: str | None = None


def in_order(roots: list[Node], ends: Container[Node] = ()) -> list[Node]:
    """All that `roots` are made of, each after its parts. Below the roots, the search stops at `ends`."""
    done: dict[Node, None] = {}
    waiting = roots[::-1]
    while waiting:
        parts = () if waiting[-1] in ends and waiting[-1] not in roots else waiting[-1].parts
        if missing := [part for part in parts if part not in done]:
            waiting += missing[::-1]
        else:
            done[waiting.pop()] = None
    return list(done)
