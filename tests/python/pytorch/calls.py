"""Helpers that make tensors for the cases in cases.py, and compare their results."""

import pytest
import torch
from cases import as_tuple


def needs_pytorch(version):
    return pytest.mark.skipif(torch.__version__ < version, reason=f"it needs PyTorch {version}")


def tensors_of(case, noise, shape=(2, 3, 5), dtype=torch.float64):
    x = noise(*shape, dtype=dtype)
    others = map(torch.from_numpy, case.others(shape, int(torch.randint(2**31, ()))))
    return [x, *(each.to(x.device, dtype if each.is_floating_point() else None) for each in others)]


def assert_same(got, want):
    torch.testing.assert_close(as_tuple(got), as_tuple(want), rtol=0, atol=0, equal_nan=True)


def with_gradients(tensors):
    return [x.requires_grad_(x.is_floating_point()) for x in tensors]
