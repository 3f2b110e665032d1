"""A meta tensor beside real ones is refused by name. A call on meta tensors alone gives meta results."""

import numpy as np
import pytest
import torch
import xorlane as xl
import xorlane.torch as ours
from calls import tensors_of, with_gradients
from cases import CASES, as_tuple


@pytest.mark.never_sampled
@pytest.mark.parametrize("name", CASES)
def test_every_function(noise, name):
    case = CASES[name]
    tensors = tensors_of(case, noise)
    metas = [x.to("meta") for x in tensors]
    results = case(*metas)
    assert all(y.is_meta for y in as_tuple(results) + as_tuple(case(*metas, out=results)))
    for place, argument in enumerate(case.tensors, 1):
        for given, other in ((tensors, metas), (metas, tensors)):
            with pytest.raises(xl.ArgumentError, match=r"`\w+` is on \S+ but the input is on") as error:
                case(*given[:place], other[place], *given[place + 1 :])
            assert f"{argument}` is on" in str(error.value) or (name, argument) in SECOND_IS_INPUT
    if case.has_gradient:
        sum(y.sum() for y in as_tuple(case(*with_gradients(metas)))).backward()
        assert metas[0].grad.is_meta


SECOND_IS_INPUT = [("rms_norm_backward", "x"), ("layer_norm_backward", "x")]


def test_out(noise):
    x = noise(2, 4)
    for given, out in ((x, x.to("meta")), (x.to("meta"), x)):
        for call in (
            lambda x, out: xl.softmax(x, out=out),
            lambda x, out: xl.sort(x, out=(out, None)),
            lambda x, out: ours.softmax(x, 1, out=out),
            lambda x, out: ours.topk(x, 4, out=(out, x.long())),
        ):
            with pytest.raises(xl.ArgumentError, match="`out` is on"):
                call(given, out)


def test_the_functions_with_pytorchs_signatures(noise):
    x, weight = noise(2, 4), noise(3, 4)
    targets, meta = x.new_zeros(2, dtype=torch.int64), torch.ones(3, device="meta")
    for name, call in [
        ("weight", lambda: ours.RMSNorm(4, device="meta")(x)),
        ("weight", lambda: ours.LayerNorm(4, device="meta")(x)),
        ("weight", lambda: xl.rms_norm(np.ones((1, 3), np.float32), meta)),
        ("target", lambda: ours.cross_entropy(x, x.to("meta"))),
        ("weight", lambda: ours.linear_cross_entropy(x, weight.to("meta"), targets)),
        ("targets", lambda: ours.linear_cross_entropy(x, weight, targets.to("meta"))),
        ("bias", lambda: ours.linear_cross_entropy(x, weight, targets, bias=meta)),
        ("class_weight", lambda: ours.linear_cross_entropy(x, weight, targets, class_weight=meta)),
    ]:
        with pytest.raises(xl.ArgumentError, match=f"`{name}` is on meta"):
            call()
    x, weight, targets = with_gradients([each.to("meta") for each in (x, weight, targets)])
    for reduction in ("mean", "none"):
        ours.linear_cross_entropy(x, weight, targets, reduction=reduction).sum().backward()
    assert weight.grad.is_meta and xl.softmax(x, temperature=torch.tensor(2.0)).is_meta
