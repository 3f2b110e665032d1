"""Operations from today's models and training recipes, each written as its formula comes.

Import one, and call it on arrays of PyTorch, JAX or NumPy. None has a backward function, since xorlane
differentiates them. bench/jobs/gallery.py has each one in plain PyTorch, to which the tests compare it.
"""

import xorlane
from xorlane import row
from xorlane.row import ByColumn, ByRow, Seed, Table, Value

EPS = 1e-6


# Losses. `xorlane.torch.linear_loss` runs any of them after a linear layer, without holding all the logits.


@xorlane.row_operation
def soft_cross_entropy(logits: Value, labels: Value) -> Value:
    """Cross-entropy against a distribution, as mixup gives."""
    return row.cast(-row.sum(labels * row.log_softmax(logits)), "float32")


@xorlane.row_operation
def jsd(student: Value, teacher: Value, *, beta: float = 0.3) -> Value:
    """The generalised Jensen-Shannon divergence between two rows of logits, for distillation."""
    log_q, log_p = row.log_softmax(student), row.log_softmax(teacher)
    p, q = row.exp(log_p), row.exp(log_q)
    log_m = row.log(beta * p + (1 - beta) * q)
    return row.cast(row.sum(beta * p * (log_p - log_m) + (1 - beta) * q * (log_q - log_m)), "float32")


@xorlane.row_operation
def grpo(
    logits: Value,
    token: ByRow,
    old: ByRow,
    reference: ByRow,
    advantage: ByRow,
    *,
    temperature: float = 0.9,
    clip: float = 0.2,
    beta: float = 0.04,
) -> Value:
    """GRPO's loss for one token. `old` and `reference` are its log-probabilities under those two policies."""
    z = logits / temperature
    log_p = row.at(z, token) - row.logsumexp(z)
    ratio, gap = row.exp(log_p - old), reference - log_p
    gain = row.minimum(ratio * advantage, row.clamp(ratio, 1 - clip, 1 + clip) * advantage)
    return row.cast(beta * (row.exp(gap) - gap - 1) - gain, "float32")


# Relatives of softmax


@xorlane.row_operation
def sink_softmax(scores: Value, sink: ByRow) -> Value:
    """Attention's softmax with one more logit, the head's learnt sink, whose probability is dropped."""
    peak = row.maximum(row.max(scores), sink)
    weights = row.exp(scores - peak)
    return weights * (1 / (row.sum(weights) + row.exp(sink - peak)))


@xorlane.row_operation
def sparsemax(x: Value, *, steps: int = 8) -> Value:
    """The nearest distribution to x, which is max(x - threshold, 0). Newton's method finds the threshold."""
    threshold = row.max(x) - 1
    for _ in range(steps):
        threshold += (row.sum(row.maximum(x - threshold, 0)) - 1) / row.count(x > threshold)
    return row.maximum(x - threshold, 0)


# Norms


def standardised(x: Value) -> Value:
    return row.centred(x) * row.rsqrt(row.var(x) + EPS)


@xorlane.row_operation
def group_norm_silu(x: Value, weight: Value, bias: Value) -> Value:
    """For x of [batch, groups, channels, pixels], with `axis=(2, 3)` and weights of [groups, channels, 1]."""
    y = standardised(x) * weight + bias
    return y * row.sigmoid(y)


@xorlane.row_operation
def adaln(x: Value, scale: Value, shift: Value) -> Value:
    """A diffusion transformer's layer norm. For x of [batch, tokens, width], the others are [batch, 1,
    width].
    """
    return standardised(x) * (1 + scale) + shift


@xorlane.row_operation
def gated_rms_norm(x: Value, gate: Value, weight: ByColumn) -> Value:
    """An RMS norm times the SiLU of a gate, as after a head of linear attention."""
    return x * row.rsqrt(row.mean(x * x) + EPS) * weight * gate * row.sigmoid(gate)


@xorlane.row_operation
def qk_norm_rope(
    x: Value, weight: ByColumn, cos: Table, sin: Table, position: ByRow, *, half: int = 64
) -> Value:
    """An RMS norm of each head, and then RoPE. The tables are [positions, half], and `out` may be x."""
    y = x * row.rsqrt(row.mean(x * x) + EPS) * weight
    turned = row.where(row.col & half, row.partner(y, half), -row.partner(y, half))
    return y * row.gather(cos, position) + turned * row.gather(sin, position)


@xorlane.row_operation
def dropout_add_norm(
    x: Value, residual: Value, weight: ByColumn, bias: ByColumn, seed: Seed, *, rate: float = 0.1
) -> tuple[Value, Value]:
    """The layer norm of dropout(x) + residual, and that sum. The backward pass draws the mask again."""
    total = row.where(row.random(seed) < rate, 0, x / (1 - rate)) + residual
    return standardised(total) * weight + bias, total


# Quantisation


@xorlane.row_operation
def swiglu_fp8(gate: Value, up: Value) -> tuple[Value, object]:
    """SwiGLU in fp8, with a scale for each 128 columns."""
    y = gate * row.sigmoid(gate) * up
    scale = row.maximum(row.in_groups(row.max, abs(y), 128), 1e-10) / 448
    return row.cast(y / scale, "float8_e4m3fn"), row.by_group(row.cast(scale, "float32"))


@xorlane.row_operation
def mxfp8(x: Value) -> tuple[Value, object]:
    """MXFP8, with a power of two as the scale of each 32 columns. It is rounded up, so nothing saturates."""
    scale = row.e8m0_ceil(row.in_groups(row.max, abs(x), 32) / 448)
    return row.cast(x / scale, "float8_e4m3fn"), row.by_group(scale)


@xorlane.row_operation
def nvfp4(x: Value) -> tuple[Value, object]:
    """NVFP4: two e2m1 in each byte, with an fp8 scale for each 16 columns."""
    scale = row.cast(row.clamp(row.in_groups(row.max, abs(x), 16) / 6, 2**-6, 448), "float8_e4m3fn")
    return row.cast(x / scale, "float4_e2m1fn"), row.by_group(scale)
