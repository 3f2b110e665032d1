"""The process's Contexts: one for each GPU, and one for each target that the host back end emulates."""

import ctypes
import functools
import os
import sys
from pathlib import Path

from ._arguments import flag
from ._core import Context, forget_contexts, is_host_bundle

File = str | os.PathLike[str]

_contexts: dict[int | str, Context] = {}
# Contexts that have been replaced. We keep them, because calls in progress may still use them.
_replaced: list[Context] = []
_frozen = False


@functools.cache
def _load_nvrtc_from_wheel() -> None:
    """Loads NVRTC from NVIDIA's wheels, which install it where the dynamic loader does not look.

    Once the library is loaded, the native code finds it by its name.
    """
    for name in () if os.environ.get("XORLANE_NVRTC") else ("libnvrtc.so.13", "libnvrtc.so.12"):
        if library := next((path for at in sys.path for path in Path(at).glob(f"nvidia/*/lib/{name}")), None):
            ctypes.CDLL(str(library))


def _is_framework_for_amd() -> bool | None:
    """Whether the imported framework is built for AMD, or None if no framework says.

    A machine may have both vendors' drivers, and then the framework decides which GPU an ordinal means.
    """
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
    """Makes calls on `gpu` run the kernels that `warm_up` wrote to the bundle `file`, and never compile.

    No compiler is needed. A bundle that was made for the host back end serves the CPU instead.
    `freeze(False)` lets calls compile the kernels that the bundle lacks. The bundle replaces an earlier
    bundle or tuning table.
    """
    place = None if is_host_bundle(file) else gpu
    _replace(place, fresh_context(place, bundle=file))


def load_tuning(file: File, *, gpu: int | None = 0) -> None:
    """Makes calls on `gpu`, or on the CPU for None, take their schedules from a table that `tune` wrote.

    This unloads the device's kernels, so call it before a warm-up.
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
        # A Context with a bundle opens its compiler when it is unfrozen.
        if isinstance(key, int) and not _frozen:
            _load_nvrtc_from_wheel()
        context.freeze(_frozen)


def is_frozen() -> bool:
    """Whether any device refuses to compile, as it does after `freeze` or `load_bundle`."""
    return _frozen or any(context.is_frozen for context in list(_contexts.values()))


def cache_stats() -> dict[str, int]:
    """Counts the kernels that this process compiled, found on disk and found in memory.

    >>> list(xorlane.cache_stats())
    ['compiles', 'disk_hits', 'memory_hits']
    """
    counts = [context.cache_stats() for context in [*_contexts.values(), *_replaced]]
    return {
        name: sum(count[i] for count in counts)
        for i, name in enumerate(("compiles", "disk_hits", "memory_hits"))
    }
