import doctest
import json
import operator
import pickle
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
import xorlane as xl

ROOT = Path(__file__).parents[2]
NOT_ALIKE = ("largestVectorisation", "optimalSwizzlingLdSt", "bankConflictsMemDesc")
SPELLED_OTHERWISE = {"product": operator.mul, "equal": operator.eq, "toString": str}


def snake_case(name):
    return re.sub(r"(?<=[a-z])(?=[A-Z1])", "_", name).lower()


def vectors(name):
    return [json.loads(line) for line in (ROOT / "tests/data" / name).read_text().splitlines()]


def from_json(value):
    return xl.LinearLayout(value["bases"], value["out"]) if isinstance(value, dict) else value


def to_json(value):
    return {"bases": value.bases, "out": value.out_dims} if isinstance(value, xl.LinearLayout) else value


def test_tritons_vectors():
    for vector in vectors("vectors.jsonl"):
        if (op := vector["op"]) not in NOT_ALIKE:
            function = (
                SPELLED_OTHERWISE.get(op)
                or getattr(xl, snake_case(op), None)
                or getattr(xl.LinearLayout, snake_case(op))
            )
            assert to_json(function(*map(from_json, vector["args"]))) == vector["result"], vector


def encoding_of(vector):
    parameters = {snake_case(name): value for name, value in vector["params"].items()}
    if "parent" in parameters:
        parameters["parent"] = encoding_of(parameters["parent"])
    if vector["kind"] == "amd_mfma":
        del parameters["version"]  # It does not change the layout.
    return getattr(xl, vector["kind"].title().replace("_", ""))(**parameters)


def test_tritons_encodings():
    for vector in vectors("encodings.jsonl"):
        assert to_json(encoding_of(vector).to_linear_layout(vector["shape"])) == vector["result"], vector


@pytest.mark.parametrize("layout", [xl.LinearLayout(), xl.identity_1d(4, "<a>", "größe & \x00\uffff")])
def test_pickling_hashing_and_reprs(layout):
    assert {layout: 1}[pickle.loads(pickle.dumps(layout))] == 1
    assert eval(repr(layout), vars(xl)) == layout != 0
    assert ElementTree.fromstring(layout._repr_svg_()).tag == "{http://www.w3.org/2000/svg}svg"


def test_a_notebook_gets_no_huge_picture():
    assert xl.identity_1d(2**20, "i", "o")._repr_svg_() is None


def test_subspaces():
    a, b = xl.Subspace([0b110, 0b011, 0b101]), xl.Subspace([0b101, 0b1000])
    assert (a.dimension, (a + b).dimension, (a & b).basis) == (2, 3, [0b101])
    assert 0b11 in xl.LinearLayout([["i", [[1], [1]]]], [["o", 2]]).kernel()


def test_errors_are_exceptions():
    with pytest.raises(xl.ArgumentError, match="has size 33"):
        xl.identity_1d(33, "i", "o")
    with pytest.raises(xl.ArgumentError, match="line 1, column 2"):
        xl.parse_layout("{é")
    with pytest.raises(xl.ArgumentError, match="the view is"):
        xl.LinearLayout().draw_table("rows")


def pages_with_examples():
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    return [page.relative_to(ROOT).as_posix() for page in pages if "```pycon" in page.read_text()]


@pytest.mark.parametrize("page", pages_with_examples())
def test_the_docs_examples(page, tmp_path, monkeypatch):
    """Also checks that the pictures are the ones that the examples draw."""
    monkeypatch.chdir(tmp_path)
    text = (ROOT / page).read_text().replace("\n```\n", "\n\n")
    for framework in re.findall(r"^>>> (?:import|from) .*?\b(torch|jax)\b", text, re.MULTILINE):
        pytest.importorskip(framework)
    examples = doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples)
    assert attempted > 0 and failed == 0
    for picture in tmp_path.glob("*.svg"):
        assert picture.read_text() == (ROOT / "docs/pictures" / picture.name).read_text()


def test_the_tutorials_code_is_the_code_that_is_run():
    blocks = (ROOT / "docs/writing-an-operation.md").read_text().split("```")[1::2]
    assert blocks
    for block in blocks:
        assert block.removeprefix("cpp\n") in (ROOT / "examples/own_operation.cpp").read_text()


def test_the_readmes_example_is_the_one_that_is_compiled():
    assert (ROOT / "examples/first_steps.cpp").read_text() in (ROOT / "README.md").read_text()
