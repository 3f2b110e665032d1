"""This process's Contexts, one for each place where arrays live."""

import ctypes
import functools
import os
import sys
from pathlib import Path

from ._arguments import flag
from ._core import Context, forget_contexts, is_host_bundle

File = str | os.PathLike[str]

_contexts: dict[int | str, Context] = {}
# Calls that are under way may still use these.
_replaced: list[Context] = []
_frozen = False


@functools.cache
def _load_nvrtc_from_wheel() -> None:
    """NVIDIA's wheels put it where the loader does not look. Once a release is loaded, its name finds it."""
    for name in () if os.environ.get("XORLANE_NVRTC") else ("libnvrtc.so.13", "libnvrtc.so.12"):
        if library := next((path for at in sys.path for path in Path(at).glob(f"nvidia/*/lib/{name}")), None):
            ctypes.CDLL(str(library))


def _is_framework_for_amd() -> bool | None:
    """A machine may have both vendors' drivers, and then the framework says whose its ordinals are."""
    if (torch := sys.modules.get("torch")) and (torch.version.hip or torch.version.cuda):
        return bool(torch.version.hip)
    return bool(cupy.cuda.runtime.is_hip) if (cupy := sys.modules.get("cupy")) else None


def host_target() -> str:
    return os.environ.get("XORLANE_HOST_TARGET", "")


def _key_of(gpu: int | None) -> int | str:
    return host_target() if gpu is None else gpu


def context_for(gpu: int | None, is_amd: bool | None = None) -> Context:
    if (key := _key_of(gpu)) not in _contexts:
        _contexts.setdefault(key, fresh_context(gpu, is_amd)).freeze(_frozen)
    return _contexts[key]


def fresh_context(gpu: int | None, is_amd: bool | None = None, **files: File) -> Context:
    if gpu is None:
        return Context.host(host_target(), **files)
    if "bundle" not in files:
        _load_nvrtc_from_wheel()
    return Context.gpu(gpu, _is_framework_for_amd() if is_amd is None else is_amd, **files)


def offline_context(target: str, multiprocessors: int | None = None, tuning: File | None = None) -> Context:
    _load_nvrtc_from_wheel()
    return Context.offline(target, multiprocessors, tuning)


def _replace(gpu: int | None, context: Context) -> None:
    if (key := _key_of(gpu)) in _contexts:
        _replaced.append(_contexts[key])
    _contexts[key] = context
    forget_contexts()


def load_bundle(file: File, *, gpu: int = 0) -> None:
    """From now on, calls on that `gpu` run the kernels that `warm_up` wrote to the file, and never compile.

    No compiler is needed. A bundle of the host back end's serves the CPU instead. `freeze(False)` lets calls
    compile what it lacks. It takes the place of an earlier bundle or tuning table.
    """
    place = None if is_host_bundle(file) else gpu
    _replace(place, fresh_context(place, bundle=file))


def load_tuning(file: File, *, gpu: int | None = 0) -> None:
    """From now on, calls on that `gpu`, or on the CPU for None, take schedules from a table of `tune`'s.

    It drops the kernels that are loaded there, so it goes before a warm-up.
    """
    context = fresh_context(gpu, tuning=file)
    context.freeze(_frozen)
    _replace(gpu, context)


def freeze(frozen: bool = True) -> None:
    """While frozen, a call that would compile raises FrozenError.

    >>> xorlane.freeze()  # After the warm-up.
    >>> xorlane.freeze(False)
    """
    global _frozen
    _frozen = flag("frozen", frozen)
    for key, context in list(_contexts.items()):
        if isinstance(key, int) and not _frozen:  # One that has a bundle then opens its compiler.
            _load_nvrtc_from_wheel()
        context.freeze(_frozen)


def cache_stats() -> dict[str, int]:
    """Where this process's kernels came from.

    >>> list(xorlane.cache_stats())
    ['compiles', 'disk_hits', 'memory_hits']
    """
    counts = [context.cache_stats() for context in [*_contexts.values(), *_replaced]]
    return {
        name: sum(count[i] for count in counts)
        for i, name in enumerate(("compiles", "disk_hits", "memory_hits"))
    }
