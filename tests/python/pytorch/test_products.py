"""Rows that are products under PyTorch: their gradients, and the transforms."""

import pytest
import torch
import xorlane
from xorlane import row
from xorlane.torch import _product_gradients


@xorlane.row_operation
def density(x, weight: row.ByColumn, width: row.ByRow):
    return row.sum(row.exp(-x * x / width) * weight)


def operands(noise, queries=(2, 5), keys=(2, 40), dtype=torch.float32):
    shapes = (*queries, 8), (*keys, 8), keys
    return [(noise(*shape) / 2).to(dtype).requires_grad_() for shape in shapes]


def assert_same_gradients(ours, theirs, inputs, **tolerances):
    weights = torch.randn_like(ours)
    torch.testing.assert_close(ours, theirs.float(), **tolerances)
    got, want = (torch.autograd.grad((x * weights).sum(), inputs) for x in (ours, theirs))
    torch.testing.assert_close(got, want, **tolerances)


def targets_for(x):
    return torch.arange(10, device=x.device).view(2, 5) * 4


CALLS = {
    "logsumexp": (lambda p, q: xorlane.logsumexp(p), lambda x: x.logsumexp(-1)),
    "max": (lambda p, q: xorlane.max(p, keepdims=True), lambda x: x.amax(-1, keepdim=True)),
    "topk": (lambda p, q: xorlane.topk(p, 3).values, lambda x: x.topk(3).values),
    "cross_entropy": (
        lambda p, q: xorlane.cross_entropy(p, targets_for(q), label_smoothing=0.1),
        lambda x: torch.nn.functional.cross_entropy(
            x.mT, targets_for(x), label_smoothing=0.1, reduction="none"
        ),
    ),
    "token_logprobs": (
        lambda p, q: xorlane.token_logprobs(p, targets_for(q)).logprobs,
        lambda x: x.log_softmax(-1).gather(-1, targets_for(x)[..., None])[..., 0],
    ),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(("keys", "chunk"), [((2, 40), 1 << 20), ((40,), 100)])
def test_gradients(noise, monkeypatch, name, keys, chunk):
    monkeypatch.setattr(_product_gradients, "_CHUNK_ELEMENTS", chunk)
    queries, keys, bias = inputs = operands(noise, keys=keys)
    ours, theirs = CALLS[name]
    scores = 2 * queries.double() @ keys.double().mT + bias.double().unsqueeze(-2)
    assert_same_gradients(
        ours(xorlane.products(queries, keys, scale=2, bias=bias), queries), theirs(scores), inputs
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_gradients_of_16_bits_are_rounded_once(noise, dtype):
    queries, keys, _ = operands(noise, dtype=dtype)
    scores = queries.double() @ keys.double().mT
    ours = xorlane.logsumexp(xorlane.products(queries, keys))
    eps = torch.finfo(dtype).eps
    assert_same_gradients(ours, scores.logsumexp(-1), [queries, keys], rtol=eps, atol=eps / 2)


def test_a_users_operation_and_its_other_arrays(noise, monkeypatch):
    monkeypatch.setattr(_product_gradients, "_CHUNK_ELEMENTS", 100)
    queries, keys, weight = operands(noise, (5,), (40,))
    width = (noise(5).abs() + 1).requires_grad_()
    theirs = (-((queries.double() @ keys.double().T) ** 2) / width[:, None]).exp() @ weight.double()
    ours = density(xorlane.products(queries, keys), weight, width)
    assert_same_gradients(ours, theirs, [queries, keys, weight, width])


@pytest.mark.parametrize("metric", ["l2", "inner_product", "cosine"])
def test_gradients_of_nearest_skip_the_missing_places(noise, metric):
    queries, keys, _ = operands(noise, keys=(3,))
    q, k = queries.double().unsqueeze(-2), keys.double()
    if metric == "l2":
        theirs = (q - k).square().sum(-1).sort().values
    else:
        theirs = ((q * k).sum(-1) if metric == "inner_product" else torch.cosine_similarity(q, k, -1)).sort(
            descending=True
        )[0]
    assert_same_gradients(
        xorlane.nearest(queries, keys, 4, metric=metric)[0][..., :3], theirs, [queries, keys]
    )


def test_nan_in_an_ignored_query_reaches_no_key(noise):
    queries, keys, _ = operands(noise, (2,), (40,))
    queries = queries.detach().index_fill(0, torch.tensor(1, device=keys.device), torch.nan)
    xorlane.cross_entropy(
        xorlane.products(queries, keys), torch.tensor([3, -100], device=keys.device)
    ).sum().backward()
    assert keys.grad.isfinite().all()
    assert keys.grad.any()


def loss(queries, keys):
    scores = xorlane.products(queries, keys, scale=2.0)
    return (xorlane.logsumexp(scores) + xorlane.nearest(queries, keys, 2).distances.sum(-1)).sum()


def test_compile_vmap_and_func_grad(noise):
    queries, keys, _ = operands(noise)
    want = torch.autograd.grad(eager := loss(queries, keys), [queries, keys])
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True)(queries, keys)
    torch.testing.assert_close(compiled, eager)
    torch.testing.assert_close(torch.autograd.grad(compiled, [queries, keys]), want)
    torch.testing.assert_close(torch.vmap(torch.func.grad(loss, (0, 1)))(queries, keys), want)
