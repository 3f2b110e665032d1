import importlib.util

import pytest

collect_ignore_glob = [] if importlib.util.find_spec("jax") else ["*.py"]


@pytest.fixture(params=["cpu", "gpu"])
def noise(request):
    """Makes seeded normal arrays, with 64-bit types allowed, on the CPU or on a GPU."""
    import jax
    import numpy as np

    try:
        device = jax.devices(request.param)[0]
    except RuntimeError:
        pytest.skip("JAX sees no GPU")
    random = np.random.default_rng(0)
    jax.config.update("jax_enable_x64", True)
    with jax.default_device(device):
        yield lambda *shape, dtype="float64": jax.numpy.asarray(random.normal(size=shape), dtype)
    jax.config.update("jax_enable_x64", False)
