"""The Schedule, and the text form in which it passes through a PyTorch op."""

import dataclasses
import enum
import functools
import numbers
import operator
from typing import Any

from ._core import Fit, LinearLayout, Strategy, parse_layout

_FIELDS: dict[str, tuple[Any, str]] = {
    "strategy": ((Strategy, int), "a xorlane.Strategy"),
    "layout": ((LinearLayout, type(None)), "a LinearLayout or None"),
    **dict.fromkeys(("repeats", "slices", "chunk", "registers"), (numbers.Integral, "an integer")),
    "fit": ((Fit, int), "a xorlane.Fit"),
    "dependent_launch": (bool, "True or False"),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Schedule:
    """Says how a problem is mapped onto the GPU. xorlane chooses every field that you leave out.

    `strategy` selects top-k's algorithm. `layout` describes one tile, as a map from "register", "lane",
    "warp" and "block" (of a cluster) onto "row" and "col". A thread loads `repeats` tiles at once. A row is
    cut into up to `slices` parts, including the folds that `explain()` shows. `chunk` is the number of
    elements that top-k's threshold and network summarise by their maximum; top-k of products samples one
    key in `chunk`. `registers` limits a thread's registers. `fit` says which row lengths a kernel is made
    for. `dependent_launch` lets a kernel start while the one before it ends.
    """

    strategy: Strategy = Strategy.automatic
    layout: LinearLayout | None = None
    repeats: int = 0
    slices: int = 0
    chunk: int = 0
    registers: int = 0
    fit: Fit = Fit.adaptive
    dependent_launch: bool = False
    _text: str = dataclasses.field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        for name, (types, wanted) in _FIELDS.items():
            if not isinstance(getattr(self, name), types):
                raise TypeError(f"Schedule: `{name}` must be {wanted}, not {getattr(self, name)!r}")
        # We make the text now, because torch.compile can read a string from a Schedule but not a layout.
        choices = [each.value if isinstance(each, enum.Enum) else each for each in (self.strategy, self.fit)]
        counts = [self.repeats, self.slices, self.chunk, self.registers, int(self.dependent_launch)]
        fields = [str(operator.index(n)) for n in choices + counts]
        object.__setattr__(
            self, "_text", ";".join([*fields, "" if self.layout is None else self.layout.to_text()])
        )


@functools.lru_cache(maxsize=256)
def schedule_of(text: str) -> Schedule:
    *fields, layout = text.split(";", 7)
    strategy, fit, repeats, slices, chunk, registers, dependent_launch = map(int, fields)
    return Schedule(
        strategy=Strategy(strategy),
        layout=parse_layout(layout) if layout else None,
        repeats=repeats,
        slices=slices,
        chunk=chunk,
        registers=registers,
        fit=Fit(fit),
        dependent_launch=bool(dependent_launch),
    )
