"""The gradients of calls whose rows are products. They are computed a chunk of queries at a time.

The results of top-k and `nearest` depend only on the winners, so their gradients gather those keys. Any other
function computes a chunk's scores again, and differentiates its own call on that array.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .._frameworks.integrations import dispatch_to
from .._products.rows import PARAMETERS
from ._call import Call, as_tuple

# The float32 elements that a chunk's largest tensor may have, which is 512 MB.
_CHUNK_ELEMENTS = 1 << 27
_HAS_WIDE_PRODUCTS = hasattr(torch.ops.aten.bmm, "dtype")


def _product(a: Tensor, b: Tensor) -> Tensor:
    """Returns a @ b in float32. `b` has the operands' type, in which tensor cores multiply if they can."""
    if b.dtype == torch.float32 or not (b.is_cuda and _HAS_WIDE_PRODUCTS) or torch.is_grad_enabled():
        return a.float() @ b.float()
    factor: Any = 1
    if a.dtype != b.dtype == torch.float16 and a.numel():  # Small gradients would underflow in float16.
        factor = (14 - a.abs().amax().nan_to_num(0, 0).clamp(min=2**-100).log2().ceil()).exp2()
        a = a * factor
    batches = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    left, right = (
        x.to(b.dtype).expand(*batches, -1, -1).reshape(math.prod(batches), *x.shape[-2:]) for x in (a, b)
    )
    return torch.bmm(left, right, torch.float32).view(*batches, a.shape[-2], b.shape[-1]) / factor


def _product_summed_to(like: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Returns a @ b, summed over the batches that `like` lacks. The product itself does that sum.

    For 32 sequences that share a vocabulary, the gradients of the 32 batches are therefore never stored.
    """
    b = b.expand(*a.shape[:-2], -1, -1)
    own = (1,) * (a.ndim - like.ndim) + like.shape
    summed = [dim for dim in range(a.ndim - 2) if own[dim] == 1]
    inner = range(a.ndim - 1 - len(summed), a.ndim - 1)
    a = a.movedim(summed, list(inner)).flatten(inner.start)
    b = b.movedim(summed, [dim - 1 for dim in inner]).flatten(inner.start - 1, -2)
    return _product(a, b).reshape(like.shape)


def _harmless(vectors: Tensor, counts: Tensor) -> Tensor:
    """Zeroes the NaNs and infinities of the vectors that do not count, since those times 0 are NaN.

    Their other elements stay, because a gradient of 0 may still have a derivative.
    """
    return vectors.where(counts.unsqueeze(-1) | vectors.isfinite(), 0)


def _direction(x: Tensor) -> Tensor:
    """Returns x / |x|, or 0 for zeros. It first scales x, so that no square overflows or underflows."""
    if x.shape[-1] > 0:
        x = x / x.detach().abs().amax(-1, keepdim=True).clamp(min=torch.finfo(x.dtype).tiny)
    return x / x.square().sum(-1, keepdim=True).where(x.any(-1, True), torch.inf).sqrt()


class ProductGradients:
    """The backward pass of one call, for its arrays in the slots `wanted`. It holds none of the arrays."""

    def __init__(self, call: Call, wanted: Sequence[int]) -> None:
        assert call.variant.keys is not None
        self._function, self._shape, self._wanted = call.function, call.shape, wanted
        self._lead, self._keys = call.function.lead, call.variant.keys
        self._bias = call.function.slots.get("product_bias")  # Only `nearest` has no such parameter.
        self._metric = call["metric"] if self._bias is None else "inner_product"
        self._scale = 1.0 if self._bias is None else call["product_scale"]
        # The dim of the queries in each array that has one.
        self._dims = {slot: _query_dim(call, slot) for slot in call.variant.inputs}
        # In a chunk, the rows would have other indices, and so other random numbers.
        self._is_one_chunk = call.depends_on_row_index

    @staticmethod
    def needs_indices(call: Call) -> bool:
        """Whether the gradient gathers the winners. A payload hides them, so they are then selected again."""
        function = call.function
        return not function.is_users and (
            function.name == "nearest" or (function.name == "topk" and call["payload"] is None)
        )

    def _chunks(self, per_query: int) -> Iterator[slice]:
        *batches, count, _ = self._shape
        elements = math.prod(batches) * count * per_query
        # With dynamic shapes, a compiled graph then serves all the sizes that have this number of chunks.
        if self._is_one_chunk or elements <= _CHUNK_ELEMENTS:
            return iter([slice(None)])
        chunks = int(min((elements + _CHUNK_ELEMENTS - 1) // _CHUNK_ELEMENTS, count))
        return (slice(count * i // chunks, count * (i + 1) // chunks) for i in range(chunks))

    def __call__(
        self, values: Sequence[Any], grads: Sequence[Tensor | None], indices: Tensor | None
    ) -> dict[int, Tensor]:
        depth = values[self._keys].shape[-1]
        parts: dict[int, list[Tensor]] = {slot: [] for slot in self._wanted}
        for rows in self._chunks(self._shape[-1] if indices is None else indices.shape[-1] * depth):
            own = [_rows_of(x, self._dims.get(slot), rows) for slot, x in enumerate(values)]
            own_grads = [_rows_of(grad, len(self._shape) - 2, rows) for grad in grads]
            if indices is None:
                found = self._of_all_scores(own, own_grads)
            else:
                found = self._of_winners(own, own_grads[0], _rows_of(indices, len(self._shape) - 2, rows))
            for slot, made in parts.items():
                gradient = found[slot].sum_to_size(own[slot].shape)
                made.append(made.pop() + gradient if made and self._dims[slot] is None else gradient)
        return {
            slot: (made[0] if len(made) == 1 else torch.cat(made, self._dims[slot] or 0)).to(
                values[slot].dtype
            )
            for slot, made in parts.items()
        }

    def _of_all_scores(self, values: list[Any], grads: Sequence[Tensor | None]) -> Mapping[int, Tensor]:
        function = self._function.without_products
        assert function is not None
        assert self._bias is not None
        queries, keys, bias = values[self._lead], values[self._keys], values[self._bias]
        scores = _product(queries, keys.mT) * self._scale
        if bias is not None:
            scores = scores + bias.unsqueeze(-2).float()
        plain = values[: -len(PARAMETERS)]
        others = [slot for slot in self._wanted if slot < len(plain) and slot != self._lead]

        def results_of(*arrays: Tensor) -> list[Tensor]:
            given = dict(enumerate(plain)) | dict(zip([self._lead, *others], arrays, strict=True))
            options = {function.parameters[slot].name: x for slot, x in given.items()} | {"schedule": None}
            results = as_tuple(dispatch_to("torch", function, (), options))
            return [x for x, grad in zip(results, grads, strict=True) if grad is not None]

        pull = torch.func.vjp(results_of, scores, *(values[slot] for slot in others))[1]
        of_scores, *of_others = pull([grad for grad in grads if grad is not None])
        found = {slot: x.float() if x.itemsize < 4 else x for slot, x in zip(others, of_others, strict=True)}
        # A key beyond the lengths does not count, and nor does a query with an ignored target.
        counts = of_scores != 0
        if self._lead in self._wanted:
            counted = _harmless(keys, counts.any(-2).sum_to_size(keys.shape[:-1]) > 0)
            found[self._lead] = _product_summed_to(queries, of_scores, counted) * self._scale
        if self._keys in self._wanted:
            counted = _harmless(queries, counts.any(-1).sum_to_size(queries.shape[:-1]) > 0)
            found[self._keys] = _product_summed_to(keys, of_scores.mT, counted) * self._scale
        if self._bias in self._wanted:
            found[self._bias] = of_scores.sum(-2)
        return found

    def _of_winners(self, values: list[Any], grad: Tensor, indices: Tensor) -> Mapping[int, Tensor]:
        queries, keys = values[self._lead], values[self._keys]
        grad = grad.where(indices >= 0, 0)
        if keys.shape[-2] == 0:
            return {slot: torch.zeros_like(values[slot]) for slot in self._wanted}

        def positions_in(shape: Sequence[int]) -> Tensor:
            """The winners' positions in a flattened array of [..., N]."""
            firsts = torch.arange(math.prod(shape[:-1]), device=keys.device) * shape[-1]
            return firsts.view(*shape[:-1], 1, 1) + indices.clamp(min=0)

        def added_at(positions: Tensor, shares: Tensor, like: Tensor, count: int) -> Tensor:
            # Unlike index_add, index_put adds in a fixed order on a GPU.
            total = shares.new_zeros((count, *shares.shape[positions.ndim :]))
            return total.index_put((positions,), shares, accumulate=True).view(like.shape)

        positions = positions_in(keys.shape[:-1])
        won = _harmless(keys.flatten(0, -2)[positions].float(), grad != 0)
        asking = _harmless(queries.float().unsqueeze(-2), grad != 0)
        of_asking, of_won = torch.func.vjp(self._score, asking, won)[1](grad)
        found = {self._lead: of_asking.sum(-2)}
        if self._keys in self._wanted:
            found[self._keys] = added_at(positions, of_won, keys, math.prod(keys.shape[:-1]))
        if self._bias is not None and self._bias in self._wanted:
            bias = values[self._bias]
            found[self._bias] = added_at(positions_in(bias.shape), grad, bias, bias.numel())
        return found

    def _score(self, query: Tensor, key: Tensor) -> Tensor:
        if self._metric == "l2":
            return (query - key).square().sum(-1)
        if self._metric == "cosine":
            query, key = _direction(query), _direction(key)
        return (query * key).sum(-1) * self._scale


def _query_dim(call: Call, slot: int) -> int | None:
    dims = call.input_dims(slot)
    own = dims.index(call.rank - 2) if call.rank - 2 in dims else None
    return None if own is None or call.values[slot].shape[own] == 1 else own


def _rows_of(x: Any, dim: int | None, rows: slice) -> Any:
    return x if x is None or dim is None else x[(slice(None),) * dim + (rows,)]


def forward(ctx: Any, call: Call, results: Sequence[Tensor]) -> None:
    """Saves what `backward` needs."""
    arrays = list(call.variant.inputs)
    ctx.gradients = ProductGradients(call, [slot for slot in arrays if call.values[slot].requires_grad])
    ctx.arrays, ctx.values = arrays, [None if slot in arrays else x for slot, x in enumerate(call.values)]
    indices = results[1] if ProductGradients.needs_indices(call) else None
    ctx.save_for_backward(indices, *(call.values[slot] for slot in arrays))
    ctx.set_materialize_grads(False)


def backward(ctx: Any, grads: Sequence[Tensor | None]) -> dict[int, Tensor]:
    """Returns the gradients by slot."""
    if all(grad is None for grad in grads):
        return {}
    indices, *tensors = ctx.saved_tensors
    given = dict(zip(ctx.arrays, tensors, strict=True))
    with torch.autocast("cuda" if tensors[0].is_cuda else "cpu", enabled=False):
        found: dict[int, Tensor] = ctx.gradients(
            [given.get(slot, x) for slot, x in enumerate(ctx.values)], grads, indices
        )
    return found
