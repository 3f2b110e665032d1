import gc
import math
import weakref

import pytest
import torch
import xorlane as xl
from calls import needs_pytorch, tensors_of, with_gradients
from cases import CASES, as_tuple, scaled_loss

DIFFERENTIABLE = [name for name, case in CASES.items() if case.has_gradient]


def finite_results(case):
    return lambda *tensors: tuple(
        y.nan_to_num(0, 0, 0) for y in as_tuple(case(*tensors)) if y.is_floating_point()
    )


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_against_differences(noise, name):
    case = CASES[name]
    tensors = with_gradients(tensors_of(case, noise))
    assert torch.autograd.gradcheck(finite_results(case), tensors, fast_mode=True)
    assert torch.autograd.gradgradcheck(finite_results(case), tensors, fast_mode=True)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_gradient_that_is_recorded_is_the_same(noise, name):
    tensors = with_gradients(tensors_of(CASES[name], noise))
    total = sum((y * torch.randn_like(y)).sum() for y in finite_results(CASES[name])(*tensors))
    inputs = [x for x in tensors if x.requires_grad]
    recorded, plain = (
        torch.autograd.grad(total, inputs, create_graph=records, allow_unused=True)
        for records in (True, False)
    )
    torch.testing.assert_close(recorded, plain)


@pytest.mark.parametrize("function", [xl.softmax, xl.log_softmax])
def test_what_is_masked_has_no_gradient_whatever_comes_back(noise, function):
    x = noise(2, 3, requires_grad=True)
    mask = x.new_tensor([[0, 0, -math.inf], [-math.inf] * 3])
    for given in (mask, mask == 0):
        y = function(x, mask=given)
        (gradient,) = torch.autograd.grad(y, x, torch.where(mask == 0, 1, math.nan))
        assert gradient[mask != 0].tolist() == [0] * 4 and gradient.isfinite().all()


def test_a_product_with_zeros(noise):
    x = noise(1).new_tensor([[0, 2, 3], [0, 0, 3]]).requires_grad_()
    assert torch.autograd.grad(xl.prod(x).sum(), x)[0].tolist() == [[6, 0, 0], [0, 0, 0]]


def test_logsumexp_of_16_bits_is_not_rounded_on_the_way(noise):
    x = noise(1).new_tensor([200, 199], dtype=torch.bfloat16).requires_grad_()
    torch.testing.assert_close(torch.autograd.grad(xl.logsumexp(x), x)[0], x.detach().softmax(0))


def test_a_users_weight_may_differ_between_rows(noise):
    x, weight = with_gradients([noise(2, 3, 4, dtype=torch.float64), noise(2, 1, 4, dtype=torch.float64)])
    target = torch.ones((2, 3), dtype=torch.int64, device=x.device)
    assert torch.autograd.gradcheck(lambda *given: scaled_loss(*given, target), (x, weight), fast_mode=True)


@needs_pytorch("2.5")
def test_torch_func(noise):
    x = noise(4, 5)
    for ours, theirs in ((xl.softmax, torch.softmax), (xl.logsumexp, torch.logsumexp)):
        got, want = (torch.vmap(torch.func.jacrev(lambda row, f=f: f(row, -1)))(x) for f in (ours, theirs))
        torch.testing.assert_close(got, want)
        got, want = (torch.func.jacrev(torch.func.jacrev(f))(x[0], -1) for f in (ours, theirs))
        torch.testing.assert_close(got, want)
    gradient = torch.func.grad(lambda x: xl.softmax(x)[0, 0])
    torch.testing.assert_close(torch.compile(gradient, fullgraph=True, backend="aot_eager")(x), gradient(x))


def test_only_what_a_gradient_needs_is_kept(noise):
    x = noise(3, 5, requires_grad=True) + 1
    y, best = xl.softmax(x), xl.topk(x, 2)
    x.zero_()
    (y[0, 0] + best.values.sum()).backward()
    gc.disable()
    try:
        result = weakref.ref(xl.softmax(noise(3, 5, requires_grad=True)))
        assert result() is None
    finally:
        gc.enable()


def test_a_gradient_is_never_dropped_silently(noise):
    x = noise(2, 4, requires_grad=True)
    with pytest.raises(xl.ArgumentError, match="reduce has no gradient for `x`"):
        xl.reduce(x, combine="a + b", identity="0").sum().backward()
    with pytest.raises(xl.ArgumentError, match=r"`fold` has no derivative.*its decorator `backward`"):
        xl.row_operation(lambda x: xl.row.fold(x, 0, lambda a, b: a + b))(x).sum().backward()
    with pytest.raises(xl.ArgumentError, match="`out` would not record a gradient"):
        xl.softmax(x, out=torch.empty_like(x))
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(xl.ArgumentError, match="forward-mode"):
        xl.softmax(forward.make_dual(x.detach(), x.detach()))
    with pytest.raises(xl.ArgumentError, match="forward-mode"):
        torch.func.jacfwd(xl.softmax)(x.detach())
    with pytest.raises(xl.ArgumentError, match="forward-mode"):
        torch.func.hessian(xl.logsumexp)(x.detach()[0])


def test_a_saved_tensor_is_never_overwritten_unawares(noise):
    y = noise(2, 4, requires_grad=True).exp()
    with torch.no_grad():
        xl.softmax(y, out=y)
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum().backward()
    with torch.inference_mode():
        z = noise(2, 4)
        assert xl.softmax(z, out=z) is z


@pytest.mark.parametrize("name", ["rms_norm", "layer_norm"])
@pytest.mark.parametrize("size", [1e19, 1e-30])
def test_the_norms_gradients_do_not_overflow(noise, name, size):
    def gradients(norm, *tensors):
        return torch.autograd.grad(norm(*with_gradients(tensors))[0, 0], tensors)

    x, weight = 9 * size * noise(1, 5), noise(5)
    got = gradients(lambda x, w: getattr(xl, name)(x, w, eps=0.0), x.clone(), weight.clone())
    want = gradients(lambda x, w: getattr(torch, name)(x, (5,), w, eps=0.0), x.double(), weight.double())
    torch.testing.assert_close([each.double() for each in got], want, rtol=1e-4, atol=0)


BY_ROW = (
    "token_logprobs",
    "cross_entropy",
    "topk_logprobs",
    "route_experts",
    "sum_of_squares",
    "var",
    "logsumexp",
)


@pytest.mark.parametrize("name", [name for name in DIFFERENTIABLE if name.split(",")[0] in (*BY_ROW, "prod")])
@pytest.mark.parametrize("records", [False, True])
def test_a_row_whose_results_are_unused_gets_zeros_whatever_it_holds(noise, name, records):
    case = CASES[name]
    x, *others = tensors_of(case, noise)

    def gradients(x):
        tensors = with_gradients([each.clone() for each in (x, *others)])
        result = as_tuple(case(*tensors))[0]
        # In each case but that of all axes, the first result is that of the first row.
        total = result.flatten()[0] * (result.numel() > 1)
        inputs = [each for each in tensors if each.requires_grad]
        return torch.autograd.grad(total, inputs, create_graph=records, materialize_grads=True)

    for special in (math.nan, math.inf, -math.inf):
        spoilt = x.clone()
        spoilt[:, 1], spoilt[:, 2, 0] = special, special
        torch.testing.assert_close(gradients(spoilt), gradients(x), rtol=0, atol=0)


@pytest.mark.parametrize("scoring", ["softmax", "sigmoid"])
def test_padding_in_routing_gets_zeros_whatever_it_holds(noise, scoring):
    x, grad = noise(2, 6), noise(2, 2)
    x[1] = grad[1] = math.nan
    padding = x.requires_grad_().isnan()[:, 0]
    (got,) = torch.autograd.grad(xl.route_experts(x, 2, scoring=scoring, padding=padding).weights, x, grad)
    (want,) = torch.autograd.grad(xl.route_experts(x[:1], 2, scoring=scoring).weights, x, grad[:1])
    torch.testing.assert_close(got, want)


def test_a_gradient_of_0_keeps_its_own_derivative(noise):
    x, tangent = noise(2, 3, dtype=torch.float64), noise(2, 3, dtype=torch.float64)
    got, want = (
        torch.autograd.functional.jvp(lambda x, f=f: f(x, -1), x, tangent)
        for f in (xl.logsumexp, torch.logsumexp)
    )
    torch.testing.assert_close(got, want)


def test_an_unused_norm_leaves_the_gradient_of_its_sum(noise):
    x, weight = with_gradients([noise(1).new_tensor([[math.inf, 1]]), noise(2)])
    xl.add_rms_norm(x, torch.zeros_like(x), weight).total.sum().backward()
    assert (x.grad.tolist(), weight.grad.tolist()) == ([[1, 1]], [0, 0])
