"""Replaces ATen's reductions of segments, which Inductor leaves to ATen, by xorlane's."""

import torch
from torch.fx import Node

import xorlane

from . import nodes
from .editing import Editor
from .nodes import name_of, value_of
from .pieces import Left, Order
from .report import Taken
from .settings import Settings


def is_segment_reduction(node: Node) -> bool:
    return name_of(node) == "segment_reduce"


def take_segment_reduction(node: Node, order: Order, settings: Settings) -> Taken:
    given = nodes.arguments_of(node)
    x, offsets, name = given["data"], given["offsets"], given["reduce"].removeprefix("a")
    settings.check_device(x)
    if given["initial"] is not None or given["lengths"] is not None or value_of(offsets).ndim != 1:
        raise Left("it has `initial`, `lengths`, or offsets for each batch")
    if not nodes.hint_of(value_of(node).numel() * value_of(x).numel()):
        raise Left("its tensor is empty, or its size depends on data")
    with Editor(order, node, node) as editor:
        editor.rehearse(lambda x, offsets: getattr(xorlane, name)(x, 0, segments=offsets), x, offsets)
        call = editor.call(getattr(torch.ops.xorlane, name).default, x, [0], segments=offsets)
        new = editor.in_layout_of(node, call)
    editor.finish({node: new}, [node])
    return Taken.call(f"xorlane.{name}(x, axis=0, segments=offsets)", [x, offsets], 0)
