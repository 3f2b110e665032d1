"""Lets the backward pass compute softcapped logits again, from a tensor that it reads anyway.

For `logits = tanh(x / 30) * 30`, the derivative needs x, and that of the loss needs the logits. PyTorch saves
both, since the model returns the logits and so they cost no memory. But reading them costs as much as a third
of the backward kernel, which computes the tanh in any case. This pass runs before the graph is split in two.
"""

import torch
from torch.fx import Graph, Node
from torch.utils import checkpoint

from . import nodes
from .nodes import name_of


def _steps_to(logits: Node) -> list[Node]:
    """The nodes that lead up to the logits and are each a function of one element of the one before."""
    steps, node = [], logits
    while len(node.all_input_nodes) == 1 and (nodes.is_pointwise(node) or name_of(node) in nodes.RESHAPES):
        steps.append(node)
        (node,) = node.all_input_nodes
    return steps


def recompute_capped_logits(graph: Graph) -> None:
    if not hasattr(checkpoint, "CheckpointPolicy"):  # PyTorch 2.4 has none.
        return
    for ticket in [node for node in graph.nodes if node.target is torch.ops.xorlane.ticket_for.default]:
        steps = _steps_to(ticket.args[0])
        # A node of an activation checkpoint has its policy already.
        if any(name_of(x) == "tanh" for x in steps[1:]) and not any("recompute" in x.meta for x in steps):
            for step in steps:
                step.meta |= {
                    "recompute": checkpoint.CheckpointPolicy.MUST_RECOMPUTE,
                    "ac_graph_id": 0,
                    nodes.RECOMPUTED: True,
                }
