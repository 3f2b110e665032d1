"""What the tests of selection share."""

import numpy as np
import pytest
import xorlane
from support import PATTERNS, assert_same_bits, noise, row_layout
from xorlane import Schedule, Strategy

INF, NAN = np.inf, np.nan
FORMS = [
    "network",
    "threshold",
    "cluster",
    "split",
    "split twice",
    "radix",
    "streamed radix",
    "grid",
    "sieve",
    "sieve cluster",
    "buckets",
]


def schedule_of(on, form):
    if form.endswith("cluster") and not on.has_clusters:
        pytest.skip("the target has no clusters")
    threshold = Strategy.threshold
    return {
        "network": Schedule(strategy=Strategy.network),
        "threshold": Schedule(strategy=threshold, layout=row_layout(on, warps=2), chunk=16),
        "cluster": Schedule(strategy=threshold, layout=row_layout(on, warps=2, blocks=4), chunk=32),
        "split": Schedule(strategy=threshold, layout=row_layout(on), slices=5, chunk=8),
        "split twice": Schedule(strategy=threshold, layout=row_layout(on, vector=1), slices=1000, chunk=8),
        "radix": Schedule(strategy=Strategy.radix),
        "streamed radix": Schedule(strategy=Strategy.radix, layout=row_layout(on), repeats=1),
        "radix cluster": Schedule(strategy=Strategy.radix, layout=row_layout(on, warps=4, blocks=4)),
        "sieve": Schedule(strategy=Strategy.sieve),
        "sieve cluster": Schedule(strategy=Strategy.sieve, layout=row_layout(on, warps=2, blocks=2)),
        "buckets": Schedule(strategy=Strategy.sieve, layout=row_layout(on), slices=3),
        "grid": Schedule(strategy=Strategy.grid, layout=row_layout(on), slices=3),
    }[form]


def ranking(x, largest=True):
    """A stable sort, with NaN above +inf."""
    if x.dtype.kind in "iu":
        return np.argsort(~x if largest else x, -1, kind="stable")
    x = x.astype(np.float64)
    nan, number = np.isnan(x), np.where(np.isnan(x), 0, x)
    return np.lexsort((-number, ~nan) if largest else (number, nan))


def check(on, x, k, axis=-1, *, largest=True, **options):
    values, indices = on(xorlane.topk, x, k, axis, largest=largest, **options)
    want = np.moveaxis(ranking(np.moveaxis(x, axis, -1), largest)[..., :k], -1, axis)
    np.testing.assert_array_equal(indices, want)
    assert_same_bits(values, np.take_along_axis(x, want, axis))


def patterns(cols, dtype):
    """A row of each pattern. The sorted and tied ones overflow every list on the first try."""
    rows = [noise(cols, dtype, pattern) for pattern in PATTERNS]
    special = np.array([NAN, -NAN, INF, -INF, 0.0, -0.0, 1e-40, -1], dtype)
    rng = np.random.default_rng(1)
    return np.stack(
        [*rows, np.full(cols, NAN, dtype), rng.choice(special, cols), rng.choice(special[3:6], cols)]
    )


def check_lengths(on, lengths, cols, k, **options):
    inside = np.arange(cols) < lengths[:, None]
    x = np.where(inside, noise(inside.shape, pattern="masked"), np.float32(INF))
    values, indices = on(xorlane.topk, x, k, lengths=lengths, **options)
    for row, length in enumerate(lengths.clip(0, cols)):
        want = ranking(x[row, :length])[:k]
        assert indices[row].tolist() == [*want, *[-1] * (k - len(want))]
        assert values[row].tolist() == [*x[row, want], *[-INF] * (k - len(want))]
