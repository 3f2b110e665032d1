"""Every function under jit, vmap and grad."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xorlane
import xorlane.jax
from cases import CASES, as_tuple
from jax.test_util import check_grads

SHAPE = (2, 3, 5)


def arrays_of(case, noise, seed=0):
    return [noise(*SHAPE), *map(jnp.asarray, case.others(SHAPE, seed))]


def assert_alike(got, want):
    for own, wanted in zip(as_tuple(got), as_tuple(want), strict=True):
        assert (own.shape, own.dtype) == (wanted.shape, wanted.dtype)
        if own.dtype.itemsize == 1 or not jnp.issubdtype(own.dtype, jnp.floating):
            np.testing.assert_array_equal(own, wanted)
        else:
            np.testing.assert_allclose(
                own, wanted, rtol=1e-6 if own.dtype == "float32" else 1e-12, atol=1e-14
            )


def test_each_function_has_a_case():
    assert set(xorlane.jax.__all__) - {"through_xla"} <= {case.function.__name__ for case in CASES.values()}


@pytest.mark.never_sampled
@pytest.mark.parametrize("name", CASES)
def test_jit_gives_what_numpy_arrays_get(noise, name):
    case = CASES[name]
    arrays = arrays_of(case, noise)
    assert "custom_call @xorlane" in jax.jit(case.__call__).lower(*arrays).as_text()
    assert_alike(jax.jit(case.__call__)(*arrays), case(*map(np.asarray, arrays)))


@pytest.mark.parametrize("name", CASES)
def test_vmap_gives_what_a_loop_does(noise, name):
    """Some arrays have the batch as their last dim, and the others are shared."""
    case = CASES[name]
    first, second = arrays_of(case, noise), arrays_of(case, noise, seed=1)
    dims = [None if (i + len(name)) % 2 and len(first) > 1 else -1 for i in range(len(first))]
    second = [a if dim is None else b for a, b, dim in zip(first, second, dims, strict=True)]
    batch = [
        a if dim is None else jnp.stack([a, b], -1) for a, b, dim in zip(first, second, dims, strict=True)
    ]
    each = [as_tuple(case(*map(np.asarray, arrays))) for arrays in (first, second)]
    assert_alike(jax.vmap(case.__call__, dims)(*batch), tuple(map(np.stack, zip(*each, strict=True))))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.has_gradient])
def test_gradients_agree_with_differences(noise, name):
    case = CASES[name]
    arrays = arrays_of(case, noise)
    reals = [i for i, x in enumerate(arrays) if x.dtype == "float64"]

    @jax.jit
    def of_reals(*varied):
        given = dict(zip(reals, varied, strict=True))
        results = as_tuple(case(*(given.get(i, x) for i, x in enumerate(arrays))))
        return [jnp.where(jnp.isfinite(x), x, 0) for x in results if x.dtype == "float64"]

    check_grads(of_reals, [arrays[i] for i in reals], 2, ["rev"], eps=1e-5, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("softmax", "softmaxBackward"),
        ("rms_norm", "rmsNormBackward"),
        ("layer_norm", "layerNormBackward"),
        ("logcumsumexp", "scan_backward"),
    ],
)
def test_a_gradient_runs_the_backward_kernel(noise, name, kernel):
    case = CASES[name]
    gradient = jax.jit(jax.grad(lambda arrays: (case(*arrays) ** 2).sum()))
    assert kernel in gradient.lower(arrays_of(case, noise)).as_text()


def test_the_transforms_nest(noise):
    x, weight = noise(4, 2, 5), noise(5)

    def loss(library, weight, x):
        return library(x, weight).sum() ** 2

    def ours(x, weight):
        return xorlane.logsumexp(xorlane.rms_norm(x, weight, eps=0) * xorlane.softmax(x))

    def theirs(x, weight):
        return jax.nn.logsumexp(
            x / jnp.sqrt((x * x).mean(-1, keepdims=True)) * weight * jax.nn.softmax(x), -1
        )

    for transform in (
        lambda f: jax.vmap(jax.grad(f), (None, 0)),
        lambda f: jax.grad(lambda weight, x: jax.vmap(jax.checkpoint(f), (None, 0))(weight, x).sum(), 1),
        lambda f: jax.hessian(f),
    ):
        got, want = (transform(jax.tree_util.Partial(loss, f))(weight, x) for f in (ours, theirs))
        np.testing.assert_allclose(got, want, rtol=1e-10)


@pytest.mark.parametrize("name", ["cumsum", "cumprod", "cummax", "logcumsumexp"])
def test_a_scans_gradient_is_that_of_jaxs_own(noise, name):
    x, grad = noise(6, 2), noise(6, 2)
    theirs = getattr(jax.lax, name.replace("logcum", "cumlog"))
    got, want = (
        jax.vjp(lambda x, f=f: f(x, 0, reverse=True), x)[1](grad) for f in (getattr(xorlane, name), theirs)
    )
    np.testing.assert_allclose(got, want, rtol=1e-10)


def test_what_is_masked_has_a_gradient_of_zero(noise):
    x = noise(2, 5).at[0, 1].set(-jnp.inf).at[1].set(-jnp.inf)

    def total(x, temperature):
        p = xorlane.softmax(x, temperature=temperature, masked_rows="zero")
        return (p * jnp.arange(5)).sum() + xorlane.cross_entropy(x, jnp.array([0, -100])).sum()

    of_x, of_temperature = jax.grad(total, (0, 1))(x, jnp.ones(2))
    assert (of_x[x == -jnp.inf] == 0).all() and of_temperature[1] == 0
    assert jnp.isfinite(of_x).all() and jnp.isfinite(of_temperature).all()


def test_a_function_with_no_gradient_says_so_unless_it_gives_only_integers(noise):
    x = noise(2, 5)
    with pytest.raises(xorlane.ArgumentError, match="sampling_probs has no gradient for `logits`"):
        jax.grad(lambda x: xorlane.sampling_probs(x).sum())(x)
    assert jax.grad(lambda x: x[0, xorlane.argmax(x)[0]])(x).sum() == 1


BY_ROW = (
    "token_logprobs",
    "cross_entropy",
    "topk_logprobs",
    "route_experts",
    "logsumexp",
    "prod",
    "sum_of_squares",
    "var",
    "max",
    "min",
)


@pytest.mark.parametrize("name", [name for name in CASES if name.split(",")[0] in BY_ROW])
def test_a_row_whose_results_are_unused_gets_zeros_whatever_it_holds(noise, name):
    x, *others = arrays_of(CASES[name], noise)
    reals = [i for i, each in enumerate([x, *others]) if each.dtype == "float64"]

    def first_row(*arrays):
        result = as_tuple(CASES[name](*arrays))[0]
        return result.ravel()[0] * (result.size > 1)  # A reduction of all axes has no other row, so use none.

    gradients = jax.jit(jax.grad(first_row, reals))
    for special in (np.nan, np.inf):
        for got, want in zip(gradients(x.at[:, 1].set(special), *others), gradients(x, *others), strict=True):
            np.testing.assert_array_equal(got, want)


def test_clearing_unused_rows_keeps_forward_mode_and_a_used_rows_nan(noise):
    x = noise(2, 5)
    for transform in (jax.jacfwd, jax.jacrev, lambda f: jax.jacrev(jax.jacfwd(f)), jax.hessian):
        got, want = (jax.jit(transform(f))(x) for f in (xorlane.logsumexp, lambda x: jax.nn.logsumexp(x, -1)))
        np.testing.assert_allclose(got, want, rtol=1e-10)
    jacobian = jax.jit(jax.jacrev(xorlane.logsumexp))(x.at[1].set(np.nan))
    assert not jacobian[0, 1].any() and jnp.isnan(jacobian[1, 1]).all()


def test_an_unused_norm_leaves_the_gradient_of_its_sum(noise):
    x = noise(1, 2).at[0, 0].set(np.inf)
    gradients = jax.grad(lambda x, weight: xorlane.add_rms_norm(x, x, weight).total.sum(), (0, 1))(
        x, noise(2)
    )
    assert [each.tolist() for each in gradients] == [[[2, 2]], [0, 0]]


def test_a_users_operation_is_differentiated_with_saved_values(noise):
    row = xorlane.row
    ours = xorlane.row_operation(lambda x, w: row.logsumexp(x * w) ** 2)
    x, w = noise(2, 64), noise(64)

    def first(f):
        return jax.jit(jax.grad(lambda x, w: f(x, w).sum(), (0, 1)))

    def second(f):
        return jax.grad(lambda x, w: (first(f)(x, w)[0] ** 2).sum(), (0, 1))

    assert "saved_0" in first(ours).lower(x, w).as_text()
    for transform in first, second:
        got, want = (transform(f)(x, w) for f in (ours, lambda x, w: jax.nn.logsumexp(x * w, -1) ** 2))
        assert_alike(got, want)


def test_a_key_as_the_seed_of_a_users_operation():
    @xorlane.row_operation
    def noisy(x, key: xorlane.row.Seed):
        return x * xorlane.row.random(key)

    x = jnp.ones((2, 4))
    first, second = (noisy(x, jax.random.key(i)) for i in (1, 2))
    assert (first != second).all()
    for call in (noisy, jax.jit(noisy), jax.grad(lambda *given: noisy(*given).sum())):
        np.testing.assert_array_equal(call(x, jax.random.PRNGKey(1)), first)


def test_tables_seeds_small_floats_and_sums_over_some_rows(noise):
    row = xorlane.row

    @xorlane.row_operation
    def turned(x, scale, angles, seed: row.Seed):
        y = row.partner(x, 1) * scale * row.gather(angles, 1)
        return y, row.cast(row.random(seed) * 6, "float4_e2m1fn"), row.e8m0_ceil(row.max(x))

    x, scale, angles = noise(2, 3, 4), noise(2, 1, 4), noise(2, 2)
    want = turned(*map(np.asarray, (x, scale, angles)), 2**40 + 1)
    for got, wanted in zip(
        jax.jit(lambda *given: turned(*given, 2**40 + 1))(x, scale, angles), want, strict=True
    ):
        assert got.dtype == wanted.dtype and np.asarray(got).tobytes() == wanted.tobytes()
    scaled = xorlane.row_operation(lambda x, scale, angles: row.partner(x, 1) * scale * row.gather(angles, 1))
    got = jax.jit(jax.grad(lambda scale: scaled(x, scale, angles).sum()))(scale)
    np.testing.assert_allclose(
        got, (x[..., [1, 0, 3, 2]] * jnp.tile(angles[1], 2)).sum(1, keepdims=True), rtol=1e-5
    )
    got = jax.jit(jax.grad(lambda angles: scaled(x, scale, angles).sum()))(angles)
    want = (x[..., [1, 0, 3, 2]] * scale).reshape(-1, 2).sum(0)
    np.testing.assert_allclose(got, jnp.stack([0 * want, want]), rtol=1e-5)
