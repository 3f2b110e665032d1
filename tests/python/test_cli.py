import io
import json
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import xorlane
from xorlane import _core
from xorlane._cli import main
from xorlane._cli.common import shape
from xorlane._cli.problems import calls_of, read_problems
from xorlane._observing import rehearse

BLOCKED = (
    "#ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [8, 4], warpsPerCTA = [1, 1], order = [1, 0]}>"
)
PAIR = "{register: [[1]]} -> {col: 2}"


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XORLANE_CACHE_DIR", str(tmp_path / "cache"))

    def command(*words, status=0):
        try:
            assert main(words) == status
        except SystemExit as stop:
            assert stop.code == status
        return "".join(capsys.readouterr())

    return command


def test_the_manuals_examples(run):
    page = (Path(__file__).parents[2] / "docs/command.md").read_text()
    examples = page.partition("```console\n$ xorlane ")[2].partition("```")[0].split("$ xorlane ")
    assert len(examples) > 4
    for example in examples:
        line, _, output = example.partition("\n")
        assert run(*shlex.split(line)) == output


def test_layouts_from_files_and_pipes(run, monkeypatch):
    printed = str(xorlane.parse_layout(PAIR))
    Path("saved.txt").write_bytes(b"\xef\xbb\xbf" + printed.replace("\n", "\r\n").encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(printed.encode())))
    for given in ("@saved.txt", "-", printed.strip()):
        assert run("show", given, "--format", "text") == PAIR + "\n"
    Path("wide.txt").write_text(PAIR, "utf-16")
    assert "not UTF-8" in run("show", "@wide.txt", status=2)
    assert "absent.txt" in run("show", "@absent.txt", status=2)
    assert "line 1, column 2" in run("show", "{?", status=2)
    assert "tensor's shape" in run("show", BLOCKED, status=2)
    assert "no quotient" in run("divide", PAIR, "{lane: [[1]]} -> {col: 2}", status=1)


def test_an_endless_file_is_refused(run):
    assert "longer than 16 MiB" in run("show", "@/dev/zero", status=2)


def test_pictures_and_headers(run):
    run("draw", BLOCKED, "--shape", "8x16", "-o", "tile.svg")
    assert ElementTree.parse("tile.svg").getroot().tag.endswith("svg")
    run(
        "header",
        BLOCKED,
        "--shape",
        "8x16",
        "--topk",
        "best",
        "3",
        "--reduce",
        "total",
        "sum",
        "--load",
        "get",
        "-o",
        "t.cuh",
    )
    assert all(f" {name}(" in Path("t.cuh").read_text() for name in ("best", "total", "get"))
    assert "at least one function" in run("header", BLOCKED, "--shape", "8x16", status=2)
    assert "must be one of sum" in run(
        "header", BLOCKED, "--shape", "8x16", "--reduce", "f", "plus", status=2
    )


def test_explains_for_any_target_with_no_compiler(run, monkeypatch):
    for name in ("XORLANE_NVRTC", "XORLANE_HIPRTC", "XORLANE_HOST_CXX"):
        monkeypatch.setenv(name, "/absent")
    assert "void xorlane_topK" in run(
        "explain", "topk", "bf16", "32x151936", "-k50", "--target=gfx942", "--source"
    )
    assert "up to 1024" in run("explain", "rms_norm", "f16", "9x1000", "--any-length")
    assert "needs -k" in run("explain", "topk", "f32", "9", status=2)
    assert "known ones are" in run("explain", "sum", "f32", "9", "--target", "sm_1", status=2)
    assert all("not a shape" in run("explain", "sum", "f32", text, status=2) for text in ("9x-1", "32 4096"))
    assert "rows of 4096" in run("explain", "sum", "f32", "32 x 4096")
    assert "not UTF-8" in run("explain", "sum", "f32", "9", "--target", "\udcff", status=2)


@pytest.mark.parametrize(
    ("text", "extents"),
    [
        *((text, [32, 151936]) for text in ("32x151,936", "32 * 151_936", "32,151936", "(32, 151936)")),
        *((text, [32, 128]) for text in ("32, 128", "[32, 128]", "32\N{MULTIPLICATION SIGN}128")),
        ("64,64", [64, 64]),
        ("(9,)", [9]),
    ],
)
def test_shapes_as_people_type_them(text, extents):
    assert shape(text) == extents


def test_a_shape_that_could_mean_two_things_is_refused(run):
    for text in ("151,936", "32,151,936", "32, 151,936"):
        assert "extents or thousands" in run("explain", "sum", "f32", text, status=2)
    for text in ("2,3x4", "32x1,51,936", "32x151.936", "32x151 936", "32x0,936", "32x4k", "1e5", "()"):
        assert "not a shape" in run("explain", "sum", "f32", text, status=2)


@pytest.mark.parametrize(
    "line",
    [
        "draw @f -o",
        f"draw '{BLOCKED}' --shape 8x16 --view banks --memory @f -o",
        "header @f --load get -o",
        f"header '{BLOCKED}' --shape 8x16 --convert to @f -o",
        "lint f -o",
        "lint @f -o",
        "prebuild f --bundle",
        "prebuild list --tuning f --bundle",
        "tune f --host -o",
    ],
)
def test_no_command_overwrites_its_input(run, line):
    Path("f").write_text(PAIR)
    Path("soft").symlink_to("f")
    Path("hard").hardlink_to("f")
    for output in ("f", "./f", str(Path("f").resolve()), "soft", "hard"):
        assert "is an input" in run(*shlex.split(line), output, status=2)
    assert Path("f").read_text() == PAIR


def test_a_file_is_written_whole_or_not_at_all(run):
    def command(*words, limit="unlimited", **options):
        limited = ["sh", "-c", f'ulimit -f {limit}; exec "$@"', "sh", sys.executable, "-m", "xorlane"]
        return subprocess.run([*limited, *words], capture_output=True, text=True, **options)

    (old := Path("old")).write_text(PAIR)
    old.chmod(0o600)
    with old.open() as file:
        assert "is an input" in command("draw", "-", "-o", "old", stdin=file).stderr
    drawing = ("draw", BLOCKED, "--shape", "8x16", "-o")
    full = command(*drawing, "old", limit=0)
    assert full.returncode == 2 and "cannot write old" in full.stderr
    assert old.read_text() == PAIR and list(Path().iterdir()) == [old]
    run(*drawing, "old")
    assert old.read_text() == run(*drawing[:-1]) and old.stat().st_mode & 0o777 == 0o600
    run(*drawing, "/dev/null")


@pytest.mark.parametrize(
    ("line", "call"),
    [
        ("softmax f16 8x1000", lambda x: partial(xorlane.softmax, x, temperature=0.7)),
        ("rms_norm f16 8x1000", lambda x: partial(xorlane.rms_norm, x, x[0], eps=1e-5)),
        ("layer_norm f16 8x1000", lambda x: partial(xorlane.layer_norm, x, x[0], x[0])),
        ("sum u8 8x1000", lambda x: partial(xorlane.sum, x.astype("uint8"), dtype="int64")),
        ("topk_logprobs f16 8x1000 -k 5", lambda x: partial(xorlane.topk_logprobs, x, 5, temperature=0.7)),
        ("sampling_probs f16 8x1000", lambda x: partial(xorlane.sampling_probs, x, top_k=5, top_p=0.9)),
    ],
)
def test_a_listed_problem_covers_the_usual_call(run, line, call):
    def sources(calls):
        return {source for _, source in _core.preview("sm_90", rehearse(calls)[None])}

    Path("list").write_text(line)
    listed = calls_of(read_problems("list", "sm_90")).values()
    assert sources([call(np.zeros((8, 1000), np.float16))]) <= sources(listed)


def test_prebuild_list_and_clear(run):
    Path("bad.txt").write_text("sum f32 8x8\n\nsoftmax i8 8x8\n")
    assert "bad.txt, line 3: softmax: `x` has type i8" in run("prebuild", "bad.txt", status=2)
    if "NVRTC          MISSING" in run("doctor"):
        pytest.skip("no NVRTC")
    Path("list.txt").write_bytes(
        b"\xef\xbb\xbf# Decode\r\nsum f32 8x8\r\n\r\n topk\tf16 4X99 -k 2 # Routing\r\n"
    )
    assert "[2/2]" in run("prebuild", "list.txt")
    assert "The bundle is kernels" in run("prebuild", "list.txt", "--bundle", "kernels")
    assert Path("kernels").read_bytes().count(b"\x7fELF") == 2
    Path("cache").chmod(0o777)
    assert "not all kernels were kept" in run("prebuild", "list.txt", status=2)
    Path("cache/notes.kernel").touch()
    Path(f"cache/{'0' * 32}.kernel").symlink_to("absent")
    assert all(word in run("cache", "list") for word in ("topK", "sum", "2 kernels"))
    assert "Removed 2 kernels" in run("cache", "clear")
    assert [path.name for path in Path("cache").iterdir()] == ["notes.kernel"]


def test_time(run, once):
    assert "times the floor" in run("time", "softmax", "bf16", "4x64", *(() if once.is_gpu else ("--host",)))


def test_tune(run):
    Path("list.txt").write_text("sum f32 0x8\nmax i32 2x7 --any-length\nmax i32 2x7\n")
    printed = run("tune", "list.txt", "--host", "-o", "table.json")
    assert "[2/3] max i32 2x7 --any-length: left alone" in printed and "of 1 are faster" in printed
    assert json.loads(Path("table.json").read_text())["target"] == "sm_90"
    assert "list.txt is an input" in run("tune", "list.txt", "--host", "-o", "list.txt", status=2)


def test_spec(run):
    assert "weightedSum(input, weights, output, index)" in run("spec")
    assert json.loads(run("spec", "variance"))["numbers"] == [{"name": "correction"}]
    assert "the library has argmax" in run("spec", "var", status=2)


def test_doctor_says_what_to_install(run, monkeypatch):
    monkeypatch.setenv("XORLANE_NVRTC", "/absent")
    report = run("doctor")
    assert "Install the CUDA toolkit" in report and "Host back end  found" in report


def test_doctor_warns_of_a_cache_that_is_ignored(run):
    Path("cache").mkdir()
    Path("cache").chmod(0o777)
    assert "is ignored, since anyone has permission to write it" in run("doctor")


def test_a_placeholder_does_not_run():
    with pytest.raises(xorlane.ArgumentError, match="only the calls of a warm_up"):
        xorlane.sum(xorlane.Placeholder((2, 3), "float32"))


def test_options_are_spelt_out(run):
    assert "unrecognized arguments: --tar" in run("explain", "sum", "f32", "4x4", "--tar", "sm_80", status=2)
    assert run("--version") == f"xorlane {xorlane.__version__}\n"
