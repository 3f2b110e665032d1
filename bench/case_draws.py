"""Draws random cases whose rows are products or segments, which the survey's own draws cannot describe."""

import math
import random

from .case import Case

_MOST_SCORES = 1e10
_MOST_KEY_ELEMENTS = 5e8
_LEAST_SEGMENTED_ELEMENTS, _MOST_SEGMENTED_ELEMENTS = 25_000, 125_000_000


def _size(draw: random.Random, most: float) -> int:
    """Each order of magnitude is equally likely. Half have 2 significant bits, like a model's sizes."""
    size = round(max(most, 1) ** draw.random())
    dropped = max(size.bit_length() - 2, 0) if draw.random() < 0.5 else 0
    return int(size >> dropped << dropped)


def drawn_products(seed: int, index: int) -> Case:
    """The cases have odd sizes, batches and strides."""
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


def drawn_segments(seed: int, index: int) -> Case:
    """The mean length runs from a quarter, where most segments are empty, to the whole axis."""
    draw = random.Random(f"{seed} {index}")
    elements = _LEAST_SEGMENTED_ELEMENTS * _size(draw, _MOST_SEGMENTED_ELEMENTS / _LEAST_SEGMENTED_ELEMENTS)
    features = draw.choice([1, 1, 8, 64, _size(draw, 4096)])
    length = elements // features
    mean = draw.choice([0.25, 1, length, _size(draw, 100), _size(draw, 100), _size(draw, length)])
    return Case(
        draw.choice(["segment_sum", "segment_sum", "segment_max", "segment_softmax"]),
        draw.choice(["f32", "f32", "bf16"]),
        (length, features),
        {"mean": mean, "skew": draw.choice([0.0, 0.5, 1.0, 2.0, 4.0])},
    )
