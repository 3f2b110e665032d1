"""Real processes: three over gloo on loopback, and one for each GPU over NCCL."""

import math
import os
from functools import partial

import pytest
import torch
import xorlane
import xorlane.distributed as sharded


def rows():
    """Plain, tied, masked but for one shard, all masked, huge, and with NaN or +inf."""
    x = torch.randn((8, 61), generator=torch.Generator().manual_seed(0)) * 3
    x[1] = x[1].round()
    x[2, :-2] = x[3] = -math.inf
    x[4] = 1e10
    x[5, 30], x[6, 0] = math.nan, math.inf
    return x


def check(rank, splits, backend, store):
    os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    device = torch.device("cuda", rank) if backend == "nccl" else torch.device("cpu")
    torch.distributed.init_process_group(backend, f"file://{store}", world_size=len(splits[0]), rank=rank)
    for widths, (x, axis) in zip(splits, [(rows(), 1), (rows().t().bfloat16(), 0)], strict=True):
        x = x.to(device)
        own = x.split(widths, axis)[rank]
        torch.use_deterministic_algorithms(True)  # Fills what a warm-up leaves unwritten with huge values.
        xorlane.warm_up([partial(sharded.softmax, own, axis)])
        torch.use_deterministic_algorithms(False)
        close = {"equal_nan": True, "rtol": max(torch.finfo(x.dtype).eps, 2e-5)}
        for name, atol in (("softmax", 1e-30), ("log_softmax", 1e-5)):
            want = getattr(x.double(), name)(axis).split(widths, axis)[rank].to(x.dtype)
            torch.testing.assert_close(getattr(sharded, name)(own, axis), want, atol=atol, **close)
        torch.testing.assert_close(
            sharded.logsumexp(own, axis), x.double().logsumexp(axis).to(x.dtype), atol=0, **close
        )
        for k, largest, given in [(7, True, None), (7, False, widths), (0, True, None)]:
            got = sharded.topk(own, k, axis, largest=largest, widths=given)
            torch.testing.assert_close(
                got, xorlane.topk(x, k, axis, largest=largest), rtol=0, atol=0, equal_nan=True
            )
        with pytest.raises(xorlane.ArgumentError, match="61 elements of a whole row"):
            sharded.topk(own, 62, axis)
    if len(widths) == 3:
        own = torch.tensor([[20.0], [0.0], [-math.inf]][rank])
        assert sharded.log_softmax(own).item() == pytest.approx(
            [-2.0611537e-09, -20, -math.inf][rank], rel=1e-5
        )
        own = torch.tensor([[40], [37.5], [0, 0]][rank], dtype=torch.bfloat16)
        assert sharded.logsumexp(own, dtype=torch.float32).item() == pytest.approx(40.0789, abs=1e-4)
    torch.distributed.destroy_process_group()


def test_over_gloo(tmp_path):
    torch.multiprocessing.spawn(check, ([[3, 38, 20], [41, 0, 20]], "gloo", tmp_path / "store"), nprocs=3)


def test_over_nccl(gpu, tmp_path):
    widths = [len(part) for part in torch.arange(61).tensor_split(torch.cuda.device_count())]
    torch.multiprocessing.spawn(check, ([widths, widths], "nccl", tmp_path / "store"), nprocs=len(widths))
