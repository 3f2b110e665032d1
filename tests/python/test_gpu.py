"""What only a GPU can show: sizes beyond 2^31, streams, graphs and the frameworks' own arrays."""

import concurrent.futures

import pytest
import xorlane


@pytest.fixture
def torch(gpu):
    yield gpu.torch
    gpu.torch.cuda.empty_cache()


def need_memory(torch, gigabytes):
    if torch.cuda.mem_get_info()[0] < gigabytes << 30:
        pytest.skip(f"needs {gigabytes} GiB")


@pytest.mark.parametrize(("shape", "want"), [((4194305, 1024), 2**-10), ((2200000000, 1), 1)], ids=str)
def test_huge_softmax(torch, shape, want):
    need_memory(torch, 20)
    x = torch.zeros(shape, dtype=torch.float16, device="cuda")
    out = xorlane.softmax(x, out=torch.full_like(x, torch.nan))
    assert out.min() == out.max() == want


def test_huge_topk(torch):
    need_memory(torch, 10)
    x = torch.zeros((32769, 131072), dtype=torch.float16, device="cuda")
    x[:, -1] = 1
    assert (xorlane.topk(x, 1, index_dtype=torch.int32)[1] == 131071).all()


def test_huge_row(torch):
    need_memory(torch, 20)
    x = torch.zeros(2**32 + 5, dtype=torch.bfloat16, device="cuda")
    x[-3], x[2**31 + 1] = 60, 50
    assert xorlane.argmax(x) == 2**32 + 2
    assert xorlane.sum(x) == 110
    assert xorlane.topk(x, 3)[1].tolist() == [2**32 + 2, 2**31 + 1, 0]
    assert xorlane.softmax(x, out=x)[-3] == 1


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_large_square(torch, dtype):
    x = torch.randn((8192, 8192), device="cuda").to(getattr(torch, dtype))
    info = torch.finfo(x.dtype)
    for axis in (0, 1):
        want = x.double().softmax(axis)
        torch.testing.assert_close(
            xorlane.softmax(x, axis).double(), want, rtol=max(info.eps, 2e-5), atol=info.tiny * info.eps
        )


def test_repeated_calls_give_the_same_bits(torch):
    x = torch.randn((1024, 1024), device="cuda")
    first = xorlane.softmax(x)
    assert all(xorlane.softmax(x).equal(first) for _ in range(1000))


def test_replays_on_two_streams_beside_a_busy_gpu(torch):
    x = torch.randn((4, 262144), device="cuda")
    want = x.sort(descending=True, stable=True).indices[:, :256]
    busy = torch.randn((4096, 4096), device="cuda")
    runs = []
    for _ in range(2):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):  # The first call compiles during the capture.
            indices = xorlane.topk(x, 256)[1]
            wrong = (indices != want).sum()
        runs.append((graph, torch.cuda.Stream(), wrong, torch.zeros_like(wrong)))
    torch.cuda.synchronize()
    for replay in range(10000):
        if replay % 50 == 0:
            busy @ busy
        for graph, stream, wrong, total in runs:
            with torch.cuda.stream(stream):
                graph.replay()
                total += wrong
    torch.cuda.synchronize()
    assert [int(total) for *_, total in runs] == [0, 0]


def test_runs_on_the_current_stream(torch):
    x = torch.zeros((8, 100), device="cuda")
    xorlane.sum(x)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        assert (xorlane.sum(x.fill_(1)) == 100).all()


def test_a_fresh_thread(torch):
    x = torch.ones((2, 77), device="cuda")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        assert pool.submit(xorlane.sum, x).result().tolist() == [77, 77]


def test_cupy_arrays(torch):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        values, indices = xorlane.topk(cupy.arange(10, dtype="float32"), 2)
        assert isinstance(values, cupy.ndarray)
        assert indices.tolist() == [9, 8]
        assert xorlane.topk_indices(cupy.arange(10, dtype="float32")[::-1], 2).tolist() == [0, 1]


def test_a_scalar_tensor_on_the_cpu_is_a_number(torch):
    x = torch.randn((2, 3), device="cuda")
    assert xorlane.softmax(x, temperature=torch.tensor(2.0)).equal(xorlane.softmax(x, temperature=2))


def test_mixed_devices_are_refused(torch):
    x = torch.zeros((2, 3), device="cuda")
    with pytest.raises(xorlane.ArgumentError, match="`lengths` is on the CPU, but the input is on GPU"):
        xorlane.softmax(x, lengths=torch.ones(2, dtype=torch.int32))
