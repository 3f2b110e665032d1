import html
import json
import os
import random
import re
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
import xorlane as xl
from xorlane._cli import main

SAMPLE = Path(__file__).parents[2] / "data/kernel.ttgir"
DUMP = SAMPLE.read_text()


def test_the_costliest_comes_first_with_its_cure():
    report = xl.lint(DUMP)
    assert [finding.line for finding in report.findings] == [8, 9, 6, 7]
    worst, conversion = report.findings[:2]
    assert (report.target, worst.source, worst.cost, worst.shared.conflicts.ways) == (
        "sm_80",
        "kernel.py:9",
        128,
        8,
    )
    assert conversion.conversion.method == xl.ConversionMethod.shared_memory
    mended = xl.lint(re.sub("#ttg.swizzled_shared.*", worst.suggestion.triton, DUMP))
    assert [each.shared.conflicts.ways for each in mended.findings if each.shared] == [1, 1]
    assert json.loads(report.to_json())["findings"][0]["suggestion"]["triton"] == worst.suggestion.triton


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(" ", "\xa0"),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace("\n", "  // A comment, with tensor<4xf32, #unknown>\n"),
        lambda text: re.sub("(?m)^(?=.)", "[tritongpu-pipeline]: ", text).replace(
            "#rows", "\x1b[32m#rows\x1b[0m"
        ),
        lambda text: text.replace("ttg.s", "triton_gpu.s").replace("#ttg.b", "#triton_gpu.b"),
    ],
)
def test_as_it_is_pasted(change):
    assert xl.lint(change(DUMP)).to_text() == xl.lint(DUMP).to_text()


def test_what_is_left_out_is_named(tmp_path, capsys):
    path = tmp_path / "kernel.ttgir"
    path.write_text(DUMP.replace("swizzled_shared", "future_shared"))
    assert main(["lint", str(path)]) == 1
    printed = capsys.readouterr().out
    assert "#ttg.future_shared is not an encoding" in printed
    assert "line 9: ttg.convert_layout" in printed
    assert main(["lint", str(path), "-o", str(path)]) == 2
    assert "future_shared" in path.read_text()
    assert "has 32 lanes, and gfx942 has 64" in xl.lint(DUMP, "gfx942").unread[0]
    with pytest.raises(xl.ArgumentError, match="at most 16777216 bytes"):
        xl.lint(" " * (16 << 20) + DUMP)
    with pytest.raises(xl.ArgumentError, match="ttgir"):
        xl.lint("ld.global.f32 %f1, [%rd1];")


def test_damaged_dumps_give_a_report_or_a_refusal():
    draw, tokens, reports = random.Random(1), re.findall(r"\d+|[A-Za-z_]+|.|\n", DUMP), 0
    for _ in range(1500):
        damaged = list(tokens)
        for _ in range(draw.randint(1, 4)):
            damaged[draw.randrange(len(tokens))] = draw.choice(
                ["", "0", "1", "3", "64", str(1 << 40), draw.choice(tokens)]
            )
        try:
            report = xl.lint("".join(damaged))
        except xl.ArgumentError:
            continue
        assert len(json.loads(report.to_json())["findings"]) == report.to_html().count("<h2>line")
        reports += 1
    assert reports > 1000


def ways_by_brute_force(offsets, bits, elements):
    lanes, worst = min(32, 1024 // (bits * elements)), 1
    for register in range(offsets.get_in_dim_size("register")):
        words = defaultdict(set)
        for lane in range(32):
            word = (
                offsets.apply({"register": register, "lane": lane, "warp": 0, "block": 0})["offset"]
                * bits
                // 32
            )
            words[lane // lanes, word % 32].add(word)
        worst = max(worst, *map(len, words.values()))
    return worst


def test_a_suggested_swizzle_keeps_its_promise():
    draw, cured = random.Random(2), 0
    for _ in range(60):
        bits, across = draw.choice([4, 8, 16, 32, 64]), 1 << draw.randint(0, 3)
        shape, order = [64, 32 << draw.randint(0, 2)], draw.choice([[1, 0], [0, 1]])
        layout = xl.Blocked(
            [1 << draw.randint(0, 2), 1 << draw.randint(0, 3)], [32 // across, across], [1, 1], [1, 0]
        ).to_linear_layout(shape)
        best = xl.suggest_swizzle([], [layout], order, bits, "sm_80")
        promised = best.accesses[0].conflicts
        for text in filter(None, (best.triton, best.nvmma, best.cute)):
            offsets = xl.offsets_in(layout, xl.read_layout(text, shape, shape_if_needed=True).layout)
            assert ways_by_brute_force(offsets, bits, promised.elements) == promised.ways, text
        cured += "maxPhase = 1," not in best.triton
    assert cured > 30


def test_names_stay_text_in_a_browser(tmp_path):
    browser = shutil.which("chromium-headless-shell")
    if not browser:
        (pytest.fail if os.environ.get("XORLANE_REQUIRE_BROWSER") else pytest.skip)(
            "there is no chromium-headless-shell"
        )
    name = "<img src=x onerror=alert(1)><script>document.write(6*7)<&amp;"
    dump, page = tmp_path / f"{name}.ttgir", tmp_path / "page.html"
    dump.write_text(DUMP.replace("kernel.py", f"</h2></pre>{name}") + f"#x = #ttg.blocked<{{</pre>{name}\n")
    assert main(["lint", str(dump), "-o", str(page)]) == 1
    command = [browser, "--no-sandbox", f"--user-data-dir={tmp_path}/profile", "--dump-dom", page.as_uri()]
    seen = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    tags = "html head meta title style body h1 h2 p pre details summary svg rect path text"
    assert set(re.findall(r"<(\w+)", seen)) == set(tags.split())
    assert html.unescape(seen).count(name) == 4
