"""Draws random cases whose rows are products, with odd sizes, batches and strides."""

import math
import random

from .case import Case

_MOST_SCORES = 1e10
_MOST_KEY_ELEMENTS = 5e8


def _size(draw: random.Random, most: float) -> int:
    """Each order of magnitude is equally likely. Half have 2 significant bits, like a model's sizes."""
    size = round(max(most, 1) ** draw.random())
    dropped = max(size.bit_length() - 2, 0) if draw.random() < 0.5 else 0
    return int(size >> dropped << dropped)


def drawn_case(seed: int, index: int) -> Case:
    draw = random.Random(f"{seed} {index}")
    operation = draw.choice(
        ["topk_of_products", "nearest", "argmax_of_products", "logprob_of_products", "maxsim"]
    )
    batches = [1 + _size(draw, 64)] if draw.random() < 0.2 else []
    depth = draw.choice([32, 64, 96, 128, 384, 768, 1024, _size(draw, 2000), _size(draw, 2000)])
    keys = _size(draw, min(4e6, _MOST_KEY_ELEMENTS / depth / math.prod(batches)))
    queries = _size(
        draw,
        min(2e5, _MOST_SCORES / keys / math.prod(batches), _MOST_KEY_ELEMENTS / depth / math.prod(batches)),
    )
    options = {}
    if operation == "maxsim":
        options["group"] = draw.choice([8, 32, 128])
        keys += -keys % options["group"]
    elif operation in ("topk_of_products", "nearest"):
        options["k"] = _size(draw, min(keys, 2000))
    data = draw.choice([None] * 7 + ["in_order", "transposed", "unaligned"])
    return Case(
        operation,
        draw.choice(["f16", "bf16", "bf16", "f32"]),
        (*batches, queries, keys, depth),
        options,
        data,
    )
