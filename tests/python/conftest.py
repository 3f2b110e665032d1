import collections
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


def pytest_addoption(parser):
    parser.addoption(
        "--amd-every",
        type=int,
        default=1,
        metavar="N",
        help="emulate gfx942 for only every N-th case of each test; sm_90 still gets them all",
    )


def runs_on(item, device):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return any(isinstance(p, str) and p == device for p in parameters)


def pytest_collection_modifyitems(config, items):
    """Marks what needs a GPU, so that `-m gpu` selects it, and applies --amd-every."""
    amd_cases = collections.Counter()
    kept, left_out = [], []
    for item in items:
        if "gpu" in item.fixturenames or runs_on(item, "gpu"):
            item.add_marker("gpu")
        is_kept = True
        if "on" in item.fixturenames and runs_on(item, "gfx942"):
            is_kept = amd_cases[item.function] % config.getoption("amd_every") == 0
            amd_cases[item.function] += 1
        (kept if is_kept else left_out).append(item)
    items[:] = kept
    config.hook.pytest_deselected(items=left_out)
