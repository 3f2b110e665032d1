"""Random calls of any function, drawn from its parameters and its operation's spec."""

import math

import numpy as np
import xorlane
from backends import BF16
from support import PATTERNS
from xorlane._core import Per, Role, SpecialShape, Types
from xorlane._frameworks import framework_of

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
NEEDS_FLOATS = ("topk_logprobs", "route_experts")


class Laid:
    """An array with random strides and alignment, amid bytes that are NaN and must stay so."""

    def __init__(self, random, values, may_flip):
        is_plain = random.random() < 0.4
        order = (
            np.arange(values.ndim) if is_plain or random.random() < 0.6 else random.permutation(values.ndim)
        )
        strides, size = [0] * values.ndim, 1
        for dim in order[::-1]:
            strides[dim] = size * (1 if is_plain or random.random() < 0.85 else 2)
            size = strides[dim] * values.shape[dim] + (0 if is_plain else int(random.choice([0, 0, 1, 3, 8])))
        self._bytes = np.full((max(size, 1) + 64) * values.itemsize + 128, 0xFF, np.uint8)
        shift = 0 if is_plain else int(random.integers(16)) * values.itemsize
        start = 64 + -self._bytes.ctypes.data % 16 + shift
        steps = [stride * values.itemsize for stride in strides]
        self.array = np.ndarray(values.shape, values.dtype, self._bytes, start, steps)
        if may_flip and values.ndim and random.random() < 0.15:
            self.array = np.flip(self.array, int(random.integers(values.ndim)))
        self.array[...] = values

    def is_guarded(self):
        """Whether the guard bytes around the elements are intact. The check overwrites the elements."""
        self.array.view(f"u{self.array.itemsize}")[...] = 256**self.array.itemsize - 1
        return (self._bytes == 0xFF).all()


class Draw:
    def __init__(self, function, seed, most_elements, may_flip):
        self.random = np.random.default_rng([seed, *function.name.encode()])
        self.function = function
        self.has_steps = "draft_tokens" in function.slots
        self.has_terms = "index" in function.slots
        self.needs_finite = any(part in function.name for part in NEEDS_FINITE)
        self._may_flip = may_flip
        self.options = {}
        self.laid = {}
        self.dims = {}  # For each array, the first one's dim along which each of its own lies.
        self._draw_shape(most_elements)
        for slot in sorted(range(len(function.parameters)), key=lambda slot: slot != function.lead):
            self._draw(slot, function.parameters[slot])
        self._reconcile()

    def pick(self, choices):
        return choices[int(self.random.integers(len(choices)))]

    def lay(self, values):
        return Laid(self.random, values, self._may_flip)

    def _extent(self, most):
        """Small, near a power of two, or anything."""
        power = 2 ** int(self.random.integers(most.bit_length()))
        near = power + self.pick([-1, 0, 0, 0, 1, 8])
        return max(
            min(self.pick([1, 2, 3, near, near, near, int(self.random.integers(1, 2 * power))]), most), 1
        )

    def _draw_shape(self, most):
        rank = max(self.pick([1, 2, 2, 2, 2, 3, 3, 4]), 1 + self.has_steps + self.has_terms)
        first = rank - 1 if self.random.random() < 0.65 or self.has_steps else int(self.random.integers(rank))
        first = rank - 2 if self.has_terms else first
        self.axes = [first]
        if (
            self.function.parameters[self.function.slots["axis"]].role is Role.axes
            and self.random.random() < 0.3
        ):
            self.axes = sorted({first, *map(int, self.random.integers(rank, size=2))})
        self.shape = [1] * rank
        for dim in [first, *(int(each) for each in self.random.permutation(rank) if each != first)]:
            is_short = dim == first and self.has_terms and self.random.random() < 0.8
            self.shape[dim] = self._extent(20 if is_short else max(most // math.prod(self.shape), 1))
        if self.random.random() < 0.03 and not self.has_steps:
            self.shape[int(self.random.integers(rank))] = 0
        self.cols = math.prod(self.shape[axis] for axis in self.axes)

    def _variant(self, is_given):
        items = []
        for slot, parameter in enumerate(self.function.parameters):
            if parameter.role is Role.out:
                items += [None] * self.function.result_count
            elif parameter.role is Role.fixed:
                items.append(TEXTS.get(parameter.name, parameter.default))
            elif parameter.role in (Role.array, Role.array_or_number):
                is_number = parameter.role is Role.array_or_number and parameter.default is not None
                items.append(
                    np.dtype("f4")
                    if is_given(slot) or parameter.is_required
                    else float
                    if is_number
                    else None
                )
            elif parameter.role is Role.number:
                items.append(float)
        return self.function.variant(framework_of(np.ndarray), *items)

    def _operand(self, slot):
        """What the spec says of the array that this parameter takes."""
        return self._variant(lambda own: own == slot).inputs[slot]

    def result_per(self, place):
        """None for a result that a call lacks by default."""
        result = self._variant(lambda own: False).results[place]
        return result and result[0].per

    def _draw(self, slot, parameter):
        name, role, is_given = (
            parameter.name,
            parameter.role,
            parameter.is_required or self.random.random() < 0.35,
        )
        if role is Role.array_or_number and is_given and self.random.random() < 0.4:
            self.options[name] = self.pick(SETTINGS.get(name, [0.125, 0.7, 3]))
        elif role in (Role.array, Role.array_or_number) and is_given:
            self._draw_array(slot, name)
        elif name in NUMBERS:
            self.options[name] = self.pick(NUMBERS[name])
        elif role in (Role.axis, Role.axes):
            self.options[name] = (
                self.axes if len(self.axes) > 1 else self.axes[0] - self.pick([0, len(self.shape)])
            )
        elif role is Role.k:
            self.options[name] = min(self._extent(self.pick([32, 5000, 1 << 22])), self.cols)
        elif role is Role.schedule and is_given and len(self.axes) == 1:
            self.options[name] = xorlane.Schedule(
                fit=xorlane.Fit.exact, dependent_launch=self.pick([False, True])
            )
        elif role is Role.fixed and name in TEXTS:
            self.options[name] = TEXTS[name]
        elif role is Role.fixed and parameter.kind is bool and is_given:
            self.options[name] = not parameter.default
        elif role is Role.fixed and isinstance(parameter.kind, tuple):
            self.options[name] = self.pick(parameter.kind)

    def _draw_array(self, slot, name):
        operand, rank = self._operand(slot), len(self.shape)
        if operand.special is SpecialShape.table:
            table = self.random.integers(-1, 999, (3, self._extent(self.cols + 1)))
            self.laid[name] = self.lay(table.astype(self.pick(TYPES[operand.types])))
            self.options[name] = self.laid[name].array
            return
        is_by_row = operand.per is Per.row
        types = FLOATS if is_by_row and operand.types is Types.any else TYPES[operand.types]
        types = [np.int32] if operand.special is SpecialShape.bitmask else types
        is_lead = slot == self.function.lead
        dtype = self.pick(FLOATS if is_lead and self.function.name in NEEDS_FLOATS else types)
        own_rank = {
            Per.column: rank - 1 if self.has_terms else len(self.axes),
            Per.place: rank - self.pick([0, 1]) if operand.per is Per.place else 0,
        }
        dims = self.dims[name] = operand.lead_dims(own_rank.get(operand.per, -1), rank, self.axes)
        extents = list(self.shape)
        if operand.special is SpecialShape.bitmask:
            extents[self.axes[0]] = -(-self.cols // 32)
        if operand.per is Per.place:
            extents[self.axes[0]] = self.pick([1, 2, 5, 40])
        if operand.lacks_last_step:
            extents[-2] -= 1
        broadcasts = (is_by_row or operand.broadcasts) and not operand.lacks_last_step
        shape = [1 if broadcasts and self.random.random() < 0.25 else extents[dim] for dim in dims]
        if name == "counts":
            shape[self.axes[0]] = self.cols
        if name in SETTINGS:
            values = self.random.choice(SETTINGS[name], shape)
        else:
            values = self._lead_values(dtype) if is_lead else self._other_values(operand, shape, dtype)
        self.laid[name] = self.lay(np.asarray(values).astype(dtype))
        self.options[name] = self.laid[name].array

    def _lead_values(self, dtype):
        name, x = self.function.name, self.random.standard_normal(self.shape)
        if dtype in INTEGERS:
            return self.random.integers(*self.pick([(0, 2), (-5, 6), (-(2**63), 2**63)]), self.shape)
        if name.endswith("softmax_backward"):
            return -abs(x) if name.startswith("log") else np.exp(-abs(x))
        if name == "prod":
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
        if operand.types is Types.indices:
            return self.random.integers(-2, self.cols + 3, shape)
        if operand.per is Per.row or "entropy" in self.function.name:
            return self.random.uniform(0.25, 4, shape)
        x = self.random.standard_normal(shape)
        return x > -0.5 if dtype == np.bool_ else np.where(x < -1, -np.inf, x) if operand.broadcasts else x

    def _reconcile(self):
        """Changes the drawn arguments where the documented limits rule them out."""
        options, name = self.options, self.function.name
        if "scale" in options:
            options.pop("temperature", None)
        if self.axes == [0]:
            options.pop("causal", None)
        temperature = options.get("temperature")
        is_plain = (
            "temperature" in options
            and "mask" not in options
            and not options.get("softcap")
            and not name.endswith("backward")
        )
        if isinstance(temperature, np.ndarray) and is_plain and self.pick([False, True]):
            temperature[self.random.random(temperature.shape) < 0.3] = 0
        if "lengths" in options and "k" in options and self.pick([False, True]):
            options["k"] += 2
        if "counts" not in options:
            for penalty in ("frequency", "presence", *(() if "seen" in options else ("repetition",))):
                options.pop(f"{penalty}_penalty", None)
        if name == "rms_norm_fp8" and "scale" in options:
            options.update(group=0, power_of_two=False)
        if name == "route_experts":
            self._draw_groups()
        if "payload" in options:
            options.pop("offsets", None)
            options.pop("page_table", None)
        if "page_table" not in options:
            options.pop("page_size", None)
            options.pop("table_rows", None)
        elif "table_rows" not in options:
            options["page_table"] = options["page_table"][0]
        if "index" in options:
            self._draw_entries()
        self.lead = options[self.function.parameters[self.function.lead].name]
        has_no_extreme = self.cols == 0 and (
            name.startswith("arg") or name.endswith("sample") or self.lead.dtype in INTEGERS
        )
        self.is_refused = has_no_extreme or (name == "topk_logprobs" and options["k"] == 0)

    def _draw_groups(self):
        self.options["scale"] = self.pick([1, 2.5])
        groups = self.pick([count for count in range(1, 200) if self.cols % count == 0])
        size, kept = self.cols // groups, int(self.random.integers(groups)) + 1
        if size > 0:
            self.options.update(
                groups=groups, top_groups=kept, group_score_of=min(self.pick([1, 2, 2, 7]), size)
            )
            self.options["k"] = min(self.options["k"], kept * size)

    def _draw_entries(self):
        """In place of the first array. Indices were drawn to lie on both sides of their number."""
        entries = self.random.standard_normal((self.cols + 1, self.shape[-1]))
        self.laid["x"] = self.lay(entries.astype(self.options["x"].dtype))
        self.options["x"] = self.laid["x"].array
