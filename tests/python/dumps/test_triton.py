"""Against Triton's own package: the dumps that it compiles, and the layouts that it computes."""

import re
from functools import cache

import pytest
import xorlane

pytest.importorskip("triton")
import kernels
import triton
from triton._C.libtriton import gluon_ir, ir
from triton.compiler import make_backend
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell

compiled = cache(kernels.compiled)
# 3.6 aborts when asked. Its bases of shared encodings are in tests/data/encodings.jsonl.
TELLS_SHARED_BASES = not triton.__version__.startswith("3.6")


class Oracle:
    def __init__(self, target="sm_100"):
        self.context = ir.context()
        ir.load_dialects(self.context)
        make_backend(kernels.TARGETS[target]).load_dialects(self.context)
        self.builder = gluon_ir.GluonOpBuilder(self.context)

    def encodings(self, dump, types, path):
        """As Gluon's objects."""
        aliases = "\n".join(re.findall(r"^#(?!loc).*", dump, re.MULTILINE))
        arguments = ", ".join(f"%a{place}: {each}" for place, each in enumerate(types))
        path.write_text(f"{aliases}\nmodule {{ tt.func @f({arguments}) {{ tt.return }} }}")
        module = ir.parse_mlir_module(str(path), self.context)
        function = module.get_function("f")
        read = (self.builder.get_gluon_layout_from_memdesc, self.builder.get_gluon_layout_from_tensor)
        return [read[text.startswith("tensor")](function.args(place)) for place, text in enumerate(types)]

    def bases(self, encoding, shape):
        linear = self.builder.to_linear_layout(encoding._to_ir(self.builder), shape)
        if hasattr(linear, "offset_bases"):
            return {"offset": linear.offset_bases, "block": linear.block_bases}
        return {
            "register": linear.reg_bases,
            "lane": linear.lane_bases,
            "warp": linear.warp_bases,
            "block": linear.block_bases,
        }


@pytest.mark.parametrize("target", kernels.TARGETS)
@pytest.mark.parametrize("name", kernels.KERNELS)
def test_a_dump_is_read_whole(name, target, tmp_path):
    dump = compiled(name, target)["ttgir"]
    report = xorlane.lint(dump)
    assert (report.target, report.unread) == (target, [])
    moves = r"\b(tt\.load|tt\.store|convert_layout|local_(load|store|alloc %)|async_copy_global_to_local)"
    wanted = {
        number
        for number, line in enumerate(dump.splitlines(), 1)
        if re.search(moves, line) and "tensor<" in line
    }
    assert wanted <= {finding.line for finding in report.findings}

    # Triton's Python has no way to the bases of these two. test_tensor_memory checks one by its loads.
    hidden = re.findall(r"^(#\w+) = #\w+\.(?:tensor_memory|amd_rotating)", dump, re.MULTILINE)
    layouts = {
        text: layout
        for text, layout in report.layouts
        if text[0] != "<" and not any(f"{alias}," in text for alias in hidden)
    }
    assert len(layouts) > 5
    oracle = Oracle(target)
    for (text, layout), encoding in zip(
        layouts.items(), oracle.encodings(dump, layouts, tmp_path / "types.mlir"), strict=True
    ):
        shape = [size for _, size in layout.out_dims]
        if TELLS_SHARED_BASES or text.startswith("tensor"):
            assert dict(layout.bases) == oracle.bases(encoding, shape), text
        assert xorlane.read_layout(repr(encoding), shape).layout == layout, repr(encoding)


BLOCKED = gl.BlockedLayout([2, 4], [4, 8], [2, 2], [1, 0])
LINEAR = gl.DistributedLinearLayout(
    [[2, 0], [0, 0], [0, 8]], [[0, 1], [0, 2], [0, 4], [1, 0], [4, 0]], [[8, 0]], [], [16, 16]
)


@pytest.mark.parametrize("shape", [[16, 64], [128, 128], [8, 512]])
@pytest.mark.parametrize(
    "encoding",
    [
        gl.DotOperandLayout(0, BLOCKED, 0),
        gl.DotOperandLayout(1, BLOCKED, 0),
        LINEAR,
        gl.NVMMASharedLayout(128, 8, fp4_padded=True),
    ],
)
def test_encodings_that_no_dump_here_has(encoding, shape):
    if isinstance(encoding, gl.NVMMASharedLayout) and not TELLS_SHARED_BASES:
        pytest.skip("this Triton does not tell")
    assert dict(xorlane.read_layout(repr(encoding), shape).layout.bases) == Oracle().bases(encoding, shape)


@pytest.mark.parametrize(
    ("block", "shape"),
    [((128, 64), [128, 64]), ((128, 32), [256, 64]), ((64, 64), [128, 64]), ((64, 32), [64, 64])],
)
def test_tensor_memory(block, shape):
    """In Triton's plainest load, a thread takes a row of the memory."""
    encoding = blackwell.TensorMemoryLayout(block, col_stride=1)
    load = gluon_ir.compute_tmem_reg_layout(gl.float32, shape, encoding, 4, "32x32b", [])
    assert dict(xorlane.parse_layout(repr(encoding), shape).bases) == {
        "row": load.lane_bases + load.warp_bases,
        "col": load.reg_bases,
    }


@pytest.mark.parametrize(("name", "target"), [("matmul", "sm_80"), ("attention", "sm_80")])
def test_ldmatrix_is_where_triton_emits_it(name, target):
    stages = compiled(name, target)
    findings = xorlane.lint(stages["ttgir"]).findings
    loads = [finding.shared for finding in findings if "local_load" in finding.op]
    # Triton may also use it within the conversion of a result, on the line of the store.
    stored = {finding.source.rpartition(":")[2] for finding in findings if finding.op == "tt.store"}
    emitted = [
        instruction
        for part in stages["ptx"].split("\t.loc\t")[1:]
        if part.split()[1] not in stored
        for instruction in re.findall(r"ldmatrix\.sync\.aligned\.m8n8\.x(\d)(\.trans)?", part)
    ]
    for instruction, suffix in (
        (xorlane.Instruction.matrix, ""),
        (xorlane.Instruction.transposed_matrix, ".trans"),
    ):
        matrices = sum(
            load.conflicts.wavefronts // load.conflicts.ways
            for load in loads
            if load.instruction == instruction
        )
        assert matrices == sum(int(count) for count, kind in emitted if kind == suffix) > 0
