"""Layouts as Triton, Gluon and CuTe print them, and what the command says of them."""

import random
import re

import pytest
import xorlane as xl
from xorlane._cli import main

ROWS = (
    "#ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [32, 1], warpsPerCTA = [1, 1], order = [1, 0]}>"
)
LIN = (
    "#ttg.linear<{register = [[0, 1], [0, 2]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0]], "
    "warp = [], block = []}>"
)
MMA = "#ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [2, 1], instrShape = [16, 8]}>"
BLK = "#ttg.blocked<{sizePerThread = [1, 2], threadsPerWarp = [8, 4], warpsPerCTA = [2, 1], order = [1, 0]}>"
SHARED = "#ttg.swizzled_shared<{vec = 2, perPhase = 1, maxPhase = 4, order = [1, 0]}>"
THREADS_AND_VALUES = "((_4,_8),(_2,_2)):((_32,_1),(_16,_8))"

mma, blocked = xl.NvidiaMma(2, [2, 1]), xl.Blocked([1, 2], [8, 4], [2, 1], [1, 0])
shared, wmma = xl.SwizzledShared(2, 1, 4, [1, 0]), xl.AmdWmma(2, [2, 1], transposed=True)
mfma = xl.AmdMfma([1, 1], [16, 16, 16], True)
ENCODINGS = [
    (MMA, mma),
    ("#triton_gpu.mma<{versionMajor = 2, warpsPerCTA = [2, 1]}>", mma),
    (f"#ttg.dot_op<{{opIdx = 0, parent = {MMA}, kWidth = 2}}>", xl.DotOperand(0, mma, 2)),
    (f"#m = {MMA}\n#ttg.dot_op<{{opIdx = 0, parent = #m, kWidth = 2}}>", xl.DotOperand(0, mma, 2)),
    (SHARED, shared),
    (
        "#triton_gpu.shared<{vec = 2, perPhase = 1, maxPhase = 4, order = [1, 0], hasLeadingOffset = false}>",
        shared,
    ),
    (
        "#ttg.nvmma_shared<{swizzlingByteWidth = 64, transposed = false, elementBitWidth = 16}>",
        xl.NvmmaShared(64, 16),
    ),
    (
        "#ttg.amd_mfma<{version = 3, warpsPerCTA = [1, 1], instrShape = [16, 16, 16], isTransposed = true}>",
        mfma,
    ),
    (
        "#ttg.amd_mfma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [1, 1], instrShape = [16, 16], "
        "isTransposed = true}>",
        mfma,
    ),
    ("#ttg.amd_wmma<{version = 2, isTranspose = true, warpsPerCTA = [2, 1]}>", wmma),
    ("#ttg.amd_wmma<{version = 2, isTranspose = true, ctaLayout = {warp = [[1, 0]]}}>", wmma),
    (f"tensor<32x32xf16, {BLK}>", blocked),
    (f"tensor<32x32x!tt.ptr<f16>, {BLK}>", blocked),
    (f"!ttg.memdesc<3x32x32xf16, {SHARED}, #smem, mutable>", shared),
    (
        "BlockedLayout(size_per_thread=[1, 2], threads_per_warp=[8, 4], warps_per_cta=[2, 1], "
        "order=[1, 0], cga_layout=[])",
        blocked,
    ),
    ("layout: gl.constexpr = gl.BlockedLayout([1, 2], [8, 4], [2, 1], [1, 0])  # A comment.", blocked),
    (f"{BLK} // a comment", blocked),
    (f"```mlir\n{BLK}\n```", blocked),
    (f"`{BLK}`", blocked),
    (f"[pass-name]: srcLayout: \x1b[1;32m{BLK}\x1b[0m", blocked),
    (repr(blocked.to_linear_layout([32, 32])), blocked),
]
PLAIN, SWIZZLED = "(8,64):(64,1)", "Sw<3,3,3> o _0 o (8,64):(64,1)"
CUTE = [
    ("gmem_ptr[16b](0x7f0000000000) o (_8,_64):(_64,_1)", PLAIN),
    ("TV Layout C: (_8,_64):(_64,_1)", PLAIN),
    ('!cute.layout<"(8,64):(64,1)">', PLAIN),
    ("Layout<Shape<_8,Int<64>>, Stride<_64,_1>>", PLAIN),
    ("smem_ptr[16b](0x400) o Sw<3,3,3> o _0 o (_8,_64):(_64,_1)", SWIZZLED),
    ("Sw<3,4,3>_smem_ptr[16b](0x400) o (_8,_64):(_64,_1)", SWIZZLED),
    ("tensor<ptr<f16, smem, align<1024>, S<3,4,3>> o (8,64):(64,1)>", SWIZZLED),
]


@pytest.mark.parametrize(("text", "encoding"), ENCODINGS)
def test_encodings(text, encoding):
    assert xl.parse_layout(text, [32, 32]) == encoding.to_linear_layout([32, 32])


@pytest.mark.parametrize(("text", "same"), CUTE)
def test_cute(text, same):
    assert xl.parse_layout(text).to_cute() == same


def test_bases():
    sliced = xl.parse_layout(f"#ttg.slice<{{parent = {BLK}, dim = 1}}>", [16])
    assert sliced == xl.Slice(1, blocked).to_linear_layout([16])
    assert xl.parse_layout("#ttg.shared_linear<{offset = [[0, 1], [1, 1]]}, alignment = 16>").bases[0][1] == [
        [0, 1],
        [1, 1],
    ]
    skewed = xl.parse_layout(
        "#ttg.generic_linear<{register = [[1, 1]], lane = [[0, 1]], warp = [], block = []}>"
    )
    assert xl.parse_layout(skewed.to_triton_generic_linear()) == skewed
    rotating = xl.parse_layout(
        "#ttg.amd_rotating_shared<{vec = 2, perPhase = 1, maxPhase = 2, order = [1, 0]}>", [8, 4]
    )
    assert rotating.bases[0][1] == [[0, 1], [0, 2], [1, 2], [2, 2], [4, 0]]
    assert xl.read_layout(THREADS_AND_VALUES, [16, 8]).layout == xl.NvidiaMma(2, [1, 1]).to_linear_layout(
        [16, 8]
    )
    assert (
        xl.read_layout("S<3,4,3> o 0 o (8,64):(64,1)", swizzle_element_bits=16).layout.to_cute() == SWIZZLED
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tensor<16x8xf16, #blocked>", "#blocked is not defined here; paste its line too"),
        ("tensor<16x8xf16, #gluon.auto_encoding>", "has no layout yet"),
        ("#auto = #gluon.coalesced_encoding\ntensor<16x8xf16, #auto>", "has no layout yet"),
        ("gl.AutoLayout()", "has no layout yet"),
        ("#ttg.future<{}>", "#ttg.future is not an encoding"),
        (f"#a = {BLK}\n%1 = tt.load %0", "`lint` reads it"),
        ("(_8,_64,_3):(_64,_1,_512)", "leave out the stage mode"),
        ("(_32,_32):(_33,_1)", "Padding can be analysed"),
        ("#ttg.slice<{dim = 0, parent = " * 99, "at most 16 levels"),
    ],
)
def test_refusals(text, cause):
    with pytest.raises(xl.ArgumentError, match=cause):
        xl.parse_layout(text)


def test_damaged_text_gives_a_layout_or_a_refusal():
    draw, layouts = random.Random(3), 0
    texts = [re.findall(r"\d+|[A-Za-z_]+|.|\n", text) for text, _ in ENCODINGS + CUTE]
    for _ in range(20000):
        damaged = list(draw.choice(texts))
        for _ in range(draw.randint(1, 3)):
            damaged[draw.randrange(len(damaged))] = draw.choice(
                ["", "0", "1", "4", str(1 << 63), draw.choice(draw.choice(texts))]
            )
        try:
            layout = xl.read_layout("".join(damaged), draw.choice([None, [32], [32, 32]])).layout
        except xl.ArgumentError:
            continue
        assert xl.parse_layout(layout.to_text()) == layout
        layouts += 1
    assert layouts > 300


def test_fp4_padding_repeats_the_lower_half_of_each_16_bytes():
    memory = xl.parse_layout("gl.NVMMASharedLayout(128, 8, fp4_padded=True)", [8, 64])
    assert memory.bases[0][1] == [
        [0, 1],
        [0, 2],
        [0, 4],
        [0, 0],
        [0, 8],
        [0, 16],
        [0, 32],
        [1, 8],
        [2, 16],
        [4, 32],
    ]


def along(dim, *steps):
    return [[0, step] if dim else [step, 0] for step in steps]


COPY, ROWS_64 = [[0, 0]], along(0, 1, 2, 4, 8, 16, 32)
TENSOR_MEMORY = "#ttng.tensor_memory_encoding<blockM = {}, blockN = 4, colStride = 1, {}>"
MMA_F64 = "#ttg.nvidia_mma<{versionMajor = 2, warpsPerCTA = [2, 1], instrShape = [8, 8]}>"
SKEWED_WMMA = (
    "#ttg.amd_wmma<{version = 3, isTranspose = true, instrShape = [16, 16, 32], "
    "ctaLayout = {register = [[2, 0]], warp = [[2, 1], [1, 0]]}}>"
)
PARTITIONED = (
    "#ttg.partitioned_shared<{{numPartitions = 2, numGroups = 2, partitionDim = 0, partitionLayout = "
    "#ttg.swizzled_shared<{{vec = 1, perPhase = 1, maxPhase = 2, order = [1, 0], CGALayout = {}}}>}}>"
)


@pytest.mark.parametrize(
    ("text", "shape", "bases"),
    [
        (
            TENSOR_MEMORY.format(128, "CGALayout = [[1, 0], [0, 0]]"),
            [256, 8],
            {"row": ROWS_64 + along(0, 64), "col": along(1, 1, 2, 4), "block": along(0, 128) + COPY},
        ),
        (
            "TensorMemoryLayout((128, 4), 1, [[0, 1]])",
            [128, 8],
            {"row": ROWS_64 + along(0, 64), "col": along(1, 1, 2), "block": along(1, 4)},
        ),
        (
            TENSOR_MEMORY.format(128, "fp4Padded = true"),
            [128, 4],
            {"row": ROWS_64 + along(0, 64), "col": COPY + along(1, 1, 2)},
        ),
        (
            TENSOR_MEMORY.format(64, "CGALayout = [[1, 0]], twoCTAs = true"),
            [128, 4],
            {"row": ROWS_64 + along(1, 2), "col": along(1, 1), "block": along(0, 64)},
        ),
        (
            TENSOR_MEMORY.format(64, "CTASplitM = 2, twoCTAs = true"),
            [128, 4],
            {"row": ROWS_64 + along(1, 2), "col": along(1, 1) + along(0, 64)},
        ),
        (
            "#ttng.tensor_memory_scales_encoding<CGALayout = [[0, 0]], blockRepOrder = kThenMn>",
            [256, 8],
            {
                "row": ROWS_64[:5] + 2 * COPY,
                "col": along(1, 1, 2) + along(0, 32, 64) + along(1, 4) + along(0, 128),
                "block": COPY,
            },
        ),
        (
            MMA_F64,
            [32, 8],
            {
                "register": [[0, 1], [16, 0]],
                "lane": along(1, 2, 4) + ROWS_64[:3],
                "warp": [[8, 0]],
                "block": [],
            },
        ),
        (
            f"#ttg.dot_op<{{opIdx = 0, parent = {MMA_F64}, kWidth = 1}}>",
            [16, 4],
            {"register": [], "lane": along(1, 1, 2) + ROWS_64[:3], "warp": [[8, 0]], "block": []},
        ),
        (
            f"#ttg.dot_op<{{opIdx = 1, parent = {MMA_F64}, kWidth = 1}}>",
            [4, 8],
            {"register": [], "lane": along(0, 1, 2) + along(1, 1, 2, 4), "warp": COPY, "block": []},
        ),
        (
            SKEWED_WMMA,
            [64, 32],
            {
                "register": along(1, 1, 2, 4) + along(0, 32),
                "lane": ROWS_64[:4] + along(1, 8),
                "warp": [[32, 16], [16, 0]],
                "block": [],
            },
        ),
        (
            f"#ttg.dot_op<{{opIdx = 1, parent = {SKEWED_WMMA}, kWidth = 8}}>",
            [32, 32],
            {
                "register": along(0, 1, 2, 4, 16),
                "lane": along(1, 1, 2, 4, 8) + along(0, 8),
                "warp": [[0, 16], [0, 0]],
                "block": [],
            },
        ),
        (
            "#ttg.amd_wmma<{version = 3, ctaLayout = {warp = []}, instrShape = [32, 16, 128]}>",
            [32, 16],
            {
                "register": along(0, 1, 2, 4, 16),
                "lane": along(1, 1, 2, 4, 8) + along(0, 8),
                "warp": [],
                "block": [],
            },
        ),
        (
            PARTITIONED.format([]),
            [8, 2],
            {"offset": [[0, 1], [1, 1], [4, 0]], "block": [], "partition": [[2, 0]]},
        ),
        (
            PARTITIONED.format([[1, 0]]),
            [16, 2],
            {"offset": [[0, 1], [1, 1], [4, 0]], "block": [[8, 0]], "partition": [[2, 0]]},
        ),
    ],
)
def test_bases_of_encodings(text, shape, bases):
    assert dict(xl.parse_layout(text, shape).bases) == bases


def test_a_tensors_dims_are_not_offsets():
    layout = xl.parse_layout(ROWS, [32, 32])
    for analysis in (xl.bank_conflicts, xl.coalescing, xl.largest_vectorisation):
        with pytest.raises(xl.ArgumentError, match="compose it with a memory layout"):
            analysis(layout, 32)
    assert xl.coalescing(xl.row_major_offsets(layout), 32).efficiency == 0.5


def test_gfx950_has_64_banks():
    offsets = xl.identity_1d(2, "register", "offset") * xl.identity_1d(64, "lane", "offset")
    assert [xl.bank_conflicts(offsets, 32, target).phases for target in ("gfx942", "gfx950")] == [4, 2]


ON_32 = ("--shape", "32x32")
PADDED = "#ttg.padded_shared<[32:+1] {order = [1, 0], shape = [32, 32]}>"


@pytest.mark.parametrize(
    ("words", "printed"),
    [
        (("draw", ROWS, *ON_32, "--view", "banks"), "8-way conflicts"),
        (("draw", ROWS, *ON_32, "--view", "banks", "--memory", "Sw<3,2,3> o (32,32):(32,1)"), "no conflicts"),
        (("draw", "Sw<2,0,2> o _0 o (_4,_4):(_4,_1)"), "1 |  5  4  7  6"),
        (("draw", ROWS, *ON_32, "--memory", PLAIN), "are for --view banks"),
        (("analyze", LIN, *ON_32), "8-way, 256 wavefronts"),
        (("analyse", ROWS, *ON_32, "--memory", "Sw<3,2,3> o _0 o (_32,_32):(_32,_1)"), "none, 32 wavefronts"),
        (("analyse", ROWS, *ON_32, "--memory", "(_32,_32):(_33,_1)"), "bank conflicts  none, 32 wavefronts"),
        (("analyse", ROWS, *ON_32, "--memory", PADDED), "bank conflicts  none, 32 wavefronts"),
        (("analyse", ROWS, *ON_32, "--access-bits", "32"), "32-way, 1024 wavefronts"),
        (("analyse", ROWS, *ON_32, "--access-bits", "256"), "accesses of 32 to 128 bits"),
        (("analyse", ROWS, *ON_32, "--bits", "4"), "32 x 4 bits"),
        (
            (
                "analyse",
                ROWS,
                "--shape",
                "32x64xf16",
                "--memory",
                "S<3,4,3> o 0 o (32,64):(64,1)",
                "--swizzle-bytes",
            ),
            "128-byte swizzle fits",
        ),
        (("analyse", ROWS, "--shape", "32x64xf16", "--bits", "8"), "8 bits, and also 16"),
        (("analyse", ROWS, *ON_32, "--to", LIN, "--memory", "(32,32):(32,1)"), "write conflicts 8-way"),
        (("analyse", MMA, "--shape", "32x64xf16", "--write"), "stmatrix        fits; conflicts: 8-way"),
        (
            ("analyse", MMA, *ON_32, "--to", BLK),
            "warp bit 0 steps by [8, 0], to an element that another warp holds",
        ),
        (("analyse", THREADS_AND_VALUES, "--shape", "16x8"), "2 x 32 bits"),
        (("analyse", ROWS.replace("32", "64"), "--shape", "64x4"), "--target gfx942"),
        (("show", "{a: [[1]]} -> {b: 2}", "--shape", "4"), "the shape given is"),
        (("analyse", MMA, "--shape", "64x64", "--memory", "gl.NVMMASharedLayout(128, 16)"), "2 x 16 bits"),
        (
            (
                "analyse",
                ROWS,
                *ON_32,
                "--memory",
                "gl.PaddedSharedLayout.with_identity_for([[32, 1]], [32, 32], [1, 0])",
            ),
            "bank conflicts  none",
        ),
        (("analyse", ROWS, *ON_32, "--memory", PLAIN), "tile an atom"),
        (("analyse", ROWS, *ON_32, "--memory", BLK), "use --to"),
        (("analyse", SHARED, *ON_32), "give it as --memory"),
        (("analyse", "(4,32,1,1):(32,1,0,0)", "--shape", "32x4"), "the two modes"),
        (("show", __file__), "write @"),
    ],
)
def test_the_command(words, printed, capsys):
    main(words)
    assert printed in "".join(capsys.readouterr())
