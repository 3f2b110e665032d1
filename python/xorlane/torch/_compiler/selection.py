"""Replaces ATen's top-k and sort by xorlane's."""

import contextlib
import operator

import torch
from torch.fx import Node

import xorlane

from . import nodes
from .editing import Editor
from .nodes import name_of, value_of
from .pieces import Left, Order
from .products import Product, product_under
from .program import top_products
from .report import Taken
from .settings import Settings

# Inductor sorts a row of up to this many elements itself, in a kernel that it fuses with others.
_INDUCTOR_SORTS = 512


def is_selection(node: Node) -> bool:
    return name_of(node) in ("topk", "sort") and nodes.is_tensor(node.args[0])


def _sort(node: Node, axis: int, editor: Editor) -> tuple[Node, Taken]:
    x, descending = node.args[0], nodes.arguments_of(node)["descending"]
    editor.rehearse(lambda x: xorlane.sort(x, axis), x)
    call = editor.call(torch.ops.xorlane.sort.default, x, axis, descending)
    return call, Taken.call(f"xorlane.sort(x, axis={axis}, descending={descending})", [x], axis)


def _top_k(node: Node, axis: int, product: Product | None, editor: Editor) -> tuple[Node, Taken]:
    x, given = node.args[0], nodes.arguments_of(node)
    k, options = nodes.hint_of(value_of(node)[0].shape[axis]), {x: given[x] for x in ("largest", "sorted")}
    rest = ", ".join([str(k), *(f"{name}={value}" for name, value in options.items())])
    if product is None:
        editor.rehearse(lambda x: xorlane.topk(x, k, axis), x)
        call = editor.call(torch.ops.xorlane.topk_ex.default, x, given["k"], axis, **options)
        return call, Taken.call(f"xorlane.topk(x, {rest}, axis={axis})", [x], axis)
    inputs, scale = product.operands(editor), product.scale
    editor.rehearse(lambda q, keys, bias=None: top_products(q, keys, bias, scale, k, **options), *inputs)
    arguments = (*(*inputs, None)[:3], scale, given["k"], *options.values())
    rows = f"xorlane.products(queries, keys, scale={scale}{', bias=bias' * (len(inputs) > 2)})"
    call = editor.call(torch.ops.xorlane.fused_top_products.default, *arguments)
    return call, Taken.call(f"xorlane.topk({rows}, {rest})", inputs, -1)


def take_selection(node: Node, order: Order, settings: Settings) -> Taken:
    x, is_sort = node.args[0], name_of(node) == "sort"
    settings.check_device(x)
    if not value_of(x).ndim or not nodes.hint_of(value_of(x).numel() * value_of(node)[0].numel()):
        raise Left("its result is a scalar or empty, or its size depends on data")
    axis = nodes.arguments_of(node)["dim"] % value_of(x).ndim
    if is_sort and nodes.hint_of(value_of(x).shape[axis]) <= _INDUCTOR_SORTS and not settings.everything:
        raise Left("Inductor sorts so short a row itself")

    def replace(product: Product | None, chain: list[Node]) -> Taken:
        with Editor(order, node, node) as editor:
            call, taken = _sort(node, axis, editor) if is_sort else _top_k(node, axis, product, editor)
            results = {old: editor.call(operator.getitem, call, old.args[1]) for old in node.users}
            new = {old: editor.in_layout_of(old, result) for old, result in results.items()}
        editor.finish(new, [node, *node.users, *chain])
        return taken

    if not is_sort and axis == value_of(x).ndim - 1:
        with contextlib.suppress(Left):  # The top-k may still be taken on the stored product.
            return replace(*product_under(node, order, settings))
    return replace(None, [])
