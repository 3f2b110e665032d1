"""Finds a matrix product that need not be stored, because only a reduction or a top-k reads it."""

import math
from typing import NamedTuple

import torch
from torch.fx import Node

from . import nodes
from .editing import Editor
from .frame import Frame, axes_in
from .nodes import name_of, shape_of, value_of
from .pieces import Extent, Order, Use
from .results import Fusion
from .settings import Settings
from .table import HALVES
from .traffic import LEAST_SAVING

# At this depth, tensor cores take about as long for a product as memory takes to write and read it. Beyond it
# there is little to save, and cuBLAS multiplies better.
_MOST_DEPTH = 512
_TYPES = (*HALVES, torch.float32)


class Product(NamedTuple):
    """Stands for `scale * left @ right + sign * bias`."""

    node: Node  # The mm, bmm or addmm.
    bias: Node | None = None
    scale: float = 1.0
    sign: int = 1

    @property
    def saving(self) -> int:
        return 2 * nodes.bytes_of(self.node)

    def operands(self, editor: Editor) -> list[Node]:
        """The queries and the keys, each with the depth as its last dim, and the bias if there is one."""
        queries, right = self.node.args[-2:]
        rank = value_of(right).ndim
        keys = editor.permuted(right, [*range(rank - 2), rank - 1, rank - 2])
        if self.bias is None:
            return [queries, keys]
        bias = editor.reshaped(self.bias, shape_of(self.node)[-1:])
        return [queries, keys, bias if self.sign > 0 else editor.call(torch.ops.aten.neg.default, bias)]

    def operands_in(self, frame: Frame, use: Use, editor: Editor) -> list[Node]:
        """The same, with a dim for each of the Frame's rows."""
        queries, keys, *bias = self.operands(editor)
        depth = shape_of(keys)[-1]
        batches = [frame.size_of([axis] * (axis not in use.placement[-2])) for axis in frame.rows[:-1]]
        return [
            editor.reshaped(queries, [*(frame.sizes[axis] for axis in frame.rows), depth]),
            editor.reshaped(keys, [*batches, frame.sizes[-1], depth]),
            *bias,
        ]


def _is_by_key(x: object, scores: Node) -> bool:
    """Whether a tensor has one float for each key, which all queries share."""
    if not nodes.is_tensor(x) or value_of(x).dtype not in _TYPES or not value_of(x).ndim:
        return False
    return bool(math.prod(shape_of(x)) == shape_of(x)[-1] == shape_of(scores)[-1])


def _product_at(node: Node, reader: Node, order: Order, settings: Settings) -> Product | None:
    has_bias = name_of(node) == "addmm" and _is_by_key(node.args[0], node)
    is_plain = (has_bias or name_of(node) in ("mm", "bmm")) and len(node.args) == 2 + has_bias
    if not is_plain or node.kwargs or node in order.barred or not order.is_beside(node, reader):
        return None
    left, right = map(value_of, node.args[-2:])
    if left.dtype not in _TYPES or not nodes.hint_of(left.numel()):
        return None
    product = Product(node, node.args[0] if has_bias else None)
    is_quick = left.dtype in HALVES and nodes.hint_of(left.stride(-1)) == nodes.hint_of(right.stride(-2)) == 1
    gains = is_quick and nodes.hint_of(left.shape[-1]) <= _MOST_DEPTH and product.saving >= LEAST_SAVING
    return product if gains or settings.everything else None


def product_in(fusion: Fusion, lead: Use, settings: Settings) -> Product | None:
    """The product that is the first array of a Fusion whose results are all by row."""
    piece, frame = fusion.piece, fusion.piece.frame
    if lead.node not in fusion.private or sum(use.node is lead.node for use in piece.inputs) > 1:
        return None
    if len(lead.placement) < 2 or not lead.placement[-2] or axes_in(lead.placement) != list(frame.axes):
        return None
    if frame.columns != lead.placement[-1] or len(frame.columns) > 1:
        return None
    if any(piece.steps[use].extent is not Extent.row for use in fusion.results):
        return None
    return _product_at(lead.node, piece.seed, piece.order, settings)


def product_under(top_k: Node, order: Order, settings: Settings) -> tuple[Product | None, list[Node]]:
    """The product whose scores only a top-k reads, and the nodes that lead from it to the top-k.

    Those may reshape and widen the scores, multiply or divide them by numbers, and then add a bias.
    """
    x, chain = top_k.args[0], []
    scale, bias, sign = None, None, 1
    while len(x.users) == 1 and value_of(x).dtype in _TYPES and order.is_beside(x, top_k):
        chain.append(x)
        if product := _product_at(x, top_k, order, settings):
            if product.bias is None:
                return Product(x, bias, scale or 1.0, sign), chain
            return (product, chain) if bias is None and scale is None else (None, [])
        name = name_of(x)
        if name in nodes.RESHAPES or (name == nodes.CAST and value_of(x).dtype is torch.float32):
            source = x.args[0]
        elif x.kwargs or len(x.args) != 2:
            break
        elif name in ("mul", "div") and isinstance(x.args[1], (int, float)) and 1e-9 < abs(x.args[1]) < 1e9:
            source, scale = x.args[0], (scale or 1.0) * x.args[1] ** (1 if name == "mul" else -1)
        elif name in ("add", "sub") and bias is None and scale is None:
            source, bias = x.args
            if _is_by_key(bias, x):
                sign = 1 if name == "add" else -1
            elif _is_by_key(source, x):
                source, bias, scale = bias, source, (None if name == "add" else -1.0)
            else:
                break
        else:
            break
        if not nodes.is_tensor(source) or shape_of(source)[-1:] != shape_of(x)[-1:]:
            break
        x = source
    return None, []
