"""The gradients of scans. test_gradients.py compares the built-in ones with differences too."""

import math

import pytest
import torch
import xorlane as xl
from xorlane import row


def then(a, b):
    return b[0] * a[0], b[0] * a[1] + b[1]


def turned(a, b):
    """The product of two complex numbers, whose slopes fill a matrix."""
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def log_add_exp(a, b):
    return row.where(a == b, a + math.log(2), row.maximum(a, b) + row.log1p(row.exp(-abs(a - b))))


OPERATIONS = {
    "a recurrence": lambda x, w: row.scan((row.sigmoid(w), x), (1, 0), then, reverse=True)[1],
    "an exclusive recurrence": lambda x, w: row.scan((w, x), (1, 0), then, exclusive=True),
    "complex numbers": lambda x, w: row.scan((x, w), (1, 0), turned)[0],
    "an infinite identity": lambda x, w: row.scan(x * w, -math.inf, log_add_exp),
    "exclusive totals": lambda x, w: (
        row.cumsum(x, exclusive=True) * row.cumprod(w, reverse=True, exclusive=True)
    ),
    "exclusive extremes": lambda x, w: (
        row.exp(row.cummax(x, exclusive=True)) + row.exp(row.logcumsumexp(w, exclusive=True))
    ),
    "Cox's loss": lambda x, w: row.sum(w * (row.logcumsumexp(x, reverse=True) - x)),
    "a drawdown": lambda x, w: row.max(row.cummax(row.cumsum(x * w)) - row.cumsum(x * w)),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_users_scan_against_differences(noise, name):
    inputs = [noise(*shape, dtype=torch.float64, requires_grad=True) for shape in ((3, 11), (11,))]
    operation = xl.row_operation(OPERATIONS[name])
    assert torch.autograd.gradcheck(operation, inputs, fast_mode=True)
    if name in ("a recurrence", "Cox's loss"):
        assert torch.autograd.gradgradcheck(operation, inputs, fast_mode=True)


@pytest.mark.parametrize("records", [False, True])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("cumprod", [2, 0, 3, 0, 5]),
        ("cummax", [1, 1, 0, 2, 2]),
        ("cummin", [1, math.nan, 0, math.nan, 2]),
        ("logcumsumexp", [0, 0, 200, -math.inf, -300]),
    ],
)
def test_corners_are_as_in_pytorch(noise, name, values, records):
    x, grad = noise(1).new_tensor(values).requires_grad_(), noise(5)
    (got,) = torch.autograd.grad(getattr(xl, name)(x), x, grad, create_graph=records)
    theirs = getattr(torch, name)(x.double(), 0)
    (want,) = torch.autograd.grad(theirs[0] if isinstance(theirs, tuple) else theirs, x, grad.double())
    torch.testing.assert_close(got, want)


@pytest.mark.parametrize("records", [False, True])
def test_leading_minus_infinities_get_zeros(noise, records):
    x = noise(1).new_tensor([-math.inf, -math.inf, 0, 0]).requires_grad_()
    (got,) = torch.autograd.grad(xl.logcumsumexp(x), x, torch.ones_like(x), create_graph=records)
    torch.testing.assert_close(got, x.new_tensor([0, 0, 1.5, 0.5]))


def test_a_split_row(noise):
    x, grad = noise(1, 30_001, requires_grad=True), noise(1, 30_001)
    (got,), (want,) = (
        torch.autograd.grad(scan(given, 1), x, grad.to(given.dtype))
        for scan, given in ((xl.logcumsumexp, x), (torch.logcumsumexp, x.double()))
    )
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-5)
