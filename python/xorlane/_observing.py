"""Watches calls: to keep their Plans, or to compile or tune for them in place of running them."""

import contextlib
import contextvars
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from ._contexts import File, context_for, offline_context
from ._core import ArgumentError, BoundCall, Plan, Tuning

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


def rehearse(calls: Iterable[Callable[[], object]], needs_each: bool = False) -> Rehearsal:
    rehearsal: Rehearsal = {}
    with _observing(rehearsal):
        for place, call in enumerate(calls):
            before = sum(map(len, rehearsal.values()))
            call()
            if needs_each and sum(map(len, rehearsal.values())) == before:
                raise ArgumentError(
                    f"calls[{place}] called none of xorlane's functions; if JAX has traced it before, "
                    "call jax.clear_caches() first"
                )
    return rehearsal


def warm_up(
    calls: Iterable[Callable[[], object]],
    *,
    target: str | None = None,
    multiprocessors: int | None = None,
    tuning: File | None = None,
    bundle: File | None = None,
) -> None:
    """Compiles on all cores what `calls` need.

    They launch nothing, so their arrays may be Placeholders, and their results hold no values. A call with
    `Schedule(fit=Fit.any_length)` stands for all lengths and row counts up to its own. With a `target`, fills
    the disk cache for that GPU, which need not be here; `cache_stats` does not count those compiles. Its
    schedules may come from a `tuning` table. The kernels also go to `bundle`, a file for `load_bundle`.

    >>> xorlane.warm_up([lambda: xorlane.softmax(xorlane.Placeholder((8, 100), "f32"))])
    """
    if target is None and (multiprocessors is not None or tuning is not None):
        given = "tuning" if multiprocessors is None else "multiprocessors"
        raise ArgumentError(f"`{given}` describes a `target`, and none is given")
    rehearsal = rehearse(calls, needs_each=bundle is not None)
    if bundle is not None and not rehearsal:
        raise ArgumentError("a bundle needs one or more calls")
    if target is not None:
        planned = [call for each in rehearsal.values() for call in each]
        if planned:
            offline_context(target, multiprocessors, tuning).warm_up(planned, bundle)
    elif bundle is not None:
        gpu, planned = _on_one_device(rehearsal, "a bundle")
        context_for(gpu).warm_up(planned, bundle)
    else:
        for gpu, planned in rehearsal.items():
            context_for(gpu).warm_up(planned)


def _on_one_device(rehearsal: Rehearsal, what: str) -> tuple[int | None, list[BoundCall]]:
    if len(rehearsal) != 1:
        raise ArgumentError(f"{what} is for one device, but the calls use {len(rehearsal) or 'none'}")
    return next(iter(rehearsal.items()))


def tune(
    calls: Iterable[Callable[[], object]], table: File, *, progress: Callable[[Tuning], object] | None = None
) -> list[Tuning]:
    """Times schedules for each of `calls` on its GPU, and keeps those that are faster in the file `table`.

    The calls are rehearsed as in `warm_up`, and timed on made-up data. `progress` is told of each candidate.
    `load_tuning` and XORLANE_TUNING take the file.
    """
    gpu, planned = _on_one_device(rehearse(calls, needs_each=True), "a tuning table")
    # Python code between candidates also lets Ctrl-C through.
    return context_for(gpu).tune(planned, table, progress or (lambda state: None))
