"""XLA captures the calls in CUDA graphs, which it names command buffers."""

import ctypes
import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xorlane
import xorlane.jax as xj
from xorlane import _core
from xorlane.jax._call import Call

SPLIT = xorlane.Schedule(
    layout=xorlane.identity_1d(4, "register", "col") * xorlane.identity_1d(32, "lane", "col"),
    repeats=1,
    slices=3,
)


@pytest.mark.parametrize("platform", ["cpu", "CUDA", "ROCM"])
def test_the_handler_says_that_it_can_be_captured(platform):
    def words(*values):
        return (ctypes.c_uint64 * 32)(*values)

    metadata = words()
    extension = words(0, 1, 0, ctypes.addressof(metadata))
    pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    handler = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(
        pointer_in(_core.xla_handlers()[platform], None)
    )
    assert handler(words(0, ctypes.addressof(extension))) is None
    assert metadata[4] == 1  # The traits follow the size and the version.


def test_scratch_memory_is_a_result_of_the_custom_call():
    lowered = jax.jit(lambda x: xorlane.sum(x, schedule=SPLIT)).lower(jnp.ones((2, 1000))).as_text()
    assert re.search(r"custom_call @xorlane.*-> \(tensor<2xf32>, tensor<\d+xui8>\)", lowered)


@pytest.mark.parametrize("scratch", ["XLA's", "too small", "none"])
def test_a_cold_call_is_captured_and_replayed_on_other_buffers(noise, scratch, monkeypatch):
    """A program from another machine or an earlier release may lack the scratch memory that it needs."""
    if scratch != "XLA's":
        monkeypatch.setattr(Call, "_scratch_bytes", lambda self: 1 if scratch == "too small" else 0)
    jax.clear_caches()
    is_gpu = next(iter(noise(1).devices())).platform == "gpu"
    options = {"xla_gpu_graph_min_graph_size": 1} if is_gpu else None
    step = jax.jit(lambda x: xorlane.sum(x * 2, schedule=SPLIT) + 1, compiler_options=options)
    inputs = [noise(2, 1000) for _ in range(20)]
    results = [(step(x), jnp.full(1000, jnp.nan)) for x in inputs]  # All are kept, so the addresses differ.
    for x, (got, bystander) in zip(inputs, results, strict=True):
        np.testing.assert_allclose(got, np.sum(np.asarray(x) * 2, -1) + 1, rtol=1e-10)
        assert np.isnan(bystander).all()


def test_an_empty_result_needs_no_custom_call(noise):
    step = jax.jit(lambda x: xorlane.softmax(x))
    assert step(noise(0, 4)).shape == (0, 4) and "custom_call" not in step.lower(noise(0, 4)).as_text()


def test_no_kernel_under_xla_lets_the_next_one_start_early(noise):
    x, dependent = noise(2, 1000), xorlane.Schedule(dependent_launch=True)
    step = jax.jit(lambda x: xj.sum(x * 2, schedule=dependent) + 1)
    with xorlane.record_plans() as plans:
        xorlane.warm_up([lambda: jax.eval_shape(step, x)])
    assert len(plans) == 1 and "  releaseNextKernel();" not in plans[0].source()
    np.testing.assert_allclose(step(x), np.sum(np.asarray(x) * 2, -1) + 1, rtol=1e-10)

    # A stored call that asks for dependent launch runs that same kernel.
    stored = {
        "spec": {"name": "sum"},
        "axes": [-1],
        "tensors": ["input", "output"],
        "schedule": {"dependentLaunch": True},
    }
    call = jax.ffi.ffi_call("xorlane", jax.ShapeDtypeStruct((2,), x.dtype))
    before = xorlane.cache_stats()
    np.testing.assert_allclose(call(x, call=json.dumps(stored)), np.sum(np.asarray(x), -1), rtol=1e-10)
    after = xorlane.cache_stats()
    assert after.pop("memory_hits") > before.pop("memory_hits") and after == before
