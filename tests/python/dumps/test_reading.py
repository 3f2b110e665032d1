"""How `lint` reads a dump: its statements, its aliases, its modules, and each kind of op."""

import itertools
import json
import re
from pathlib import Path

import pytest
import xorlane as xl
from xorlane._cli import main

DUMP = (Path(__file__).parents[2] / "data/kernel.ttgir").read_text()


def blocked(size, threads, warps=(1, 1), order=(1, 0)):
    return (
        f"#ttg.blocked<{{sizePerThread = {list(size)}, threadsPerWarp = {list(threads)}, "
        f"warpsPerCTA = {list(warps)}, order = {list(order)}}}>"
    )


ALIASES = f"""#b = {blocked([1, 8], [8, 4])}
#c = {blocked([8, 1], [4, 8], order=[0, 1])}
#s = #ttg.swizzled_shared<{{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}}>
#smem = #ttg.shared_memory
"""
VALUES, OFFSETS, POINTERS = (f"tensor<32x32x{element}, #b>" for element in ("f16", "i32", "!tt.ptr<f16>"))
BARE_MEMORY = "<32x32xf16, #s, #smem, mutable>"
MEMORY = f"!ttg.memdesc{BARE_MEMORY}"
LOAD = f"%0 = tt.load %p : {POINTERS}"


def module(ops, attributes='ttg.target = "cuda:90"', aliases=ALIASES):
    return f"{aliases}module attributes {{{attributes}}} {{\n{ops}\n}}\n"


def only_finding(text):
    report = xl.lint(text)
    assert report.unread == []
    (finding,) = report.findings
    return finding


def costs(text):
    report = xl.lint(text)
    assert report.unread == []
    return [(each.op, each.cost, each.source, each.target) for each in report.findings]


# A warp moves 32 rows of 64 bytes: 32 lines of global memory, or 2048 / 128 = 16 wavefronts of shared memory.
@pytest.mark.parametrize(
    ("op", "cost"),
    [
        (LOAD, 32),
        (f"%0 = tt.load %p\n  :\n  {POINTERS}", 32),
        (f'%0 = "tt.load"(%p) <{{cache = 1 : i32}}> : ({POINTERS})\n  -> {VALUES}', 32),
        (f"%0 = tt.load %p {{tt.flatten, tt.latency = 2 : i32}} : {POINTERS}", 32),
        (f"%0 = tt.load %p : !tt.ptr<{VALUES}>", 32),
        ('%0 = tt.load %p : tensor<32x32x!tt.ptr<f16, "constant">,#b>', 32),
        (f"%0 = amdg.buffer_load %p[%o] : {VALUES}", 32),
        (f'%0 = "amdg.buffer_load"(%p, %o) : (!tt.ptr<f16>, {OFFSETS}) -> {VALUES}', 32),
        (f"%0 = amdg.buffer_atomic_rmw fadd, acq_rel, gpu, %v, %p[%o] : {VALUES}", 32),
        # Each of 32 accesses takes one element from each of 8 rows.
        (f"%0 = tt.atomic_cas relaxed, gpu, %p, %a, %v : ({POINTERS}, {VALUES}, {VALUES}) -> {VALUES}", 256),
        (f"%0 = amdg.buffer_atomic_cas relaxed, gpu, %a, %v, %p[%o] : {VALUES}", 256),
        (f"%0 = amdg.buffer_load_to_local %p[%o] into %m : <f16>[{OFFSETS}] -> {BARE_MEMORY}", 48),
        (f"%0 = amdg.buffer_load_to_local %p[%o] into %m : !tt.ptr<f16>[{OFFSETS}]->{BARE_MEMORY}", 48),
        (f"%0 = ttg.async_copy_global_to_local %p, %m : {POINTERS} -> {BARE_MEMORY}", 48),
        (f"%0 = amdg.async_copy_local_to_global %m, %p : {MEMORY} -> {POINTERS}", 48),
        (f"%0 = ttg.local_load %m : {MEMORY} -> {VALUES}\n  return %x : tensor<32x32xf32, #c>", 16),
        (f"%0 = ttg.local_alloc %v : ({VALUES}) -> {MEMORY}\n^bb1(%x: tensor<32x32xf32, #c>):", 16),
        (f"ttng.async_tma_copy_local_to_global %d[%i, %i] %m : !tt.tensordesc<1x32xf16, #s>, {MEMORY}", 0),
        (f"%0 = ttng.warp_group_dot %m, %m, %v : {MEMORY} * {MEMORY} -> {VALUES}", 0),
    ],
)
def test_an_access_is_costed(op, cost):
    finding = only_finding(module(op))
    assert (finding.line, finding.shape, finding.element_bits, finding.cost) == (6, "32x32", 16, cost)


@pytest.mark.parametrize(
    ("op", "cause"),
    [
        (f"%0 = ttg.local_gather %m[%i] {{axis = 0 : i32}} : {MEMORY}, {OFFSETS} -> {VALUES}", "values"),
        (f"%0 = tt.descriptor_load %d[%i, %i] : !tt.tensordesc<tensor<32x32xf16>> -> {VALUES}", "later pass"),
        (f"%0 = amdg.local_load_packed_tranposed %m : {MEMORY} -> {VALUES}", "no cost for this op"),
        (f"future.op %m : {MEMORY}", "no cost for this op"),
        (f"future.op %p : {POINTERS}", "no cost for this op"),
        (f"%0 = future.op %p[%o] : !tt.ptr<f16> -> {VALUES}", "no cost for this op"),
        (f"%0 = future.wide_load %p[%o] : {VALUES}", "no cost for this op"),
        (f'"future.op"(%p) ({{\n  tt.return\n}}) : ({POINTERS}) -> ()', "no cost for this op"),
        (f"%0 = ttg.local_load %m : {MEMORY} -> tensor<32x32xf16>", "no layout over threads"),
        (f"%0 = ttg.convert_layout %v : {VALUES} -> tensor<32x32xf16>", "its source and its destination"),
        ("%0 = tt.load %p {tt.latency = 2 : i32}", "ends before its types"),
        (
            "%0 = tt.load %p :\n  tensor<32x32x!tt.ptr<f16>, #other>",
            "line 7, column 30: #other is not defined",
        ),
        ("%0 = tt.load %p : tensor<32x32x!tt.ptr<f16>, #b", "expected '>'"),
        ("%0 = tt.load %p : !tile", "!tile is not defined"),
        ("%0 = tt.load %p : tensor<32x32x!tt.ptr<f16>, #gluon.auto_encoding>", "has no layout yet"),
    ],
)
def test_an_access_with_no_cost_is_listed_and_spoils_no_other(op, cause):
    report = xl.lint(module(f"{op}\ntt.store %p, %v : {POINTERS}"))
    (reason,) = report.unread
    assert reason.startswith("line 6")
    assert cause in reason
    assert [(finding.op, finding.cost) for finding in report.findings] == [("tt.store", 32)]


def test_ops_that_move_nothing_have_no_line():
    barrier = (
        "!ttg.memdesc<3xi64, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>, #smem>"
    )
    ops = f"""tt.func @f(%p: {POINTERS} {{tt.contiguity = dense<16> : tensor<2xi32>}}, %m: {MEMORY}) {{
      %0 = ttg.local_alloc : () -> {barrier}
      ttng.wait_barrier %0, %i : {barrier}
      %1:2 = scf.for %i = %a to %z step %d iter_args(%q = %p) -> ({POINTERS}, {MEMORY}) : i32 {{
        %2 = tt.addptr %q, %o : {POINTERS}, {OFFSETS}
        %3 = tt.load %scalar : !tt.ptr<i32>
        tt.print "tt.load %x : tensor<4xf32, #unknown>" {{hex = false}} : %v : {VALUES}
        %4 = tt.dot %v, %v, %v : {VALUES} * {VALUES} -> {VALUES}
        %5 = future.maths %v : {VALUES}
        scf.yield %2, %m : {POINTERS}, {MEMORY}
      }}
    }}"""
    assert costs(module(ops)) == []
    assert costs(module("tt.return", aliases="")) == []


def test_pointers_take_64_bits_except_where_they_are_followed(capsys):
    def conversion(element):
        types = f"tensor<32x32x{element}, #b> -> tensor<32x32x{element}, #c>"
        finding = only_finding(module(f"%0 = ttg.convert_layout %p : {types}"))
        return finding.element_bits, finding.cost

    assert conversion("!tt.ptr<f16>") == conversion("i64") == (64, conversion("index")[1])
    stored = f"ttg.local_store %p, %m : {POINTERS} -> !ttg.memdesc<32x32x!tt.ptr<f16>, #s, #smem>"
    assert only_finding(module(stored)).element_bits == 64
    assert only_finding(module("%0 = tt.load %p : tensor<32x32x!tt.ptr<!tt.ptr<i8>>, #b>")).element_bits == 64
    main(["analyse", ALIASES + POINTERS])
    assert "8 x 16 bits" in capsys.readouterr().out
    main(["analyse", ALIASES + POINTERS, "--to", blocked([8, 1], [4, 8], order=[0, 1])])
    assert f"about {conversion('i64')[1]:g} cycles" in capsys.readouterr().out


def cost_of_load(encoding, shape="32x32"):
    return only_finding(f"%0 = tt.load %p : tensor<{shape}x!tt.ptr<f32>, {encoding}>").cost


def test_a_global_access_costs_the_same_however_its_layout_is_spelt():
    sizes, threads = [(1, 1), (1, 4), (4, 1), (2, 2)], [(32, 1), (8, 4), (1, 32)]
    for each in itertools.product(sizes, threads, [(1, 1), (2, 2)], [(0, 1), (1, 0)]):
        linear = xl.parse_layout(blocked(*each), [32, 32]).to_triton_linear()
        assert cost_of_load(blocked(*each)) == cost_of_load(linear), each
    # A coalesced load of 4096 bytes takes 32 lines, along either dim.
    for size, lanes in [((1, 1), (32, 1)), ((4, 1), (8, 4))]:
        assert cost_of_load(blocked(size, lanes, order=(0, 1))) == 32
        assert cost_of_load(blocked(size[::-1], lanes[::-1])) == 32
    # Here each of 4 vectors is in a different line for each lane.
    assert cost_of_load(blocked((1, 4), (32, 1), (1, 2))) == 128
    assert cost_of_load(blocked((4, 1), (1, 32), (2, 1), (0, 1))) == 128
    # An accumulator is row-major though its lanes run down a column, so each of 32 accesses takes 16 lines.
    assert cost_of_load("#ttg.amd_wmma<{version = 1, isTranspose = true, warpsPerCTA = [1, 1]}>") == 512


def test_each_module_has_its_own_target_aliases_and_locations():
    other = DUMP.replace("cuda:80", "hip:gfx942").replace("[32, 1]", "[32, 2]").replace("[4, 8]", "[8, 8]")
    other = other.replace("kernel.py", "other.py")
    for between in ("", "// -----\n", "// -----// IR Dump Before Pass //----- //\n"):
        assert sorted(costs(DUMP + between + other)) == sorted(costs(DUMP) + costs(other))
    both = xl.lint(DUMP + other)
    assert "on gfx942 and sm_80" in both.to_text()
    assert "128 cycles on sm_80, from kernel.py:9" in both.to_text()
    assert {each["target"] for each in json.loads(both.to_json())["findings"]} == {"sm_80", "gfx942"}
    # Modules of one file share its aliases, but a separator starts another file.
    bare = module(LOAD, '"ttg.num-warps" = 1 : i32', aliases="")
    assert [each[3] for each in costs(module(LOAD, 'ttg.target = "cuda:80"') + bare)] == ["sm_80", "sm_90"]
    assert "#b is not defined" in xl.lint(f"{module(LOAD)}// -----\n{bare}").unread[0]


WIDE = f"#b = {blocked([1, 8], [16, 4])}\n"


@pytest.mark.parametrize(
    ("text", "target"),
    [
        (module(LOAD, 'ttg.target = "cuda:107"'), "sm_107"),
        (module(LOAD, '"ttg.target" = "cuda:70"'), "sm_70"),
        (module(LOAD, '"triton_gpu.compute-capability" = 86 : i32'), "sm_86"),
        (module(LOAD, 'ttg.target = "hip:gfx1250"'), "gfx1250"),
        (module(LOAD, 'ttg.target = "hip:gfx1250-strict"'), "gfx1250"),
        (module(LOAD, 'ttg.target = "hip:gfx906:xnack-"', WIDE), "gfx906"),
        (module(LOAD, 'ttg.target = "hip:gfx1100", "ttg.threads-per-warp" = 64 : i32', WIDE), "gfx1100"),
        (module(LOAD, '"ttg.threads-per-warp" = 64 : i32', WIDE), "gfx942"),
        (WIDE + LOAD, "gfx942"),
        (f"{ALIASES}%0 = amdg.buffer_load %p[%o] : {VALUES}", "gfx1100"),
        (module(f"module {{\n{LOAD}\n}}", 'ttg.target = "cuda:100"'), "sm_100"),
        (f'{ALIASES}"builtin.module"() ({{\n{LOAD}\n}}) {{ttg.target = "cuda:89"}} : () -> ()', "sm_89"),
    ],
)
def test_targets(text, target):
    assert (xl.lint(text).target, only_finding(text).target) == (target, target)


def test_a_target_of_another_vendor_needs_one_to_be_named():
    text = module(LOAD, 'ttg.target = "xpu"')
    assert 'target "xpu"' in xl.lint(text).unread[0]
    assert [xl.lint(text, name).findings[0].target for name in ("sm_107", "gfx1250")] == ["sm_107", "gfx1250"]


def test_gfx1250_serves_its_32_lanes_from_64_banks():
    words = [xl.strided_1d(32, stride, "lane", "offset") for stride in (1, 2, 4)]
    assert [xl.bank_conflicts(offsets, 32, "gfx1250").wavefronts for offsets in words] == [1, 1, 2]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("#rows", "#local").replace("#wide", "#loc"),
        lambda text: text.replace(", ", ",\n    "),
        lambda text: text.replace(" = ", " =\n").replace(" -> ", "\n-> ").replace(" : ", "\n: "),
        lambda text: text.replace(", ", ",").replace(" : ", ":").replace(" -> ", "->"),
        lambda text: text.replace("\n", " "),
        lambda text: text.replace("\n", "\r"),
        lambda text: re.sub("(?m)^", "> ", text),
        lambda text: "".join(f"{number:4}| {line}" for number, line in enumerate(text.splitlines(True))),
        lambda text: f"Why's tt.load slow? It says \"32x32 :(\n```mlir\n{text}```\nThanks.",
        lambda text: '#file = #llvm.di_file<"a" in "b">\n#map = affine_map<(i) -> (i)>\n' + text,
        lambda text: "#auto = #gluon.auto_encoding\n" + text,
        lambda text: text.replace("tensor<32x32xf32, #rows>", "!tile").replace(
            "module", "!tile = tensor<32x32xf32, #rows>\nmodule"
        ),
        repr,
        json.dumps,
    ],
)
def test_spelling_changes_no_finding(change):
    assert costs(change(DUMP)) == costs(DUMP)


def test_tensor_memory_is_costed_by_registers():
    aliases = f"""#b = {blocked([1, 64], [32, 1], [4, 1], [0, 1])}
#t = #ttng.tensor_memory_encoding<blockM = 128, blockN = 64, colStride = 1>
"""
    types = "!ttg.memdesc<128x64xf16, #t, #ttng.tensor_memory, mutable> -> tensor<128x64xf16, #b>"
    text = module(f"%0, %token = ttng.tmem_load %m[] : {types}", 'ttg.target = "cuda:100"', aliases)
    assert (only_finding(text).unit, only_finding(text).cost) == ("tensor memory", 32)
    assert "tensor memory read: 32 registers a thread" in xl.lint(text).to_html()


@pytest.mark.parametrize("piece", ["#s", "#ttg.padded_shared<[256:+8] {order = [1, 0], shape = [1, 32]}>"])
def test_partitions_share_the_banks(piece):
    """Rows 0 and 1 are at the same offset of two buffers, so lanes that read both conflict."""
    fields = f"numPartitions = 2, numGroups = 16, partitionDim = 0, partitionLayout = {piece}"
    memory = f"!ttg.memdesc<32x32xf16, #ttg.partitioned_shared<{{{fields}}}>, #smem>"
    load = f"%0 = ttg.local_load %m : {memory} -> {VALUES}"
    assert only_finding(module(load, 'ttg.target = "hip:gfx1250"')).shared.conflicts.ways == 2
