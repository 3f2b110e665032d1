import os

import pytest
from backends import Gpu, Host


@pytest.fixture(params=["sm_90", "gfx942", "gpu"])
def on(request, monkeypatch):
    """Runs the test on the host back end, with and without clusters and at both warp sizes, and on a GPU."""
    if request.param == "gpu":
        return request.getfixturevalue("gpu")
    monkeypatch.setenv("XORLANE_HOST_TARGET", request.param)
    return Host(request.param)


@pytest.fixture(params=["sm_90", "gpu"])
def once(request, monkeypatch):
    """For what does not depend on the target."""
    if request.param == "gpu":
        return request.getfixturevalue("gpu")
    monkeypatch.delenv("XORLANE_HOST_TARGET", raising=False)
    return Host(request.param)


@pytest.fixture
def gpu():
    give_up = pytest.fail if os.environ.get("XORLANE_REQUIRE_GPU") else pytest.skip
    try:
        import torch
    except ImportError:
        give_up("the GPU tests need PyTorch")
    if not torch.cuda.is_available():
        give_up("PyTorch sees no GPU")
    return Gpu(torch)


def pytest_collection_modifyitems(items):
    """Marks what needs a GPU, so that `-m gpu` selects it."""
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if "gpu" in item.fixturenames or any(isinstance(p, str) and p == "gpu" for p in parameters):
            item.add_marker("gpu")
