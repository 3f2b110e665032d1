"""Prints Nodes as C++ statements. A value gets a variable if it is used twice, or if its text is long."""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from ._graph import Node, in_order

_LONGEST_EXPRESSION = 72
_LONGEST_INLINE = 10_000


def filled(text: str, node: Node, texts: Mapping[Node, str], named: Collection[Node]) -> str:
    """`text` with the texts of the Node's parts in place of {0}, {1} and so on, in brackets where needed."""

    def part(each: Node) -> str:
        is_bare = not (node.is_operator and each.is_operator) or each in named
        return texts[each] if is_bare else f"({texts[each]})"

    return text.format(*map(part, node.parts))


def inline(root: Node) -> str:
    """Prints a graph as one expression, for an operation's name. A part that is too long becomes its hash."""
    texts: dict[Node, str] = {}
    for node in in_order([root]):
        text = filled(node.text, node, texts, set())
        texts[node] = text if len(text) <= _LONGEST_INLINE else hashlib.sha256(text.encode()).hexdigest()
    return texts[root]


class Lines:
    def __init__(self, nodes: Sequence[Node], roots: Sequence[Node], prefix: str) -> None:
        self.lines: list[str] = []
        self.texts: dict[Node, str] = {}
        self._prefix = prefix
        self._named: set[Node] = set()
        self._uses = Counter([*roots, *(part for node in nodes for part in node.parts)])

    def name(self, node: Node) -> str:
        self.texts[node] = f"{self._prefix}{len(self._named)}"
        self._named.add(node)
        return self.texts[node]

    def is_named(self, node: Node) -> bool:
        return node in self._named

    def filled(self, text: str, node: Node) -> str:
        return filled(text, node, self.texts, self._named)

    def add_value(self, node: Node, text: str, *, is_named: bool = False) -> None:
        text = self.texts[node] = self.filled(text, node)
        if node.parts and (is_named or self._uses[node] > 1 or len(text) > _LONGEST_EXPRESSION):
            self.lines.append(f"const auto {self.name(node)} = {text};")
