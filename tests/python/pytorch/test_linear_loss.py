"""linear_loss, and linear_cross_entropy in f16, in checkpoints, and with bad arguments."""

import math
from functools import partial

import pytest
import torch
import xorlane
from calls import needs_pytorch, with_gradients
from torch.nn import functional
from torch.utils import checkpoint
from xorlane import row
from xorlane.torch import linear_cross_entropy, linear_loss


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


@xorlane.row_operation
def distilled(student, teacher, shift, prior: row.ByColumn, gain: row.ByRow, *, temperature=1.0):
    log_q = row.log_softmax(student / temperature + shift + prior)
    return -gain * row.sum(row.softmax(teacher) * log_q)


@pytest.mark.parametrize(("reduction", "stores_teacher"), [("mean", False), ("none", True)])
def test_any_loss_has_the_gradients_of_the_whole_call(noise, reduction, stores_teacher):
    shapes = (2, 5, 3), (7, 3), (7,), (2, 5, 4), (7, 4), (2, 1, 7), (7,), (2, 1)
    tensors = with_gradients([noise(*shape, dtype=torch.float64) for shape in shapes])
    student, teacher, (shift, prior, gain) = tuple(tensors[:3]), tuple(tensors[3:5]), tensors[5:]
    whole = functional.linear(*teacher)
    log_q = (functional.linear(*student) / 2 + shift + prior).log_softmax(-1)
    want = -gain * (whole.softmax(-1) * log_q).sum(-1)
    want = want.mean() if reduction == "mean" else want
    options = {"temperature": 2, "reduction": reduction, "chunk_rows": 4}
    got = linear_loss(distilled, student, whole if stores_teacher else teacher, shift, prior, gain, **options)
    torch.testing.assert_close(got, want)
    grad = torch.randn_like(want)
    torch.testing.assert_close(
        *(torch.autograd.grad(x, tensors, grad, retain_graph=True) for x in (got, want))
    )


@pytest.mark.parametrize(("logit", "scale"), [(-18, 2**16), (-40, 2**50), (9, 2**17)])
def test_any_loss_is_right_in_f16_at_any_loss_scale(noise, logit, scale):
    second_class = xorlane.row_operation(lambda logits: row.at(row.softmax(logits), 1))
    hidden, weight, _ = inputs_of(noise, [[1]], [[0], [logit]])
    with torch.autocast(hidden.device.type, torch.float16):
        (linear_loss(second_class, (hidden, weight)) * scale).backward()
    want = scale / (2 + math.exp(logit) + math.exp(-logit))
    assert weight.grad.flatten().tolist() == pytest.approx([-want, want], rel=2e-3, abs=0)


def test_the_mean_of_no_rows_is_nan_and_its_gradient_is_0(noise):
    weight = noise(3, 4, requires_grad=True)
    loss = linear_loss(xorlane.row_operation(lambda x: row.logsumexp(x)), (noise(0, 4), weight))
    assert loss.isnan() and torch.autograd.grad(loss, weight)[0].eq(0).all()


def test_a_loss_may_gather(noise):
    @xorlane.row_operation
    def weighted(logits, table, weights: row.Lookup, token: row.ByRow):
        return row.logsumexp(logits * row.gather(table, token)) * row.gather(weights, token)

    hidden, weight = (noise(*shape, requires_grad=True) for shape in ((2, 3, 4), (5, 4)))
    others = noise(2, 5), noise(2, 3, 2), (noise(2, 3) > 0).long()
    got, want = (
        linear_loss(weighted, (hidden, weight), *others, chunk_rows=4),
        weighted(hidden @ weight.T, *others).mean(),
    )
    torch.testing.assert_close(*((x, *torch.autograd.grad(x, (hidden, weight))) for x in (got, want)))


def test_a_losss_own_backward_function_is_used(noise):
    total = xorlane.row_operation(lambda student, teacher: row.sum(student * teacher))
    total.backward(lambda g, student, result: (g * result + student, None))
    hidden, weight, _ = inputs_of(noise, [[1]], [[2], [3]])
    linear_loss(total, (hidden.detach(), weight), (hidden, weight.detach())).backward()
    assert weight.grad.tolist() == [[15], [16]] and hidden.grad.tolist() == [[0]]


@pytest.mark.parametrize(
    ("function", "others", "message"),
    [
        (lambda x: x, (), "must return one float for each row"),
        (lambda x: row.argmax(x), (), "must return one float for each row"),
        (lambda x: row.sum(x * row.random(1)), (), "start again in each chunk"),
        (lambda x, y: row.sum(x * y), [torch.ones(5)], r"`y` has shape \[5\]"),
        (
            lambda x, y: row.sum(x * y),
            [(torch.ones(2, 4), torch.ones(5, 4))],
            "differ from the first layer's",
        ),
        (lambda x, y: row.sum(x * y), [(torch.ones(2, 4), torch.ones(3, 5))], r"must have \[\.\.\., width\]"),
    ],
)
def test_what_is_no_loss_of_the_logits_is_refused(function, others, message):
    with pytest.raises(xorlane.ArgumentError, match=message):
        linear_loss(xorlane.row_operation(function), (torch.ones(2, 4), torch.ones(3, 4)), *others)
