"""Operations on rows that are sharded across the ranks of a torch.distributed group.

Each rank passes its own shard of `axis`, and the shards follow each other in the order of the ranks. Shards
may differ in width, and may be empty. Only `token_logprobs` and `cross_entropy` record a gradient.
"""

from ._exchange import Group as Group
from ._losses import cross_entropy, token_logprobs
from ._rows import log_softmax, logsumexp, softmax, topk
from ._search import nearest

__all__ = ["cross_entropy", "log_softmax", "logsumexp", "nearest", "softmax", "token_logprobs", "topk"]
