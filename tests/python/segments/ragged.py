"""Offsets, and float64 references that take one segment at a time."""

from itertools import pairwise

import numpy as np

# With empty, single, short, medium and long segments, for every width of a tile.
MIXED = [0, 1, 7, 0, 0, 33, 150, 2, 2900, 5, 1100, 64, 0]


def offsets_of(lengths, dtype=np.int32, first=0):
    return np.cumsum([first, *lengths]).astype(dtype)


def bounds(offsets, length):
    clamped = np.clip(offsets, 0, length).tolist()
    return [(start, max(start, end)) for start, end in pairwise(clamped)]


def pieces(x, offsets, axis):
    """Each segment, with the axis last."""
    rows = np.moveaxis(x, axis, -1)
    return [rows[..., start:end] for start, end in bounds(offsets, x.shape[axis])]


def by_segment(function, x, offsets, axis):
    """`function` gives a value for each row of a segment."""
    with np.errstate(all="ignore"):
        return np.stack([function(each) for each in pieces(x, offsets, axis)], axis)


def by_element(function, x, offsets, axis):
    result = np.zeros(x.shape)
    with np.errstate(all="ignore"):
        for given, made in zip(pieces(x, offsets, axis), pieces(result, offsets, axis), strict=True):
            if given.size:
                made[...] = function(given.astype(np.float64))
    return result


def best(x, offsets, axis, k, largest=True):
    """Top-k's values and indices, padded."""
    axis %= x.ndim
    limits = np.iinfo(x.dtype) if x.dtype.kind in "iu" else np.finfo(np.float64)
    worst = (
        (limits.min if largest else limits.max) if x.dtype.kind in "iu" else (-np.inf if largest else np.inf)
    )
    values, indices = [], []
    for each in pieces(x, offsets, axis):
        keys = each if x.dtype.kind in "iu" else each.astype(np.float64)
        order = np.argsort(keys[..., ::-1] if largest else keys, -1, kind="stable")
        order = (each.shape[-1] - 1 - order[..., ::-1] if largest else order)[..., :k]
        padding = [(0, 0)] * (x.ndim - 1) + [(0, k - order.shape[-1])]
        indices.append(np.pad(order, padding, constant_values=-1))
        values.append(np.pad(np.take_along_axis(keys, order, -1), padding, constant_values=worst))
    return tuple(np.moveaxis(np.stack(parts, axis), -1, axis + 1) for parts in (values, indices))
