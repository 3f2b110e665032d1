"""The gradients of tokens' log-probabilities and of cross-entropy."""

import math
from typing import Any

import xorlane

from .rules import Array, Library, by_factor, rule, times_factor


class Logits:
    """Holds what the gradient formulas need of each row: its capped logits, and their softmax."""

    def __init__(
        self,
        xp: Library,
        logits: Array,
        axis: int,
        softcap: float,
        lengths: Array | None,
        temperature: Any = None,
    ) -> None:
        cols, self.xp, self.axis, self.temperature = logits.shape[axis], xp, axis, temperature
        self.col = xp.columns(logits, axis)
        self.length = xp.full(self.col, (), cols) if lengths is None else xp.clip(lengths, 0, cols)
        self.is_visible = self.col < self.length
        x = xp.where(self.is_visible, xp.wide(logits), 0)
        self.capped = softcap * xp.tanh(x / softcap) if softcap else x
        self.slope = 1 - (self.capped / softcap) ** 2 if softcap else 1
        self.logs = xorlane.log_softmax(
            self.capped, axis, lengths=lengths, temperature=temperature, masked_rows="zero"
        )
        self.p = xp.exp(self.logs)

    def sum(self, x: Array) -> Array:
        return x.sum(self.axis, keepdims=True)

    def gradient(self, tokens: Array, of_logprobs: Array, of_total: Array, of_entropy: Array | None) -> Array:
        """Returns the gradient of the logits after the cap and the temperature, from those of the results."""
        xp = self.xp
        tokens = xp.broadcast_to(xp.where(tokens < self.length, tokens, -1), of_logprobs.shape)
        of_logprobs = xp.where(tokens >= 0, xp.astype(of_logprobs, self.p.dtype), 0)
        pull = of_total - self.sum(of_logprobs)
        if of_entropy is not None:
            logs = xp.where(self.p > 0, self.logs, 0)
            pull = pull - of_entropy * (logs - self.sum(self.p * logs))
        return xp.scattered(of_logprobs, tokens, self.p.shape, self.axis) + self.p * pull

    def gradient_of_logits(self, tokens: Array, *grads: Any) -> Array:
        """Returns the gradient of the input logits, before the cap and the temperature."""
        whole = times_factor(self.gradient(tokens, *grads), None, self.temperature) * self.slope
        return self.xp.cleared(whole, *grads)

    def shares(self, targets: Array, label_smoothing: float) -> Array:
        """Returns the coefficient of each class's log-probability in a cross-entropy, before the class's
        weight.
        """
        xp, real = self.xp, self.p.dtype
        even = label_smoothing / xp.astype(self.length, real)
        return xp.where(
            self.is_visible, xp.astype(self.col == targets, real) * (1 - label_smoothing) + even, 0
        )


_ROWS = ("axis", "softcap", "lengths")


@rule("logits", xorlane.token_logprobs, also=(*_ROWS, "temperature"), has_kernel=True)
def _of_token_logprobs(
    xp: Library,
    *grads: Any,
    logits: Array,
    tokens: Array,
    batch_invariant: bool,
    used: list[bool],
    **options: Any,
) -> Array:
    if tokens.shape[options["axis"]] == 1 and xp.uses_kernels:
        of_entropy = grads[2] if used[2] else None  # The kernel is quicker without.
        return xorlane.token_logprobs_backward(
            logits, tokens, grads[0], grads[1], of_entropy, batch_invariant=batch_invariant, **options
        )
    return Logits(xp, logits, **options).gradient_of_logits(tokens, *grads[:3])


@rule("temperature", xorlane.token_logprobs, also=_ROWS)
def _of_their_temperature(
    xp: Library, *grads: Any, logits: Array, tokens: Array, temperature: Array, **options: Any
) -> Array:
    row = Logits(xp, logits, temperature=temperature, **options)
    return xp.cleared(by_factor(xp, row.gradient(tokens, *grads[:3]), row.capped, temperature), *grads[:3])


_KEEPS_LOGITS = (
    "xorlane's cross_entropy reads the logits again in its backward pass, and so does PyTorch's under "
    "xorlane.torch.install(). Change the logits out of place, or give the loss logits.clone()."
)


@rule(
    "logits",
    xorlane.cross_entropy,
    also=(*_ROWS, "ignore_index", "label_smoothing", "z_loss", "weight", "batch_invariant"),
    has_kernel=True,
    advice=_KEEPS_LOGITS,
)
def _of_cross_entropy(xp: Library, grad: Array, *, logits: Array, targets: Array, **options: Any) -> Array:
    if xp.uses_kernels:
        return xorlane.cross_entropy_grad(logits, targets, scale=grad, **options).gradient
    is_counted = targets != options["ignore_index"]
    row = Logits(xp, xp.where(is_counted, logits, 0), *(options[name] for name in _ROWS))
    shares = row.shares(targets, options["label_smoothing"])
    shares = shares if options["weight"] is None else shares * options["weight"]
    pull = row.sum(shares)
    if options["z_loss"]:
        visible = xp.where(row.is_visible, row.capped, -math.inf)
        pull = pull + 2 * options["z_loss"] * xorlane.logsumexp(visible, row.axis, keepdims=True)
    grad = xp.where(is_counted, grad, 0)
    return xp.cleared((row.p * pull - shares) * row.slope * grad, grad)


@rule("weight", xorlane.cross_entropy, also=_ROWS)
def _of_class_weights(
    xp: Library,
    grad: Array,
    *,
    logits: Array,
    targets: Array,
    ignore_index: int,
    label_smoothing: float,
    **options: Any,
) -> Array:
    row = Logits(xp, logits, **options)
    shares = xp.where(targets != ignore_index, row.shares(targets, label_smoothing), 0)
    return xp.cleared(-grad * shares * xp.where(shares > 0, row.logs, 0), grad)
