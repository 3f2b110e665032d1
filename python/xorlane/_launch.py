"""Plans and launches an operation where its input lives."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from . import _core
from ._arguments import flag
from ._contexts import context_for, offline_context
from ._core import ArgumentError, Context, Plan, Schedule, View
from ._frameworks import Array, Placeholder, framework_of

Planner = Callable[..., Plan]
# For each GPU, or None for the host: functions of a Context and some tensors, and those tensors.
Rehearsal = dict[int | None, list[tuple[Callable[..., Plan], dict[str, View]]]]

_AUTOMATIC = Schedule()
_OUTPUTS = ("output", "indices", "logSumExp")


@dataclass
class Observer:
    """Watches the calls in a block. With a rehearsal, they are only noted there, and do not run."""

    plans: list[Plan] = field(default_factory=list)
    views: dict[str, View] = field(default_factory=dict)  # Of the last call.
    rehearsal: Rehearsal | None = None


observer: contextvars.ContextVar[Observer | None] = contextvars.ContextVar("observer", default=None)


@contextlib.contextmanager
def observing(rehearsal: Rehearsal | None = None) -> Iterator[Observer]:
    outer = observer.get() or Observer()
    token = observer.set(seen := Observer(rehearsal=outer.rehearsal if rehearsal is None else rehearsal))
    try:
        yield seen
    finally:
        observer.reset(token)
        outer.plans += seen.plans


@functools.cache
def planner_of(built_in: str) -> Planner:
    return _core.built_in(built_in).plan


def launch(
    planner: Planner,
    schedule: Schedule | None,
    batch_invariant: bool,
    axes: list[int] | None,
    numbers: Mapping[str, float],
    **tensors: Array | None,
) -> None:
    """`numbers` and `tensors` go by the names in the operation's spec. The first tensor is the lead."""
    batch_invariant = flag("batch_invariant", batch_invariant)
    lead, x = next(iter(tensors.items()))
    framework = framework_of(x)
    gpu = framework.gpu_of(x)
    views = {}
    for name, tensor in tensors.items():
        if tensor is None:
            continue
        own = framework if type(tensor) is type(x) else framework_of(tensor)
        if tensor is not x and (place := own.gpu_of(tensor)) != gpu:
            here, there = ("the CPU" if at is None else f"GPU {at}" for at in (place, gpu))
            raise ArgumentError(f"`{name}` is on {here}, but the input is on {there}")
        if own.can_be_read_only and name in _OUTPUTS and not tensor.flags.writeable:
            raise ArgumentError(f"`{name}` is read-only")
        views[name] = own.view(tensor)

    def plan_on(context: Context, **given: View) -> Plan:
        return planner(context, schedule or _AUTOMATIC, batch_invariant, axes, **given, **numbers)

    if (seen := observer.get()) and seen.rehearsal is not None:
        seen.rehearsal.setdefault(gpu, []).append((plan_on, views))
        return
    if type(x) is Placeholder:
        raise ArgumentError("a Placeholder has no elements, so only the calls of a warm_up take one")
    plan = plan_on(context_for(gpu), **views)
    if seen:
        seen.plans.append(plan)
        seen.views = views
    # The framework's allocator is quicker than the driver's, and knows about graph capture.
    size = plan._scratch_bytes(views[lead])
    scratch = framework.empty(x, (size,), "uint8") if size else None
    stream = 0 if gpu is None else framework.stream(gpu)
    plan._launch(stream, None if scratch is None else framework.view(scratch), **views)


@contextlib.contextmanager
def record_plans() -> Iterator[list[Plan]]:
    """Collects the Plan of each call in the block, for its `explain()` and `source()`."""
    with observing() as seen:
        yield seen.plans


def rehearse(calls: Iterable[Callable[[], object]]) -> Rehearsal:
    rehearsal: Rehearsal = {}
    with observing(rehearsal):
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
    """
    if multiprocessors is not None and target is None:
        raise ArgumentError("`multiprocessors` describes a `target`, and none is given")
    for gpu, planned in rehearse(calls).items():
        context = context_for(gpu) if target is None else offline_context(target, multiprocessors)
        context.warm_up(planned)
