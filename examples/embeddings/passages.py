"""Real embeddings for the two examples beside this file: passages of text, under all-MiniLM-L6-v2."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
MANUAL = sorted((Path(__file__).parents[2] / "docs").glob("*.md"))


def parser_for(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--files", nargs="+", type=Path, default=MANUAL, help="text; by default, the manual")
    return parser


def passages_of(files: Sequence[Path]) -> list[str]:
    """Returns the files' distinct paragraphs of prose, without Markdown's code, tables and headings."""
    text = "\n\n".join(file.read_text("utf-8-sig") for file in files)
    paragraphs = re.split(r"\n\s*\n", re.sub(r"```.*?```", "", text, flags=re.DOTALL))
    return list(dict.fromkeys(" ".join(each.split()) for each in paragraphs if each.strip()[:1].isalnum()))


def embed(texts: Sequence[str]) -> Tensor:
    """Returns a unit vector of 384 floats for each text, which is the mean of its tokens' states."""
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModel.from_pretrained(MODEL).requires_grad_(False).to(DEVICE)
    sums = []
    for first in range(0, len(texts), 32):
        batch = tokenizer(texts[first : first + 32], padding=True, truncation=True, return_tensors="pt")
        states = model(**batch.to(DEVICE)).last_hidden_state
        sums.append((states * batch.attention_mask.unsqueeze(-1)).sum(1))
    return torch.nn.functional.normalize(torch.cat(sums))
