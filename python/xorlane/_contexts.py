"""This process's Contexts, one for each place where arrays live."""

import ctypes
import functools
import os
import sys
from pathlib import Path

from ._arguments import flag
from ._core import Context

_contexts: dict[int | str, Context] = {}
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


def context_for(gpu: int | None, is_amd: bool | None = None) -> Context:
    key = host_target() if gpu is None else gpu
    if key not in _contexts:
        if isinstance(key, int):
            made = fresh_context(key, _is_framework_for_amd() if is_amd is None else is_amd)
        else:
            made = Context.host(key)
        _contexts.setdefault(key, made).freeze(_frozen)
    return _contexts[key]


def fresh_context(ordinal: int, is_amd: bool | None) -> Context:
    _load_nvrtc_from_wheel()
    return Context.gpu(ordinal, is_amd)


def offline_context(target: str, multiprocessors: int | None = None) -> Context:
    _load_nvrtc_from_wheel()
    return Context.offline(target, multiprocessors)


def freeze(frozen: bool = True) -> None:
    """While frozen, a call that would compile raises FrozenError.

    >>> xorlane.freeze()  # After the warm-up.
    >>> xorlane.freeze(False)
    """
    global _frozen
    _frozen = flag("frozen", frozen)
    for context in list(_contexts.values()):
        context.freeze(_frozen)


def cache_stats() -> dict[str, int]:
    """Where this process's kernels came from.

    >>> list(xorlane.cache_stats())
    ['compiles', 'disk_hits', 'memory_hits']
    """
    counts = [context.cache_stats() for context in list(_contexts.values())]
    return {
        name: sum(count[i] for count in counts)
        for i, name in enumerate(("compiles", "disk_hits", "memory_hits"))
    }
