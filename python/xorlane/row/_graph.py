"""What tracing a function leaves: expressions of the row language, as a graph."""

import enum
from dataclasses import dataclass

from .._core import ArgumentError

# A value by element is an expression template, which the compiler sees in full at each use.
MOST_TERMS = 400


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
    terms: int = 1
    is_operator: bool = False
    # A verb's name, and the numbers in its state. Its text is then only its arguments.
    verb: str = ""
    state: int = 0
    # It may be an f64 where the body computes in f32.
    is_wide: bool = False
    takes_logarithm: bool = False
    group_size: int = 0
    # The type that it was last cast to.
    dtype: str | None = None

    def __post_init__(self) -> None:
        if self.terms > MOST_TERMS:
            raise ArgumentError(
                f"an expression by element has more than {MOST_TERMS} terms, where a value counts each "
                "time that it is used"
            )


def in_order(roots: list[Node]) -> list[Node]:
    """All that `roots` are made of, each after its parts."""
    done: dict[Node, None] = {}
    waiting = roots[::-1]
    while waiting:
        if missing := [part for part in waiting[-1].parts if part not in done]:
            waiting += missing[::-1]
        else:
            done[waiting.pop()] = None
    return list(done)
