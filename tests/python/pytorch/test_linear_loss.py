"""linear_cross_entropy in f16, in checkpoints, and with bad arguments."""

import math
from functools import partial

import pytest
import torch
import xorlane
from calls import needs_pytorch
from torch.nn import functional
from torch.utils import checkpoint
from xorlane.torch import linear_cross_entropy


def inputs_of(noise, hidden, weight, dtype=torch.float32):
    """And a target of 0 for each row."""
    floats = [noise(1).new_tensor(each, dtype=dtype).requires_grad_() for each in (hidden, weight)]
    return *floats, floats[0].new_zeros(len(hidden), dtype=torch.int64)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize(("logit", "scale"), [(-18, 2**16), (-40, 2**50), (9, 2**17), (-5, 2**-30)])
def test_f16_gradients_are_right_at_any_loss_scale(noise, reduction, logit, scale):
    hidden, weight, targets = inputs_of(noise, [[1]], [[0], [logit]])
    with torch.autocast(hidden.device.type, torch.float16):
        loss = linear_cross_entropy(hidden, weight, targets, reduction=reduction)
    (loss * scale).sum().backward()
    want = scale / (1 + math.exp(-logit))
    got = [*weight.grad.flatten().tolist(), hidden.grad.item()]
    assert got == pytest.approx([-want, want, want * logit], rel=1e-3, abs=0)


@pytest.mark.parametrize("classes", [[1, 1], [1e5, 3], [-2, 3]])
def test_f16_gradients_with_every_option(noise, classes):
    hidden, weight, targets = inputs_of(noise, [[1], [-2], [4]], [[300], [298]])
    options = {"label_smoothing": 0.1, "reduction": "sum"}
    classes = hidden.new_tensor(classes)
    with torch.autocast(hidden.device.type, torch.float16):
        loss = linear_cross_entropy(hidden, weight, targets, class_weight=classes, z_loss=0.5, **options)
    logits = hidden @ weight.T
    want = (
        functional.cross_entropy(logits, targets, classes, **options) + logits.logsumexp(1).square().sum() / 2
    )
    torch.testing.assert_close(
        *(torch.autograd.grad(x * 1024, weight) for x in (loss, want)), rtol=2e-3, atol=0
    )


def test_f16_products_do_not_overflow_before_the_mean(noise):
    hidden, weight, targets = inputs_of(noise, [[40000]] * 4, [[0], [0]], torch.float16)
    linear_cross_entropy(hidden, weight, targets).backward()
    assert weight.grad.tolist() == [[-20000], [20000]]
    hidden, weight, targets = inputs_of(noise, [[2**-14]] * 4, [[-60000], [60000]], torch.float16)
    linear_cross_entropy(hidden, weight, targets).backward()
    assert hidden.grad.flatten().tolist() == pytest.approx([29980] * 4, rel=1e-3)


@pytest.mark.parametrize("reduction", ["sum", "none"])
def test_nan_in_a_row_that_does_not_count(noise, reduction):
    hidden, weight, targets = inputs_of(noise, [[1], [math.nan]], [[0], [1]])
    targets[1] = -100 if reduction == "sum" else 0
    linear_cross_entropy(hidden, weight, targets, reduction=reduction).flatten()[0].backward()
    assert weight.grad.flatten().tolist() == pytest.approx([-0.731059, 0.731059]) and hidden.grad[1] == 0


@needs_pytorch("2.5")
@pytest.mark.parametrize(
    "policy", [[torch.ops.aten.mm.default], lambda *given, **options: checkpoint.CheckpointPolicy.MUST_SAVE]
)
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_in_a_selective_checkpoint(noise, policy, reduction):
    hidden, weight, targets = inputs_of(noise, [[1]], [[0], [1]])
    contexts = partial(checkpoint.create_selective_checkpoint_contexts, policy)
    loss = partial(linear_cross_entropy, reduction=reduction)
    checkpoint.checkpoint(loss, hidden, weight, targets, use_reentrant=False, context_fn=contexts).backward()
    assert weight.grad.flatten().tolist() == pytest.approx([-0.731059, 0.731059])


@pytest.mark.parametrize("name", ["bias", "class_weight"])
@pytest.mark.parametrize("shape", [(2, 3), (2, 1), (1, 3), (1,), ()])
def test_a_vector_of_another_shape_is_refused(name, shape):
    with pytest.raises(xorlane.ArgumentError, match=rf"`{name}` has shape .*, but must have \[3\]"):
        linear_cross_entropy(
            torch.ones(2, 4), torch.ones(3, 4), torch.zeros(2).long(), **{name: torch.ones(shape)}
        )
