"""The commands about this machine."""

import contextlib
import re
import textwrap
from collections.abc import Callable
from datetime import datetime
from functools import partial

from .. import _core
from .._contexts import context_for, fresh_context, offline_context
from .._core import ArgumentError
from .common import Commands, Options, add_command


def cache(options: Options) -> None:
    """List the cached kernels, or remove them. XORLANE_CACHE_DIR names the folder."""
    folder = _core.default_cache_dir()
    if folder is None:
        raise ArgumentError("there is no cache folder; set XORLANE_CACHE_DIR or HOME")
    sizes = []
    for path in sorted(folder.glob("[0-9a-f]" * 32 + ".kernel")):
        with contextlib.suppress(FileNotFoundError):  # Another process may evict it.
            entry, used = path.read_bytes(), datetime.fromtimestamp(path.stat().st_mtime)
            sizes.append(len(entry))
            if options.action == "list":
                name = re.search(rb"\0xorlane_([A-Za-z]+)", entry)
                what = name[1].decode() if name else "your own"
                print(f"{path.stem}  {used:%Y-%m-%d %H:%M}  {len(entry) >> 10:5} KiB  {what}")
        if options.action == "clear":
            path.unlink(missing_ok=True)
    done = "Removed " if options.action == "clear" else ""
    print(f"{done}{len(sizes)} kernels, {sum(sizes) / 2**20:.1f} MiB, in {folder}")


def _gpus(vendor: str) -> list[str]:
    found: list[str] = []
    with contextlib.suppress(ArgumentError):
        while True:
            found.append(f"GPU {len(found)}: {_core.describe_gpu(vendor, len(found))}")
    return found


def _describe_gpus(vendor: str) -> str:
    return "\n".join(_gpus(vendor)) or "a driver, but no GPU"


def _compiler_for(target: str) -> str:
    return offline_context(target).compiler()


def _report(name: str, check: Callable[[], str], good: str = "found", bad: str = "MISSING") -> bool:
    try:
        text, works = check(), True
    except _core.Error as error:
        text, works = str(error), False
    print(f"{name:14} {good if works else bad:8}{textwrap.indent(text, ' ' * 23).lstrip()}")
    return works


def _run_a_kernel(open_context: Callable[[], _core.Context]) -> str:
    _core.run_a_kernel(context := open_context())
    return context.compiler()


def doctor(options: Options) -> int:
    """Say which drivers, compilers and GPUs are here, and what to install. Runs a kernel on each.

    Exits with 1 if nothing can run.
    """
    on_gpu = False
    for vendor, driver, compiler, target in (
        ("nvidia", "NVIDIA driver", "NVRTC", "sm_80"),
        ("amd", "AMD runtime", "HIPRTC", "gfx90a"),
    ):
        has_driver = _report(driver, partial(_describe_gpus, vendor))
        _report(compiler, partial(_compiler_for, target))
        for ordinal in range(len(_gpus(vendor)) if has_driver else 0):
            opened = partial(fresh_context, ordinal, vendor == "amd")
            on_gpu |= _report(f"GPU {ordinal}", partial(_run_a_kernel, opened), "works", "FAILS")
    on_host = _report("Host back end", partial(_run_a_kernel, partial(context_for, None)))
    print(f"{'Cache':14} {_core.default_cache_dir() or 'none; set XORLANE_CACHE_DIR or HOME'}")
    if objection := _core.cache_objection():
        print(f"{'':14} WARNING {objection}")
    print(f"Kernels can run {'on a GPU' if on_gpu else 'on the CPU only' if on_host else 'nowhere'}.")
    return 0 if on_gpu or on_host else 1


def add_commands(commands: Commands) -> None:
    add_command(commands, cache).add_argument("action", choices=("list", "clear"))
    add_command(commands, doctor)
