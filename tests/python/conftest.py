import collections
import os
import zlib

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


def device_of(item):
    """Where the test runs its kernels, or None if no fixture or parameter says so."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    names = {*item.fixturenames, *(p for p in parameters if isinstance(p, str))}
    return next((device for device in ("gpu", "gfx942", "sm_90", "cpu") if device in names), None)


def sample(cases, device, step):
    """One of every `step` cases of a test. Tests start at different cases, and gfx942 starts one after sm_90.

    The pick shifts from one run of `step` cases to the next, or it could fall on the same dtype each time.
    """
    first = (zlib.crc32(cases[0].originalname.encode()) + (device == "gfx942")) % len(cases)
    return [case for i, case in enumerate(cases[first:] + cases[:first]) if (i + i // step) % step == 0]


def pytest_collection_modifyitems(config, items):
    """Marks what needs a GPU, so that `-m gpu` selects it, and applies XORLANE_TEST_EVERY."""
    cases_of = collections.defaultdict(list)
    for item in items:
        device = device_of(item)
        is_whole = item.get_closest_marker("never_sampled") or item.path.name == "test_differential.py"
        if device == "gpu":
            item.add_marker("gpu")
        elif {"on", "once", "noise"} & set(item.fixturenames) and (device == "gfx942" or not is_whole):
            cases_of[item.function, device].append(item)

    step = int(os.environ.get("XORLANE_TEST_EVERY", 1))
    left_out = set()
    for (_, device), cases in cases_of.items():
        left_out |= set(cases) - set(sample(cases, device, step))
    config.hook.pytest_deselected(items=[item for item in items if item in left_out])
    items[:] = [item for item in items if item not in left_out]
