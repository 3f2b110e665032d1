"""Watches calls, in order to collect their Plans, or to compile or tune their kernels."""

import contextlib
import contextvars
import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from ._contexts import File, context_for, fresh_context, offline_context
from ._core import ArgumentError, BoundCall, Context, Plan, Tuning

# The calls on each GPU, by its ordinal. The key None has the calls on the CPU.
Calls = dict[int | None, list[BoundCall]]


@dataclass
class Rehearsal:
    """Collects the calls that python/invocation.cpp records. A call on real arrays also runs."""

    # Returns the Context on which a call with real arrays runs.
    context_for: Callable[[int | None], Context] = context_for
    calls: Calls = field(default_factory=dict)
    # The Function whose results the caller cannot read, if there is one. A call of it need not run.
    unread: object = None

    def note(self, gpu: int | None, call: BoundCall) -> None:
        self.calls.setdefault(gpu, []).append(call)

    def count(self) -> int:
        return sum(map(len, self.calls.values()))


@dataclass(frozen=True)
class Observer:
    rehearsal: Rehearsal | None = None
    plans: list[Plan] | None = None
    # Whether a call with `Fit.any_length` also compiles the kernels for shorter rows. A benchmark needs none.
    covers_shorter_rows: bool = True


observer: contextvars.ContextVar[Observer | None] = contextvars.ContextVar("observer", default=None)
_rehearsal_numbers = itertools.count()


@contextlib.contextmanager
def observing(seen: Observer) -> Iterator[None]:
    token = observer.set(seen)
    try:
        yield
    finally:
        observer.reset(token)


@contextlib.contextmanager
def record_plans() -> Iterator[list[Plan]]:
    """Collects the Plan of each call in the block, for its `explain()` and `source()`.

    Around a `warm_up`, it collects the Plans of the warm-up's calls. With a `target`, that needs no GPU.

    >>> with xorlane.record_plans() as plans:
    ...     total = xorlane.sum(np.float32([1, 2]))
    >>> plans[0].explain().startswith("sum over rows")
    True
    """
    outer = observer.get() or Observer()
    plans: list[Plan] = []
    try:
        with observing(Observer(outer.rehearsal, plans)):
            yield plans
    finally:
        if outer.plans is not None:
            outer.plans.extend(plans)


@contextlib.contextmanager
def _exposing_all_calls() -> Iterator[None]:
    """Keeps the frameworks from making calls where a rehearsal cannot see them."""
    with contextlib.ExitStack() as stack:
        if torch := sys.modules.get("torch"):  # A GPU's backward pass would run on another thread.
            stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        if "xorlane.jax" in sys.modules:
            from jax.experimental.xla_metadata import set_xla_metadata

            # JAX skips a function that it has traced before, unless this metadata differs.
            stack.enter_context(set_xla_metadata(xorlane_warm_up=next(_rehearsal_numbers)))
        yield


def _function_behind(call: Callable[[], object]) -> object:
    """Returns the Function if `call` is a `partial` of it, in which case nothing reads the results."""
    if type(call) is not functools.partial:
        return None
    function = getattr(call.func, "_function", None)
    return function if call.func in getattr(function, "publics", ()) else None


def rehearse(
    calls: Iterable[Callable[[], object]],
    needs_each: bool = False,
    run_on: Callable[[int | None], Context] = context_for,
) -> Calls:
    rehearsal = Rehearsal(run_on)
    with observing(Observer(rehearsal)), _exposing_all_calls():
        for place, call in enumerate(calls):
            before, rehearsal.unread = rehearsal.count(), _function_behind(call)
            call()
            rehearsal.unread = None  # A generator of calls may make some of its own.
            if needs_each and rehearsal.count() == before:
                raise ArgumentError(f"calls[{place}] called none of xorlane's functions")
    return rehearsal.calls


def _contexts_beside(target: str) -> Callable[[int | None], Context]:
    """Gives the Contexts on which real arrays run during a warm-up for another GPU.

    They are new Contexts, because the process's own may be frozen.
    """
    return functools.cache(lambda gpu: Context.host(target) if gpu is None else fresh_context(gpu))


def warm_up(
    calls: Iterable[Callable[[], object]],
    *,
    target: str | None = None,
    multiprocessors: int | None = None,
    tuning: File | None = None,
    bundle: File | None = None,
) -> None:
    """Compiles the kernels that `calls` need, on all cores, and keeps them loaded.

    A call on real arrays runs as it would anywhere else, and gives its true results. A call with a
    Placeholder launches nothing, and returns Placeholders. A call with `Schedule(fit=Fit.any_length)` covers
    all lengths and row counts up to its own.

    With a `target`, the warm-up fills the disk cache for that GPU, which this machine need not have;
    `cache_stats` does not count those compiles. `multiprocessors` and a `tuning` table describe the target
    further. With `bundle`, the kernels are also written to that file, for `load_bundle`.

    >>> xorlane.warm_up([lambda: xorlane.softmax(xorlane.Placeholder((8, 100), "f32"))])
    """
    if target is None and (multiprocessors is not None or tuning is not None):
        given = "tuning" if multiprocessors is None else "multiprocessors"
        raise ArgumentError(f"`{given}` describes a `target`, and none is given")
    # We open the target first, so that a mistake in it is found before any call has run.
    offline = None if target is None else offline_context(target, multiprocessors, tuning)
    noted = rehearse(calls, bundle is not None, context_for if target is None else _contexts_beside(target))
    if bundle is not None and not noted:
        raise ArgumentError("a bundle needs one or more calls")
    if offline is not None:
        jobs = [(offline, [call for each in noted.values() for call in each])]
    else:
        if bundle is not None:
            _on_one_device(noted, "a bundle")
        jobs = [(context_for(gpu), planned) for gpu, planned in noted.items()]
    outer = observer.get() or Observer()
    for context, planned in jobs:
        context.warm_up(planned, bundle)
        if outer.plans is not None:
            outer.plans.extend(call.plan(context) for call in planned)


def _on_one_device(rehearsal: Calls, what: str) -> tuple[int | None, list[BoundCall]]:
    if len(rehearsal) != 1:
        raise ArgumentError(f"{what} is for one device, but the calls use {len(rehearsal) or 'none'}")
    return next(iter(rehearsal.items()))


def tune(
    calls: Iterable[Callable[[], object]], table: File, *, progress: Callable[[Tuning], object] | None = None
) -> list[Tuning]:
    """Times schedules for each of `calls` on its GPU, and writes those that beat the default to the file
    `table`.

    The calls are collected as in `warm_up`, and timed on made-up data. `progress` is called for each
    candidate. `load_tuning` and XORLANE_TUNING take the file.
    """
    gpu, planned = _on_one_device(rehearse(calls, needs_each=True), "a tuning table")
    # Running a Python callback between candidates also lets Ctrl-C interrupt the tuning.
    return context_for(gpu).tune(planned, table, progress or (lambda state: None))
