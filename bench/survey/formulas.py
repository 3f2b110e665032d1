"""Each function in plain PyTorch, as a user would write it. An option that a call lacks costs nothing.

A formula takes the function's arguments by name. Its arrays are views that broadcast to the first one, and
have the call's axes last. It returns the function's results in the same order and form.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..jobs.job import widened
from ..jobs.selection import grouped_by_expert
from .calls import Call
from .data import Tensors, aligned, by_request

# PyTorch's softmax down an outer axis has one block walk a whole column, and can take seconds. It is faster
# to transpose a column that is longer than this.
_LONGEST_COLUMN = 4096


def _typed(x: Tensor, dtype: str | None, otherwise: torch.dtype | None = None) -> Tensor:
    return x.to(getattr(torch, dtype) if dtype else otherwise or x.dtype)


def _columns(x: Tensor) -> Tensor:
    return torch.arange(x.shape[-1], device=x.device)


def _by_row(setting: Tensor, x: Tensor) -> Tensor:
    return setting.expand(*x.shape[:-1], -1)


def _is_given(setting: Any, off: float | None = None) -> bool:
    return isinstance(setting, Tensor) or setting not in (None, off)


def _scaled(x: Tensor, scale: Any = None, temperature: Any = None, **_: Any) -> Tensor:
    return x * scale if _is_given(scale, 1) else x / temperature if _is_given(temperature, 1) else x


def _cut(x: Tensor, fill: float, lengths: Tensor | None = None, **_: Any) -> Tensor:
    return x if lengths is None else x.masked_fill(_columns(x) >= lengths, fill)


def _masked(x: Tensor, fill: float, mask: Tensor | None, causal: bool, axis: int, **options: Any) -> Tensor:
    if mask is not None and mask.dtype != torch.bool:
        x = x + mask if fill else x.masked_fill(mask == -math.inf, 0)
    elif mask is not None:
        x = x.where(mask, fill)
    if causal:
        edges = torch.arange(x.shape[-1] - x.shape[axis - 1], x.shape[-1], device=x.device)
        x = x.masked_fill(_columns(x) > edges.view(-1, *[1] * (x.ndim - axis)), fill)
    return _cut(x, fill, **options)


def _along(kernel: Callable[..., Tensor], axis: int, *arrays: Tensor) -> Tensor:
    """Calls one of PyTorch's softmax kernels along whichever axis is faster for it."""
    axis = axis if arrays[0].shape[-1] <= _LONGEST_COLUMN else -1
    return kernel(*(x.movedim(-1, axis) for x in arrays), axis).movedim(axis, -1)


def _softmax(kernel: Any, x: Tensor, dtype: str | None, **options: Any) -> Tensor:
    logits = _masked(_scaled(x, **options), -math.inf, **options)
    return _typed(
        _along(partial(kernel, dtype=dtype and getattr(torch, dtype)), options["axis"], logits),
        dtype,
        x.dtype,
    )


def _softmax_backward(kernel: Any, y: Tensor, grad: Tensor, dtype: str | None, **options: Any) -> Tensor:
    grad = _masked(grad.to(y.dtype), 0, **options)
    gradient = _along(lambda *given: kernel(*given, y.dtype), options["axis"], grad, y)
    return _typed(_masked(_scaled(gradient, **options), 0, **options), dtype, y.dtype)


def _reduction(reduce: Callable[..., Tensor], flattens: bool = False) -> Callable[..., Tensor]:
    """`flattens` is for the reductions of PyTorch that take only one dim."""

    def formula(x: Tensor, axes: int, dtype: str | None, correction: float | None = None, **_: Any) -> Tensor:
        x = x.view(torch.uint8) if x.dtype == torch.bool else x
        options = {} if correction is None else {"correction": correction}
        result = reduce(x.flatten(-axes), -1) if flattens else reduce(x, tuple(range(-axes, 0)), **options)
        return _typed(result, dtype) if result.is_floating_point() else result

    return formula


def _scan(scan: Callable[..., Any], x: Tensor, reverse: bool, dtype: str | None, **_: Any) -> Tensor:
    x = x.view(torch.uint8) if x.dtype == torch.bool else x
    found = scan(x.flip(-1) if reverse else x, -1)
    result: Tensor = found if isinstance(found, Tensor) else found.values
    result = result.flip(-1) if reverse else result
    return _typed(result, dtype) if result.is_floating_point() else result


def _topk(
    x: Tensor, k: int, largest: bool, sorted: bool, payload: Tensor | None, starts: Any = None, **options: Any
) -> tuple[Tensor, Tensor]:
    x = x.view(torch.uint8) if x.dtype == torch.bool else x
    ends = (
        (-math.inf, math.inf)
        if x.is_floating_point()
        else (torch.iinfo(x.dtype).min, torch.iinfo(x.dtype).max)
    )
    padding, lengths = ends[not largest], options["lengths"]
    if starts is not None:
        x, lengths = (
            x.masked_fill(_columns(x) < starts, padding),
            None if lengths is None else lengths + starts,
        )
    values, indices = _cut(x, padding, lengths).topk(k, -1, largest, sorted)
    if payload is not None:
        return values, payload.expand(x.shape).gather(-1, indices)
    return values, _typed(indices if starts is None else indices - starts, options["index_dtype"])


def _topk_indices(offsets: Any, page_table: Any, page_size: int, table_rows: Any, **options: Any) -> Tensor:
    indices = _topk(**options)[1]
    indices = indices if offsets is None else indices + offsets
    if page_table is None:
        return indices
    pages = (indices // page_size).clamp(0, page_table.shape[-1] - 1)
    return (
        page_table[pages] if table_rows is None else page_table[table_rows, pages]
    ) * page_size + indices % page_size


def _sort(x: Tensor, descending: bool, index_dtype: str | None, **_: Any) -> tuple[Tensor, Tensor]:
    values, indices = (x.view(torch.uint8) if x.dtype == torch.bool else x).sort(
        descending=descending, stable=True
    )
    return values, _typed(indices, index_dtype)


def _topk_logprobs(logits: Tensor, k: int, dtype: str | None, **options: Any) -> tuple[Tensor, ...]:
    scaled = _cut(_scaled(widened(logits), **options), -math.inf, **options)
    (values, indices), total = scaled.topk(k), scaled.logsumexp(-1, keepdim=True)
    return _typed(values - total, dtype, logits.dtype), indices, _typed(total, dtype, logits.dtype)


def _route_experts(
    logits: Tensor, k: int, scoring: str, renormalize: bool, bias: Any, top_groups: int | None, **options: Any
) -> tuple[Tensor, Tensor]:
    x = widened(logits)
    scores = (
        x.softmax(-1)
        if scoring == "softmax"
        else x.sigmoid()
        if scoring == "sigmoid"
        else functional.softplus(x).sqrt()
    )
    choices = scores if bias is None else scores + bias
    if top_groups is not None:
        by_group = choices.unflatten(-1, (options["groups"], -1))
        totals = by_group.topk(options["group_score_of"]).values.sum(-1)
        is_kept = torch.zeros_like(totals, dtype=torch.bool).scatter_(
            -1, totals.topk(top_groups).indices, True
        )
        choices = by_group.where(is_kept[..., None], -math.inf).flatten(-2)
    weights, experts = choices.topk(k)
    weights = weights if bias is None else scores.gather(-1, experts)
    weights = weights / weights.sum(-1, keepdim=True) if renormalize else weights
    if (padding := options["padding"]) is not None:
        weights, experts = weights.masked_fill(padding, 0), experts.masked_fill(padding, -1)
    return _typed(_scaled(weights, options["scale"]), options["dtype"], logits.dtype), experts


def _bits(words: Tensor, count: int) -> Tensor:
    shifts = torch.arange(32, dtype=torch.int32, device=words.device)
    return (words[..., None] >> shifts & 1).flatten(-2)[..., :count].bool()


def _biased(x: Tensor, bias_tokens: Any, bias_values: Any, **_: Any) -> Tensor:
    if bias_tokens is None:
        return x
    return x.scatter_add(-1, _by_row(bias_tokens.long(), x), _by_row(bias_values.float(), x))


def _penalised(
    x: Tensor,
    counts: Any,
    seen: Any,
    repetition_penalty: Any,
    frequency_penalty: Any,
    presence_penalty: Any,
    **_: Any,
) -> Tensor:
    if _is_given(repetition_penalty, 1):
        is_repeated = (False if counts is None else counts > 0) | (
            False if seen is None else _bits(seen, x.shape[-1])
        )
        x = torch.where(is_repeated, torch.where(x > 0, x / repetition_penalty, x * repetition_penalty), x)
    x = x - counts * frequency_penalty if _is_given(frequency_penalty, 0) else x
    return x - (counts > 0) * presence_penalty if _is_given(presence_penalty, 0) else x


def _weights(
    logits: Tensor, allowed: Any, top_k: Any, top_p: Any, min_p: Any, joint: bool, **options: Any
) -> Tensor:
    """Each token's probability before the filters, or 0 where one removes it. Sorts only if a filter must."""
    x = _penalised(_biased(_capped(logits, **options).float(), **options), **options)
    x = _cut(_scaled(x, **options), -math.inf, **options)
    weights = (x if allowed is None else x.where(_bits(allowed, x.shape[-1]), -math.inf)).softmax(-1)

    def by_min_p(given: Tensor) -> Tensor:
        return given * (given >= min_p * given.amax(-1, keepdim=True)) if _is_given(min_p, 0) else given

    if not (_is_given(top_k, 0) or _is_given(top_p, 1)):
        return by_min_p(weights)
    weights = weights if options["min_p_last"] else by_min_p(weights)
    if isinstance(top_k, Tensor) or not 0 < top_k < x.shape[-1]:
        best, order = weights.sort(descending=True)
        best = best * (_columns(x) < top_k) if isinstance(top_k, Tensor) else best
    else:
        best, order = weights.topk(top_k)
    if _is_given(top_p, 1):
        totals = best.cumsum(-1)
        best = best * (totals - best < top_p * (1 if joint else totals[..., -1:]))
    return torch.zeros_like(weights).scatter_(-1, order, by_min_p(best) if options["min_p_last"] else best)


def _race(weights: Tensor) -> Tensor:
    """Draws a token: the largest weight over an exponential variate wins."""
    return (weights / torch.empty_like(weights).exponential_()).argmax(-1)


def _checked_sample(**options: Any) -> tuple[Tensor, Tensor]:
    weights = _weights(**options)
    return _race(weights), weights.sum(-1) > 0


def _sampling_probs(dtype: str | None = None, **options: Any) -> Tensor:
    weights = _weights(**options)
    is_filtered = any(
        _is_given(options[name], off) for name, off in (("top_k", 0), ("top_p", 1), ("min_p", 0))
    )
    return _typed(weights / weights.sum(-1, keepdim=True) if is_filtered else weights, dtype)


def _sample_with_logprobs(top_n: int, filtered: bool, **options: Any) -> tuple[Tensor, ...]:
    weights = _weights(**options)
    tokens, totals = _race(weights), weights.sum(-1, keepdim=True)
    logs = (
        (weights / totals).log()
        if filtered
        else _cut(_capped(**options), -math.inf, **options).log_softmax(-1)
    )
    own, best = logs.gather(-1, tokens[..., None]), logs.topk(min(top_n, logs.shape[-1]))
    missing = (0, top_n - best.values.shape[-1])
    best_logs, best_tokens = (
        functional.pad(best.values, missing, value=-math.inf),
        functional.pad(best.indices, missing, value=-1),
    )
    return tokens, own, (logs >= own).sum(-1), best_logs, best_tokens, totals > 0


def _checked_verify_drafts(
    draft_tokens: Tensor, draft_probs: Any, draft_logits: Any, draft_counts: Any, **options: Any
) -> tuple[Tensor, ...]:
    drafts, counts = draft_tokens.long(), options["counts"]
    if counts is not None and options["counts_drafts"]:
        drafted = counts.new_zeros(options["logits"].shape)
        drafted[..., 1:, :].scatter_(-1, drafts, 1)
        options["counts"] = counts + drafted.cumsum(-2)
    if draft_logits is not None:
        draft_probs = _cut(widened(draft_logits), -math.inf, **options).softmax(-1)
    probs = _sampling_probs(**options)
    is_valid = probs[..., 0].isfinite()
    if draft_probs is None:
        tokens = _race(probs)
        passes = tokens[..., :-1] == drafts[..., 0]
    else:
        ratios = probs[..., :-1, :].gather(-1, drafts) / draft_probs.gather(-1, drafts)
        passes = torch.rand_like(ratios[..., 0]) < ratios[..., 0]
        probs[..., :-1, :].sub_(draft_probs).clamp_(min=0)
        tokens = _race(probs)
        tokens[..., :-1] = drafts[..., 0].where(passes, tokens[..., :-1])
    passes = passes if draft_counts is None else passes & (_columns(passes) < draft_counts[..., 0])
    accepted = passes.cumprod(-1).sum(-1, keepdim=True)
    return tokens.masked_fill(_columns(tokens) > accepted, -1), accepted, is_valid.gather(-1, accepted)


def _capped(logits: Tensor, softcap: float, **_: Any) -> Tensor:
    return softcap * (widened(logits) / softcap).tanh() if softcap else widened(logits)


def _token_logprobs(
    logits: Tensor, tokens: Tensor, entropy: bool, rank: bool, **options: Any
) -> tuple[Any, ...]:
    scaled = _cut(
        _scaled(_capped(logits, **options), temperature=options["temperature"]), -math.inf, **options
    )
    total, chosen = scaled.logsumexp(-1, keepdim=True), scaled.gather(-1, _by_row(tokens.long(), logits))
    entropies = -torch.xlogy(probs := (scaled - total).exp(), probs).sum(-1) if entropy else None
    ranks = torch.stack([(scaled >= each).sum(-1) for each in chosen.split(1, -1)], -1) if rank else None
    return chosen - total, total, entropies, ranks


def _to_logits(
    gradient: Tensor, capped: Tensor, logits: Tensor, softcap: float, dtype: Any, **_: Any
) -> Tensor:
    return _typed(gradient * (1 - (capped / softcap) ** 2) if softcap else gradient, dtype, logits.dtype)


def _token_logprobs_backward(
    logits: Tensor, tokens: Tensor, grad_logprobs: Any, grad_logsumexp: Any, grad_entropy: Any, **options: Any
) -> Tensor:
    capped = _capped(logits, **options)
    probs = _cut(_scaled(capped, **options), -math.inf, **options).softmax(-1)
    gradient = probs * (
        (0 if grad_logsumexp is None else grad_logsumexp) - (0 if grad_logprobs is None else grad_logprobs)
    )
    if grad_entropy is not None:
        terms = -torch.xlogy(probs, probs)
        gradient = gradient + grad_entropy * (terms - probs * terms.sum(-1, keepdim=True))
    if grad_logprobs is not None:
        gradient.scatter_add_(
            -1, _by_row(tokens.long(), logits), _by_row(grad_logprobs.to(probs.dtype), logits)
        )
    return _to_logits(_scaled(_cut(gradient, 0, **options), **options), capped, logits, **options)


def _cross_entropy(
    has_gradient: bool,
    logits: Tensor,
    targets: Tensor,
    weight: Any,
    label_smoothing: float,
    z_loss: float,
    **options: Any,
) -> Any:
    capped, targets, lengths = _capped(logits, **options), _by_row(targets.long(), logits), options["lengths"]
    cut = _cut(capped, -math.inf, lengths)
    logs = cut.log_softmax(-1)
    weight = torch.ones_like(logs[(slice(1),) * (logs.ndim - 1)]) if weight is None else weight.to(logs.dtype)
    own = (1 - label_smoothing) * weight.expand(logits.shape).gather(-1, targets)
    losses, pull = -own * logs.gather(-1, targets), own
    if label_smoothing:
        even = weight * label_smoothing / (logits.shape[-1] if lengths is None else lengths)
        even = even if lengths is None else even * (_columns(logs) < lengths)
        losses, pull = losses - (even * _cut(logs, 0, lengths)).sum(-1, True), pull + even.sum(-1, True)
    if z_loss:
        total = cut.gather(-1, targets) - logs.gather(-1, targets)
        losses, pull = losses + z_loss * total**2, pull + 2 * z_loss * total
    if not has_gradient:
        return losses
    gradient = logs.exp_().mul_(pull).scatter_add_(-1, targets, -own)
    gradient = gradient.sub_(even) if label_smoothing else gradient
    return losses, _to_logits(_scaled(gradient, **options), capped, logits, **options)


def _vector(weight: Tensor | None, like: Tensor, weight_offset: float = 0, **_: Any) -> Any:
    if weight is None:
        return None
    return (weight.flatten() + weight_offset if weight_offset else weight.flatten()).to(like.dtype)


def _rms_norm(x: Tensor, weight: Tensor | None, eps: float, dtype: str | None, **options: Any) -> Tensor:
    return _typed(functional.rms_norm(x, x.shape[-1:], _vector(weight, x, **options), eps), dtype)


def _add_rms_norm(x: Tensor, residual: Tensor, dtype: str | None, **options: Any) -> tuple[Tensor, Tensor]:
    total = (x + residual).to(residual.dtype)
    return _typed(_rms_norm(total, dtype=None, **options), dtype, x.dtype), total


def _rms_norm_fp8(
    x: Tensor, residual: Any, group: int, scale: Any, power_of_two: bool, dtype: str | None, **options: Any
) -> tuple[Any, ...]:
    total = None if residual is None else (x + residual).to(residual.dtype)
    normed = _rms_norm(widened(x if total is None else total), dtype=None, **options)
    narrow, cols = getattr(torch, dtype or "float8_e4m3fn"), x.shape[-1]
    if scale is not None:
        return (normed / scale).to(narrow), None, total
    size = min(group or cols, cols)
    groups = (functional.pad(normed, (0, -cols % size)) if cols % size else normed).unflatten(-1, (-1, size))
    scales = groups.abs().amax(-1, keepdim=True) / torch.finfo(narrow).max
    scales = 2 ** scales.log2().ceil() if power_of_two else scales
    return (groups / scales).flatten(-2)[..., :cols].to(narrow), scales, total


def _layer_norm(x: Tensor, weight: Any, bias: Any, eps: float, dtype: str | None, **_: Any) -> Tensor:
    return _typed(functional.layer_norm(x, x.shape[-1:], _vector(weight, x), _vector(bias, x), eps), dtype)


def _norm_backward(
    is_centred: bool,
    grad: Tensor,
    x: Tensor,
    weight: Any,
    eps: float,
    dweight: bool,
    dbias: bool = False,
    **options: Any,
) -> tuple[Any, ...]:
    def centred(y: Tensor) -> Tensor:
        return y - y.mean(-1, keepdim=True) if is_centred else y

    def over_rows(y: Tensor) -> Tensor:
        return y.sum(tuple(range(y.ndim - 1))) if y.ndim > 1 else y

    spread, grad = centred(widened(x)), widened(grad)
    factor = (spread.square().mean(-1, keepdim=True) + eps).rsqrt()
    normed, weighted = spread * factor, grad if weight is None else grad * _vector(weight, grad, **options)
    dx = factor * (centred(weighted) - normed * (normed * weighted).mean(-1, keepdim=True))
    dx = dx if options.get("grad_total") is None else dx + options["grad_total"]
    sums = over_rows(normed * grad) if dweight else None, over_rows(grad) if dbias else None
    return _typed(dx, options["dtype"], x.dtype), *sums


def _weighted_sum(x: Tensor, weights: Tensor, index: Any, dtype: str | None, **_: Any) -> Tensor:
    terms = x if index is None else x[index[..., 0, :]].mT
    return _typed((terms * weights).sum(-1), dtype, x.dtype)


_FORMULAS: dict[str, Callable[..., Any]] = {
    "softmax": partial(_softmax, torch.softmax),
    "log_softmax": partial(_softmax, torch.log_softmax),
    "softmax_backward": partial(_softmax_backward, torch.ops.aten._softmax_backward_data),
    "log_softmax_backward": partial(_softmax_backward, torch.ops.aten._log_softmax_backward_data),
    **{name: _reduction(getattr(torch, name)) for name in ("sum", "mean", "var", "logsumexp")},
    **{name: _reduction(getattr(torch, name), flattens=True) for name in ("prod", "argmax", "argmin")},
    "max": _reduction(torch.amax),
    "min": _reduction(torch.amin),
    "sum_of_squares": _reduction(lambda x, dims: x.square().sum(dims)),
    "reduce": _reduction(lambda x, dims: x.abs().amax(dims)),
    **{
        name: partial(_scan, getattr(torch, name))
        for name in ("cumsum", "cumprod", "cummax", "cummin", "logcumsumexp")
    },
    "topk": _topk,
    "topk_indices": _topk_indices,
    "sort": _sort,
    "argsort": lambda **options: _sort(**options)[1],
    "topk_logprobs": _topk_logprobs,
    "route_experts": _route_experts,
    "sample": lambda **options: _race(_weights(**options)),
    "checked_sample": _checked_sample,
    "sampling_probs": _sampling_probs,
    "sample_with_logprobs": _sample_with_logprobs,
    "verify_drafts": lambda **options: _checked_verify_drafts(**options)[:2],
    "checked_verify_drafts": _checked_verify_drafts,
    "group_by_expert": lambda experts, count, block, **_: grouped_by_expert(experts, count, block),
    "token_logprobs": _token_logprobs,
    "token_logprobs_backward": _token_logprobs_backward,
    "cross_entropy": partial(_cross_entropy, False),
    "cross_entropy_grad": partial(_cross_entropy, True),
    "rms_norm": _rms_norm,
    "add_rms_norm": _add_rms_norm,
    "rms_norm_fp8": _rms_norm_fp8,
    "layer_norm": _layer_norm,
    "rms_norm_backward": partial(_norm_backward, False),
    "layer_norm_backward": partial(_norm_backward, True),
    "weighted_sum": _weighted_sum,
}


def with_axes_last(call: Call, x: Tensor) -> Tensor:
    return x.movedim(call.axes, tuple(range(-len(call.axes), 0)))


def formula_for(call: Call) -> Callable[[Tensors], Any] | None:
    """A function of the call's tensors, or None for a function that has no formula yet."""
    if (formula := _FORMULAS.get(call.name)) is None:
        return None
    options = {each.name: call.argument(each.name) for each in call.function.parameters}
    options |= {"axis": call.axes[0], "axes": len(call.axes)}
    options["counts_drafts"] = "slots" in call.options or "segments" in call.options
    looked_up = ("page_table", "x") if "index" in call.options else ("page_table",)

    def run(tensors: Tensors) -> Any:
        views = {
            name: x if name in looked_up else with_axes_last(call, aligned(call, name, x))
            for name, x in by_request(call, tensors).items()
        }
        return formula(**options | views)

    return run
