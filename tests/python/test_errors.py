import numpy as np
import pytest
import xorlane as xl

X = np.zeros((4, 8), np.float32)


def read_only():
    return np.broadcast_to(X.copy(), X.shape)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: xl.softmax(X, 2), "axis 2 is out of range"),
        (lambda: xl.softmax(X.astype(np.int32)), "`input` has type i32, but must have a float type"),
        (lambda: xl.softmax(X.astype(np.complex64)), "complex64 are not supported"),
        (lambda: xl.softmax(X.astype(">f4")), ">f4 are not supported"),
        (lambda: xl.softmax(X, out=np.zeros((4, 9), np.float32)), r"`output` has shape \[4, 9\].*\[4, 8\]"),
        (lambda: xl.softmax(X, out=read_only()), "read-only"),
        (lambda: xl.softmax(X[:, :7], out=X[:, 1:]), "overlaps `input`"),
        (lambda: xl.softmax(X, mask=np.ones(7, bool)), "`mask` has shape .* must broadcast to"),
        (lambda: xl.softmax(X, lengths=np.ones(4)), "`lengths` has type f64"),
        (lambda: xl.softmax(X, scale=-1), "positive and finite"),
        (lambda: xl.softmax(X, temperature=0), "temperature must be positive"),
        (lambda: xl.softmax(X[0], causal=True), "dim of queries"),
        (lambda: xl.softmax(X, masked_rows="zeros"), '"nan" or "zero"'),
        (lambda: xl.softmax(X, schedule=xl.Schedule(layout=xl.identity_1d(8, "lane", "col"))), r"2\^3 lanes"),
        (lambda: xl.warm_up([], multiprocessors=4), "describes a `target`"),
        (lambda: xl.topk(X, 2, largest=None), "`largest` must be True or False, not None"),
        (lambda: xl.softmax(X, causal="False"), "`causal` must be True or False"),
        (lambda: xl.topk(X, 9), "k is 9"),
        (lambda: xl.topk(X, -1), "k is -1"),
        (lambda: xl.topk(X, 2, index_dtype=np.int16), "`indices` has type i16"),
        (lambda: xl.route_experts(np.zeros((1, 99), np.float32), 33), "at most 32"),
        (lambda: xl.sum(X, (1, -1)), "named twice"),
        (lambda: xl.mean(X.astype(np.int32)), "must have a float type"),
        (lambda: xl.reduce(X, combine=" ", identity="0"), "need an expression"),
    ],
)
def test_bad_arguments_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message) as raised:
        call()
    assert isinstance(raised.value, xl.ArgumentError)
    assert not X.any()


@pytest.mark.parametrize("call", [xl.softmax, xl.sum, xl.rms_norm, lambda x: xl.topk(x, 1)])
def test_what_is_not_an_array(call):
    with pytest.raises(TypeError, match="not list"):
        call([1.0, 2.0])


def test_an_unknown_host_target(monkeypatch):
    monkeypatch.setenv("XORLANE_HOST_TARGET", "sm_99")
    with pytest.raises(xl.ArgumentError, match=r'unknown target "sm_99".*sm_90'):
        xl.softmax(X)


def test_other_columns_of_the_same_matrix_are_no_overlap():
    x = X.copy()
    xl.softmax(x[:, :4], out=x[:, 4:])
    assert x.tolist() == [[0] * 4 + [0.25] * 4] * 4
