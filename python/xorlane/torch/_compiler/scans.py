"""Replaces ATen's scans by xorlane's."""

import torch
from torch.fx import Node

import xorlane

from . import nodes
from .editing import Editor
from .nodes import name_of, value_of
from .pieces import Left, Order
from .report import Taken
from .settings import Settings
from .traffic import INDUCTOR_HOLDS, LEAST_SAVING

_SCANS = {
    "cumsum": "cumsum",
    "cumprod": "cumprod",
    "logcumsumexp": "logcumsumexp",
    "_logcumsumexp": "logcumsumexp",
}


def is_scan(node: Node) -> bool:
    return name_of(node) in _SCANS and nodes.is_tensor(node.args[0])


def _flips(node: Node, axis: int) -> bool:
    return name_of(node) == "rev" and [dim % value_of(node).ndim for dim in node.args[1]] == [axis]


def _check_gain(name: str, x: Node, axis: int) -> None:
    """Inductor fuses a scan with its neighbours, and is near the floor on a short row of sums or products."""
    if not nodes.is_stored(x):
        raise Left("Inductor computes its input in the same kernel")
    if nodes.bytes_of(x) < LEAST_SAVING:
        raise Left("it is too small")
    is_contiguous = nodes.hint_of(value_of(x).stride(axis)) == 1
    if name != "logcumsumexp" and is_contiguous and nodes.hint_of(value_of(x).shape[axis]) <= INDUCTOR_HOLDS:
        raise Left("Inductor scans so short a row itself")


def take_scan(node: Node, order: Order, settings: Settings) -> Taken:
    name, x, last = _SCANS[name_of(node)], node.args[0], node
    settings.check_device(x)
    if not value_of(x).ndim or not nodes.hint_of(value_of(x).numel()):
        raise Left("its tensor is a scalar or empty, or its size depends on data")
    if value_of(node).dtype not in (value_of(x).dtype, torch.int64) or (
        value_of(node).dtype.is_floating_point != value_of(x).dtype.is_floating_point
    ):
        raise Left("it converts its input first")
    axis, members = nodes.arguments_of(node)["dim"] % value_of(x).ndim, [node]
    # A scan's gradient is a scan between two flips.
    if reverse := _flips(x, axis) and len(node.users) == 1 and _flips(next(iter(node.users)), axis):
        (last,) = node.users
        members += [x, last]
        x = x.args[0]
    if not settings.everything:
        _check_gain(name, x, axis)
    with Editor(order, node, node) as editor:
        editor.rehearse(lambda x: getattr(xorlane, name)(x, axis, reverse=reverse), x)
        call = editor.call(getattr(torch.ops.xorlane, name).default, x, axis, reverse)
        new = editor.in_layout_of(last, call)
    editor.finish({last: new}, members)
    return Taken.call(f"xorlane.{name}(x, axis={axis}, reverse={reverse})", [x], axis)
