"""Gives a kernel's results the memory that Inductor's own kernel would have written.

- cuBLAS is slow on rows that are not aligned, so Inductor pads an operand such as the gradient of 30,522
  logits to 30,528 columns. It does that inside the kernel that computes the operand, and so does xorlane.
- Inductor overwrites a saved tensor that only the backward pass holds, which PyTorch calls a donated buffer.
  The gradient of the logits then takes no more memory.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch._inductor import utils
from torch.fx import Graph, Node

from . import nodes
from .editing import Editor
from .nodes import name_of, shape_of, value_of
from .program import Program
from .results import Fusion
from .translate import Translation

_DONATED = "xorlane_donated"


class Pad(NamedTuple):
    """A `constant_pad_nd` that adds zeros to each row of a result, seen as a matrix or as its transpose."""

    node: Node
    columns: int
    is_transposed: bool

    def view_of(self, padded: Node, editor: Editor) -> Node:
        shape = shape_of(self.node)
        if not self.is_transposed:
            return editor.reshaped(padded, shape)
        return editor.permuted(editor.reshaped(padded, shape[::-1]), [1, 0])


def _pads_of(x: Node, width: nodes.Size, *, is_transposed: bool = False) -> Iterator[Pad]:
    is_matrix = value_of(x).ndim == 2 and shape_of(x)[not is_transposed] == width
    for user in x.users:
        if name_of(user) in nodes.RESHAPES and not is_transposed:
            yield from _pads_of(user, width)
        elif is_matrix and name_of(user) == "permute" and list(user.args[1]) == [1, 0]:
            yield from _pads_of(user, width, is_transposed=not is_transposed)
        elif is_matrix and nodes.pads_for_products(user):
            amounts = [*user.args[1], 0, 0][:4]
            columns = amounts.pop(3 if is_transposed else 1)
            if isinstance(columns, int) and columns > 0 and amounts == [0, 0, 0]:
                yield Pad(user, columns, is_transposed)


def pads_in(fusion: Fusion, translation: Translation) -> dict[Node, list[Pad]]:
    """The Pads of each result whose other readers take any strides."""
    found, piece = {}, fusion.piece
    width = piece.frame.size_of(translation.dims[-1])
    for use, result in zip(fusion.results, translation.program.results, strict=True):
        is_in_order = list(result.dims) == list(range(len(translation.dims)))
        if not is_in_order or shape_of(use.node)[-1:] != [width] or not value_of(use.node).is_contiguous():
            continue
        pads = list(_pads_of(use.node, width))
        others = [x for x in nodes.readers_of(use.node) if nodes.reads_memory(x)]
        if len({pad.columns for pad in pads}) == 1 and all(name_of(x) in nodes.PRODUCTS for x in others):
            found[use.node] = pads
    return found


def donated_inputs() -> list[int]:
    """The places of the donated buffers among the inputs of the backward graph that is being compiled."""
    return list(getattr(utils, "get_donated_idxs", list)() or [])  # PyTorch 2.4 has none.


def mark_donated(backward: Graph) -> None:
    placeholders = [node for node in backward.nodes if node.op == "placeholder"]
    for place in donated_inputs():
        placeholders[place].meta[_DONATED] = True


def _is_spare(x: Node, call: Node) -> bool:
    """Inductor must not know the memory as a buffer of its own, which it would use again after the call."""
    while name_of(x) in nodes.RESHAPES:
        x = x.args[0]
    if x.op != "placeholder" or not x.meta.get(_DONATED) or not value_of(x).is_contiguous():
        return False
    is_passed_once = sum(nodes.base_of(each) is x for each in call.args[0]) == 1
    return is_passed_once and set(nodes.readers_of(x)) == {call}


def overwrite_donated(graph: Graph) -> None:
    for call in [node for node in graph.nodes if node.target is torch.ops.xorlane.fused_rows.default]:
        inputs, _, text = call.args
        program = Program.parse(text)
        spare = {
            i: nodes.describe(x)
            for i, x in enumerate(inputs)
            if program.is_by_element(i) and _is_spare(x, call)
        }
        results = list(program.results)
        for item in call.users:
            result = results[item.args[1]]
            fits = [i for i, each in spare.items() if each == nodes.describe(item)]
            if fits and list(result.dims) == list(range(value_of(inputs[0]).ndim)) and not result.padding:
                results[item.args[1]] = result._replace(replaces=fits[0])
                del spare[fits[0]]
        call.update_arg(2, program._replace(results=results).text)
