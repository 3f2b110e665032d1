"""Prints a graph as a body in the row language."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from .._core import ArgumentError, Per
from ._graph import Node, in_order

_MOST_TOGETHER = 6
_MOST_STATE = 64
_MOST_NODES = 10_000
_LONGEST_EXPRESSION = 72


@dataclass(frozen=True)
class Body:
    code: str
    stages: int
    state_size: int
    group_size: int


def _filled(node: Node, texts: Mapping[Node, str], named: set[Node]) -> str:
    def part(each: Node) -> str:
        is_bare = not (node.is_operator and each.is_operator) or each in named
        return texts[each] if is_bare else f"({texts[each]})"

    return node.text.format(*map(part, node.parts))


def inline(root: Node) -> str:
    """As one expression."""
    texts: dict[Node, str] = {}
    for node in in_order([root]):
        texts[node] = _filled(node, texts, set())
        if len(texts[node]) > _MOST_NODES:
            raise ArgumentError(f"the expression has more than {_MOST_NODES} characters")
    return texts[root]


def _merged(roots: list[Node]) -> list[Node]:
    """The same roots, in a graph that has each expression once."""
    nodes = in_order(roots)
    if len(nodes) > _MOST_NODES:
        raise ArgumentError(f"the function has {len(nodes)} steps; the most is {_MOST_NODES}")
    known: dict[object, Node] = {}
    own: dict[Node, Node] = {}
    for node in nodes:
        parts = tuple(own[part] for part in node.parts)
        own[node] = known.setdefault(
            (node.verb, node.text, node.group_size, parts), replace(node, parts=parts)
        )
    return [own[root] for root in roots]


def _stages(verbs: list[Node]) -> list[list[Node]]:
    stages: list[list[Node]] = []
    for verb in verbs:
        if (
            not stages
            or len(stages[-1]) == _MOST_TOGETHER
            or sum(v.state for v in stages[-1]) + verb.state > _MOST_STATE
        ):
            stages.append([])
        stages[-1].append(verb)
    return stages


class _Printer:
    def __init__(self, nodes: list[Node], roots: list[Node]) -> None:
        self.lines: list[str] = []
        self.texts: dict[Node, str] = {}
        self._named: set[Node] = set()
        self._uses = Counter([*roots, *(part for node in nodes for part in node.parts)])
        self._logged = {node.parts[0] for node in nodes if node.takes_logarithm}

    def _name(self, node: Node) -> str:
        self.texts[node] = f"v{len(self._named)}"
        self._named.add(node)
        return self.texts[node]

    def add_value(self, node: Node) -> None:
        text = self.texts[node] = _filled(node, self.texts, self._named)
        if node.parts and (self._uses[node] > 1 or len(text) > _LONGEST_EXPRESSION):
            self.lines.append(f"const auto {self._name(node)} = {text};")

    def add_stage(self, verbs: list[Node]) -> None:
        def call(verb: Node, suffix: str) -> str:
            logs = "<kNoLogs>" if verb.verb == "exponentials" and verb not in self._logged else ""
            return f"{verb.verb}{suffix}{logs}({_filled(verb, self.texts, self._named)})"

        if len(verbs) == 1:
            self.lines.append(f"const auto {self._name(verbs[0])} = {call(verbs[0], '')};")
        else:
            calls = ", ".join(call(verb, "Of") for verb in verbs)
            self.lines.append(f"const auto [{', '.join(map(self._name, verbs))}] = together({calls});")

    def add_stores(self, results: Mapping[str, tuple[Node, Per]]) -> None:
        """Those along the row share one sweep, so that any of them may take an input's place."""
        swept = {}
        for name, (node, per) in results.items():
            if per is Per.row:
                self.lines.append(f"row.{name} = {self.texts[node]};")
            else:
                swept[name] = f"sumOverRows({self.texts[node]})" if per is Per.column else self.texts[node]
        if len(swept) > 1:
            self.lines.append(
                f"store({', '.join(f'into(row.{name}, {text})' for name, text in swept.items())});"
            )
        else:
            self.lines += [f"row.{name} = {text};" for name, text in swept.items()]


def print_body(results: Mapping[str, tuple[Node, Per]]) -> Body:
    """`results` has each output's name, its value and its kind."""
    roots = _merged([node for node, _ in results.values()])
    nodes = in_order(roots)
    # A verb runs as soon as all that it needs is known, beside the others of that depth.
    depths: dict[Node, int] = {}
    by_depth: dict[int, list[Node]] = defaultdict(list)
    for node in nodes:
        depths[node] = max((depths[part] for part in node.parts), default=0) + bool(node.verb)
        by_depth[depths[node]].append(node)

    printer, stages = _Printer(nodes, roots), []
    for _, level in sorted(by_depth.items()):
        for stage in _stages([node for node in level if node.verb]):
            printer.add_stage(stage)
            stages.append(sum(verb.state for verb in stage))
        for node in level:
            if not node.verb:
                printer.add_value(node)
    printer.add_stores(
        {name: (root, per) for (name, (_, per)), root in zip(results.items(), roots, strict=True)}
    )

    group_sizes = {node.group_size for node in nodes} - {0}
    if len(group_sizes) > 1:
        raise ArgumentError(f"an operation has one size of group, and this has {sorted(group_sizes)}")
    if not group_sizes and any(per is Per.group for _, per in results.values()):
        raise ArgumentError("`by_group` takes a value that comes from `in_groups`")
    lines = ["using Real [[maybe_unused]] = typename Row::Real;", *printer.lines]
    code = (
        "template <class Row>\nXL_FN void rowBody(Row& row) {\n"
        + "".join(f"  {line}\n" for line in lines)
        + "}\n"
    )
    return Body(code, len(stages), max(stages, default=1), max(group_sizes, default=0))
