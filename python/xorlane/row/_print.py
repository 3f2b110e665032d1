"""Prints a graph as a body in the row language."""

import copy
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from .._core import ArgumentError, Per
from ._graph import Form, Node, depths, in_order
from ._lines import Lines
from ._opcodes.scans import order_of, state_size, with_scans_joined
from ._opcodes.verbs import EXPONENTIALS, LOGARITHMS, state_of
from ._opcodes.words import INDEX, PARTNER, RANDOM
from ._regions import as_regions
from ._sharing import with_copies_shared

_MOST_TOGETHER = 6
_MOST_STATE = 64
_MOST_NODES = 10_000


@dataclass(frozen=True)
class Body:
    code: str
    stages: int
    state_size: int
    group_size: int
    partner_group_size: int
    uses_row_index: bool
    scans: tuple[int, int]  # The forward and the reverse ones.


def _merged_by_text(roots: list[Node]) -> list[Node]:
    """Merges the Nodes that differ only in their C++ types, which an operation's name does not depend on."""
    nodes = in_order(roots)
    if len(nodes) > _MOST_NODES:
        raise ArgumentError(f"the function has {len(nodes)} steps; the most is {_MOST_NODES}")
    known: dict[object, Node] = {}
    own: dict[Node, Node] = {}
    for node in nodes:
        merged = copy.copy(node)
        merged.parts = tuple(own[part] for part in node.parts)
        key = node.op.form is Form.verb and node.op, node.text, node.group_size, merged.parts
        own[node] = merged.parts[0] if node.is_step and node.text == "{0}" else known.setdefault(key, merged)
    return [own[root] for root in roots]


def _state_size(verbs: list[Node]) -> int:
    """The size of a stage's states, with each padded to the alignment of the widest."""
    sizes, alignments = zip(*map(state_of, verbs), strict=True)
    return int(sum(-(-size // max(alignments)) * max(alignments) for size in sizes))


def _stages(verbs: list[Node]) -> list[list[Node]]:
    stages: list[list[Node]] = []
    for verb in verbs:
        if not stages or len(stages[-1]) == _MOST_TOGETHER or _state_size([*stages[-1], verb]) > _MOST_STATE:
            stages.append([])
        stages[-1].append(verb)
    return stages


class _Printer(Lines):
    def __init__(self, nodes: list[Node], roots: list[Node], as_traced: bool) -> None:
        super().__init__(nodes, roots, "v")
        self._logged = {node.parts[0] for node in nodes if node.op in LOGARITHMS}
        self._as_traced = as_traced

    def _text(self, node: Node) -> str:
        return node.text if self._as_traced else node.code

    def add(self, node: Node) -> None:
        text = self._text(node)
        self.add_value(
            node, f"inGroups({node.op.name}Of({text}))" if node.group_size else text, is_named=node.op.is_scan
        )

    def add_stage(self, verbs: list[Node]) -> None:
        def call(verb: Node, suffix: str) -> str:
            logs = "<kNoLogs>" if verb.op is EXPONENTIALS and verb not in self._logged else ""
            return f"{verb.op.name}{suffix}{logs}({self.filled(self._text(verb), verb)})"

        if len(verbs) == 1:
            self.lines.append(f"const auto {self.name(verbs[0])} = {call(verbs[0], '')};")
        else:
            calls = ", ".join(call(verb, "Of") for verb in verbs)
            self.lines.append(f"const auto [{', '.join(map(self.name, verbs))}] = together({calls});")

    def add_stores(self, results: Mapping[str, tuple[Node, Per]]) -> None:
        """Stores the results. All but those by row share one sweep, so any may overwrite an input."""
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


def print_body(results: Mapping[str, tuple[Node, Per]], *, as_traced: bool = False) -> Body:
    """`results` maps each output's name to its value, and to whether that is by element, row and so on.

    With `as_traced`, the steps are printed just as they were traced. That text is hashed for the operation's
    name, and is never compiled.
    """
    roots = [node for node, _ in results.values()]
    roots = _merged_by_text(roots) if as_traced else with_copies_shared(as_regions(with_scans_joined(roots)))
    nodes = in_order(roots)
    # Verbs of equal depth do not depend on each other, so they can share a stage.
    by_depth: dict[int, list[Node]] = defaultdict(list)
    for node, depth in depths(nodes).items():
        by_depth[depth].append(node)

    printer, stages = _Printer(nodes, roots, as_traced), []
    for _, level in sorted(by_depth.items()):
        for stage in _stages([node for node in level if node.is_stage]):
            printer.add_stage(stage)
            stages.append(_state_size(stage))
        for node in level:
            if not node.is_stage:
                printer.add(node)
    printer.add_stores(
        {name: (root, per) for (name, (_, per)), root in zip(results.items(), roots, strict=True)}
    )

    group_sizes = {node.group_size for node in nodes} - {0}
    if len(group_sizes) > 1:
        raise ArgumentError(f"an operation has one size of group, and this has {sorted(group_sizes)}")
    if as_traced and not group_sizes and any(per is Per.group for _, per in results.values()):
        raise ArgumentError("`by_group` takes a value that comes from `in_groups`")
    types = ["Real [[maybe_unused]] = typename Row::Real"]
    types += [] if as_traced else ["Col [[maybe_unused]] = decltype(row.cols)"]
    lines = "\n".join([*(f"using {each};" for each in types), *printer.lines]).splitlines()
    states = [*stages, *(state_of(node)[0] for node in nodes if node.group_size)]
    scans = [node for node in nodes if node.op.is_scan]
    if (widest := max(map(state_size, scans), default=1)) > _MOST_STATE:
        raise ArgumentError(f"a scan carries {widest} numbers of 32 bits; the most is {_MOST_STATE}")
    reverse = sum(order_of(node).reverse for node in scans)
    code = (
        "template <class Row>\nXL_FN void rowBody(Row& row) {\n"
        + "".join(f"  {line}\n" for line in lines)
        + "}\n"
    )
    partners = max((1 << node.attribute.bit_length() for node in nodes if node.op is PARTNER), default=0)
    uses_index = any(node is INDEX or node.op is RANDOM for node in nodes)
    return Body(
        code,
        len(stages),
        max([*states, widest]),
        max(group_sizes, default=0),
        partners,
        uses_index,
        (len(scans) - reverse, reverse),
    )
