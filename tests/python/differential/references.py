"""What each function gives, in float64.

Each takes the rows as a matrix, and the other arrays broadcast to it. It returns one `Want` for each result.
"""

from dataclasses import dataclass

import numpy as np
from distributions import capped, distribution, filtered_logs, is_greedy, is_usable, penalised
from support import log_softmax


@dataclass
class Want:
    """A float may be off by the contract's relative error, of its value plus `magnitude`."""

    value: np.ndarray
    magnitude: np.ndarray | float = 0.0
    is_exact: bool = False


def total(x):
    return x.sum(1, keepdims=True)


def finite(x):
    return np.where(np.isfinite(x), abs(x), 0)


def factor_of(scale=None, temperature=None, **_):
    """A temperature of 0 is taken as one far below any gap between two logits."""
    if temperature is not None:
        return 1 / np.where(temperature == 0, 1e-60, temperature)
    return np.float64(1 if scale is None else scale)


def is_visible(x, lengths=None, edge=None, **_):
    cols = np.arange(x.shape[1])
    return (cols < (np.inf if lengths is None else lengths)) & (cols <= (np.inf if edge is None else edge))


def is_kept(x, mask=None, **options):
    return is_visible(x, **options) & (
        True if mask is None else mask if mask.dtype == bool else mask != -np.inf
    )


def logs_of(x, mask=None, masked_rows="nan", **options):
    """The log-probabilities, the logits, and how far rounding those can move them."""
    visible, factor = is_visible(x, **options), factor_of(**options)
    is_added = mask is not None and mask.dtype != bool
    z = x * factor + mask if is_added else np.where(True if mask is None else mask, x * factor, -np.inf)
    z = np.where(visible, z, -np.inf)
    logs = log_softmax(z) if z.size else z
    if masked_rows == "zero":
        logs = np.where((z == -np.inf).all(1, keepdims=True), -np.inf, logs)
    logs = np.where(visible & (logs > -1e40) | np.isnan(logs) & visible, logs, -np.inf)
    return logs, z, finite(z).max(1, keepdims=True, initial=0) / 50 if is_added else 0


def softmax(x, **options):
    logs, _, rounding = logs_of(x, **options)
    return [Want(np.exp(logs), np.exp(logs) * (rounding + finite(logs) / 50))]


def log_softmax_(x, **options):
    logs, _, rounding = logs_of(x, **options)
    return [Want(logs, 0.5 + rounding)]


def softmax_backward(y, grad, **options):
    kept, factor = is_kept(y, **options), factor_of(**options)
    terms = np.where(kept, y * grad, 0)
    magnitude = factor * abs(y) * (abs(grad) + total(abs(terms)))
    return [Want(np.where(kept, factor * (y * (grad - total(terms))), 0), magnitude)]


def log_softmax_backward(y, grad, **options):
    kept, factor = is_kept(y, **options), factor_of(**options)
    terms = np.where(kept, grad, 0)
    magnitude = factor * (abs(grad) + np.exp(y) * total(abs(terms)))
    return [Want(np.where(kept, factor * (grad - np.exp(y) * total(terms)), 0), magnitude)]


def summing(term, divides=False):
    def reference(x, **_):
        if x.dtype.kind != "f":
            return [Want(total(term(x.astype(np.uint64))), is_exact=True)]
        count = x.shape[1] if divides else 1
        return [Want(total(term(x)) / count, total(abs(term(x))) / count)]

    return reference


def prod(x, **_):
    if x.dtype.kind != "f":
        return [Want(x.astype(np.uint64).prod(1, keepdims=True), is_exact=True)]
    product = x.prod(1, keepdims=True)
    return [Want(product, abs(product) * x.shape[1] / 200)]


def var(x, correction, **_):
    centred = x - x[:, :1] if x.size else x
    squares = total((centred - total(centred) / x.shape[1]) ** 2)
    return [Want(squares / max(x.shape[1] - correction, 0) if x.shape[1] else squares * np.nan)]


def logsumexp(x, **_):
    top = x.max(1, keepdims=True, initial=-np.inf)
    return [Want(np.where(np.isfinite(top), top + np.log(total(np.exp(x - top))), top), 0.5)]


def scanning(function):
    """`function` scans from the left, and gives a Want."""

    def reference(x, reverse, **_):
        order = np.s_[:, :: -1 if reverse else 1]
        want = function(x[order])
        return [Want(want.value[order], np.broadcast_to(want.magnitude, x.shape)[order], want.is_exact)]

    return reference


def cumsum(x):
    if x.dtype.kind != "f":
        return Want(x.astype(np.uint64).cumsum(1), is_exact=True)
    return Want(x.astype(np.longdouble).cumsum(1).astype(np.float64), finite(x).cumsum(1))


def cumprod(x):
    if x.dtype.kind != "f":
        return Want(x.astype(np.uint64).cumprod(1), is_exact=True)
    return Want(x.cumprod(1), abs(x.cumprod(1)) * x.shape[1] / 200)


def extreme(name):
    def reference(x, **_):
        limit = (
            {"initial": -np.inf if name == "max" else np.inf} if not x.shape[1] and "arg" not in name else {}
        )
        return [Want(getattr(x, name)(1, keepdims=True, **limit), is_exact=True)]

    return reference


def order_of(x, k, largest=True, **options):
    """The columns of the best, with -1 past a row's end."""
    visible = np.broadcast_to(is_visible(x, **options), x.shape)
    is_nan = x != x
    keys = np.where(is_nan, 0, x)
    best_first = (-keys if x.dtype.kind == "f" else ~keys, ~is_nan) if largest else (keys, is_nan)
    order = np.lexsort((*best_first, ~visible))
    order = np.where(np.take_along_axis(visible, order, 1), order, -1)
    return np.pad(order, ((0, 0), (0, k)), constant_values=-1)[:, :k]


def taken(x, order, padding):
    padded = np.concatenate([x, np.full((len(x), 1), padding, x.dtype)], 1)
    return np.take_along_axis(padded, order, 1)


def in_some_order(order, indices, got, sorted):
    """Unsorted results may come in any order, so this puts the expected indices in the results' order."""
    if sorted:
        return order, indices
    places = np.take_along_axis(indices.argsort(1), got.argsort(1).argsort(1), 1)
    return np.take_along_axis(order, places, 1), np.take_along_axis(indices, places, 1)


def topk(x, k, payload, largest, dtype_of_x, got, sorted, **options):
    order = order_of(x, k, largest, **options)
    if x.dtype.kind == "f":
        padding = -np.inf if largest else np.inf
    else:
        limits = np.iinfo(np.uint8 if dtype_of_x == np.bool_ else dtype_of_x)
        padding = limits.min if largest else limits.max
    indices = order if payload is None else taken(payload, order, -1)
    order, indices = in_some_order(order, indices, got[1], sorted or payload is not None)
    return [Want(taken(x, order, padding), is_exact=True), Want(indices, is_exact=True)]


def topk_indices(x, k, payload, largest, got, sorted, starts, lengths, **options):
    first = np.zeros((len(x), 1), int) if starts is None else starts.clip(0, x.shape[1])
    window = (first + np.arange(x.shape[1])) % max(x.shape[1], 1)
    left, before = x.shape[1] - first, 0 if starts is None else -starts.astype(np.int64).clip(max=0)
    order = order_of(
        np.take_along_axis(x, window, 1),
        k,
        largest,
        lengths=left if lengths is None else (lengths.clip(0) - before).clip(max=left),
    )
    if payload is not None:
        indices = taken(payload, np.where(order < 0, -1, order + first), -1)
    else:
        indices = np.where(order < 0, -1, paged(order.astype(np.int64) + before, **options))
    return [Want(in_some_order(order, indices, got[0], sorted)[1], is_exact=True)]


def paged(indices, offsets, page_table, page_size, table_rows, **_):
    indices = indices if offsets is None else indices + offsets
    if page_table is None:
        return indices
    table, rows, pages = (
        np.atleast_2d(page_table),
        0 if table_rows is None else table_rows,
        indices // page_size,
    )
    is_there = (rows >= 0) & (rows < len(table)) & (pages >= 0) & (pages < table.shape[1])
    frames = np.where(is_there, table[np.where(is_there, rows, 0), np.where(is_there, pages, 0)], -1)
    return np.where(frames < 0, -1, frames * page_size + indices % page_size)


def sort(x, descending, dtype_of_x, got, **_):
    return topk(x, x.shape[1], None, descending, dtype_of_x, got * 2, sorted=True)


def topk_logprobs(logits, k, **options):
    order = order_of(logits, k, **options)
    logs, z, _ = logs_of(logits, **options)
    (whole,) = logsumexp(z)
    whole.value = np.where(abs(whole.value) > 1e40, whole.value * np.inf, whole.value)
    return [Want(taken(logs, order, -np.inf), 0.5), Want(order, is_exact=True), whole]


def of_kept_groups(choices, chosen, groups, top_groups, group_score_of):
    """Where groups' scores differ only by rounding, this keeps the groups of the `chosen` experts."""
    if top_groups is None:
        return np.ones(choices.shape, bool)
    size = choices.shape[1] // groups
    totals = np.sort(choices.reshape(len(choices), groups, size))[..., -group_score_of:].sum(-1)
    is_used = (chosen[..., None] // size == np.arange(groups)).any(1)
    ranks = np.argsort(-totals - is_used * 4e-6 * (group_score_of + abs(totals)), kind="stable").argsort()
    return (ranks < top_groups).repeat(size, 1)


def route_experts(
    logits, k, scoring, renormalize, bias, scale, got, groups, top_groups, group_score_of, padding, **_
):
    softplus = np.logaddexp(logits, 0)
    scores = {
        "softmax": np.exp(log_softmax(logits)),
        "sigmoid": np.exp(logits - softplus),
        "sqrt_softplus": np.sqrt(softplus),
    }[scoring]
    chosen, choices = got[1].astype(np.int64), scores if bias is None else scores + bias
    is_kept = of_kept_groups(choices, chosen, groups, top_groups, group_score_of)
    order = order_of(np.where(is_kept, logits if bias is None else choices, -np.inf), k)
    if bias is not None:  # Biased scores within a rounding of each other may come in either order.
        ours, best = (taken(np.where(is_kept, choices, -np.inf), each, 0) for each in (chosen, order))
        are_distinct = (np.diff(np.sort(chosen)) != 0).all(1, keepdims=True)
        order = np.where((abs(ours - best) < 2e-6 * (1 + abs(best))) & are_distinct, chosen, order)
    weights = taken(scores, order, 0)
    weights = scale * (weights / total(weights) if renormalize else weights)
    is_padding = padding is not None and padding
    return [Want(np.where(is_padding, 0, weights)), Want(np.where(is_padding, -1, order), is_exact=True)]


def group_by_expert(experts, count, block, **_):
    flat, length = experts.ravel(), experts.size + count * (block - 1)
    slots, block_experts, end = np.full(length, flat.size), np.full(-(-length // block), -1), 0
    for expert in np.unique(flat[(flat >= 0) & (flat < count)]):
        (own,) = np.nonzero(flat == expert)
        start, end = end, end + -(-len(own) // block) * block
        slots[start : start + len(own)], block_experts[start // block : end // block] = own, expert
    return [Want(each, is_exact=True) for each in (slots, block_experts, np.array([end]))]


def reduce(x, dtype_of_x, **_):
    """Of `draws.TEXTS`."""
    greatest = np.where(x > 0, np.arange(x.shape[1]) % 7, 0).max(1, keepdims=True, initial=0)
    return [Want(greatest.astype(bool) if dtype_of_x == np.bool_ else greatest, is_exact=True)]


def possible(tokens, **given):
    """The tokens, or -2 for any that no rounding of the filters would keep."""
    return np.where(taken(distribution(**given, nudge=1e-5), tokens, 0) > 0, tokens, -2)


def checked_sample(got, **given):
    return [
        Want(possible(got[0], **given), is_exact=True),
        Want(is_usable(penalised(**given)), is_exact=True),
    ]


def softcap_error(logits, softcap, temperature=1, **_):
    """The tanh moves each logit z by up to 4e-7 |z|, and a log-probability by twice that. This is that error
    as a Want's magnitude.
    """
    largest = finite(capped(logits, softcap)).max(1, keepdims=True) if softcap else 0
    return 2 * 4e-7 / 2e-5 * largest / np.where(temperature == 0, np.inf, temperature)


def raw_scores(tokens, top_n, logits, lengths, softcap, **_):
    x = np.where(is_visible(logits, lengths), capped(logits, softcap), -np.inf)
    logs, own = log_softmax(x), taken(x, tokens, 0)
    has_softmax = np.isfinite(x.max(1, keepdims=True))
    order = order_of(x, top_n)
    order = np.where(has_softmax & (taken(x, order, -np.inf) > -np.inf), order, -1)
    ranks = np.where(has_softmax, total((x >= own) & is_visible(logits, lengths)), 0)
    best = np.where(has_softmax, taken(logs, order, -np.inf), np.nan)
    return np.where(has_softmax, taken(logs, tokens, 0), np.nan), ranks, best, order


def filtered_scores(tokens, top_n, got, **given):
    """Of the tokens within a rounding of a filter's edge, the result may have kept any."""
    x, (fewer, more) = penalised(**given), (filtered_logs(**given, nudge=each) for each in (-1e-5, 1e-5))
    reaches = (x >= taken(x, tokens, 0)) | (np.arange(x.shape[1]) == tokens)
    ranks = got[2].clip(*(total(reaches & (each > -np.inf)) for each in (fewer, more)))
    order = order_of(np.where(more > -np.inf, np.where(is_usable(x), x, 0), -np.inf), top_n)
    is_listed = (taken(fewer, order, -np.inf) > -np.inf) | (
        (taken(more, order, -np.inf) > -np.inf) & (got[4] >= 0)
    )
    order = np.where(is_listed, order, -1)
    own, room = taken(more, tokens, 0), fewer.max(1, keepdims=True) - more.max(1, keepdims=True)
    logs = more + (got[1] - own).clip(0, room)
    return taken(logs, tokens, 0), ranks, taken(logs, order, -np.inf), order


def sample_with_logprobs(got, filtered, **given):
    tokens, valid = checked_sample(got, **given)
    logprobs, ranks, best, order = (filtered_scores if filtered else raw_scores)(got[0], got=got, **given)
    error = 0.5 + softcap_error(**given | ({} if filtered else {"temperature": 1}))
    return [
        tokens,
        Want(logprobs, error),
        Want(ranks, is_exact=True),
        Want(best, error),
        Want(order, is_exact=True),
        valid,
    ]


def sampling_probs(got, **given):
    """A token within a rounding of a filter's edge may be kept or not."""
    fewer, more = (distribution(**given, nudge=nudge) for nudge in (-1e-5, 1e-5))
    kept = more * ((fewer > 0) | (got[0] > 0))
    probs = kept / total(kept)
    return [Want(probs, probs * (finite(np.log(probs)) / 50 + softcap_error(**given)))]


def checked_verify_drafts(got, draft_tokens, draft_probs, draft_logits, draft_counts, steps, **given):
    if draft_logits is not None:
        draft_probs = np.exp(log_softmax(np.where(is_visible(draft_logits, **given), draft_logits, -np.inf)))
    step = np.arange(len(got[0]))[:, None] % steps
    passes = (
        (got[0] == draft_tokens)
        & (step < (steps if draft_counts is None else draft_counts))
        & (step < steps - 1)
    )
    passes &= is_usable(penalised(**given))
    if draft_probs is not None:
        proposed = taken(draft_probs, draft_tokens, 0)
        passes &= ((proposed > 0) & (proposed <= 1 + 2**-7)) | is_greedy(**given)
    accepted = np.repeat(passes.reshape(-1, steps).argmin(1), steps)[:, None]
    tokens = np.where(step <= accepted, possible(got[0], **given), -1)
    valid = is_usable(penalised(**given))[(np.arange(len(step))[:, None] - step + accepted)[:, 0]]
    return [Want(each, is_exact=True) for each in (tokens, accepted, valid)]


REFERENCES = {
    "softmax": softmax,
    "log_softmax": log_softmax_,
    "softmax_backward": softmax_backward,
    "log_softmax_backward": log_softmax_backward,
    "sum": summing(lambda x: x),
    "sum_of_squares": summing(lambda x: x * x),
    "mean": summing(lambda x: x, divides=True),
    "prod": prod,
    "var": var,
    "logsumexp": logsumexp,
    **{name: extreme(name) for name in ("max", "min", "argmax", "argmin")},
    "cumsum": scanning(cumsum),
    "cumprod": scanning(cumprod),
    "cummax": scanning(lambda x: Want(np.maximum.accumulate(x, 1), is_exact=True)),
    "cummin": scanning(lambda x: Want(np.minimum.accumulate(x, 1), is_exact=True)),
    "logcumsumexp": scanning(
        lambda x: Want(np.logaddexp.accumulate(x.astype(np.longdouble), 1).astype(np.float64), 0.5)
    ),
    "topk": topk,
    "topk_indices": topk_indices,
    "sort": sort,
    "argsort": lambda **given: sort(**given)[1:],
    "topk_logprobs": topk_logprobs,
    "route_experts": route_experts,
    "reduce": reduce,
    "sample": lambda **given: checked_sample(**given)[:1],
    "checked_sample": checked_sample,
    "sampling_probs": sampling_probs,
    "sample_with_logprobs": sample_with_logprobs,
    "verify_drafts": lambda **given: checked_verify_drafts(**given)[:2],
    "checked_verify_drafts": checked_verify_drafts,
    "group_by_expert": group_by_expert,
}
