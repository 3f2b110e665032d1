"""Draws a random call of any of xorlane's functions, from its parameters and its operation's spec.

`Draw` knows which calls are valid: the arrays that a function takes, their shapes and types, and the options
that go together. A subclass says what to draw within those limits. The differential test wants small calls
with hostile values (tests/python/differential/draws.py), and the survey wants large and usual ones
(survey/calls.py).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
import xorlane
from xorlane._arguments import Parameter
from xorlane._core import Operand, Per, Role, SpecialShape, Types
from xorlane._frameworks import framework_of
from xorlane._function import Function
from xorlane._types import DType
from xorlane._variants import Variant

T = TypeVar("T")

FUNCTIONS = {name: each for name in xorlane.__all__ if hasattr(each := getattr(xorlane, name), "_function")}
del FUNCTIONS["nearest"]  # Its first array is not its rows, so case_draws.py draws its calls.
# These functions take only floats. They share top-k's spec, which takes any type.
_NEEDS_FLOATS = ("topk_logprobs", "route_experts")
# With `slots`, these arrays have a row for each slot.
_PENALTIES = tuple(f"{kind}_penalty" for kind in ("repetition", "frequency", "presence"))
BY_SLOT = ("seed", "position", "temperature", "top_k", "top_p", "min_p", *_PENALTIES)
BY_SLOT += ("counts", "seen", "bias_tokens", "bias_values")
# With `segments`, these have a row for each step that exists.
RAGGED = ("logits", "allowed")


class Draw(ABC):
    """`options` has the call's arguments by name. `shape` and `axes` are those of its first array."""

    # The choices for each kind of operand's type, for numbers, for settings that may be a number or an array,
    # and for the texts of a custom reduction.
    types: ClassVar[Mapping[Types, Sequence[DType]]]
    numbers: ClassVar[Mapping[str, Sequence[float]]]
    settings: ClassVar[Mapping[str, Sequence[float]]]
    texts: ClassVar[Mapping[str, str]]
    packed_chance: ClassVar[float]  # Of an array that is packed and aligned.

    def __init__(self, function: Function, random: np.random.Generator) -> None:
        self.function = function
        self.random = random
        self.has_steps = "draft_tokens" in function.slots
        self.has_terms = "index" in function.slots
        self.options: dict[str, Any] = {}
        # For each array, the first one's dim along which each of its own lies.
        self.dims: dict[str, list[int]] = {}
        rank = self._draw_axes()
        self.shape = self.draw_shape(rank)
        self.cols = math.prod(self.shape[axis] for axis in self.axes)
        self._chosen = self._draw_serving()
        for slot in sorted(range(len(function.parameters)), key=lambda slot: slot != function.lead):
            self.draw_argument(slot, function.parameters[slot])
        self._reconcile()
        self.lead = self.options[function.parameters[function.lead].name]

    @abstractmethod
    def chance_of(self, name: str) -> float:
        """The chance that the call has this optional argument."""

    @abstractmethod
    def last_axis_chance(self) -> float: ...

    @abstractmethod
    def draw_shape(self, rank: int) -> list[int]: ...

    @abstractmethod
    def draw_k(self) -> int: ...

    @abstractmethod
    def draw_places(self) -> int:
        """The number of tokens that each row looks up."""

    @abstractmethod
    def draw_schedule(self) -> xorlane.Schedule: ...

    @abstractmethod
    def make_array(self, name: str, operand: Operand, shape: list[int], dtype: DType) -> Any: ...

    @abstractmethod
    def make_table(self, name: str, operand: Operand) -> Any:
        """A page table of two dims, which `[0]` turns into its first row."""

    @abstractmethod
    def make_entries(self) -> Any:
        """The matrix whose rows an `index` gathers. It replaces the first array."""

    @abstractmethod
    def make_ragged(self, name: str) -> Any:
        """The rows of the array `name` for which `is_step` holds. They replace that array."""

    def pick(self, choices: Sequence[T]) -> T:
        return choices[int(self.random.integers(len(choices)))]

    def happens(self, chance: float) -> bool:
        return bool(self.random.random() < chance)

    def draw_strides(self, shape: Sequence[int]) -> tuple[list[int], int, int]:
        """Returns an array's strides, its offset from an aligned address, and the elements that it spans."""
        is_packed = self.happens(self.packed_chance)
        rank = len(shape)
        order = np.arange(rank) if is_packed or self.happens(0.6) else self.random.permutation(rank)
        strides, span = [0] * rank, 1
        for dim in order[::-1]:
            strides[dim] = span * (1 if is_packed or self.happens(0.85) else 2)
            span = strides[dim] * shape[dim] + (0 if is_packed else int(self.random.choice([0, 0, 1, 3, 8])))
        return strides, 0 if is_packed else int(self.random.integers(16)), span

    def draw_type(self, operand: Operand, choices: Sequence[DType]) -> DType:
        return self.pick(choices)

    def result_operand(self, place: int) -> Operand | None:
        """None for a result that a call lacks by default."""
        result = self._variant(lambda slot: False).results[place]
        return result[0] if result else None

    def _draw_axes(self) -> int:
        """Returns the rank. `first_axis` is the axis that was drawn first, and is usually the only one."""
        rank = max(self.pick([1, 2, 2, 2, 2, 3, 3, 4]), 1 + self.has_steps + self.has_terms)
        is_last = self.happens(self.last_axis_chance()) or self.has_steps
        if "axis" not in self.function.slots:  # Such a function takes a matrix.
            self.first_axis, self.axes = 1, [1]
            return 2
        first = rank - 1 if is_last else int(self.random.integers(rank))
        self.first_axis = rank - 2 if self.has_terms else first
        self.axes = [self.first_axis]
        if self.function.parameters[self.function.slots["axis"]].role is Role.axes and self.happens(0.3):
            self.axes = sorted({first, *map(int, self.random.integers(rank, size=2))})
        return rank

    def _draw_serving(self) -> dict[str, bool]:
        """Decides whether the call has the sampler's arrays that others depend on, or that exclude others.

        With slots, the tables have `slot_count` rows. With segments, `is_step` says which steps exist.
        """
        if "slots" not in self.function.slots:
            return {"segments": False}  # Rows that are segments have draws of their own.
        rank = len(self.shape)
        has_requests = rank == 2 + self.has_steps and self.axes == [rank - 1]
        names = ("slots", "segments", "bias_tokens", "draft_logits")
        chosen = {name: name in self.function.slots and self.happens(self.chance_of(name)) for name in names}
        chosen |= {name: False for name in ("slots", "segments") if not has_requests}
        chosen |= {"bias_values": chosen["bias_tokens"]} | (
            {"draft_probs": False} if chosen["draft_logits"] else {}
        )
        self.slot_count = self.shape[0] + self.pick([2, 9])
        self._biased = self.pick([1, 5, 100])
        if chosen["segments"]:
            steps = self.random.integers(1, self.shape[1] + 1, (self.shape[0], 1))
            self.is_step = np.arange(self.shape[1]) < steps
            self.offsets = np.concatenate([[0], steps.cumsum()])
        return chosen

    def _variant(self, is_given: Callable[[int], bool]) -> Variant:
        items: list[Any] = []
        for slot, parameter in enumerate(self.function.parameters):
            if parameter.role is Role.out:
                items += [None] * self.function.result_count
            elif parameter.role is Role.fixed:
                default = 1 if parameter.is_required else parameter.default
                items.append(self.texts.get(parameter.name, default))
            elif parameter.role is Role.number:
                items.append(float)
            elif parameter.role in (Role.array, Role.array_or_number):
                is_number = parameter.role is Role.array_or_number and parameter.default is not None
                absent = float if is_number else None
                items.append("float32" if is_given(slot) or parameter.is_required else absent)
        return self.function.variant(framework_of(xorlane.Placeholder), *items)

    def draw_argument(self, slot: int, parameter: Parameter) -> None:
        name, role = parameter.name, parameter.role
        is_given = parameter.is_required or self.happens(self.chance_of(name))
        is_given = self._chosen.get(name, is_given)
        if role is Role.array_or_number and is_given and self.happens(0.4):
            self.options[name] = self.pick(self.settings.get(name, [0.125, 0.7, 3]))
        elif role in (Role.array, Role.array_or_number) and is_given:
            self.options[name] = self._draw_array(slot, name)
        elif name in self.numbers:
            self.options[name] = self.pick(self.numbers[name])
        elif role in (Role.axis, Role.axes):
            has_several = len(self.axes) > 1
            self.options[name] = self.axes if has_several else self.axes[0] - self.pick([0, len(self.shape)])
        elif role is Role.k:
            self.options[name] = self.draw_k() if name == "k" else self.pick([0, 1, 5, 20])
        elif role is Role.schedule and is_given and len(self.axes) == 1:
            self.options[name] = self.draw_schedule()
        elif role is Role.fixed and name in self.texts:
            self.options[name] = self.texts[name]
        elif role is Role.fixed and parameter.kind is bool and is_given:
            self.options[name] = not parameter.default
        elif role is Role.fixed and isinstance(parameter.kind, tuple):
            self.options[name] = self.pick(parameter.kind)

    def _draw_array(self, slot: int, name: str) -> Any:
        operand, rank = self._variant(lambda own: own == slot).inputs[slot], len(self.shape)
        if operand.special is SpecialShape.table:
            return self.make_table(name, operand)
        is_by_row, is_bitmask = operand.per is Per.row, operand.special is SpecialShape.bitmask
        is_list = operand.special is SpecialShape.list
        is_float = is_by_row and operand.types is Types.any
        is_float |= slot == self.function.lead and self.function.name in _NEEDS_FLOATS
        types = ["int32"] if is_bitmask else self.types[Types.floats if is_float else operand.types]
        dtype = self.draw_type(operand, ["bool"] if name == "padding" else types)

        own_rank, extents = -1, list(self.shape)
        if is_bitmask:
            extents[self.axes[0]] = -(-self.cols // 32)
        if is_list:
            extents[self.axes[0]] = self._biased
        if name in BY_SLOT and self._chosen.get("slots"):
            extents[0] = self.slot_count
        if (
            name in ("counts", "seen")
            and self.has_steps
            and (self._chosen["slots"] or self._chosen["segments"])
        ):
            extents[1] = 1
        if operand.per is Per.column:
            own_rank = rank - 1 if self.has_terms else len(self.axes)
        if operand.per is Per.place:
            own_rank = rank - self.pick([0, 1])
            extents[self.axes[0]] = self.draw_places()
        if operand.lacks_last_step:
            extents[-2] -= 1
        dims = self.dims[name] = operand.lead_dims(own_rank, rank, self.axes)
        broadcasts = (is_by_row or operand.broadcasts) and not operand.lacks_last_step
        shape = [1 if broadcasts and self.happens(0.25) else extents[dim] for dim in dims]
        if name == "counts":
            shape[self.axes[0]] = self.cols
        if name == "segments":
            shape = [len(self.offsets)]
        return self.make_array(name, operand, shape, dtype)

    def _reconcile(self) -> None:
        """Changes the drawn arguments where the documented limits rule them out."""
        options, name = self.options, self.function.name
        if "scale" in options:
            options.pop("temperature", None)
        if self.axes == [0]:
            options.pop("causal", None)
        if "counts" not in options:
            for penalty in ("frequency", "presence", *(() if "seen" in options else ("repetition",))):
                options.pop(f"{penalty}_penalty", None)
        if name == "rms_norm_fp8" and "scale" in options:
            options.update(group=0, power_of_two=False)
        if "segments" in options:
            options |= {"axis": -1} | {each: self.make_ragged(each) for each in RAGGED if each in options}
        if name == "route_experts":
            self.draw_groups()
        if "payload" in options:
            options.pop("offsets", None)
            options.pop("page_table", None)
        if "page_table" not in options:
            options.pop("page_size", None)
            options.pop("table_rows", None)
        elif "table_rows" not in options:
            options["page_table"] = options["page_table"][0]
        if "index" in options:
            options["x"] = self.make_entries()

    def draw_groups(self) -> None:
        self.options["scale"] = self.pick([1, 2.5])
        groups = self.pick([count for count in range(1, 200) if self.cols % count == 0])
        size, kept = self.cols // groups, int(self.random.integers(groups)) + 1
        if size > 0:
            score_of = min(self.pick([1, 2, 2, 7]), size)
            self.options.update(groups=groups, top_groups=kept, group_score_of=score_of)
            self.options["k"] = min(self.options["k"], kept * size)
