"""Draws random cases, to find slow shapes that nobody tuned for."""

import math
from random import Random

from .case import ELEMENT_BYTES, Case

# How often each operation is drawn, relative to the others.
_WEIGHTS = {
    "softmax": 3,
    "log_softmax": 1,
    "topk": 6,
    "sum": 2,
    "max": 1,
    "argmax": 1,
    "var": 1,
    "logsumexp": 1,
}


def _size(random: Random, least: float, most: float) -> int:
    """Each order of magnitude is equally likely. Half have three significant bits, like a model's sizes."""
    size = round(least * (most / least) ** random.random())
    dropped = max(size.bit_length() - 3, 0) if random.random() < 0.5 else 0
    return int(size >> dropped << dropped)


def _case(random: Random) -> Case:
    (operation,) = random.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
    dtype, element_bytes = random.choice(list(ELEMENT_BYTES.items()))
    cols = _size(random, 2, 4e6 if random.random() < 0.3 else 3e5)
    rows = _size(random, 40e6, 256e6) // element_bytes // cols
    inner = [_size(random, 2, rows)] if random.random() < 0.25 else []
    options = {"k": _size(random, 1, max(cols // 4, 1))} if operation == "topk" else {}
    if inner:
        options["axis"] = 1
    return Case(operation, dtype, (rows // math.prod(inner), cols, *inner), options)


def draw_cases(count: int, seed: int) -> list[Case]:
    """Each case has about 40 to 256 MB in rows of 2 to 4 million elements. A quarter use an outer axis."""
    random = Random(seed)
    return [_case(random) for _ in range(count)]
