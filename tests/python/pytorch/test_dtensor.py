"""Two processes over gloo on loopback."""

import os

import torch
import xorlane as xl
from calls import assert_same, needs_pytorch, tensors_of, with_gradients
from cases import CASES, as_tuple


def check(rank, store):
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
    from torch.distributed.tensor.debug import CommDebugMode

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group("gloo", f"file://{store}", world_size=2, rank=rank)
    mesh = init_device_mesh("cpu", (2,))
    torch.manual_seed(0)

    def spread(x):
        return distribute_tensor(x.detach(), mesh, [Shard(0) if len(x) == 4 else Replicate()])

    for name, case in CASES.items():
        whole = tensors_of(case, torch.randn, (4, 3, 5))
        parts = [spread(x) for x in whole]
        if case.has_gradient:
            with_gradients(whole + parts)
        with CommDebugMode() as exchanges:
            got = as_tuple(case(*parts))
        want = as_tuple(case(*whole))
        if name in ("softmax, masked", "rms_norm", "cross_entropy", "topk_logprobs", "var", "a user's"):
            assert exchanges.get_total_counts() == 0 and all(y.placements == (Shard(0),) for y in got), name
        # As f64, since gloo has no floats of 8 bits.
        torch.testing.assert_close(
            [y.double().full_tensor() for y in got], [y.double() for y in want], msg=name
        )
        if case.has_gradient:
            for results in ([y.full_tensor() for y in got], want):
                sum(y.nan_to_num(0, 0, 0).sin().sum() for y in results).backward()
            for part, x in zip(parts, whole, strict=True):
                torch.testing.assert_close(
                    part.grad if x.grad is None else part.grad.full_tensor(), x.grad, msg=name
                )

    x = torch.randn(4, 4)
    assert_same(xl.softmax(spread(x), causal=True).full_tensor(), xl.softmax(x, causal=True))
    assert_same(xl.softmax(spread(x), out=spread(x * 0)).full_tensor(), xl.softmax(x))
    assert_same(
        torch.compile(xl.rms_norm, fullgraph=True, backend="aot_eager")(spread(x)).full_tensor(),
        xl.rms_norm(x),
    )
    xl.topk_logprobs(spread(x).requires_grad_(), 2).logprobs.sum().backward()  # A result is left unused.
    for scale in (1, 2):
        assert_same(xl.softmax(spread(x), scale=scale).full_tensor(), xl.softmax(x, scale=scale))
    assert xl.sum(spread(x), dtype=torch.float64).dtype != xl.sum(spread(x)).dtype

    numbered = xl.row_operation(lambda x: x + xl.row.index)
    assert_same(numbered(spread(x)).full_tensor(), numbered(x))
    modulated, x, scale = (
        xl.row_operation(lambda x, scale: x * scale),
        torch.randn(4, 6, 5),
        torch.ones(4, 1, 5),
    )
    for dim, placement in enumerate([Shard(0), Replicate()]):  # A sum over some rows is sharded, or partial.
        part = distribute_tensor(scale, mesh, [placement]).requires_grad_()
        modulated(distribute_tensor(x, mesh, [Shard(dim)]), part).full_tensor().square().sum().backward()
        torch.testing.assert_close(part.grad.full_tensor(), 2 * x.square().sum(1, keepdim=True))
    torch.distributed.destroy_process_group()


@needs_pytorch("2.5")
def test_rows_stay_where_they_are(tmp_path):
    torch.multiprocessing.spawn(check, (tmp_path / "store",), nprocs=2)
