"""Tensors whose first dim is the contiguous one, and operands that are contiguous in different directions."""

import numpy as np
import pytest
import xorlane
from backends import BF16
from support import Guarded, assert_close, noise
from xorlane import Fit, Schedule, identity_1d


def rms_norm(x, axis=-1):
    x = x.astype(float)
    return x / np.sqrt((x * x).mean(axis, keepdims=True))


@pytest.mark.parametrize("fit", [Fit.exact, Fit.any_length], ids=str)
def test_lanes_go_along_a_contiguous_first_dim(on, fit):
    x = np.asfortranarray(noise((64, 3, 50)))
    assert_close(
        on(xorlane.logsumexp, x, 2, schedule=Schedule(fit=fit)),
        np.log(np.exp(x.astype(float)).sum(2)),
        absolute=1e-6,
    )
    assert "along rows" in on.plan


def test_the_indices_of_top_k_follow_a_contiguous_first_dim(once):
    x = np.asfortranarray(noise((40, 3, 70)))
    np.testing.assert_array_equal(once(xorlane.topk, x, 4)[1], np.argsort(-x, kind="stable")[..., :4])


@pytest.mark.parametrize("cols", [64, 203])
def test_vectors_may_follow_the_output_of_a_transposed_input(on, cols):
    layout = (
        identity_1d(8, "lane", "row")
        * identity_1d(8, "register", "col")
        * identity_1d(on.warp // 8, "lane", "col")
        * identity_1d(2, "warp", "col")
    )
    x = np.asfortranarray(noise((19, cols), BF16))
    out = Guarded(np.zeros(x.shape, BF16), shift=0)
    on(xorlane.rms_norm, x, eps=0, out=out.array, schedule=Schedule(layout=layout))
    assert f"along columns: input 1, output {8 if cols % 8 == 0 else 1}" in on.plan
    assert_close(out.take(), rms_norm(x))


@pytest.mark.parametrize("inner", [64, 37])
@pytest.mark.parametrize(
    "schedule", [None, Schedule(repeats=1), Schedule(slices=3)], ids=["held", "streamed", "split"]
)
def test_the_weights_gradient_down_an_outer_axis(once, inner, schedule):
    x, grad = noise((5, 150, inner)), noise((5, 150, inner), seed=1)
    _, dweight = once(
        xorlane.rms_norm_backward, grad, x, np.ones(150, np.float32), 1, eps=0, schedule=schedule
    )
    assert_close(dweight, (rms_norm(x, 1) * grad).sum((0, 2)), absolute=1e-4)
