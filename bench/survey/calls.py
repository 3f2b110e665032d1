"""Draws large calls such as users make. Each process draws a call again from its seed and its index."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xorlane
from xorlane._arguments import Parameter
from xorlane._core import BoundCall, Operand, Per, Types
from xorlane._function import function_of
from xorlane._observing import rehearse
from xorlane._types import SHORT_TYPE_NAMES, is_float, size_of

from ..draws import FUNCTIONS, Draw

_FLOATS = ["float32"] * 7 + ["bfloat16"] * 8 + ["float16"] * 4 + ["float64"]
_TYPES = {
    Types.floats: _FLOATS,
    Types.any: [*_FLOATS * 2, "int8", "uint8", "int16", "int32", "int32", "int64", "int64", "bool"],
    Types.masks: ["bool", "float32"],
    Types.indices: ["int32", "int64"],
    Types.integers: ["int16", "int32", "int32", "int64"],
}
_OTHER_RESULT_TYPES = {Types.floats: "float32", Types.same_kind: "float32", Types.floats8: "float8_e5m2"}
_NUMBERS: dict[str, Sequence[float]] = {
    "correction": [0, 1],
    "weight_offset": [0, 0, 0, 1],
    "softcap": [0, 0, 0, 0, 30],
    "label_smoothing": [0, 0, 0, 0.1],
    "z_loss": [0, 0, 0, 1e-4],
    "group": [0, 0, 32, 128],
    "page_size": [1, 16, 64],
    "count": [8, 64, 128, 256, 384],
    "block": [16, 64, 128],
}
_TEXTS = {"map": "x < 0 ? -x : x", "combine": "max(a, b)", "identity": "0"}
SETTINGS: dict[str, Sequence[float]] = {
    "temperature": [0.6, 0.7, 1.2],
    "scale": [0.125, 0.5],
    "top_k": [20, 50, 64, 2000],
    "top_p": [0.8, 0.9, 0.95],
    "min_p": [0.02, 0.1],
    "repetition_penalty": [1.05, 1.2],
    "frequency_penalty": [0.1, 0.5],
    "presence_penalty": [0.1, 0.5],
    "seed": [1, 2, 3],
    "position": [0, 999],
}
# The chance of an optional argument, where it is not 0.15. Without a seed, a call would also run a kernel of
# PyTorch's, which draws one.
_CHANCES = {"seed": 1, "grad_logprobs": 0.9, "weight": 0.7, "top_p": 0.6, "batch_invariant": 0.05}
_CHANCES |= dict.fromkeys(("bias", "draft_probs", "index", "renormalize", "descending", "entropy"), 0.5)
_CHANCES |= dict.fromkeys(("temperature", "top_k", "sorted", "index_dtype"), 0.3)
# The least and the greatest row length that models use, for a function or else for its family. Four in five
# of such a function's calls have these lengths, and lie along the last axis.
_MODEL_LENGTHS = {
    "sampling": (32_000, 262_144),
    "losses": (1000, 262_144),
    "topk_logprobs": (32_000, 262_144),
    "norms": (64, 32_768),
    "route_experts": (8, 512),
    "group_by_expert": (2, 8),
    "combining": (256, 16_384),
}
_REQUESTS = 4  # The rows of a page table.
_SHORT_NAMES = {long: short for short, long in SHORT_TYPE_NAMES.items()}


@dataclass(frozen=True)
class Array:
    """Describes an array. Its memory has `span` elements after the first `offset`."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    span: int

    def __getitem__(self, index: int) -> "Array":
        offset = self.offset + index * self.strides[0]
        return Array(self.dtype, self.shape[1:], self.strides[1:], offset, self.span)

    def __repr__(self) -> str:
        """For example, `f32[8,999]` is packed, and `f32[8,999:1000,1]+1` is `x[:, 1:]` of an 8x1000 array."""
        packed = tuple(math.prod(self.shape[dim + 1 :]) for dim in range(len(self.shape)))
        lists = [self.shape] if self.strides == packed else [self.shape, self.strides]
        dims = ":".join(",".join(map(str, each)) for each in lists)
        return f"{_SHORT_NAMES.get(self.dtype, self.dtype)}[{dims}]{f'+{self.offset}' if self.offset else ''}"

    @property
    def bytes(self) -> int:
        """A GPU reads sectors of 32 bytes. So gaps of under 32 bytes count, and no run counts less."""
        size = size_of(self.dtype)
        run, runs = size, 1
        for stride, extent in sorted(zip(self.strides, self.shape, strict=True)):
            if runs == 1 and stride * size - run < 32:
                run += stride * size * (extent - 1)
            else:
                runs *= extent
        return run if runs == 1 else max(run, 32) * runs


class Call(Draw):
    """A call whose arrays are `Array`s. Its first array has about `elements` elements."""

    types, numbers, settings, texts = _TYPES, _NUMBERS, SETTINGS, _TEXTS
    packed_chance = 0.8

    def __init__(self, name: str, random: np.random.Generator, elements: int) -> None:
        self.name, self.public = name, FUNCTIONS[name]
        self.family = self.public.__module__.removeprefix("xorlane._")
        self._elements = elements
        lengths = _MODEL_LENGTHS.get(name, _MODEL_LENGTHS.get(self.family))
        self._model_lengths = lengths if random.random() < 0.8 else None
        self._lead_type = ""
        super().__init__(function_of(self.public), random)
        if self.options.get("causal") and self.shape[self.axes[0] - 1] > self.cols:
            del self.options["causal"]  # The first queries would see no key.
        if "payload" in self.options:
            self.options.pop("index_dtype", None)
        if "index" in self.options:
            self.options.pop("schedule", None)  # A gather has no kernel for any length.
        # An adaptive call's kernel would depend on the calls before it.
        self.options.setdefault("schedule", xorlane.Schedule(fit=xorlane.Fit.exact))

    def __str__(self) -> str:
        texts = []
        for parameter in self.function.parameters:
            value = self.options.get(parameter.name, parameter.default)
            if isinstance(value, xorlane.Schedule):
                texts += ["fit=any_length"] * (value.fit is xorlane.Fit.any_length)
            elif value != parameter.default:
                texts.append(f"{parameter.name}={value!r}")
        return f"{self.name}({', '.join(texts)})"

    @property
    def arrays(self) -> dict[str, Array]:
        return {name: each for name, each in self.options.items() if isinstance(each, Array)}

    def argument(self, name: str) -> Any:
        """The argument or its default, or None if the function has no such parameter."""
        slot = self.function.slots.get(name)
        return None if slot is None else self.options.get(name, self.function.parameters[slot].default)

    def rehearse(self, **changes: Any) -> tuple[BoundCall, list[xorlane.Placeholder]]:
        """Makes the call on Placeholders, and returns it with its results."""
        options = self.options | changes
        for name, x in self.arrays.items():
            options[name] = xorlane.Placeholder(x.shape, x.dtype, None, x.strides, x.offset)
        results: list[Any] = []
        ((bound,),) = rehearse([lambda: results.append(self.public(**options))]).values()
        return bound, [x for x in as_tuple(results[0]) if x is not None]

    def written_bytes(self) -> int:
        return sum(math.prod(x.shape) * size_of(x.dtype) for x in self.rehearse()[1])

    def _size(self, least: float, most: float) -> int:
        """Each order of magnitude is equally likely. Half have 3 significant bits, like a model's sizes."""
        least = min(least, most)
        size = max(round(least * (most / least) ** self.random.random()), 1)
        dropped = max(size.bit_length() - 3, 0) if self.happens(0.5) else 0
        return int(size >> dropped << dropped)

    def chance_of(self, name: str) -> float:
        return _CHANCES.get(name, 0.15)

    def last_axis_chance(self) -> float:
        return 1 if self._model_lengths else 0.6

    def draw_shape(self, rank: int) -> list[int]:
        least, most = self._model_lengths or (2, 2e7 if self.happens(0.3) else 3e5)
        extents = (
            {rank - 2: self._size(2, 16 if self.has_terms else 8)} if self.has_terms or self.has_steps else {}
        )
        long = rank - 1 if self.has_terms else self.first_axis
        extents[long] = self._size(least, max(min(most, self._elements / math.prod(extents.values())), 2))
        others = [int(dim) for dim in self.random.permutation(rank) if dim not in extents]
        for dim in others:
            left = max(self._elements // math.prod(extents.values()), 1)
            extents[dim] = left if dim == others[-1] else self._size(2, left)
        return [extents[dim] for dim in range(rank)]

    def draw_k(self) -> int:
        most = 20 if self._model_lengths else self.cols if self.happens(0.15) else self.cols // 4
        return self._size(1, max(min(most, self.cols), 1))

    def draw_places(self) -> int:
        return min(self.pick([1, 1, 1, 2, 5]), self.cols)

    def draw_schedule(self) -> xorlane.Schedule:
        return xorlane.Schedule(fit=xorlane.Fit.any_length)

    def draw_groups(self) -> None:
        if self.happens(0.4):
            super().draw_groups()

    def draw_type(self, operand: Operand, choices: Sequence[str]) -> str:
        """Other floats have the first array's type, as a model's do, or else f32."""
        dtype = self.pick(choices)
        if not self._lead_type:
            self._lead_type = dtype
        elif is_float(dtype):
            is_alike = operand.per is not Per.row and is_float(self._lead_type) and self.happens(0.75)
            return self._lead_type if is_alike else "float32"
        return "int32" if dtype == "int16" and operand.per is Per.row else dtype

    def draw_argument(self, slot: int, parameter: Parameter) -> None:
        if parameter.name == "index_dtype" and self.happens(self.chance_of("index_dtype")):
            self.options["index_dtype"] = "int32"
        elif parameter.name == "dtype" and self._lead_type in ("bfloat16", "float16") and self.happens(0.1):
            result = self.result_operand(0)
            self.options["dtype"] = result and _OTHER_RESULT_TYPES.get(result.types)
        else:
            super().draw_argument(slot, parameter)

    def _array(self, shape: Sequence[int], dtype: str) -> Array:
        strides, offset, span = self.draw_strides(shape)
        return Array(dtype, tuple(shape), tuple(strides), offset, span)

    def make_array(self, name: str, operand: Operand, shape: list[int], dtype: str) -> Array:
        return self._array(shape, dtype)

    def make_table(self, name: str, operand: Operand) -> Array:
        return self._array([_REQUESTS, -(-self.cols // self.options["page_size"])], "int32")

    def make_ragged(self, name: str) -> Array:
        dense = self.options[name]
        return self._array([int(self.is_step.sum()), dense.shape[-1]], dense.dtype)

    def make_entries(self) -> Array:
        return self._array([math.prod(self.shape[:-1]), self.shape[-1]], self._lead_type)


def as_tuple(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, tuple) else (results,)


@dataclass(frozen=True)
class Population:
    """The calls of one seed. A call's arrays and results together have `least_bytes` to `most_bytes`."""

    seed: int
    least_bytes: float = 100e3
    most_bytes: float = 500e6

    def __post_init__(self) -> None:
        if not 1000 <= 2 * self.least_bytes <= self.most_bytes:
            raise ValueError(
                "the least size must be at least 500 bytes, and the greatest at least twice that"
            )

    def call(self, index: int) -> Call:
        """Every function is equally likely, and so is every order of magnitude of the size."""
        random = np.random.default_rng([self.seed, index])
        name = list(FUNCTIONS)[int(random.integers(len(FUNCTIONS)))]
        # A call moves from 1 to about 32 bytes for each element of its first array.
        least, most = self.least_bytes / 32, self.most_bytes
        while True:
            call = Call(name, random, round(least * (most / least) ** random.random()))
            size = sum(x.bytes for x in call.arrays.values()) + call.written_bytes()
            if self.least_bytes <= size <= self.most_bytes:
                return call
