"""Against Triton's own package: the dumps that it compiles, and the layouts that it computes."""

import math
import re
from functools import cache

import pytest
import xorlane

pytest.importorskip("triton")
import dumped_kernels
from triton._C.libtriton import gluon_ir, ir
from triton.compiler import make_backend
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell

compiled = cache(dumped_kernels.compiled)


class Oracle:
    def __init__(self, target="sm_100"):
        self.context = ir.context()
        ir.load_dialects(self.context)
        make_backend(dumped_kernels.TARGETS[target]).load_dialects(self.context)
        self.builder = gluon_ir.GluonOpBuilder(self.context)

    def value(self, aliases, type_text, path):
        path.write_text(f"{aliases}\nmodule {{ tt.func @f(%a: {type_text}) {{ tt.return }} }}")
        self.module = ir.parse_mlir_module(str(path), self.context)
        return self.module.get_function("f").args(0)

    def flat_memory(self, aliases, type_text, shape, path):
        """One stage, row-major. Triton tells a memory's bases only in the type of its reshape."""
        stage = re.sub(r"^[^<]*<[0-9x]+x", f"!ttg.memdesc<{'x'.join(map(str, shape))}x", type_text)
        flat = self.builder.create_memdesc_reshape(self.value(aliases, stage, path), [math.prod(shape)])
        assert "shared_linear" in str(flat.get_type())
        return xorlane.parse_layout(str(flat.get_type())).bases

    def bases(self, encoding, shape):
        linear = self.builder.to_linear_layout(encoding._to_ir(self.builder), shape)
        return {
            "register": linear.reg_bases,
            "lane": linear.lane_bases,
            "warp": linear.warp_bases,
            "block": linear.block_bases,
        }


@pytest.mark.parametrize("target", dumped_kernels.TARGETS)
@pytest.mark.parametrize("name", dumped_kernels.KERNELS)
def test_a_dump_is_read_whole(name, target, tmp_path):
    dump = compiled(name, target)["ttgir"]
    report = xorlane.lint(dump)
    assert (report.target, report.unread) == (target, [])
    moves = r"\b(tt\.load|tt\.store|convert_layout|local_(load|store|alloc %)|async_copy_global_to_local)"
    moves += r"|tmem_(load|store|alloc %)|buffer_(load|store)"
    wanted = {
        number
        for number, line in enumerate(dump.splitlines(), 1)
        if re.search(moves, line) and "tensor<" in line
    }
    assert wanted <= {finding.line for finding in report.findings}

    assert len(report.layouts) > 5
    aliases = "\n".join(re.findall(r"^#(?!loc).*", dump, re.MULTILINE))
    oracle, path = Oracle(target), tmp_path / "type.mlir"
    for text, layout in report.layouts:
        shape = [size for _, size in layout.out_dims]
        if layout.has_in_dim("lane"):
            encoding = oracle.builder.get_gluon_layout_from_tensor(oracle.value(aliases, text, path))
            assert dict(layout.bases) == oracle.bases(encoding, shape), text
            assert xorlane.read_layout(repr(encoding), shape).layout == layout, repr(encoding)
        elif layout.has_in_dim("offset") and len(shape) > 1:  # The others are barriers, or tensor memory.
            flat = oracle.flat_memory(aliases, text, shape, path)
            assert xorlane.row_major_offsets(layout).bases == flat, text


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
    ],
)
def test_encodings_that_no_dump_here_has(encoding, shape):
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


@pytest.mark.parametrize("shape", [[16, 8], [64, 32]])
def test_the_accumulator_of_8_rows(shape):
    encoding = gl.NVMMADistributedLayout([2, 0], [2, 2], [8, 8])
    assert dict(xorlane.parse_layout(repr(encoding), shape).bases) == Oracle().bases(encoding, shape)


def test_tensor_memory_of_two_blocks():
    encoding = blackwell.TensorMemoryLayout((64, 8), 1, (2, 1), True)
    load = gluon_ir.compute_tmem_reg_layout(gl.float32, [128, 8], encoding, 4, "32x32b", [[1, 0]])
    assert dict(xorlane.parse_layout(repr(encoding), [128, 8]).bases) == {
        "row": load.lane_bases + load.warp_bases,
        "col": load.reg_bases + load.block_bases,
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
