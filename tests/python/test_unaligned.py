"""Operands that are misaligned with each other: the output keeps its vectors, and inputs load in pieces."""

import numpy as np
import pytest
import support
import xorlane
from backends import BF16
from support import Guarded, assert_close, assert_same_bits, noise
from xorlane import Fit, Schedule


@pytest.mark.parametrize("fit", [Fit.exact, Fit.any_length], ids=str)
def test_a_slice_and_its_mask_at_every_distance_from_the_output(on, fit):
    schedule = Schedule(layout=support.row_layout(on, vector=8, lanes=16), fit=fit)
    # The rows of x and of the mask are each one element further from the output's than the row before.
    x = Guarded(noise((17, 203), BF16), shift=1, gap=1).array
    mask = (noise((17, 204), seed=1) > -1)[:, 1:]
    out = Guarded(np.zeros_like(x))
    on(xorlane.softmax, x, mask=mask, out=out.array, schedule=schedule)
    assert "input 8 unaligned, output 8, mask 8 unaligned" in on.plan
    assert_close(out.take(), support.softmax(np.where(mask, x.astype(float), -np.inf)))


def test_a_batch_invariant_row_is_loaded_in_pieces_with_the_same_result(once):
    x = noise((8, 256), BF16)
    want = once(xorlane.rms_norm, x, batch_invariant=True)
    assert_same_bits(once(xorlane.rms_norm, Guarded(x, gap=1).array, batch_invariant=True), want)
    assert "input 8 unaligned" in once.plan


@pytest.mark.parametrize("schedule", [None, Schedule(fit=Fit.any_length)], ids=["exact", "any length"])
def test_an_output_of_a_wider_type_and_two_inputs_that_are_misaligned_with_it(once, schedule):
    y, grad = (Guarded(noise((9, 131), BF16, seed=shift), shift, gap=shift).array for shift in (1, 2))
    out = Guarded(np.zeros(y.shape, np.float32), shift=3)
    once(xorlane.softmax_backward, y, grad, out=out.array, schedule=schedule)
    y, grad = y.astype(float), grad.astype(float)
    assert_close(out.take(), y * (grad - (y * grad).sum(-1, keepdims=True)), absolute=1e-3)
