"""A case is one operation on one shape, such as `topk f32 32x128256 k=50`."""

import ast
import csv
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# Each family is a suite whose cases are in cases/<name>.csv. The values are the titles in the docs.
FAMILIES = {
    "softmax": "Softmax",
    "attention": "Causal and backward softmax",
    "reductions": "Reductions",
    "segments": "Segments",
    "scans": "Scans",
    "topk": "Top-k",
    "selection": "Routing, large k and sorts",
    "sampler": "Sampler",
    "losses": "Losses",
    "norms": "Norms and weighted sum",
    "products": "Rows that are products",
    "gallery": "Operations written in Python",
}
ELEMENT_BYTES = {"f32": 4, "bf16": 2, "f16": 2}
_COLUMNS = ("operation", "dtype", "shape", "options")


@dataclass(frozen=True)
class Case:
    operation: str  # A key of jobs.JOBS.
    dtype: str
    shape: tuple[int, ...]
    options: dict[str, Any] = field(default_factory=dict)  # Keyword arguments of the call.
    data: str | None = None  # A kind of input other than the job's usual one. It is written as `data=tied`.

    @staticmethod
    def parse(name: str) -> "Case":
        match = re.fullmatch(r"(\w+) (\w+) ([1-9]\d*(?:x[1-9]\d*)*)((?: \w+=\S+)*)", name)
        if match is None or match[2] not in ELEMENT_BYTES:
            types = ", ".join(ELEMENT_BYTES)
            raise ValueError(f"`{name}` is not a case like `topk f32 32x1000 k=8` in one of {types}")
        texts = dict(option.split("=", 1) for option in match[4].split())
        data = texts.pop("data", None)
        options = {key: _value_of(text) for key, text in texts.items()}
        return Case(match[1], match[2], tuple(map(int, match[3].split("x"))), options, data)

    @property
    def name(self) -> str:
        options = self.options | ({"data": self.data} if self.data else {})
        shape = "x".join(map(str, self.shape))
        return " ".join([self.operation, self.dtype, shape, *(f"{k}={v}" for k, v in options.items())])

    @property
    def axis(self) -> int:
        return int(self.options.get("axis", -1)) % len(self.shape)

    @property
    def is_along_last_axis(self) -> bool:
        return self.axis == len(self.shape) - 1


def _value_of(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def read_cases(path: Path) -> list[Case]:
    """Reads a CSV file with the columns operation, dtype, shape and options. Other columns are ignored."""
    with path.open(newline="") as file:
        reader = csv.DictReader(file, restval="")
        if not set(_COLUMNS) <= set(reader.fieldnames or ()):
            raise ValueError(f"{path} needs the columns {', '.join(_COLUMNS)}")
        return [Case.parse(" ".join(word for key in _COLUMNS for word in row[key].split())) for row in reader]


def cases_of(family: str) -> list[Case]:
    return read_cases(Path(__file__).with_name("cases") / f"{family}.csv")
