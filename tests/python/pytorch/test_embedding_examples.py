"""The examples of products, on real embeddings."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


def run(example, *arguments, needs):
    for package in ("transformers", *needs):
        pytest.importorskip(package)
    command = [sys.executable, ROOT / "examples/embeddings" / example, *arguments]
    return subprocess.check_output([*command, "--files", ROOT / "docs/operations.md"], text=True)


def test_the_search_agrees_with_faiss():
    output = run("search.py", "Which element wins a tie?", needs=["faiss"])
    assert "NaN of either sign ranks" in output and "FAISS finds the same" in output


def test_k_means_draws_its_clusters(tmp_path):
    picture = tmp_path / "clusters.svg"
    output = run(
        "k_means.py", "--clusters=3", "--steps=3", f"--picture={picture}", needs=["matplotlib", "tqdm"]
    )
    sizes = [int(line.split()[0]) for line in output.splitlines()[:3]]
    assert min(sizes) > 0 and f"{sum(sizes)} passages" in picture.read_text()
