"""The gradients of tokens' log-probabilities and of cross-entropy."""

from typing import Any

import torch
from torch import Tensor

import xorlane

from ._rules import Factor, by_factor, rule, scattered, times_factor, wide, zero_unused_rows


class Logits:
    """Holds what the gradient formulas need of each row: its capped logits, and their softmax."""

    def __init__(
        self, logits: Tensor, axis: int, softcap: float, lengths: Tensor | None, temperature: Factor = None
    ) -> None:
        cols, self.axis, self.temperature = logits.shape[axis], axis, temperature
        # Unlike arange, this works for a DTensor.
        counted = logits.new_ones(cols, dtype=torch.int64).cumsum(0)
        self.col = (counted - 1).view(-1, *[1] * (logits.ndim - 1 - axis % logits.ndim))
        self.length = self.col.new_full((), cols) if lengths is None else lengths.clamp(0, cols)
        self.is_visible = self.col < self.length
        x = wide(logits).where(self.is_visible, 0)
        self.capped = softcap * (x / softcap).tanh() if softcap else x
        self.slope = 1 - (self.capped / softcap) ** 2 if softcap else 1
        self.logs = xorlane.log_softmax(
            self.capped, axis, lengths=lengths, temperature=temperature, masked_rows="zero"
        )
        self.p = self.logs.exp()

    def sum(self, x: Tensor) -> Tensor:
        return x.sum(self.axis, keepdim=True)

    def gradient(
        self, tokens: Tensor, of_logprobs: Tensor, of_total: Tensor, of_entropy: Tensor | None
    ) -> Tensor:
        """Returns the gradient of the logits after the cap and the temperature, from those of the results."""
        tokens = tokens.where(tokens < self.length, -1).expand_as(of_logprobs)
        of_logprobs = of_logprobs.to(self.p.dtype).where(tokens >= 0, 0)
        pull = of_total - self.sum(of_logprobs)
        if of_entropy is not None:
            logs = self.logs.where(self.p > 0, 0)
            pull = pull - of_entropy * (logs - self.sum(self.p * logs))
        return scattered(of_logprobs, tokens, self.p.shape, self.axis) + self.p * pull

    def gradient_of_logits(self, tokens: Tensor, *grads: Any) -> Tensor:
        """Returns the gradient of the input logits, before the cap and the temperature."""
        whole = times_factor(self.gradient(tokens, *grads), None, self.temperature) * self.slope
        return zero_unused_rows(whole, *grads, axis=self.axis)


_ROWS = ("axis", "softcap", "lengths")


@rule("logits", xorlane.token_logprobs, also=(*_ROWS, "temperature"))
def of_token_logprobs(
    *grads: Any, logits: Tensor, tokens: Tensor, batch_invariant: bool, **options: Any
) -> Tensor:
    if tokens.shape[options["axis"]] == 1 and not torch.is_grad_enabled():
        return xorlane.token_logprobs_backward(
            logits, tokens, *grads[:3], batch_invariant=batch_invariant, **options
        )
    return Logits(logits, **options).gradient_of_logits(tokens, *grads[:3])


@rule("temperature", xorlane.token_logprobs, also=_ROWS)
def _of_their_temperature(
    *grads: Any, logits: Tensor, tokens: Tensor, temperature: Tensor, **options: Any
) -> Tensor:
    row = Logits(logits, temperature=temperature, **options)
    whole = by_factor(row.gradient(tokens, *grads[:3]), row.capped, temperature)
    return zero_unused_rows(whole, *grads[:3], axis=row.axis)


def _shares(row: Logits, targets: Tensor, label_smoothing: float) -> Tensor:
    """Returns the coefficient of each class's log-probability in the loss, before the class's weight."""
    even = label_smoothing / row.length.to(row.p.dtype)
    return ((row.col == targets).to(row.p.dtype) * (1 - label_smoothing) + even).where(row.is_visible, 0)


_TARGETS = ("ignore_index", "label_smoothing")
_KEEPS_LOGITS = (
    "xorlane's cross_entropy reads the logits again in its backward pass, and so does PyTorch's under "
    "xorlane.torch.install(). Change the logits out of place, or give the loss logits.clone()."
)


@rule(
    "logits",
    xorlane.cross_entropy,
    also=(*_ROWS, *_TARGETS, "z_loss", "weight", "batch_invariant"),
    advice=_KEEPS_LOGITS,
)
def _of_cross_entropy(grad: Tensor, *, logits: Tensor, targets: Tensor, **options: Any) -> Tensor:
    if not torch.is_grad_enabled():
        return xorlane.cross_entropy_grad(logits, targets, scale=grad, **options).gradient
    is_ignored = targets == options["ignore_index"]
    row = Logits(logits.where(~is_ignored, 0), *(options[name] for name in _ROWS))
    shares = _shares(row, targets, options["label_smoothing"])
    shares = shares if options["weight"] is None else shares * options["weight"]
    pull = row.sum(shares)
    if options["z_loss"]:
        visible = row.capped.where(row.is_visible, -torch.inf)
        pull = pull + 2 * options["z_loss"] * xorlane.logsumexp(visible, row.axis, keepdims=True)
    grad = grad.where(~is_ignored, 0)
    return zero_unused_rows((row.p * pull - shares) * row.slope * grad, grad)


@rule("weight", xorlane.cross_entropy, also=_ROWS)
def _of_class_weights(
    grad: Tensor,
    *,
    logits: Tensor,
    targets: Tensor,
    ignore_index: int,
    label_smoothing: float,
    **options: Any,
) -> Tensor:
    row = Logits(logits, **options)
    shares = _shares(row, targets, label_smoothing).where(targets != ignore_index, 0)
    return zero_unused_rows(-grad * shares * row.logs.where(shares > 0, 0), grad)
