"""As references.py, for the losses, the norms and combining."""

import ml_dtypes
import numpy as np
from references import Want, factor_of, finite, is_visible, logs_of, logsumexp, total


class Logits:
    """Capped, tempered and cut to their lengths."""

    def __init__(self, logits, softcap, **options):
        capped = softcap * np.tanh(logits / softcap) if softcap else logits
        self.slope = 1 - (capped / softcap) ** 2 if softcap else 1
        self.is_visible = np.broadcast_to(is_visible(logits, **options), logits.shape)
        self.logs, self.z, _ = logs_of(capped, **options)
        self.p, self.col = np.exp(self.logs), np.arange(logits.shape[1])
        self.logsumexp = logsumexp(self.z)[0].value
        self.entropy = -total(np.where(self.p == 0, 0, self.p * self.logs)) + 0 * np.log(total(self.p))
        # How far a tanh's error can move a log, in units of the relative tolerance.
        greatest = softcap if softcap <= 64 else finite(capped).max(1, keepdims=True, initial=0)
        self.rounding = greatest * factor_of(**options) / 25

    def at(self, x, tokens, outside):
        padded = np.concatenate([np.broadcast_to(x, self.z.shape), np.full((len(self.z), 1), outside)], 1)
        return np.take_along_axis(padded, np.where((tokens >= 0) & (tokens < len(self.col)), tokens, -1), 1)


def token_logprobs(logits, tokens, entropy, rank, **options):
    row = Logits(logits, **options)
    whole = np.where(abs(row.logsumexp) > 1e40, row.logsumexp * np.inf, row.logsumexp)
    wants = [Want(row.at(row.logs, tokens, np.nan), 0.5 + row.rounding), Want(whole, 0.5 + row.rounding)]
    bounds = row.at(np.where(row.is_visible, logits, -np.inf), tokens, np.nan)
    counts = [total((logits >= bound[:, None]) & row.is_visible)[:, 0] for bound in bounds.T] if rank else []
    return (
        wants
        + [Want(row.entropy, 0.5 + 4 * row.rounding)] * entropy
        + [Want(np.transpose(counts), is_exact=True)] * rank
    )


def token_logprobs_backward(logits, tokens, grad_logprobs, grad_logsumexp, grad_entropy, **options):
    row, factor = Logits(logits, **options), factor_of(**options)
    direct = np.where((row.col == tokens) & row.is_visible, 0 if grad_logprobs is None else grad_logprobs, 0)
    pulls = [-total(direct), 0 if grad_logsumexp is None else grad_logsumexp]
    if grad_entropy is not None:
        pulls += [-grad_entropy * np.where(row.p == 0, 0, row.logs), -grad_entropy * row.entropy]
    pulled = np.where(sum(pulls) == 0, 0, row.p * sum(pulls))
    gradient = (pulled + direct) * factor * np.nan_to_num(row.slope)
    size = sum(map(abs, pulls)) + (0 if grad_entropy is None else abs(grad_entropy))
    magnitude = (row.p * size * (1 + finite(row.logs) / 50 + 2 * row.rounding) + abs(direct)) * factor
    is_empty = (row.z == -np.inf).all(1, keepdims=True)
    is_used = sum(each != 0 for each in (total(direct), grad_logsumexp, grad_entropy) if each is not None) > 0
    return [Want(np.where(row.is_visible & ~is_empty & is_used, gradient, 0), np.nan_to_num(magnitude))]


def cross_entropy_grad(logits, targets, weight, ignore_index, label_smoothing, z_loss, scale=1, **options):
    row, weight = Logits(logits, **options), 1.0 if weight is None else weight
    length, is_ignored = total(row.is_visible), targets == ignore_index
    unless_valid = np.where((targets >= 0) & (targets < length), 0, np.nan)
    own = (1 - label_smoothing) * row.at(weight, targets, np.nan)
    even = np.where(row.is_visible, weight * (label_smoothing / np.maximum(length, 1)), 0)
    losses = -own * row.at(row.logs, targets, np.nan) + unless_valid
    size = abs(own) * (0.5 + row.rounding)
    pull = own + total(even)
    if label_smoothing:
        losses = losses - total(np.where(even != 0, even * row.logs, 0)) + 0 * total(row.p)
        size = size + total(even * (finite(row.logs) + row.rounding))
    if z_loss:
        losses, pull = losses + z_loss * row.logsumexp**2, pull + 2 * z_loss * row.logsumexp
        size = size + z_loss * finite(row.logsumexp) * (1 + 2 * row.rounding)
    direct = own * (row.col == targets) + even
    gradient = (row.p * pull - direct) * row.slope * scale + unless_valid
    reach = own + total(even) + 2 * z_loss * (1 + finite(row.logsumexp))
    magnitude = (row.p * reach * (1 + finite(row.logs) / 50 + row.rounding) + direct) * abs(scale)
    return [
        Want(np.where(is_ignored, 0, losses), np.nan_to_num(size)),
        Want(np.where(is_ignored | ~row.is_visible, 0, gradient), np.nan_to_num(magnitude)),
    ]


def mean(x):
    return total(x) / x.shape[1]


def centred(x):
    shifted = x - x[:, :1] if x.size else x
    return shifted - mean(shifted)


def offset(weight, weight_offset=0, **_):
    return 1 if weight is None else weight + weight_offset


def rms_norm(x, eps, **options):
    """The weight's offset may cancel it."""
    normed = x / np.sqrt(mean(x * x) + eps)
    return [Want(normed * offset(**options), abs(normed) * options.get("weight_offset", 0) / 100)]


def add_rms_norm(x, residual, got, **options):
    """The norm is that of the total as it was stored."""
    return [*rms_norm(got[-1], **options), Want(x + residual)]


def rms_norm_fp8(x, residual, group, scale, power_of_two, got, dtypes, **options):
    (normed, *rest) = (
        rms_norm(x, **options) if residual is None else add_rms_norm(x, residual, got, **options)
    )
    greatest, size = float(ml_dtypes.finfo(dtypes[0]).max), group or max(x.shape[1], 1)
    padded = np.pad(abs(normed.value), ((0, 0), (0, got[1].shape[1] * size - x.shape[1])))
    scales = np.maximum(padded.reshape(len(x), -1, size).max(2) / greatest, 2.0**-126)
    if power_of_two:  # One that is within a rounding of a power may go either way.
        low, high = (2 ** np.ceil(np.log2(scales * nudge)) for nudge in (1 - 1e-5, 1 + 1e-5))
        scales = np.where(got[1] == low, low, high)
    divisors = np.repeat(got[1], size, 1)[:, : x.shape[1]]
    wanted = scales if scale is None else np.asarray(scale, float)
    return [Want(np.clip(normed.value / divisors, -greatest, greatest)), Want(wanted), *rest]


def layer_norm(x, weight, bias, eps, **_):
    (scaled,) = rms_norm(centred(x), eps, weight=weight)
    return [Want(scaled.value + (0 if bias is None else bias), abs(scaled.value) + abs(offset(weight)))]


def norm_backward(is_centred):
    def reference(grad, x, eps, dweight, dbias=False, grad_total=None, **options):
        x, weighted = centred(x) if is_centred else x, grad * offset(**options)
        factor = 1 / np.sqrt(mean(x * x) + eps)
        normed, added = x * factor, 0 if grad_total is None else grad_total
        dx = factor * (weighted - normed * mean(weighted * normed) - is_centred * mean(weighted)) + added
        reach = abs(normed) + is_centred
        size = factor * (abs(weighted) + reach * mean(abs(weighted) * reach)) + abs(added)
        over_rows = [(grad * normed, abs(grad) * reach)] * dweight + [(grad, abs(grad))] * dbias
        return [Want(dx, size), *(Want(*(each.sum(0, keepdims=True) for each in pair)) for pair in over_rows)]

    return reference


def weighted_sum(x, weights, is_skipped=False, **_):
    terms = np.where(is_skipped, 0, x * weights)
    return [Want(total(terms), total(finite(terms)))]


REFERENCES = {
    "token_logprobs": token_logprobs,
    "token_logprobs_backward": token_logprobs_backward,
    "cross_entropy": lambda **given: cross_entropy_grad(**given)[:1],
    "cross_entropy_grad": cross_entropy_grad,
    "rms_norm": rms_norm,
    "add_rms_norm": add_rms_norm,
    "rms_norm_fp8": rms_norm_fp8,
    "layer_norm": layer_norm,
    "rms_norm_backward": norm_backward(False),
    "layer_norm_backward": norm_backward(True),
    "weighted_sum": weighted_sum,
}
