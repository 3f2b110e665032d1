"""Adds nodes to Inductor's graph, each with the fake tensor that Inductor's passes expect."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.fx import Node, map_arg

from ..._core import ArgumentError
from ..._types import Placeholder
from . import nodes
from .frame import Frame, Placement, axes_in
from .nodes import Size, shape_of, value_of
from .pieces import Left, Order, Use
from .program import rehearse

aten = torch.ops.aten
# "custom" has the node's stream, if the program chose one.
_INHERITED = ("stack_trace", "nn_module_stack", "custom")


def _placeholder_like(node: Node) -> Placeholder:
    x = value_of(node)
    shape, strides = (tuple(map(nodes.hint_of, each)) for each in (x.shape, x.stride()))
    return Placeholder(
        shape, x.dtype, x.device.index if x.is_cuda else None, strides, nodes.hint_of(x.storage_offset())
    )


def _has_strides_of(new: Node, old: Node) -> bool:
    strides = zip(shape_of(old), value_of(new).stride(), value_of(old).stride(), strict=True)
    return all(size == 1 or nodes.hint_of(a) == nodes.hint_of(b) for size, a, b in strides)


class Editor:
    """Inserts nodes before `place`. They take their stack trace from the node `like`.

    If its `with` block raises an exception, the new nodes are removed again.
    """

    def __init__(self, order: Order, place: Node, like: Node) -> None:
        self._order, self._place, self._like = order, place, like
        self._added: list[Node] = []

    def call(self, target: Callable[..., Any], *arguments: Any, **options: Any) -> Node:
        with value_of(nodes.maker_of(self._like).args[0]).fake_mode:
            value = target(*map_arg(arguments, value_of), **map_arg(options, value_of))
        with self._place.graph.inserting_before(self._place):
            node = self._place.graph.call_function(target, arguments, options)
        node.meta = {key: x for key, x in self._like.meta.items() if key in _INHERITED}
        node.meta["val"] = value
        self._added.append(node)
        return node

    def __enter__(self) -> "Editor":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        for node in reversed(self._added if failure else []):
            node.graph.erase_node(node)

    def finish(self, replacements: dict[Node, Node], members: Iterable[Node]) -> None:
        """Replaces nodes. The `members` that are still needed move behind the new nodes if they use them."""
        position, graph = self._order.position, self._place.graph
        for old, new in replacements.items():
            old.replace_all_uses_with(new)
        ordered = sorted(
            {x for node in members for x in (node, nodes.maker_of(node))}, key=position.__getitem__
        )
        late = set(self._added)
        for node in ordered:
            if position[node] < position[self._place] and not late.isdisjoint(node.all_input_nodes):
                self._place.prepend(node)
                late.add(node)
        for node in reversed(ordered):
            if not node.users:
                graph.erase_node(node)
        self._order.renumber(graph)

    def rehearse(self, call: Callable[..., object], *tensors: Node) -> None:
        """Makes a call on Placeholders like these tensors, so that what xorlane would refuse is left now."""
        first_call = functools.partial(call, *map(_placeholder_like, tensors))
        try:
            rehearse(first_call)
        except (ArgumentError, TypeError) as error:
            raise Left(f"xorlane refuses it: {error}") from None
        self._order.first_calls.append(first_call)

    def size(self, size: Size) -> Any:
        """An int, or a node that computes a dynamic size."""
        if size.is_Integer:
            return int(size)
        for node in self._place.graph.nodes:
            if node is self._place:
                break
            if isinstance(value_of(node), torch.SymInt) and nodes.size_of(node) == size:
                return node
            if node.op == "placeholder" and nodes.is_tensor(node) and size in shape_of(node):
                return self.call(aten.sym_size.int, node, shape_of(node).index(size))
        if size.is_Mul or size.is_Add:
            join = functools.partial(self.call, operator.mul if size.is_Mul else operator.add)
            return functools.reduce(join, map(self.size, size.args))
        if size.is_Pow and size.exp.is_Integer and size.exp > 1:
            return self.call(operator.mul, self.size(size.base), self.size(size / size.base))
        raise Left(f"the graph does not compute the size {size}")

    def reshaped(self, x: Node, shape: Sequence[Size]) -> Node:
        if shape_of(x) == list(shape):
            return x
        dynamic = [size for size in shape if not size.is_Integer]
        sizes = [-1 if dynamic == [size] else self.size(size) for size in shape]
        return self.call(aten.reshape.default, x, sizes)

    def permuted(self, x: Node, dims: Sequence[int]) -> Node:
        return x if list(dims) == sorted(dims) else self.call(aten.permute.default, x, list(dims))

    def in_frame(self, use: Use, frame: Frame, dims: Placement) -> Node:
        """An input with the given dims. It is a view, unless a dim merges axes that its strides do not."""
        x, axes = use.node, axes_in(use.placement)
        if axes != sorted(axes):
            x = self.reshaped(x, [frame.sizes[axis] for axis in axes])
            x = self.permuted(x, [axes.index(axis) for axis in sorted(axes)])
        own = [dim if set(dim) & set(axes) else () for dim in dims]
        if len(axes_in(tuple(own))) > len(axes):
            x = self.reshaped(x, [frame.size_of([axis] * (axis in axes)) for axis in frame.axes])
            added = set(axes_in(tuple(own))) - set(axes)
            sizes = [self.size(frame.sizes[axis]) if axis in added else -1 for axis in frame.axes]
            x = self.call(aten.expand.default, x, sizes)
        return self.reshaped(x, [frame.size_of(dim) for dim in own])

    def like(self, x: Node, old: Node) -> Node:
        """Gives the shape and strides of `old` to a tensor that has its elements in their order in memory."""
        order, shape = nodes.memory_order(old), shape_of(old)
        if [dim for dim in order if shape[dim] != 1] == [dim for dim in range(len(shape)) if shape[dim] != 1]:
            return self.reshaped(x, shape)
        return self.permuted(
            self.reshaped(x, [shape[dim] for dim in order]), [order.index(dim) for dim in range(len(order))]
        )

    def in_layout_of(self, old: Node, x: Node) -> Node:
        """Gives `x` the type, shape and strides of `old`, since the rest of the graph counts on them."""
        x = self.reshaped(x, shape_of(old))
        if value_of(x).dtype != value_of(old).dtype:
            x = self.call(torch.ops.prims.convert_element_type.default, x, value_of(old).dtype)
        if _has_strides_of(x, old):
            return x
        dense = self.permuted(x, nodes.memory_order(old))
        return self.like(self.call(aten.clone.default, dense, memory_format=torch.contiguous_format), old)
