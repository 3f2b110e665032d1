"""Tokens' log-probabilities and cross-entropy. docs/losses.md has their rules."""

from collections.abc import Mapping
from typing import Any

from ._function import operation, takes_products
from ._options import Differentiating, Loss, LossGradient, ScoringTokens
from ._results import LossAndGradient, TokenLogprobs
from ._shaping import outs_by_keyword
from ._types import A, Array, DType, Unpack, name_of
from ._variants import Result, dtype_of, launch, scaling


def real_result(logits: Array) -> Result:
    """A result for each row or token. It is f32, or f64 for f64 logits, since 16 bits are too coarse for a
    loss.
    """
    dtype: DType = dtype_of(logits)
    return Result(dtype if name_of(dtype) == "float64" else "float32", None)


def launch_on_logits(name: str, logits: Array, options: Mapping[str, Any], **own: Any) -> Any:
    tempered = scaling(temperature=options.get("temperature"))
    return launch(
        name, input=logits, **own, lengths=options["lengths"], softcap=options["softcap"], **tempered
    )


@takes_products
@operation
def token_logprobs(
    logits: A,
    tokens: Array,
    axis: int = -1,
    *,
    entropy: bool = False,
    rank: bool = False,
    **options: Unpack[ScoringTokens],
) -> TokenLogprobs[A]:
    """The log-probabilities of `tokens` along `axis`, and each row's logsumexp, from one read.

    Each row has one token, or any number of them along the axis. With `entropy`, the call also gives each
    row's entropy. With `rank`, it counts for each token the logits that are at least the token's own.
    Otherwise those results are None.

    >>> xorlane.token_logprobs(np.float32([[5, -np.inf]]), np.int64([0]), rank=True)[::3]
    (array([0.], dtype=float32), array([1]))
    """
    real = real_result(logits)
    return launch_on_logits(
        "tokenLogprobs",
        logits,
        options,
        tokens=tokens,
        output=real,
        logSumExp=real,
        entropy=real.only_if(entropy),
        ranks=Result("int64", "index_dtype").only_if(rank),
    )


@operation
def token_logprobs_backward(
    logits: A,
    tokens: Array,
    grad_logprobs: Array | None = None,
    grad_logsumexp: Array | None = None,
    grad_entropy: Array | None = None,
    axis: int = -1,
    **options: Unpack[Differentiating],
) -> A:
    """The gradient of `token_logprobs`'s logits along `axis`, where `tokens` has one token for each row.

    `grad_logprobs`, `grad_logsumexp` and `grad_entropy` are the gradients of that function's results. `out`
    may be the logits.

    >>> xorlane.token_logprobs_backward(np.float32([[0, 0]]), np.int64([1]), np.float32([1]))
    array([[-0.5,  0.5]], dtype=float32)
    """
    return launch_on_logits(
        "tokenLogprobsBackward",
        logits,
        options,
        tokens=tokens,
        output=Result(dtype_of(logits)),
        gradient=grad_logprobs,
        logSumExpGradient=grad_logsumexp,
        entropyGradient=grad_entropy,
    )


def _cross_entropy(logits: Array, targets: Array, options: Loss, **own: Any) -> Any:
    return launch_on_logits(
        "crossEntropy",
        logits,
        options,
        targets=targets,
        losses=real_result(logits),
        **own,
        weights=options["weight"],
        ignoreIndex=options["ignore_index"],
        labelSmoothing=options["label_smoothing"],
        zLoss=options["z_loss"],
    )


@takes_products
@operation
def cross_entropy(logits: A, targets: Array, axis: int = -1, **options: Unpack[Loss]) -> A:
    """Each row's cross-entropy along `axis`, against its class in `targets`.

    A target that is out of range, and is not `ignore_index`, gives NaN.

    >>> xorlane.cross_entropy(np.float32([[0, 0], [1, 2]]), np.int64([1, -100])).round(3)
    array([0.693, 0.   ], dtype=float32)
    """
    return _cross_entropy(logits, targets, options)


@outs_by_keyword(out=1)
@operation
def cross_entropy_grad(
    logits: A, targets: Array, axis: int = -1, **options: Unpack[LossGradient]
) -> LossAndGradient[A]:
    """Each row's cross-entropy and the logits' gradient, from one read and one write.

    `targets` has each row's class along `axis`. A single array as `out` takes the gradient, and may be the
    logits.

    >>> xorlane.cross_entropy_grad(np.float32([[0, 0]]), np.int64([1]), scale=2).gradient
    array([[ 1., -1.]], dtype=float32)
    """
    return _cross_entropy(
        logits,
        targets,
        options,
        output=Result(dtype_of(logits)),
        **{"scale" if dtype_of(options["scale"]) is None else "scales": options["scale"]},
    )
