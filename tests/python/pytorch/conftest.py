import importlib.util

import pytest

collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["*.py"]


@pytest.fixture(params=["cpu", "gpu"])
def noise(request):
    """Makes seeded normal tensors, on the CPU or on a GPU."""
    import torch

    if request.param == "gpu":
        request.getfixturevalue("gpu")
    torch.manual_seed(0)
    torch.compiler.reset()
    device = "cuda" if request.param == "gpu" else "cpu"
    return lambda *shape, **options: torch.randn(shape, device=device, **options)
