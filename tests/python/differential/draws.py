"""Small random calls with hostile values and strides. bench/draws.py knows which calls are valid."""

import math
from itertools import pairwise

import numpy as np
import xorlane
from backends import BF16
from support import PATTERNS
from xorlane._core import Per, SpecialShape, Types

from bench.draws import Draw

FLOATS = [np.float32, np.float32, np.float16, BF16, BF16, np.float64]
INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64, np.bool_]
TYPES = {
    Types.floats: FLOATS,
    Types.any: FLOATS * 2 + INTEGERS,
    Types.masks: [*FLOATS, np.bool_, np.bool_, np.bool_],
    Types.indices: [np.int32, np.int64],
    Types.integers: [np.int16, np.int32, np.int32, np.int64],
}
TEXTS = {"map": "x > 0 ? i % 7 : 0", "combine": "max(a, b)", "identity": "0", "finish": "a"}
NUMBERS = {
    "eps": [1e-6, 0.5, 1e-30],
    "correction": [0, 1, 0.5],
    "weight_offset": [0, 0, 1],
    "softcap": [0, 0, 0, 2, 30, 1e4],
    "label_smoothing": [0, 0, 0.1],
    "z_loss": [0, 0, 0.01],
    "group": [0, 0, 0, 1, 32, 128, 1024],
    "ignore_index": [-100, -1, 0],
    "page_size": [1, 7, 64],
    "count": [1, 8, 60, 256, 300, 4096],
    "block": [1, 3, 16, 128],
}
SETTINGS = {
    "top_k": [-1, 0, 1, 5, 50, 256, 257, 3000],
    "top_p": [0, 0.1013, 0.5013, 0.9013, 0.9013, 1],
    "min_p": [0, 1.1e-5, 0.011, 0.3],
    "seed": [0, 1, -77],
    "position": [0, 999],
    "counts": [0, 0, 0, 1, 4],
    "table_rows": [-1, 0, 0, 1, 1, 2, 2, 3],
}
# These functions compute on all of a row, and promise nothing if it is not finite. A spec cannot express
# that.
NEEDS_FINITE = ("softmax_backward", "norm", "route_experts", "prod")


class Laid:
    """An array with random strides and alignment, amid bytes that are NaN and must stay so."""

    def __init__(self, draw, values, may_flip):
        strides, offset, span = draw.draw_strides(values.shape)
        self._bytes = np.full((max(span, 1) + 64) * values.itemsize + 128, 0xFF, np.uint8)
        start = 64 + -self._bytes.ctypes.data % 16 + offset * values.itemsize
        steps = [stride * values.itemsize for stride in strides]
        self.array = np.ndarray(values.shape, values.dtype, self._bytes, start, steps)
        if may_flip and values.ndim and draw.happens(0.15):
            self.array = np.flip(self.array, int(draw.random.integers(values.ndim)))
        self.array[...] = values

    def is_guarded(self):
        """Whether the guard bytes around the elements are intact. The check overwrites the elements."""
        self.array.view(f"u{self.array.itemsize}")[...] = 256**self.array.itemsize - 1
        return (self._bytes == 0xFF).all()


class HostileDraw(Draw):
    types, numbers, settings, texts = TYPES, NUMBERS, SETTINGS, TEXTS
    packed_chance = 0.4

    def __init__(self, function, seed, most_elements, may_flip):
        self.needs_finite = any(part in function.name for part in NEEDS_FINITE)
        self._most_elements, self._may_flip = most_elements, may_flip
        self.laid = {}
        super().__init__(function, np.random.default_rng([seed, *function.name.encode()]))
        self._add_edge_cases()
        name = function.name
        has_no_identity = self.lead.dtype in INTEGERS and not {"count", "reverse"} & function.slots.keys()
        self.needs_an_element = name.startswith("arg") or "sample" in name or has_no_identity
        has_no_extreme = self.cols == 0 and self.needs_an_element
        self.is_refused = has_no_extreme or (name == "topk_logprobs" and self.options["k"] == 0)

    def lay(self, values):
        return Laid(self, values, self._may_flip)

    def result_per(self, place):
        return getattr(self.result_operand(place), "per", None)

    def chance_of(self, name):
        return 0.35

    def last_axis_chance(self):
        return 0.65

    def _extent(self, most):
        """Small, near a power of two, or anything."""
        power = 2 ** int(self.random.integers(most.bit_length()))
        near = power + self.pick([-1, 0, 0, 0, 1, 8])
        return max(
            min(self.pick([1, 2, 3, near, near, near, int(self.random.integers(1, 2 * power))]), most), 1
        )

    def draw_shape(self, rank):
        shape, first = [1] * rank, self.first_axis
        for dim in [first, *(int(each) for each in self.random.permutation(rank) if each != first)]:
            is_short = dim == first and self.has_terms and self.happens(0.8)
            shape[dim] = self._extent(20 if is_short else max(self._most_elements // math.prod(shape), 1))
        if self.happens(0.03) and not self.has_steps:
            shape[int(self.random.integers(rank))] = 0
        return shape

    def draw_k(self):
        return min(self._extent(self.pick([32, 5000, 1 << 22])), self.cols)

    def draw_places(self):
        return self.pick([1, 2, 5, 40])

    def draw_schedule(self):
        return xorlane.Schedule(fit=xorlane.Fit.exact, dependent_launch=self.pick([False, True]))

    def _keep(self, name, values):
        self.laid[name] = self.lay(values)
        return self.laid[name].array

    def make_array(self, name, operand, shape, dtype):
        if name in SETTINGS:
            values = self.random.choice(SETTINGS[name], shape)
        elif self.function.slots[name] == self.function.lead:
            values = self._lead_values(dtype)
        else:
            values = self._other_values(operand, shape, dtype)
        return self._keep(name, np.asarray(values).astype(dtype))

    def make_table(self, name, operand):
        table = self.random.integers(-1, 999, (3, self._extent(self.cols + 1)))
        return self._keep(name, table.astype(self.pick(TYPES[operand.types])))

    def make_entries(self):
        """Indices were drawn to lie on both sides of the entries' number."""
        entries = self.random.standard_normal((self.cols + 1, self.shape[-1]))
        return self._keep("x", entries.astype(self.options["x"].dtype))

    def make_ragged(self, name):
        x = self.options[name]
        laid = self.lay(np.broadcast_to(x, (*self.is_step.shape, x.shape[-1]))[self.is_step])
        self.laid[name] = laid
        return laid.array

    def _lead_values(self, dtype):
        name, x = self.function.name, self.random.standard_normal(self.shape)
        if name == "group_by_expert":
            return self.random.integers(-2, self.pick([2, 70, 310, 5000]), self.shape)
        if dtype in INTEGERS:
            return self.random.integers(*self.pick([(0, 2), (-5, 6), (-(2**63), 2**63)]), self.shape)
        if name.endswith("softmax_backward"):
            return -abs(x) if name.startswith("log") else np.exp(-abs(x))
        if name.endswith("prod"):
            return np.sign(x) * np.exp(x / math.sqrt(max(self.cols, 1)))
        x = PATTERNS[self.pick([each for each in PATTERNS if not self.needs_finite or each != "masked"])](x)
        if name in ("rms_norm", "layer_norm") and dtype != np.float16:
            x = x * self.pick([1, 1, 1, 1e25, 1e-12])
        if not self.needs_finite and self.random.random() < 0.4:
            for special in self.random.choice([np.nan, np.inf, -np.inf, 0.0, -0.0], 2):
                x = np.where(
                    self.random.random(self.shape) < self.pick([0.3, 2]) / max(self.cols, 1), special, x
                )
        return x

    def _other_values(self, operand, shape, dtype):
        if operand.special is SpecialShape.bitmask:
            return self.random.integers(-(2**31), 2**31, shape)
        if operand.name == "draftTokens":
            return self.options["logits"].astype(float).argmax(-1)[..., :-1] + (
                self.random.random(shape) < 0.1
            )
        if operand.name == "draftProbs":
            return self.random.random(shape) * 2 / self.cols
        if operand.name == "slots":
            return self.random.integers(self.slot_count, size=shape)
        if operand.name == "segments":
            return self.offsets
        if operand.name == "padding":
            return self.random.random(shape) < 0.3
        if operand.name == "biasValues":
            return np.where(
                self.random.random(shape) < 0.2, -np.inf, self.random.integers(-40, 40, shape) / 8
            )
        if operand.types is Types.indices:
            return self.random.integers(-2, self.cols + 3, shape)
        if operand.per is Per.row or "entropy" in self.function.name:
            return self.random.uniform(0.25, 4, shape)
        x = self.random.standard_normal(shape)
        return x > -0.5 if dtype == np.bool_ else np.where(x < -1, -np.inf, x) if operand.broadcasts else x

    def _add_edge_cases(self):
        """Makes some rows greedy, and some k longer than the row."""
        options = self.options
        temperature = options.get("temperature")
        is_plain = (
            "mask" not in options
            and not options.get("softcap")
            and not self.function.name.endswith("backward")
        )
        if isinstance(temperature, np.ndarray) and is_plain and self.pick([False, True]):
            temperature[self.random.random(temperature.shape) < 0.3] = 0
        if options.get("softcap") and "slots" in self.function.slots:
            # Where the tanh is flat, its rounding could reorder two logits. These logits stay well apart.
            x, most = options["logits"].astype(np.float64), min(2 * options["softcap"], 30)
            options["logits"][...] = np.where(np.isfinite(x), np.round(4 * x.clip(-most, most)) / 4, x)
        if "lengths" in options and "k" in options and self.pick([False, True]):
            options["k"] += 2


class SegmentedDraw(HostileDraw):
    """A call that can take segments. It does so after `cut`, and `bounds` then has each one's columns."""

    _NEVER = ("lengths", "starts", "payload", "offsets", "page_table", "table_rows", "causal", "schedule")

    def chance_of(self, name):
        return 0 if name in self._NEVER else 0.35

    def _draw_axes(self):
        rank = super()._draw_axes()
        self.axes = [self.first_axis]
        return rank

    def draw_k(self):
        return self.pick([1, 3, 8, 9, 30])

    def cut(self):
        """The offsets may repeat and lie beyond the axis. Unless elements are stored, they may also fall."""
        count = self.pick([1, 2, 3, 10, 60])
        offsets = np.round((self.cols + 4) * self.random.random(count + 1) ** self.pick([1, 4]) - 2)
        if self.result_per(0) is Per.element or self.happens(0.7):
            offsets.sort()
        if self.happens(0.3):
            offsets[[0, -1]] = min(offsets[0], 0), max(offsets[-1], self.cols)
        self.bounds = [
            (start, max(start, end)) for start, end in pairwise(offsets.clip(0, self.cols).astype(int))
        ]
        self.options["segments"] = self._keep("segments", offsets.astype(self.pick(TYPES[Types.indices])))
        for name in ("scale", "temperature"):
            if isinstance(self.options.get(name), np.ndarray):
                self.options[name] = np.expand_dims(self.options[name], self.first_axis)

    def with_places_along_axis(self, x):
        """Merges top-k's dims of segments and of places."""
        axis, extents = self.first_axis, x.shape
        if x.ndim == len(self.shape):
            return x
        return x.reshape(*extents[:axis], extents[axis] * extents[axis + 1], *extents[axis + 2 :])
