"""Random calls of each function that takes products, and of `nearest`, against float64.

The vectors hold small integers, so the scores are exact, and the references are those of stored rows.
"""

import numpy as np
import pytest
import xorlane
from backends import BF16
from draws import HostileDraw
from test_differential import SEEDS, check

from bench.draws import FUNCTIONS

TAKING_PRODUCTS = [name for name, public in FUNCTIONS.items() if public._function.of_products]


class ProductDraw(HostileDraw):
    """A call along the last axis whose first array is the products of `vectors`."""

    def _draw_axes(self):
        rank = self.pick([2, 2, 3, 4])
        self.first_axis, self.axes = rank - 1, [rank - 1]
        return rank

    def chance_of(self, name):
        return 0 if name == "starts" else super().chance_of(name)

    def draw_places(self):
        return self.pick([1, 2, 5])

    def make_array(self, name, operand, shape, dtype):
        if self.function.slots[name] != self.function.lead:
            return super().make_array(name, operand, shape, dtype)
        *batches, queries, keys = shape
        depth, dtype = self.pick([1, 3, 16, 64, 65, 200]), self.pick([np.float16, BF16, np.float32])
        shared = [1 if self.happens(0.4) else extent for extent in batches]
        shapes = {"queries": (*batches, queries, depth), "keys": (*shared, keys, depth)}
        self.vectors = {
            name: self._keep(name, (self.random.integers(-2, 3, own) / 2).astype(dtype))
            for name, own in shapes.items()
        }
        queries, keys = (x.astype(np.float32) for x in self.vectors.values())
        return queries @ keys.swapaxes(-1, -2)


def draws_of(on, name):
    for seed in SEEDS:
        draw = ProductDraw(
            FUNCTIONS[name]._function, 3 * seed + on.warp // 32, 1 << (20 if on.is_gpu else 11), not on.is_gpu
        )
        if not draw.is_refused:
            yield draw


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", [name for name in TAKING_PRODUCTS if name != "prod"])  # That one overflows.
def test_functions(on, name):
    public = FUNCTIONS[name]

    def of_products(queries, keys, **options):
        lead = public._function.parameters[0].name
        return public(**options | {lead: xorlane.products(queries, keys)})

    for draw in draws_of(on, name):
        draw.options |= draw.vectors
        check(on, of_products, draw)


def test_nearest(on):
    for draw in draws_of(on, "topk"):
        queries, keys = (x.astype(np.float64) for x in draw.vectors.values())
        metric, k = draw.pick(["l2", "inner_product"]), min(draw.options["k"], draw.cols)
        costs = -2 * draw.lead.astype(np.float64)
        if metric == "l2":
            costs += (queries**2).sum(-1)[..., None] + (keys**2).sum(-1)[..., None, :]
        distances, indices = on.call(xorlane.nearest, (*draw.vectors.values(), k), {"metric": metric})
        np.testing.assert_array_equal(indices, costs.argsort(kind="stable")[..., :k])
        np.testing.assert_array_equal(distances * (1 if metric == "l2" else -2), np.sort(costs)[..., :k])
