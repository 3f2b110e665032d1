"""Watches calls: to keep their Plans, or to compile for them in place of running them."""

import contextlib
import contextvars
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from ._contexts import context_for, offline_context
from ._core import ArgumentError, BoundCall, Plan

# The calls for each GPU, or under None for the host.
Rehearsal = dict[int | None, list[BoundCall]]


@dataclass
class Observer:
    """With a rehearsal, calls are only noted there, and do not run."""

    rehearsal: Rehearsal | None = None
    plans: list[Plan] = field(default_factory=list)


observer: contextvars.ContextVar[Observer | None] = contextvars.ContextVar("observer", default=None)


@contextlib.contextmanager
def _observing(rehearsal: Rehearsal | None = None) -> Iterator[Observer]:
    outer = observer.get() or Observer()
    token = observer.set(seen := Observer(outer.rehearsal if rehearsal is None else rehearsal))
    try:
        yield seen
    finally:
        observer.reset(token)
        outer.plans += seen.plans


@contextlib.contextmanager
def record_plans() -> Iterator[list[Plan]]:
    """Collects the Plan of each call in the block, for its `explain()` and `source()`.

    >>> with xorlane.record_plans() as plans:
    ...     total = xorlane.sum(np.float32([1, 2]))
    >>> plans[0].explain().startswith("sum over rows")
    True
    """
    with _observing() as seen:
        yield seen.plans


def rehearse(calls: Iterable[Callable[[], object]]) -> Rehearsal:
    rehearsal: Rehearsal = {}
    with _observing(rehearsal):
        for call in calls:
            call()
    return rehearsal


def warm_up(
    calls: Iterable[Callable[[], object]], *, target: str | None = None, multiprocessors: int | None = None
) -> None:
    """Compiles on all cores what `calls` need.

    They launch nothing, so their arrays may be Placeholders, and their results hold no values. A call with
    `Schedule(fit=Fit.any_length)` stands for all lengths and row counts up to its own. With a `target`, fills
    the disk cache for that GPU, which need not be here; `cache_stats` does not count those compiles.

    >>> xorlane.warm_up([lambda: xorlane.softmax(xorlane.Placeholder((8, 100), "f32"))])
    """
    if multiprocessors is not None and target is None:
        raise ArgumentError("`multiprocessors` describes a `target`, and none is given")
    for gpu, planned in rehearse(calls).items():
        context = context_for(gpu) if target is None else offline_context(target, multiprocessors)
        context.warm_up(planned)
