"""What the back end takes, and that its results are right."""

import re

import pytest
import torch
import torch.nn.functional as F
import xorlane
from calls import needs_pytorch
from compiling import UNPADDED, Compiled, check, learnt
from torch._subclasses import FakeTensorMode
from xorlane.torch import _compiler


def rms_norm(x, weight):
    wide = x if x.dtype is torch.float64 else x.float()
    return (wide * (wide.square().mean(-1, keepdim=True) + 1e-6).rsqrt()).to(x.dtype) * weight


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_block_of_two_norms_is_one_kernel_each_way(noise, dtype):
    def block(x, residual, first, second):
        total = residual + rms_norm(x.view(residual.shape), first)
        return total, rms_norm(total, second).flatten(0, 1)

    shapes = (6, 40), (2, 3, 40), (40,), (40,)
    compiled = check(block, *learnt(*(noise(*shape, dtype=dtype) for shape in shapes)))
    assert compiled.counts == [1, 1]
    assert compiled.sources[1].count("row.sum_over_rows") == 2


def test_a_cross_entropy_takes_one_sweep_each_way(noise):
    def loss(logits, labels):
        return F.cross_entropy(logits.tanh(), labels, reduction="none")

    logits = noise(5, 301).requires_grad_()
    compiled = check(loss, logits, torch.tensor([0, 300, -100, 7, 7], device=logits.device))
    forward, backward = compiled.sources
    assert forward.count("row.exponentials") == 1 and "row.max" not in forward and "softmax" not in forward
    assert "row.sum" not in backward


def test_a_label_out_of_range_is_still_an_error():
    with pytest.raises((IndexError, RuntimeError), match="out of bounds"):
        Compiled(F.cross_entropy)(torch.randn(2, 5), torch.tensor([1, 5]))


def test_a_norm_and_its_rotation_are_one_kernel_each_way(noise):
    def rotate(x, weight, cos, sin):
        y = rms_norm(x.unflatten(-1, (-1, 16)), weight).transpose(1, 2)
        return y * cos + torch.cat([-y[..., 8:], y[..., :8]], -1) * sin

    compiled = check(rotate, *learnt(noise(2, 3, 64), noise(16)), noise(3, 16), noise(3, 16))
    assert compiled.counts == [1, 1]
    assert [source.count("row.partner") for source in compiled.sources] == [1, 1]


def test_halves_that_share_their_angles_are_one_kernel(noise):
    def rotate(x, cos, sin):
        a, b = (x.float() * x.float().square().mean(-1, keepdim=True).rsqrt()).chunk(2, -1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(x.dtype)

    (source,) = check(rotate, *(noise(3, *shape).bfloat16() for shape in ((2, 16), (1, 8), (1, 8)))).sources
    assert "row.partner" in source and '"float32"' not in source


def test_the_gradient_of_a_scale_for_each_sample_is_in_the_same_kernel(noise):
    compiled = check(lambda x, scale: F.layer_norm(x, [8]) * scale, *learnt(noise(2, 256, 8), noise(2, 1, 8)))
    assert compiled.counts == [1, 1] and "row.sum_over_rows" in compiled.sources[1]


def test_a_quantiser_reads_its_halves_before_they_are_widened(noise):
    def quantise(both):
        gate, up = both.float().chunk(2, -1)
        y = (F.silu(gate) * up).unflatten(-1, (-1, 8))
        scale = y.abs().amax(-1, keepdim=True) / 448
        return (y / scale).flatten(-2).to(torch.float8_e4m3fn), scale

    compiled, x = Compiled(quantise), noise(3, 48).bfloat16()
    torch.testing.assert_close(*([y.float() for y in each(x)] for each in (compiled, quantise)))
    assert [each.inputs for each in compiled.reports[0].taken] == [["bfloat16[3, 3, 8]"] * 2]


@pytest.mark.parametrize("added", [1, 3])
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_softmax_with_sinks_needs_no_concatenation(noise, added, dynamic):
    def attend(scores, sinks):
        return torch.cat([scores, sinks.expand(*scores.shape[:-1], added)], -1).softmax(-1)[..., :-added]

    scores, sinks = noise(2, 4, 9), noise(2, 1, 1)
    scores[0, 0] = -torch.inf
    compiled = check(attend, *learnt(scores, sinks), dynamic=dynamic)
    assert min(compiled.counts) > 0
    assert not re.search(rf"({9 + added}|\+ {added})\]", str(compiled)), str(compiled)


def test_a_concatenation_that_is_needed_whole_stays(noise):
    compiled = check(lambda x, y: torch.cat([x, y], -1).softmax(-1), *learnt(noise(4, 9), noise(4, 1)))
    assert compiled.reports[0].taken[0].inputs == ["float32[4, 10]"]


def test_a_result_is_padded_for_a_matrix_product_as_it_is_stored(noise):
    def function(x, w):
        y = x.softmax(-1).flatten(0, 1)
        return F.pad(y, (0, 3)) @ w, F.pad(y.T, (0, 0, 0, 3)) @ w[:6], y.flip(0)

    compiled = check(function, *(inputs := (noise(2, 3, 13), noise(16, 4))), options=UNPADDED)
    with torch.profiler.profile() as profile:
        compiled(*inputs)
    assert {"aten::zero_", "aten::constant_pad_nd"} & {each.name for each in profile.events()} == {
        "aten::zero_"
    }


def test_the_kernels_are_compiled_with_the_graph(noise, monkeypatch):
    def loaded():
        return xorlane.cache_stats()["compiles"] + xorlane.cache_stats()["disk_hits"]

    def counting(runner, inputs, numbers, outs):
        before = loaded()
        launch(runner, inputs, numbers, outs)
        if isinstance(outs[0], torch.Tensor):
            counts.append(loaded() - before)

    launch, counts = _compiler.program._Runner.launch, []
    monkeypatch.setattr(_compiler.program._Runner, "launch", counting)
    check(lambda x, w: rms_norm(x[:, 1:].T, w) * 1.25, *learnt(noise(23, 8), noise(23)))
    assert len(counts) > 1 and not any(counts)


def test_a_group_norm_takes_its_activation(noise):
    compiled = check(lambda x, w, b: F.silu(F.group_norm(x, 2, w, b)), noise(2, 6, 3, 4), noise(6), noise(6))
    assert ["row.sigmoid" in source for source in compiled.sources] == [True]


@pytest.mark.parametrize(
    "function", [torch.softmax, torch.log_softmax, torch.logsumexp, torch.amax, torch.argmin]
)
def test_infinities_and_nan_give_what_they_do_in_eager_pytorch(noise, function):
    x = noise(5, 9)
    x[0], x[1, 2], x[2, 3], x[3, 4] = -torch.inf, -torch.inf, torch.inf, torch.nan
    assert check(lambda x: function(x, -1), x).counts == [1]


@pytest.mark.parametrize("scale", [0.9, 1e30])
def test_a_softmax_with_a_temperature_takes_one_sweep_and_survives_large_logits(noise, scale):
    x = noise(5, 9)
    x[0, 1], x[1, 2], x[2] = -torch.inf, -1e30, x[2] * 1e7
    compiled = check(lambda x: (x / 0.9).softmax(-1) + (x * scale).softmax(-1), x.requires_grad_())
    assert "row.count" not in compiled.sources[0]


def test_a_maximum_is_found_again_by_its_gradient(noise):
    """The backward pass compares the maximum with elements that it computes anew."""
    compiled = check(lambda x, y: (x.sigmoid() * y.erf()).amax(-1), *learnt(noise(64, 9), noise(64, 9)))
    assert "row.erf" not in compiled.sources[0]


def test_an_input_is_read_before_it_is_overwritten(noise):
    def update(x, y):
        scale = x.sum(-1, keepdim=True)
        x.mul_(2)
        return x * scale + y

    x, y = noise(3, 8), noise(3, 8)
    own, expected = x.clone(), x.clone()
    torch.testing.assert_close(Compiled(update)(own, y), update(expected, y))
    torch.testing.assert_close(own, expected)


def test_a_matrix_product_between_two_uses_of_a_reduction_cuts_the_piece(noise):
    def function(x, w):
        y = x - x.mean(-1, keepdim=True)
        return (y + y @ w).softmax(-1)

    assert check(function, noise(4, 8), noise(8, 8)).counts == [2]


def test_a_result_keeps_its_strides(noise):
    def function(x):
        return x / x.abs().sum(1, keepdim=True)

    x = noise(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    assert check(function, x)(x).stride() == function(x).stride()


def test_one_graph_serves_all_dynamic_shapes(noise):
    def function(x, w, scale):
        return F.layer_norm(x @ w + x, x.shape[-1:], scale) / x.shape[1]

    compiled = Compiled(function, dynamic=True)
    for batch, length, width in (2, 3, 8), (5, 7, 12):
        check(
            function,
            *learnt(noise(batch, length, width), noise(width, width), noise(width)),
            compiled=compiled,
        )
    assert compiled.counts == [1, 1]


def test_autocast_and_checkpoints(noise):
    def layer(x, w):
        return F.layer_norm(x @ w, w.shape[-1:]).softmax(-1) @ w

    def function(x, w):
        with torch.autocast(x.device.type, torch.bfloat16):
            return torch.utils.checkpoint.checkpoint(layer, x, w, use_reentrant=False)

    compiled = check(function, *learnt(noise(6, 16), noise(16, 16)))
    assert min(compiled.counts) >= 1


@pytest.mark.parametrize("dim", [0, -1])
def test_top_k_and_sorts(noise, dim):
    def function(x):
        return x.topk(3, dim), x.topk(2, dim, largest=False).indices, x.mT.sort(dim, descending=True)

    compiled = check(function, *learnt(noise(5, 20)))
    assert compiled.counts[0] == 3


@pytest.mark.parametrize("dim", [0, -1])
def test_scans_and_the_reverse_scan_of_a_gradient(noise, dim):
    compiled = check(lambda x: (x.mT.cumsum(dim), (x > 0).cumsum(dim)), *learnt(noise(5, 20)))
    assert compiled.counts == [2, 1] and "reverse=True" in compiled.sources[-1]
    assert check(lambda x: (x.cumprod(dim), x.logcumsumexp(dim)), noise(5, 20)).counts == [2]
    assert check(lambda x: x.cumsum(dim), noise(5, 20), options={"xorlane.cpu": True}).counts == [0]


@needs_pytorch("2.5")
@pytest.mark.parametrize("reduce", ["mean", "max"])
def test_a_reduction_of_segments(noise, reduce):
    x = noise(9, 4)
    offsets = torch.tensor([0, 2, 3, 9], device=x.device)
    compiled = check(lambda x, offsets: torch.segment_reduce(x * 2, reduce, offsets=offsets), x, offsets)
    assert compiled.sources == [f"# xorlane.{reduce}(x, axis=0, segments=offsets)"]


@pytest.mark.parametrize(
    "function",
    [
        lambda q, k: (q @ k[0].T).topk(3),
        lambda q, k: (q @ k.mT).topk(3, largest=False),
        lambda q, k: (q @ k[0].T * 0.25).logsumexp(-1),
        lambda q, k: (q @ k.mT).relu().max(-1),
        lambda q, k: F.linear(q, k[0], k[1, :, 0]).topk(3),
        lambda q, k: F.linear(q, k[0], k[1, :, 0]).logsumexp(-1),
        lambda q, k: (q @ k[0].T / -0.5 - k[0].square().sum(-1)).topk(3),
        lambda q, k: (k[0].square().sum(-1) - 2 * (q @ k[0].T)).topk(3, largest=False),
        lambda q, k: (k[0].square().sum(-1) - 2 * (q @ k[0].T)).argmin(-1),
    ],
)
def test_a_product_that_only_one_reader_needs_is_not_stored(noise, function):
    assert "products(" in str(check(function, noise(2, 5, 16), noise(2, 37, 16), options=UNPADDED))


@pytest.mark.parametrize(
    "function",
    [
        lambda q, k: ((q @ k.T + k[:, 0]) * 2).topk(3),
        lambda q, k: (F.linear(q, k, k[:, 0]) + k[:, 1]).topk(3),
        lambda q, k: (q @ k.T + q[:, :1]).topk(3),
        lambda q, k: torch.addmm(k[:, 0], q, k.T, alpha=2).topk(3),
        lambda q, k: (q @ k.T).flatten().topk(3),
    ],
)
def test_scores_of_another_form_are_stored(noise, function):
    assert "products(" not in str(check(function, noise(5, 16), noise(37, 16)))


def test_a_product_that_is_also_returned_is_stored(noise):
    def function(q, k):
        scores = q @ k.T
        return scores, scores.logsumexp(-1), scores.topk(2)

    assert "products(" not in str(check(function, noise(5, 16), noise(37, 16)))


@pytest.mark.parametrize(
    ("function", "shape", "counts"),
    [
        (rms_norm, (16384, 1024), [0, 1]),
        (rms_norm, (16384, 4096), [0, 1]),
        (lambda x, w: F.layer_norm(x, w.shape, w), (16384, 4096), [1, 1]),
        (rms_norm, (16, 4096), [0, 0]),
        (lambda x, w: x.sum(-1) * w[0], (16384, 4096), [0, 0]),
        (lambda x, w: torch.cat([x, x[:, :1] * w[0]], -1).softmax(-1)[:, 1:] * 2, (16384, 512), [0, 0]),
    ],
)
def test_only_a_saving_is_taken(function, shape, counts):
    with FakeTensorMode():
        compiled = Compiled(function, options={"xorlane.cpu": True})
        x, weight = learnt(*(torch.empty(each, dtype=torch.bfloat16) for each in (shape, shape[1:])))
        y = compiled(x, weight)
        y.backward(torch.empty_like(y))
    assert compiled.counts == counts
    assert all(reason.startswith("Inductor would move") for reason in compiled.reasons)


@pytest.mark.parametrize("reduce", [lambda y: y.sum(-1), lambda y: y.float().log_softmax(-1)[..., 0].sum()])
def test_a_store_that_needs_no_reduction_is_no_saving(reduce):
    """Inductor makes it in the same sweep as the sum, as for the capped logits of Gemma 2."""
    with FakeTensorMode():
        compiled = Compiled(lambda x: (y := x.tanh(), reduce(y)), options={"xorlane.cpu": True})
        compiled(torch.empty(1024, 256000, dtype=torch.bfloat16))
    assert compiled.counts == [0]


def test_nothing_is_taken_on_the_cpu_unless_asked():
    compiled = check(lambda x: x.softmax(-1).topk(2), torch.randn(3, 8), options={"xorlane.everything": True})
    assert compiled.counts == [0]
    assert set(compiled.reasons) == {"it runs on the device cpu"}


def test_an_operation_can_be_pasted_from_the_report(noise):
    x, weight = noise(3, 8), noise(8)
    exec(str(check(rms_norm, x, weight)), pasted := {})
    torch.testing.assert_close(pasted["fused_mean"](x, weight), rms_norm(x, weight))


def test_an_unknown_option_is_refused():
    with pytest.raises(Exception, match=r"there is no option xorlane\.al;"):
        Compiled(torch.softmax, options={"xorlane.al": True})(torch.ones(2), 0)


@pytest.mark.parametrize("source", ["import os", "def f(x):\n    return x.__class__"])
def test_the_op_runs_only_formulas(source):
    program = _compiler.program.Program(source, [0], [])
    with pytest.raises(xorlane.ArgumentError, match="no plain row operation"):
        torch.ops.xorlane.fused_rows([torch.ones(2)], [], program.text)


def test_a_long_chain_and_many_inputs_are_cut(noise):
    def function(*terms):
        x = sum(terms)
        for _ in range(400):
            x = x.neg()
        return x.sum(-1)

    assert check(function, *(noise(2, 8) for _ in range(30))).counts == [1]


def test_f32_steps_beside_f64_ones_keep_their_rounding(noise):
    def function(narrow, wide):
        return torch.where(narrow > 0.1, wide, 0).sum(-1), (wide.float() == narrow).sum(-1)

    wide = noise(3, 8).double() * 0 + 0.1
    assert [x.tolist() for x in Compiled(function)(wide.float(), wide)] == [[0] * 3, [8] * 3]


def test_an_empty_tensor_is_left(noise):
    compiled = check(lambda x: (x.sum(-1), x.softmax(0), x.topk(0)), noise(0, 8))
    assert not any(compiled.counts)


def test_dropout_draws_one_mask_for_both_passes(noise):
    x = (noise(8, 64).abs() + 1).requires_grad_()
    compiled = Compiled(
        lambda x: (y := F.dropout(x, 0.5), y.square().sum(-1))[::-1], backend=_compiler.compile_graph
    )
    (total, y), (_, again) = compiled(x), compiled(x)
    total.sum().backward()
    torch.testing.assert_close([total, x.grad], [y.square().sum(-1), 4 * y])
    assert 0.3 < (y == 0).float().mean() < 0.7 and not torch.equal(y, again) and compiled.counts[0] == 1
