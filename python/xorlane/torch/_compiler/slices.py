"""Slices a tensor before it is widened, and not after.

In `gate, up = x.float().chunk(2, -1)`, a Piece would take `gate` and `up` as its inputs, and Inductor would
have to store all of `x.float()` for it. After this pass, the inputs are two views of `x`.
"""

import operator

from torch.fx import Graph, Node

from . import nodes
from .editing import Editor
from .nodes import CAST, name_of, value_of
from .pieces import Order
from .settings import Settings


def _is_widened_only_to_be_sliced(node: Node) -> bool:
    if name_of(node) != CAST or not nodes.is_tensor(node.args[0]) or nodes.is_stored(node):
        return False
    is_wider = value_of(node).element_size() > value_of(node.args[0]).element_size()
    return is_wider and all(name_of(user) in nodes.SLICES for user in node.users)


def slice_before_widening(graph: Graph, order: Order, settings: Settings) -> None:
    for cast in [node for node in graph.nodes if _is_widened_only_to_be_sliced(node)]:
        if not settings.takes_device_of(cast):
            continue
        for cut in [user for user in cast.users if order.is_beside(cast, user)]:
            editor, olds = (
                Editor(order, cut, cast),
                [x for x in nodes.users_of(cast) if nodes.maker_of(x) is cut],
            )
            narrow, new = editor.call(cut.target, cast.args[0], *cut.args[1:], **cut.kwargs), {}
            for old in olds:
                part = narrow if old is cut else editor.call(operator.getitem, narrow, old.args[1])
                new[old] = editor.call(cast.target, part, *cast.args[1:], **cast.kwargs)
            editor.finish(new, [cast, *olds])
