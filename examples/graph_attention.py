#!/usr/bin/env python3
"""A graph attention layer, in which each node's incoming edges are a segment.

The program checks the layer and its gradients against dense attention under the graph's mask.
"""

import torch
import xorlane
from torch import Tensor
from xorlane import row


@xorlane.row_operation
def attend(scores: row.Value, messages: row.Value) -> row.Value:
    """One node's weighted mean of one feature. The weights are never stored, and no edges give 0."""
    return row.sum(row.softmax(scores) * messages)


def sparse_attention(
    queries: Tensor, keys: Tensor, values: Tensor, sources: Tensor, offsets: Tensor
) -> Tensor:
    """The features are [nodes, heads, depth]. Node i hears from `sources[offsets[i] : offsets[i + 1]]`."""
    targets = torch.repeat_interleave(offsets.diff(), output_size=len(sources))
    scores = (queries[targets] * keys[sources]).sum(-1, keepdim=True)
    messages = values[sources]
    return attend(scores.expand_as(messages), messages, axis=0, segments=offsets)


def dense_attention(queries: Tensor, keys: Tensor, values: Tensor, has_edge: Tensor) -> Tensor:
    scores = torch.einsum("ihd,jhd->hij", queries, keys).masked_fill(~has_edge, -1e30)
    return torch.einsum("hij,jhd->ihd", scores.softmax(-1) * has_edge, values)


def main() -> None:
    torch.manual_seed(0)
    nodes, heads, depth = 40, 2, 8
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        has_edge = torch.rand(nodes, nodes) < torch.rand(nodes, 1) ** 4  # A few hubs, and some lone nodes.
        features = [torch.randn(nodes, heads, depth, requires_grad=True) for _ in range(3)]
    degrees = has_edge.sum(1)
    offsets = torch.nn.functional.pad(degrees.cumsum(0), (1, 0))
    queries, keys, values = features

    got = sparse_attention(queries, keys, values, has_edge.nonzero()[:, 1], offsets)
    wanted = dense_attention(queries, keys, values, has_edge)
    torch.testing.assert_close(got, wanted)
    gradients = [torch.autograd.grad(each.square().sum(), features) for each in (got, wanted)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)
    print(f"Nodes have {degrees.min()} to {degrees.max()} edges. The layer agrees with dense attention.")


if __name__ == "__main__":
    main()
