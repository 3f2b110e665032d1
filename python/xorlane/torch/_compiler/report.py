"""What the back end did with one graph."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from torch.fx import Node

from . import nodes
from .traffic import Traffic


class Taken(NamedTuple):
    source: str  # A function for `xorlane.row_operation`, or a comment with the call of a built-in function.
    inputs: Sequence[str]
    axis: tuple[int, ...]
    traffic: Traffic | None = None
    inductors_traffic: Traffic | None = None

    @staticmethod
    def call(text: str, inputs: Sequence[Node], axis: int) -> "Taken":
        return Taken(f"# {text}", [nodes.describe(each) for each in inputs], (axis,))

    def __str__(self) -> str:
        lines = [f"# Inputs: {', '.join(self.inputs)}; axis={self.axis}"]
        if self.traffic:
            lines.append(f"# It moves {self.traffic}, and Inductor would move {self.inductors_traffic}.")
        lines += ["@xorlane.row_operation"] * self.source.startswith("def ")
        return "\n".join([*lines, self.source.rstrip()])


class Remaining(NamedTuple):
    what: str
    reason: str

    def __str__(self) -> str:
        return f"# {self.what}: {self.reason}."


def _summary(node: Node) -> str:
    maker, reduction = nodes.maker_of(node), nodes.reduction_of(node)
    dims = f" along {list(reduction.dims)}" if reduction else ""
    return f"{nodes.name_of(maker)} of {nodes.describe(maker.args[0])}{dims}"


@dataclass
class Report:
    """Its text is a Python module, from which an operation can be pasted."""

    taken: list[Taken] = field(default_factory=list)
    left: list[Remaining] = field(default_factory=list)

    def leave(self, reductions: Sequence[Node], reason: str) -> None:
        self.left.append(Remaining(", ".join(dict.fromkeys(map(_summary, reductions))), reason))

    def __str__(self) -> str:
        parts = [f"# Pieces of this graph: xorlane took {len(self.taken)}, and left {len(self.left)}."]
        parts += ["import math\n\nimport xorlane\nfrom xorlane import row"] * bool(self.taken)
        for title, items in (("Taken", self.taken), ("Left", self.left)):
            counts = Counter(map(str, items)).items()
            parts += [f"# {title} {'once' if n == 1 else f'{n} times'}\n{text}" for text, n in counts]
        return "\n\n".join(parts) + "\n"
