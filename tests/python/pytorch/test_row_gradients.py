"""The gradients that a row operation gets by differentiation, and the values that its forward pass saves."""

import math

import pytest
import torch
import xorlane as xl
from calls import with_gradients
from xorlane import row

INF, NAN = math.inf, math.nan


def gradient(function, x, *others):
    """Of the sum of the finite results, by `x`."""
    x = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    y = xl.row_operation(function)(x, *others)
    return torch.autograd.grad(y, x, y.isfinite().double())[0].tolist()


def bodies_of(step):
    with xl.record_plans() as plans, torch.autograd.set_multithreading_enabled(False):
        step()
    return [plan.source().partition("void rowBody")[2].partition("\n}\n")[0] for plan in plans]


def every_step(x, y):
    p = abs(y) + 0.5
    of_one = [f(x) for f in (row.atan, row.cos, row.sin, row.tanh, row.erf, row.exp, row.exp2, row.expm1)]
    of_positive = [f(p) for f in (row.log, row.log2, row.log1p, row.sqrt, row.rsqrt)]
    of_two = [x / p, p**x, x % p, row.copysign(x, y), row.fma(x, y, p), row.sigmoid(x), row.floor(x) * y]
    choices = [row.maximum(x, y), row.minimum(x, y), row.clamp(x, y, y * y), row.where(x > y, x * x, -y)]
    return sum((i + 1) * value for i, value in enumerate([*of_one, *of_positive, *of_two, *choices]))


def every_verb(x, y):
    sums = row.exponentials(x, y, row.mean(y))
    folds = [f(x * y) for f in (row.sum, row.mean, row.prod, row.max, row.min, row.var, row.logsumexp)]
    members = [sums.max(), sums.log_sum(), sums.mean(), sums.mean(1), row.at(x * y, row.argmax(y))]
    by_element = row.softmax(x) * y + row.log_softmax(y) * row.centred(x)
    return sum((i + 1) * value for i, value in enumerate([*folds, *members])), by_element


def every_group(x, y):
    folds = [row.in_groups(f, x * y, 2) for f in (row.sum, row.mean, row.prod, row.max, row.min)]
    total = sum((i + 1) * value for i, value in enumerate(folds))
    return total, row.by_group(total * x), row.sum_over_rows(x * row.max(y))


@pytest.mark.parametrize("function", [every_step, every_verb, every_group])
def test_each_opcode_against_differences(noise, function):
    tensors = with_gradients([noise(2, 5, dtype=torch.float64) for _ in range(2)])
    operation = xl.row_operation(function)
    options = {"fast_mode": True, "check_undefined_grad": False}
    assert torch.autograd.gradcheck(operation, tensors, **options)
    assert torch.autograd.gradgradcheck(operation, tensors, **options)


def test_corners():
    assert gradient(lambda x: row.where(x > 0, row.log(x), 0), [0, -1, 2]) == [0, 0, 0.5]
    assert gradient(lambda x: row.max(x), [[3, 1, 3], [-INF, 2, 1]]) == [[0.5, 0, 0.5], [0, 1, 0]]
    assert gradient(lambda x: row.prod(x), [[0, 2, 3], [0, 0, 3]]) == [[6, 0, 0], [0, 0, 0]]
    assert gradient(lambda x: row.sigmoid(x) + abs(x), [-1000, 0, 1000]) == [-1, 0.25, 1]


def test_a_formula_of_silu_has_a_slope_where_its_exponential_overflows():
    assert gradient(lambda x: x / (1 + row.exp(-1.702 * x)), [-1000, 0, 1000]) == [0, 0.5, 1]


def test_a_row_that_where_leaves_out_gets_zeros_whatever_it_holds():
    def loss(x, token: row.ByRow):
        log_p = row.log_softmax(x)
        return row.where(token >= 0, row.at(log_p, token) + 2 * row.max(log_p), 0)

    found = gradient(loss, [[0, 0], [NAN, 0], [INF, 0], [-INF, -INF]], torch.tensor([1, -100, -100, -100]))
    assert found == [[-0.5, 0.5], [0, 0], [0, 0], [0, 0]]


def test_a_logit_of_minus_infinity_gets_0_and_spoils_nothing():
    @xl.row_operation
    def loss(x, t: row.ByRow):
        p = row.softmax(x * t)
        return row.sum(row.where(p > 0, p * row.log(p), 0)) + row.logsumexp(x / t)

    def gradients(logits):
        x, t = with_gradients([torch.tensor([logits]), torch.tensor([2.0])])
        return torch.autograd.grad(loss(x, t), (x, t))

    (of_x, of_t), (want, want_t) = gradients([0, -INF, 1]), gradients([0, -1e4, 1])
    assert of_x[0, 1] == 0
    torch.testing.assert_close((of_x, of_t), (want, want_t))


def test_a_row_whose_results_are_unused_gets_zeros_whatever_it_holds():
    norms = xl.row_operation(lambda x, w: row.sqrt(row.sum(x * x * w)))
    x, w = with_gradients([torch.tensor([[3, 4], [NAN, 1], [0, 0], [INF, 1]]), torch.ones(2)])
    norms(x, w)[0].backward()
    torch.testing.assert_close(x.grad, torch.tensor([[0.6, 0.8], [0, 0], [0, 0], [0, 0]]))
    torch.testing.assert_close(w.grad, torch.tensor([0.9, 1.6]))


def tempered_loss(x, target: row.ByRow, *, temperature=0.7):
    z = x / temperature
    return row.cast(row.logsumexp(z) - row.at(z, target) + row.max(x), "float32")


@pytest.mark.parametrize("source", ["differentiated", "written"])
def test_saved_values_leave_the_backward_pass_no_verb(noise, source):
    loss = xl.row_operation(tempered_loss)
    if source == "written":

        @loss.backward
        def _(g, x, target, temperature):
            ties = x == row.max(x)
            return g * (
                (row.softmax(x / temperature) - (row.col == target)) / temperature + ties / row.count(ties)
            ), None

    x = noise(3, 70)
    x[1] = 1e10  # Equal logits cancel only if both passes round them alike.
    x[2, 5] = -INF
    target = torch.arange(3, device=x.device)
    want = x.double().requires_grad_()
    (torch.nn.functional.cross_entropy(want / 0.7, target, reduction="sum") + want.amax(1).sum()).backward()
    forward, backward = bodies_of(lambda: loss(x.requires_grad_(), target).sum().backward())
    torch.testing.assert_close(x.grad, want.grad.float())
    assert "exponentials" in forward and "exponentials" not in backward and "row.saved_0" in backward


def test_both_passes_divide_the_logits_alike_where_only_the_backward_pass_compares_them():
    loss = xl.row_operation(lambda x, *, t=0.7: row.logsumexp(z := x / t) + row.sum(row.maximum(z, 2e10)))
    x = (1e10 + 1024 * torch.arange(8.0)[:, None].expand(8, 64)).requires_grad_()
    loss(x).sum().backward()
    torch.testing.assert_close(x.grad, torch.full_like(x, 1 / 64 / 0.7))


def test_saved_values_under_the_second_order_and_the_compiler(noise):
    @xl.row_operation
    def norm(x, w: row.ByColumn):
        return row.centred(x) * row.rsqrt(row.var(x) + 0.1) * w

    def penalty(function):
        (slope,) = torch.autograd.grad(function(x, w).sin().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), (x, w))

    def theirs(x, w):
        return torch.layer_norm(x, (64,), w, eps=0.1)

    x, w = with_gradients([noise(2, 64, dtype=torch.float64), noise(64, dtype=torch.float64)])
    torch.testing.assert_close(penalty(norm), penalty(theirs))
    compiled = torch.compile(norm, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(
        *(torch.autograd.grad(f(x, w).sin().sum(), (x, w)) for f in (compiled, theirs))
    )


def test_a_written_backward_function_takes_the_results(noise):
    grow = xl.row_operation(lambda x: row.exp(x))
    grow.backward(lambda g, result: g * result)
    both = xl.row_operation(lambda x: (x * x, row.sum(x)))
    both.backward(lambda g, of_sum, x, results: g * results[0] + of_sum * results[1])
    x = noise(2, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(grow, x, fast_mode=True, check_undefined_grad=False)
    (got,) = torch.autograd.grad([y.sum() for y in both(x)], x)
    torch.testing.assert_close(got, x * x + x.sum(1, keepdim=True))


def test_more_gradients_than_one_kernel_has_operands_for():
    def product(a, b, c, d, e, f, g, h, i, j, k, m):
        return a * b * c * d * e * f * g * h * i * j * k * m

    tensors = with_gradients([torch.full((2,), i + 1.0, dtype=torch.float64) for i in range(12)])
    xl.row_operation(product)(*tensors).sum().backward()
    assert [x.grad[0].item() for x in tensors] == [math.factorial(12) / (i + 1) for i in range(12)]
