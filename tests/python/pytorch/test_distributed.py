"""Tests with real processes: three over gloo on loopback, and one for each GPU over NCCL."""

import math
import os
import re
from functools import partial
from unittest import mock

import pytest
import torch
import xorlane
import xorlane.distributed as sharded
from cases import as_tuple


def rows():
    """Returns rows that are plain, tied, masked but for one shard, all masked, huge, and with NaN or +inf."""
    x = torch.randn((8, 61), generator=torch.Generator().manual_seed(0)) * 3
    x[1] = x[1].round()
    x[2, :-2] = x[3] = -math.inf
    x[4] = 1e10
    x[5, 30], x[6, 0] = math.nan, math.inf
    return x


def check_losses(rank, widths, device):
    """Compares values and gradients with those of the whole row, and counts the exchanges."""
    random = torch.Generator().manual_seed(1)
    x = (torch.randn((6, 61), generator=random, dtype=torch.float64) * 3).to(device)
    x[2, :-2] = -math.inf
    targets = torch.tensor([0, 40, 60, -100, 3, 41], device=device)
    several = torch.stack([targets.abs() % 61, torch.full_like(targets, 59)], 1)
    lengths = torch.tensor([61, 41, 61, 0, 4, 50], device=device)
    weight = torch.rand(61, generator=random, dtype=torch.float64).to(device)
    smooth = {"label_smoothing": 0.1, "z_loss": 0.01, "softcap": 5, "lengths": lengths}
    for name, tokens, options, exchanges in [
        ("cross_entropy", targets, {}, 1),
        ("cross_entropy", targets, smooth | {"weight": weight}, 1),
        ("token_logprobs", targets, {"entropy": True, "temperature": 0.7}, 1),
        (
            "token_logprobs",
            several,
            {"entropy": True, "rank": True, "temperature": weight[:6], "lengths": lengths + 3},
            3,
        ),
    ]:
        whole, own = x.clone().requires_grad_(), x.split(widths, 1)[rank].clone().requires_grad_()
        want = as_tuple(getattr(xorlane, name)(whole, tokens, **options))
        options |= {"weight": weight.split(widths)[rank]} if "weight" in options else {}
        with mock.patch.object(
            torch.distributed, "all_gather", wraps=torch.distributed.all_gather
        ) as gathers:
            got = as_tuple(getattr(sharded, name)(own, tokens, widths=widths, **options))
            for results in (got, want):
                sum((i + 1) * y.nan_to_num(0, 0, 0).sum() for i, y in enumerate(results[:3])).backward()
        assert gathers.call_count == exchanges
        torch.testing.assert_close(got, want, equal_nan=True)
        torch.testing.assert_close(own.grad, whole.grad.split(widths, 1)[rank])


def check_unused_rows(rank, widths, device):
    """Rows 3, 5 and 6 give NaN, but the loss does not use them."""
    x = rows().double().to(device)
    targets = torch.tensor([0, 40, 60, -100, 3, -100, 7, 9], device=device)
    for call in (
        lambda library, x: library.cross_entropy(x, targets),
        lambda library, x: (
            library.token_logprobs(x, targets.abs() % 61, entropy=True, temperature=0.7).entropy
        ),
    ):
        whole, own = x.clone().requires_grad_(), x.split(widths, 1)[rank].clone().requires_grad_()
        for library, given in ((xorlane, whole), (sharded, own)):
            call(library, given)[:3].sum().backward()
        assert not own.grad[3:].any()
        torch.testing.assert_close(own.grad, whole.grad.split(widths, 1)[rank])
    with pytest.raises(xorlane.ArgumentError, match="`targets` is on meta"):
        sharded.cross_entropy(own, targets.to("meta"))


def check_shape_rules(rank, ranks, device):
    """Each call gives what the unsharded function does: the same results and gradient, or the same error."""
    random = torch.Generator().manual_seed(2)
    refused = 0
    for name, shape, axis, shapes in [
        *(("cross_entropy", (2, 2, 2), -1, {"targets": each}) for each in [(2,), (2, 1), ()]),
        *(("token_logprobs", (2, 2, 2), -1, {"tokens": each}) for each in [(2,), (2, 1)]),
        ("cross_entropy", (2, 2, 4), -1, {"targets": (2, 2), "lengths": (2,)}),
        ("token_logprobs", (2, 2, 4), -1, {"tokens": (2, 2), "temperature": (2,)}),
        ("cross_entropy", (3, 4), -1, {"targets": (3, 2)}),
        ("cross_entropy", (3, 4), -1, {"targets": (3,), "weight": (2, 4)}),
        ("cross_entropy", (2, 3, 4), -1, {"targets": (3,), "lengths": (3,), "weight": (2, 1, 4)}),
        ("token_logprobs", (2, 3, 4), -1, {"tokens": (3,), "lengths": (3,), "temperature": (3,)}),
        ("token_logprobs", (2, 4, 3), 1, {"tokens": (1, 2, 3), "temperature": (2, 1)}),
    ]:
        x = torch.randn(shape, generator=random, dtype=torch.float64).to(device)
        arrays = {key: torch.randint(2, each, generator=random).to(device) for key, each in shapes.items()}
        for key, least in (("lengths", 3), ("temperature", 0.5), ("weight", 0.5)):
            arrays |= {key: arrays[key] + least} if key in arrays else {}
        own_arrays = {
            key: y.tensor_split(ranks, -1)[rank] if key == "weight" else y for key, y in arrays.items()
        }
        whole, own = x.clone().requires_grad_(), x.tensor_split(ranks, axis)[rank].clone().requires_grad_()
        options = {"axis": axis} | ({"label_smoothing": 0.1} if "weight" in arrays else {})
        try:
            want = as_tuple(getattr(xorlane, name)(whole, **arrays, **options))
        except xorlane.ArgumentError as error:
            refused += 1
            with pytest.raises(xorlane.ArgumentError, match=re.escape(str(error))):
                getattr(sharded, name)(own, **own_arrays, **options)
            continue
        got = as_tuple(getattr(sharded, name)(own, **own_arrays, **options))
        torch.testing.assert_close(got, want)
        (got[0].sum() + want[0].sum()).backward()
        torch.testing.assert_close(own.grad, whole.grad.tensor_split(ranks, axis)[rank])
    assert refused == 6


def check_nearest(rank, widths, device):
    """The keys tie and have NaN, and there are fewer of them than the greater k."""
    keys = torch.randint(-2, 3, (61, 4), generator=torch.Generator().manual_seed(3)).half().to(device)
    keys[2, 0] = math.nan
    for metric, k in (("l2", 7), ("inner_product", 63)):
        with mock.patch.object(
            torch.distributed, "all_gather", wraps=torch.distributed.all_gather
        ) as gathers:
            got = sharded.nearest(keys[3:6], keys.split(widths)[rank], k, metric=metric)
        assert gathers.call_count == 1
        want = xorlane.nearest(keys[3:6], keys, k, metric=metric)
        torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True)


def check(rank, splits, backend, store):
    os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    device = torch.device("cuda", rank) if backend == "nccl" else torch.device("cpu")
    torch.distributed.init_process_group(backend, f"file://{store}", world_size=len(splits[0]), rank=rank)
    for widths, (x, axis) in zip(splits, [(rows(), 1), (rows().t().bfloat16(), 0)], strict=True):
        x = x.to(device)
        own = x.split(widths, axis)[rank]
        rehearsed = []
        xorlane.warm_up(
            [partial(lambda to, *given: to.append(sharded.softmax(*given)), rehearsed, own, axis)]
        )
        torch.testing.assert_close(rehearsed[0], sharded.softmax(own, axis), rtol=0, atol=0, equal_nan=True)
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
        with pytest.raises(xorlane.ArgumentError, match="a row has only 61 elements"):
            sharded.topk(own, 62, axis)
        check_losses(rank, widths, device)
    check_nearest(rank, widths, device)
    check_unused_rows(rank, widths, device)
    check_shape_rules(rank, len(widths), device)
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
