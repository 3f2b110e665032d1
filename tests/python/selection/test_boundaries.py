"""Top-k on both sides of each k at which the chosen strategy, or its form, changes."""

import itertools
import re

import numpy as np
import pytest
import xorlane
from backends import BF16
from ranks import check, ranking
from support import noise
from xorlane import _core
from xorlane._observing import rehearse

EXACT = xorlane.Schedule(fit=xorlane.Fit.exact)


def form_of(x, k, is_sorted):
    like = xorlane.Placeholder(x.shape, x.dtype)
    (calls,) = rehearse([lambda: xorlane.topk(like, k, 1, sorted=is_sorted, schedule=EXACT)]).values()
    explanation, source = _core.preview("sm_90", calls)[-1]
    return re.search(r"strategy +(\w+)", explanation)[1], source.count("\nXL_ENTRY(")


def edges_of(x, is_sorted):
    ks = sorted({round(k) for k in np.geomspace(1, x.shape[1], 24)})
    for low, high in itertools.pairwise(ks):
        before = form_of(x, low, is_sorted)
        if before == form_of(x, high, is_sorted):
            continue
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if form_of(x, middle, is_sorted) == before else (low, middle)
        yield from (low, high)


def check_edges(on, shape, dtype, is_sorted):
    x = np.concatenate([noise(shape, dtype, pattern) for pattern in ("normal", "tied")])
    edges = list(edges_of(x, is_sorted))
    assert edges
    for k in edges:
        if is_sorted:
            check(on, x, k, 1, schedule=EXACT)
        else:
            indices = on(xorlane.topk_indices, x, k, sorted=False, schedule=EXACT)
            np.testing.assert_array_equal(np.sort(indices), np.sort(ranking(x)[:, :k]))


@pytest.mark.parametrize(("shape", "dtype"), [((1, 256), np.float32), ((1, 3001), BF16)], ids=str)
def test_short_rows(once, shape, dtype):
    check_edges(once, shape, dtype, is_sorted=True)


LONG = pytest.mark.parametrize(
    ("shape", "is_sorted"),
    [
        *itertools.product([(100, 513), (100, 16384), (40, 16385), (1, 131072), (1, 1100001)], [True, False]),
        *itertools.product([(1, 2500, 150), (1, 70001, 9)], [True]),
    ],
    ids=str,
)


@pytest.mark.parametrize("dtype", [np.float32, BF16])
@LONG
def test_long_rows_and_columns_have_a_schedule_at_each_edge(shape, is_sorted, dtype):
    """The strategy often changes at the k that just fills a block's shared memory."""
    assert list(edges_of(np.empty((2 * shape[0], *shape[1:]), dtype), is_sorted))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, BF16])
@LONG
def test_long_rows_and_columns(gpu, shape, is_sorted, dtype):
    check_edges(gpu, shape, dtype, is_sorted)
