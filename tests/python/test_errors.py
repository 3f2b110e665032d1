import numpy as np
import pytest
import xorlane as xl

X = np.zeros((4, 8), np.float32)
BY_NETWORK = xl.Schedule(strategy=xl.Strategy.network)


def read_only():
    return np.broadcast_to(X.copy(), X.shape)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: xl.softmax(X, 2), "axis 2 is out of range"),
        (lambda: xl.softmax(X.astype(np.int32)), "softmax: `x` has type i32, but must have a float type"),
        (lambda: xl.softmax(X.astype(np.complex64)), "complex64 are not supported"),
        (lambda: xl.softmax(X.astype(">f4")), ">f4 are not supported"),
        (lambda: xl.softmax(X, out=np.zeros((4, 9), np.float32)), r"`out` has shape \[4, 9\].*\[4, 8\]"),
        (lambda: xl.softmax(X, out=read_only()), "read-only"),
        (lambda: xl.softmax(X[:, :7], out=X[:, 1:]), "`out` overlaps `x`"),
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
        (lambda: xl.topk(X, -1), "k is -1, but must be from 0"),
        (lambda: xl.topk(X, 2**40, lengths=np.ones(4, int)), "must be from 0 to 1073741823"),
        (lambda: xl.topk(X, 2, payload=X), "`payload` has type f32"),
        (lambda: xl.topk(X, 2, index_dtype=np.int16), "topk: `index_dtype` has type i16"),
        (lambda: xl.route_experts(np.zeros((1, 99), np.float32), 33, schedule=BY_NETWORK), "at most 32"),
        (lambda: xl.rms_norm(X, schedule=BY_NETWORK), "^rms_norm: only top-k takes a strategy"),
        (lambda: xl.argsort(np.zeros(40), schedule=BY_NETWORK), "^argsort: k is 40, but the network"),
        (lambda: xl.sample(X, schedule=xl.Schedule(repeats=-1)), "^sample: the schedule's repeats"),
        (lambda: xl.sum(X, (1, -1)), "named twice"),
        (lambda: xl.mean(X.astype(np.int32)), "must have a float type"),
        (lambda: xl.reduce(X, combine=" ", identity="0"), "need an expression"),
        (
            lambda: xl.reduce(X, combine="a", identity="0", map="(" * 9999 + "x" + ")" * 9999),
            "`map` nests more",
        ),
        (lambda: xl.reduce(X, combine="a+" * 100_000 + "b", identity="0"), "`combine` has 200001 bytes"),
        (lambda: xl.softmax(X, temperature=np.ones(3)), r"softmax: `temperature` has shape \[3\]"),
        (lambda: xl.softmax(X, scale=2, temperature=2), "a scale or a temperature, not both"),
        (lambda: xl.softmax(X, out=X, dtype="f64"), "`out` has type float32, but `dtype` is float64"),
        (lambda: xl.softmax(X, dtype="int32"), "`dtype` has type i32"),
        (lambda: xl.softmax(X, dtype="real"), "`dtype`: 'real' is not one of NumPy's types"),
        (lambda: xl.rms_norm(X, X[0, :3]), "rms_norm: `weight` has shape"),
        (lambda: xl.rms_norm(X, eps=-1), "rms_norm: `eps` must be finite and not negative"),
        (lambda: xl.topk_logprobs(X.astype(int), 1), "topk_logprobs: `logits` has type i64"),
        (lambda: xl.topk(X, 2, out=(X[:, :3], X[:, :3].astype(int))), r"`out` has shape \[4, 3\].*\[4, 2\]"),
        (lambda: xl.topk(np.array(1.0), 0), "must be 1 for a 0-d array"),
        (lambda: xl.sum(X, keepdims="False"), "`keepdims` must be True or False"),
        (lambda: xl.sum(X, keepdims=np.ones(2)), "`keepdims` must be True or False"),
        (lambda: xl.sum(np.ma.array([1.0, 100.0], mask=[0, 1])), "masked array"),
        (lambda: xl.freeze("False"), "`frozen` must be True or False"),
        (lambda: xl.Placeholder((2.5, 4), "f32"), "sequence of whole numbers"),
        (lambda: xl.softmax(xl.Placeholder((2, 4), "f32")), "only the calls of a warm_up"),
        (lambda: xl.warm_up([lambda: xl.topk(xl.Placeholder((2**40,), "f32"), 5)]), "are too long"),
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


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: xl.rms_norm(X, X[0], 1e-5), "`axis` must be an integer, not float 1e-05; eps is a keyword"),
        (lambda: xl.rms_norm(X, eps=None), "`eps` must be a number, not None"),
        (lambda: xl.softmax(X, schedule="any_length"), "`schedule` must be a xorlane.Schedule"),
        (lambda: xl.softmax(X, lengths=6), "`lengths` must be an array, not int 6"),
        (lambda: xl.softmax(X, temperature=[1, 2]), "`temperature` must be a number or an array, not list"),
        (lambda: xl.softmax(X, -1, np.float32), "softmax takes only x, axis by position"),
        (lambda: xl.softmax(X, temp=1), "no option `temp`; it has .*temperature"),
        (lambda: xl.softmax(X, 0, dim=0), "`axis` is given twice"),
        (lambda: xl.softmax(X, None), "`axis` must be an integer, not None"),
        (lambda: xl.topk(X), "topk needs `k`"),
        (lambda: xl.topk(X, np.ones(4, int)), "`k` must be one integer, not ndarray"),
        (lambda: xl.topk(X, 3.0), "`k` must be one integer"),
        (lambda: xl.topk(X, 1, out=X), "`out` must be a tuple of 2 arrays"),
        (lambda: xl.reduce(X, combine="a + b", identity=0), "`identity` must be a string, not int 0"),
        (lambda: xl.Schedule(fit="any_length"), "`fit` must be a xorlane.Fit"),
    ],
)
def test_arguments_of_the_wrong_kind_are_named(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_an_unknown_host_target(monkeypatch):
    monkeypatch.setenv("XORLANE_HOST_TARGET", "sm_99")
    with pytest.raises(xl.ArgumentError, match=r'unknown target "sm_99".*sm_90'):
        xl.softmax(X)


def test_other_columns_of_the_same_matrix_are_no_overlap():
    x = X.copy()
    xl.softmax(x[:, :4], out=x[:, 4:])
    assert x.tolist() == [[0] * 4 + [0.25] * 4] * 4
