"""Rows that are products. A case's shape is queries x keys x depth, after any dims of batches."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import xorlane
from torch import Tensor
from torch.nn import functional
from xorlane import row

from ..case import Case
from .job import DTYPES, Check, Job, Run

_CLUSTERS = 1000
_CHUNK_BYTES = 4 << 30  # The most scores that a contender stores at a time.
_CHECKED_QUERIES = 64
_LOGIT_SCALE = 16.0


def _vectors(shape: tuple[int, ...], centres: Tensor, is_in_order: bool) -> Tensor:
    """Points of length 1 round the centres. In order, a query's neighbours all lie together."""
    cluster = torch.randint(len(centres), shape)
    points = centres[cluster.sort().values if is_in_order else cluster]
    return functional.normalize(points.add_(torch.randn_like(points)), dim=-1)


def _inputs(case: Case) -> list[Tensor]:
    *batches, count, length, depth = case.shape
    centres, dtype = torch.randn(_CLUSTERS, depth), DTYPES[case.dtype]
    queries = _vectors((*batches, count), centres, False).to(dtype)
    keys = _vectors((*batches, length), centres, case.data == "in_order").to(dtype)
    if case.data == "equal":
        keys[:] = keys[..., :1, :].clone()
    elif case.data == "transposed":
        keys = keys.mT.contiguous().mT
    elif case.data == "unaligned":
        keys = functional.pad(keys, (1, 0))[..., 1:]
    return [queries, keys, torch.zeros((*batches, count), dtype=torch.int64)]


def _scores(queries: Tensor, keys: Tensor) -> Tensor:
    if not queries.is_cuda or queries.itemsize > 2:
        wide = torch.promote_types(queries.dtype, torch.float32)
        return queries.to(wide) @ keys.to(wide).mT
    return (torch.mm if queries.ndim == 2 else torch.bmm)(queries, keys.mT, torch.float32)


def _negated_distances(queries: Tensor, keys: Tensor) -> Tensor:
    """The usual expansion, without the queries' norms."""
    wide = torch.promote_types(keys.dtype, torch.float32)
    return _scores(queries, keys).sub_(
        torch.linalg.vector_norm(keys, dim=-1, dtype=wide).square().unsqueeze(-2) / 2
    )


@dataclass(frozen=True)
class OfScores:
    """A function of the scores, which are the products unless `scores` says otherwise."""

    ours: Run  # Takes the scores, which may be products, and the tokens.
    formula: Run
    gives_indices: bool = False
    scores: Callable[[Tensor, Tensor], Tensor] = _scores

    def in_chunks(self, finish: Run) -> Run:
        def run(
            queries: Tensor, keys: Tensor, tokens: Tensor, instruction: str = "", **options: Any
        ) -> Tensor:
            size = max(_CHUNK_BYTES // (4 * math.prod(keys.shape[:-1])), 1)
            parts = zip(queries.split(size, -2), tokens.split(size, -1), strict=True)
            results = [finish(self.scores(part, keys), own, **options) for part, own in parts]
            return results[0] if len(results) == 1 else torch.cat(results, tokens.ndim - 1)

        return run

    def fused(
        self, queries: Any, keys: Any, tokens: Any, instruction: Any = "automatic", **options: Any
    ) -> Any:
        return self.ours(xorlane.products(queries, keys, instruction=instruction), tokens, **options)

    def checker(self, formula: Run, case: Case, inputs: list[Tensor]) -> Check:
        """Checks some of the queries against float64. An index is right if its score is."""
        queries, keys, tokens = inputs
        dim = tokens.ndim - 1
        rows = (
            torch.linspace(0, case.shape[-3] - 1, min(_CHECKED_QUERIES, case.shape[-3]))
            .long()
            .to(keys.device)
        )
        few = queries.index_select(dim, rows).double()
        scores = torch.cat([self.scores(few, part.double()) for part in keys.split(1 << 17, -2)], -1)
        options = {name: value for name, value in case.options.items() if name != "instruction"}
        wanted = self.formula(scores, tokens.index_select(dim, rows), **options)

        def is_right(results: list[Tensor]) -> bool:
            got, want = results[0].index_select(dim, rows), wanted
            if self.gives_indices:
                got, want = (x.view(*scores.shape[:-1], -1) for x in (got, want))
                if (got.sort().values.diff() == 0).any():
                    return False
                got, want = scores.gather(-1, got), scores.gather(-1, want)
            return bool((got - want).abs().max() <= 1e-4)

        return is_right

    def job(self, ours: Run | None = None) -> Job:
        return Job(
            _inputs,
            ours or self.fused,
            self.in_chunks(self.formula),
            self.checker,
            suits_torch_compile=False,
            flops=lambda case: 2 * math.prod(case.shape),
        )


@xorlane.row_operation
def _group_maxima(x: Any, *, group: int = 128) -> Any:
    return row.by_group(row.in_groups(row.max, x, group))


def _our_top_k(scores: Any, tokens: Any, **options: Any) -> Any:
    return xorlane.topk_indices(scores, **options)


def _top_k(scores: Tensor, tokens: Tensor, k: int) -> Tensor:
    return scores.topk(k).indices


OF_SCORES = {
    "topk_of_products": OfScores(_our_top_k, _top_k, True),
    "nearest": OfScores(_our_top_k, _top_k, True, _negated_distances),
    "argmax_of_products": OfScores(
        lambda scores, tokens, **options: xorlane.argmax(scores, **options),
        lambda scores, tokens: scores.argmax(-1),
        True,
    ),
    "logprob_of_products": OfScores(
        lambda scores, tokens, **options: xorlane.token_logprobs(
            scores, tokens, temperature=1 / _LOGIT_SCALE, **options
        )[0],
        lambda scores, tokens: scores[..., 0] * _LOGIT_SCALE - (scores * _LOGIT_SCALE).logsumexp(-1),
    ),
    "maxsim": OfScores(
        lambda scores, tokens, **options: _group_maxima(scores, **options),
        lambda scores, tokens, group: scores.unflatten(-1, (-1, group)).amax(-1),
    ),
}
JOBS = {name: each.job() for name, each in OF_SCORES.items()}
JOBS["nearest"] = OF_SCORES["nearest"].job(
    lambda queries, keys, tokens, **options: xorlane.nearest(queries, keys, **options)[1]
)
