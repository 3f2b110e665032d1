"""JAX's types, keys and devices, and what passes through XLA."""

import subprocess
import sys
from pathlib import Path

import jax
import jax.export
import jax.numpy as jnp
import numpy as np
import pytest
import xorlane
import xorlane.jax as xj


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_functions_agree_with_jaxs_own(noise, dtype):
    jax.config.update("jax_enable_x64", False)
    x, targets = noise(6, 300, dtype=dtype), jnp.arange(6)
    wide = x.astype("float32")
    for got, want in [
        (xj.softmax(x), jax.nn.softmax(wide)),
        (xj.logsumexp(x, 0), jax.nn.logsumexp(wide, 0)),
        (xj.layer_norm(x), jax.nn.standardize(wide, epsilon=1e-5)),
        (xj.cross_entropy(x, targets), -jax.nn.log_softmax(wide)[targets, targets]),
    ]:
        step = max(jnp.finfo(got.dtype).eps, 1e-5)
        np.testing.assert_allclose(got.astype("float32"), want, rtol=float(step), atol=1e-6)
    for got, want in zip([*xj.topk(x, 9), xj.argmax(x)], [*jax.lax.top_k(x, 9), x.argmax(-1)], strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def test_integer_results_are_the_same_eagerly_and_under_jit(noise):
    row = xorlane.row
    hashed = xorlane.row_operation(lambda x: (x * 2654435761 & 0xFFFFFFFF, x >> 1, row.sum(x > 1)))
    doubled = xorlane.row_operation(lambda x: x + x)
    x = jnp.uint32([1, 3, 6])
    assert doubled(x).dtype == "int64"
    jax.config.update("jax_enable_x64", False)
    for mode in (lambda function: function), jax.jit:
        got = mode(hashed)(x)
        assert [each.dtype for each in got] == ["uint32", "int32", "int32"]
        assert [each.tolist() for each in got] == [[2654435761, 3668339987, 3041712678], [0, 1, 3], 2]
        for call in doubled, lambda x: doubled(x, dtype="int64"):
            assert mode(call)(jnp.int32([3, 2**30])).tolist() == [6, 2**31 - 1]
    large = jnp.int32([2**31 - 1] * 2)
    assert xorlane.sum(large) == jax.jit(xorlane.sum)(large)


def test_the_sampler_takes_keys_and_traced_settings(noise):
    jax.config.update("jax_enable_x64", False)
    logits, keys = jnp.zeros((8, 50)), jax.random.split(jax.random.key(0), 8)
    draw = jax.jit(lambda logits, seed, top_k: xorlane.sample(logits, seed=seed, top_k=top_k))
    tokens = draw(logits, keys, 20)
    assert tokens.dtype == "int32" and len(set(tokens.tolist())) > 4 and tokens.max() < 20
    assert draw(logits[3:4], keys[3:4], 20) == tokens[3]
    assert len(set(draw(logits, keys[0], 20).tolist())) > 4
    assert xorlane.sample(logits, seed=keys, top_k=20).tolist() == tokens.tolist()
    assert draw(logits, jax.random.key_data(keys), 20).tolist() == tokens.tolist()
    assert len({draw(logits[:2], jax.random.PRNGKey(i), 20)[0].item() for i in range(8)}) > 4
    pair = jax.random.PRNGKey(1)  # Outside a trace too, this is one key, and not the seeds of two rows.
    assert xorlane.sample(logits[:2], seed=pair, top_k=20).tolist() == draw(logits[:2], pair, 20).tolist()
    with pytest.raises(xorlane.ArgumentError, match="`seed` does not fit int32"):
        xj.sample(logits, seed=np.arange(8) << 32)
    with pytest.raises(xorlane.ArgumentError, match="give a key or integers as `seed`"):
        xj.sample(logits)


def test_mistakes_are_found_while_tracing():
    x = jnp.ones((2, 5))
    for error, cause, call in [
        (xorlane.ArgumentError, "`weight` has shape", lambda x: xorlane.rms_norm(x, jnp.ones(4))),
        (xorlane.ArgumentError, "`x` has type i32", lambda x: xorlane.softmax(x.astype(int))),
        (xorlane.ArgumentError, "`eps` cannot be traced", lambda x: xorlane.rms_norm(x, eps=x[0, 0])),
        (xorlane.ArgumentError, "takes no `out`", lambda x: xorlane.softmax(x, out=x)),
        (xorlane.ArgumentError, "k is 6", lambda x: xorlane.topk(x, 6)),
        (TypeError, "`mask` must be an array", lambda x: xorlane.softmax(x, mask=[1, 2])),
    ]:
        with pytest.raises(error, match=cause):
            jax.eval_shape(call, x)


def test_a_warm_up_sees_the_calls_of_a_trace():
    x = jnp.ones((2, 23))

    def step(x):
        return jax.grad(lambda x: xorlane.softmax(x)[0, 0])(x)

    jax.eval_shape(step, x)  # JAX would not trace it again by itself.
    with xorlane.record_plans() as plans:
        xorlane.warm_up([lambda: jax.eval_shape(step, x)])
    assert {plan.explain().split()[0] for plan in plans} == {"softmax", "softmaxBackward"}
    xorlane.freeze()
    try:
        assert jax.jit(step)(x)[0, 0] == pytest.approx(22 / 23**2)
        with pytest.raises(jax.errors.JaxRuntimeError, match="frozen, and has no kernel for argmin"):
            xj.argmin(x.astype("uint16")).block_until_ready()  # No other test caches this kernel.
    finally:
        xorlane.freeze(False)


def test_an_array_of_jaxs_is_never_written(noise):
    class Wrapper:
        __dlpack__ = staticmethod(lambda **options: out.__dlpack__(**options))
        __dlpack_device__ = staticmethod(lambda: out.__dlpack_device__())

    x, out = noise(2, 4), noise(2, 4)
    before = out.tolist()
    for given in (out, Wrapper()):
        with pytest.raises(xorlane.ArgumentError, match="`out` is read-only"):
            xorlane.softmax(x, out=given)
        with pytest.raises(xorlane.ArgumentError, match="`out` is read-only"):
            xorlane.topk(x, 4, out=(given, None))
    assert (out + 0).tolist() == before


def test_a_program_runs_in_another_process_and_on_shards(tmp_path):
    cube = xorlane.row_operation(lambda x: xorlane.row.sum(x * x * x))
    exported = jax.export.export(
        jax.jit(cube),
        platforms=["cpu"],
        disabled_checks=[jax.export.DisabledSafetyCheck.custom_call("xorlane")],
    )(jnp.ones((2, 2)))
    (tmp_path / "program").write_bytes(exported.serialize())
    script = """if True:
        import jax, jax.export, jax.numpy as jnp, numpy, xorlane.jax
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_num_cpu_devices", 2)
        x = jnp.float32([[1, 2], [3, 0]])
        assert jax.export.deserialize(bytearray(open("program", "rb").read())).call(x).tolist() == [9, 27]

        mesh, rows = jax.sharding.Mesh(jax.devices(), ["rows"]), jax.sharding.PartitionSpec("rows")
        specs = {"in_specs": (rows, jax.sharding.PartitionSpec()), "out_specs": rows}
        by_shard = jax.jit(jax.shard_map(lambda *both: xorlane.rms_norm(*both), mesh=mesh, **specs))
        gradients = lambda f: jax.grad(lambda *both: (f(*both) ** 3).sum(), (0, 1))(x, x[0])
        found = gradients(by_shard), gradients(xorlane.rms_norm)
        assert all(numpy.allclose(*pair, atol=1e-5) for pair in zip(*found)), found

        explicit = jax.make_mesh((2,), ("rows",), (jax.sharding.AxisType.Explicit,))
        with jax.set_mesh(explicit):
            of_x = jax.jit(jax.grad(lambda x, weight: (xorlane.rms_norm(x, weight) ** 3).sum()))
            sharded = jax.device_put(x, rows)
            assert numpy.allclose(of_x(sharded, numpy.float32([1, 2])), found[1][0], atol=1e-5)
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_our_declarations_agree_with_xlas_header():
    here = Path(__file__).parent
    includes = [f"-I{jax.ffi.include_dir()}", f"-I{here.parents[2] / 'python'}"]
    subprocess.run(
        ["c++", "-std=c++20", "-fsyntax-only", "-w", *includes, here / "declarations.cpp"], check=True
    )
