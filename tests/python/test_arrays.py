"""What the functions take and give: any DLPack array, `out`, named tuples, and PyTorch's spellings."""

import ml_dtypes
import numpy as np
import pytest
import support
import xorlane as xl

X = support.noise((3, 8))


class Foreign:
    """Has nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class WithNamespace(Foreign):
    def __array_namespace__(self):
        return self

    def from_dlpack(self, x):
        return WithNamespace(np.from_dlpack(x))


@pytest.mark.parametrize("x", [X, X.T, X[::-1, ::2]], ids=["packed", "transposed", "flipped"])
def test_any_dlpack_array_is_an_input(x):
    support.assert_close(np.from_dlpack(xl.softmax(Foreign(x))), support.softmax(x))
    values, indices = xl.topk(WithNamespace(x), 2, lengths=Foreign(np.array(2)))
    assert isinstance(values, WithNamespace)
    np.testing.assert_array_equal(indices.array, np.argsort(-x[:, :2]))


def test_any_dlpack_array_is_an_out():
    out = Foreign(np.zeros_like(X))
    assert xl.softmax(X, out=out) is out
    support.assert_close(out.array, support.softmax(X))
    out.array.flags.writeable = False
    with pytest.raises(xl.ArgumentError, match="`out` is read-only"):
        xl.softmax(X, out=out)
    with pytest.raises(xl.ArgumentError, match="`x`: arrays of that type are not supported"):
        xl.softmax(Foreign(X.astype(np.complex64)))


def test_an_out_must_be_known_to_be_mutable():
    class Old(Foreign):
        def __dlpack__(self, stream=None):
            return self.array.__dlpack__()

    class Copying(Foreign):
        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options | {"copy": True})

    class OldAndMutable(Old):
        def __setitem__(self, at, value):
            self.array[at] = value

    zeros = np.zeros_like(X)
    for kind in (Old, Copying):
        with pytest.raises(xl.ArgumentError, match=f"`out` is read-only: the {kind.__name__}"):
            xl.softmax(X, out=kind(zeros))
    assert not zeros.any()
    support.assert_close(xl.softmax(Old(X), out=OldAndMutable(zeros)).array, support.softmax(X))


def test_a_dlpack_array_on_a_gpu(gpu):
    torch = gpu.torch
    x = torch.randn((2, 1 << 20), device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        result = xl.sum(Foreign(x.fill_(1)))
    assert torch.from_dlpack(result).tolist() == [1 << 20] * 2


def test_several_results_have_names_and_take_an_out():
    out = np.zeros((3, 2), np.float64), np.zeros((3, 2), np.int32), np.zeros(3, np.float32)
    best = xl.topk_logprobs(X, 2, out=out)
    assert best.logprobs is out[0] and best.indices is out[1] and best.logsumexp is out[2]
    np.testing.assert_array_equal(best.indices, xl.topk(X, 2).indices)
    assert xl.route_experts(X, 1)._fields == ("weights", "indices")
    assert xl.argmax(X, out=out[1][:, 1]).tolist() == out[1][:, 0].tolist()


def test_pytorchs_spellings():
    support.assert_same_bits(xl.sum(X, dim=(0,), keepdim=True), xl.sum(X, 0, keepdims=True))
    assert xl.sum(X, keepdims=None).shape == (3,)
    support.assert_same_bits(xl.softmax(X, dim=0), xl.softmax(X, 0))


def test_short_names_of_types():
    assert xl.softmax(X, dtype="bf16").dtype == ml_dtypes.bfloat16
    assert xl.sum(X, dtype="f16").dtype == np.float16
    assert xl.argmax(X, dtype="i8").dtype == np.int64  # NumPy's own meaning.


def test_a_scalar_of_any_kind_is_a_temperature():
    for temperature in (2, np.float32(2), np.array(2.0, np.float32), np.array(2)):
        support.assert_close(xl.softmax(X, temperature=temperature), support.softmax(X / 2))


def test_temperatures_may_be_integers():
    best = xl.topk_logprobs(X, 1, temperature=np.int32([1, 2, 3]))
    support.assert_log_close(best.logprobs[:, 0], support.log_softmax(X / [[1], [2], [3]]).max(1))


def test_temperatures_are_as_precise_as_the_logits():
    got = xl.softmax(X.astype(np.float64), temperature=np.full(3, 3, np.float16))
    support.assert_close(got, support.softmax(X.astype(np.float64) / 3))


def test_the_extremes_of_booleans():
    assert xl.max(X > 99).tolist() == [False] * 3 and xl.min(X < 99).tolist() == [True] * 3
