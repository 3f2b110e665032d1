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
    """NVIDIA's wheels put it where the loader does not look. Once it is loaded, its name finds it."""
    found = (path for folder in sys.path for path in Path(folder).glob("nvidia/*/lib/libnvrtc.so.1[23]"))
    if not os.environ.get("XORLANE_NVRTC") and (library := next(found, None)):
        ctypes.CDLL(str(library))


def host_target() -> str:
    return os.environ.get("XORLANE_HOST_TARGET", "")


def context_for(gpu: int | None) -> Context:
    key = host_target() if gpu is None else gpu
    if key not in _contexts:
        if gpu is not None:
            _load_nvrtc_from_wheel()
        made = Context.gpu(key) if isinstance(key, int) else Context.host(key)
        _contexts.setdefault(key, made).freeze(_frozen)
    return _contexts[key]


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
