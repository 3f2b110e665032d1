"""Takes apart a concatenation that is only reduced along its dim and sliced again.

Attention sinks add one column to the scores, take the softmax, and drop that column:

    cat([scores, sink], -1).softmax(-1)[..., :-1]

Its maximum is the greater of the scores' maximum and the sink, and its sum is a sum of two sums. Written so,
it is an operation on the rows of `scores`. This pass runs before the graph is split into a forward and a
backward one, because the backward pass would otherwise get a saved copy of the concatenation.
"""

import operator
from typing import Any

import torch
from torch.fx import Graph, Node, map_arg

from . import nodes
from .nodes import CAST, name_of, shape_of, value_of
from .settings import Settings
from .traffic import LEAST_SAVING

aten = torch.ops.aten

_MOST_ADDED_COLUMNS = 16
_COMBINING = {"sum": aten.add.Tensor, "amax": aten.maximum.default, "amin": aten.minimum.default}


class _Concatenation:
    def __init__(self, cat: Node) -> None:
        self._cat, self._shape = cat, shape_of(cat)
        self._dim = len(self._shape) - 1
        self._widths = [shape_of(each)[-1] for each in cat.args[0]]
        self._parts: dict[Node, list[Node]] = {cat: list(cat.args[0])}
        # The nodes of the concatenation's shape that depend on it, and their reductions, slices and sizes.
        self._wholes, self._ends = {cat}, set[Node]()
        self._place = cat

    def _side_of(self, node: Node) -> int | None:
        """Which part a slice takes, or a `slice_scatter` replaces."""
        given = nodes.arguments_of(node)
        start, end, (_, added) = given["start"] or 0, given["end"], self._widths
        if given["dim"] % len(self._shape) != self._dim or given["step"] != 1:
            return None

        def is_border(x: Any) -> bool:
            return x is not None and nodes.size_of(x) in (self._widths[0], -added)

        if start == 0 and is_border(end):
            return 0
        is_to_end = end is None or nodes.size_of(end) in (self._shape[-1], 2**63 - 1)
        return 1 if is_border(start) and is_to_end else None

    def _is_combined(self, node: Node) -> bool:
        reduction = nodes.reduction_of(node)
        if reduction is None or name_of(node) not in _COMBINING or reduction.dims != (self._dim,):
            return False
        is_rounded_twice = name_of(node) == "sum" and value_of(node).element_size() < 4
        return value_of(node).is_floating_point() and not is_rounded_twice

    def _is_end(self, node: Node) -> bool:
        is_part = name_of(node) == "slice" and self._side_of(node) is not None
        return is_part or self._is_combined(node) or node.target is aten.sym_size.int

    def can_be_taken_apart(self) -> bool:
        waiting = list(self._cat.users)
        while waiting:
            if (node := waiting.pop()) in self._wholes:
                continue
            if nodes.is_pointwise(node) and shape_of(node) == self._shape:
                self._wholes.add(node)
                waiting += node.users
            elif self._is_end(node):
                self._ends.add(node)
            else:
                return False
        return any(map(self._is_combined, self._ends))

    def _call(self, target: Any, *arguments: Any, **options: Any) -> Node:
        with value_of(self._cat).fake_mode:
            value = target(*map_arg(arguments, value_of), **map_arg(options, value_of))
        with self._cat.graph.inserting_before(self._place):
            node = self._cat.graph.call_function(target, arguments, options)
        # The rest of the metadata says which pass the node is in, and whether a checkpoint recomputes it.
        node.meta = {key: x for key, x in self._place.meta.items() if key != "tensor_meta"} | {"val": value}
        return node

    def _part(self, x: Node, side: int) -> Node:
        if x in self._parts:
            return self._parts[x][side]
        if not nodes.is_tensor(x) or shape_of(x)[-1:] != self._shape[-1:]:
            return x  # It is broadcast along the dim.
        # The gradient of a slice is a slice_scatter into zeros.
        if name_of(x) == "slice_scatter" and shape_of(x) == self._shape and self._side_of(x) is not None:
            return x.args[1] if self._side_of(x) == side else self._part(x.args[0], side)
        if name_of(x) == CAST:
            return self._call(x.target, self._part(x.args[0], side), *x.args[1:], **x.kwargs)
        border = -int(self._widths[1])
        return self._call(aten.slice.Tensor, x, -1, *[(0, border), (border, None)][side])

    def _again(self, node: Node, side: int) -> Node:
        arguments, options = map_arg((node.args, node.kwargs), lambda x: self._part(x, side))
        return self._call(node.target, *arguments, **options)

    def take_apart(self) -> None:
        graph = self._cat.graph
        old = [node for node in graph.nodes if node in self._wholes or node in self._ends]
        for node in old[1:]:
            self._place = node
            if node in self._wholes:
                self._parts[node] = [self._again(node, side) for side in (0, 1)]
            elif node.target is aten.sym_size.int:
                size = self._call(node.target, self._cat.args[0][0], node.args[1])
                is_last = node.args[1] % len(self._shape) == self._dim
                node.replace_all_uses_with(
                    self._call(operator.add, size, int(self._widths[1])) if is_last else size
                )
            elif name_of(node) == "slice":
                part = self._part(node.args[0], self._side_of(node) or 0)
                node.replace_all_uses_with(
                    self._call(aten.clone.default, part, memory_format=torch.contiguous_format)
                )
            else:
                is_own_result = (
                    self._widths[1] == 1 and value_of(node).ndim == len(self._shape) and not node.kwargs
                )
                both = (
                    self._again(node, 0),
                    self._part(node.args[0], 1) if is_own_result else self._again(node, 1),
                )
                node.replace_all_uses_with(self._call(_COMBINING[name_of(node)], *both))
        for node in reversed(old):
            graph.erase_node(node)


def _adds_a_few_columns(node: Node) -> bool:
    if name_of(node) != "cat" or len(parts := node.args[0]) != 2 or not nodes.is_tensor(node):
        return False
    rank, dtype = value_of(node).ndim, value_of(node).dtype
    if nodes.arguments_of(node)["dim"] % rank != rank - 1 or not value_of(node).is_contiguous():
        return False
    if any(value_of(x).ndim != rank or value_of(x).dtype != dtype for x in parts):
        return False
    first, added = (nodes.hint_of(value_of(x).shape[-1]) for x in parts)
    return bool(shape_of(parts[1])[-1].is_Integer and 0 < added <= _MOST_ADDED_COLUMNS and first > added)


def take_concatenations_apart(graph: Graph, settings: Settings) -> None:
    # The parts have other strides than the slices had, and are read later than the concatenation read them.
    if any(nodes.is_barrier(node) or name_of(node).startswith("as_strided") for node in graph.nodes):
        return
    for node in [node for node in graph.nodes if name_of(node) == "cat"]:
        if not _adds_a_few_columns(node) or (nodes.bytes_of(node) < LEAST_SAVING and not settings.everything):
            continue
        if settings.takes_device_of(node) and (whole := _Concatenation(node)).can_be_taken_apart():
            whole.take_apart()
