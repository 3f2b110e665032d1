"""The back end of `torch.compile(model, backend="xorlane")`. docs/torch-compile.md is the manual.

It is Inductor with one more pass, which runs on the forward and on the backward graph. By then autograd,
autocast, checkpoints and DTensor have all become plain ATen operators. For each reduction:

 1. pieces.py grows it into a Piece, over nodes that fit its Frame (frame.py) and have a formula (table.py).
 2. results.py chooses what the kernel stores, and where it runs.
 3. translate.py and terms.py write it as a row operation.
 4. traffic.py compares its bytes with Inductor's.
 5. fusing.py and editing.py replace its nodes by one call of the op in program.py.

selection.py takes top-k and sorts, and products.py the matrix products that feed them or a Piece.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

from torch._inductor import config, list_mode_options
from torch._inductor.compile_fx import compile_fx
from torch.fx import Graph, GraphModule

from ..._core import ArgumentError
from .._digest import _hash_of_package
from .fusing import fuse
from .report import Report
from .settings import Settings

try:
    from torch._inductor.custom_graph_pass import CustomGraphPass
except ImportError:  # Before PyTorch 2.6, a cache's key has the pickled pass, or the cache is not used.
    CustomGraphPass = object

_HOOK = "post_grad_custom_pre_pass"
_PREFIX = "xorlane."


class _Pass(CustomGraphPass):
    def __init__(
        self, settings: Settings, users_passes: Sequence[Any], on_report: Callable[[Report], Any] | None
    ) -> None:
        self._settings, self._users_passes, self._on_report = settings, users_passes, on_report
        self._digest = _hash_of_package()

    def __call__(self, graph: Graph) -> None:
        for each in self._users_passes:
            each(graph)
        report = fuse(graph, self._settings)
        if self._on_report:
            self._on_report(report)

    def __deepcopy__(self, _: object) -> "_Pass":
        return self  # Inductor copies its settings, and a copy would report to a copy of the user's list.

    def uuid(self) -> str | None:
        """The pass's part of a cache's key. None turns the cache off."""
        others = [each.uuid() if hasattr(each, "uuid") else None for each in self._users_passes]
        return None if None in others else repr((self._digest, self._settings, others))


def _print(report: Report) -> None:
    print(report, file=sys.stderr)


def compile_graph(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    """The entry point. `mode`, and the options that do not start with "xorlane.", are Inductor's."""
    patches = dict(list_mode_options(mode)) if mode else {}
    own: dict[str, Any] = {}
    for name, value in (options or {}).items():
        if name.startswith(_PREFIX):
            own[name.removeprefix(_PREFIX)] = value
        else:
            patches[name.replace("-", "_")] = value
    known = ["report", *(each.name for each in fields(Settings))]
    for name in own.keys() - known:
        raise ArgumentError(
            f"there is no option {_PREFIX}{name}; there are {', '.join(_PREFIX + x for x in known)}"
        )
    if report := own.pop("report", None):
        patches |= {"fx_graph_cache": False, "fx_graph_remote_cache": False}  # A cached graph meets no pass.
    # A wrapper in C++ cannot hold the op's text.
    if not patches.get("cpp_wrapper", config.cpp_wrapper):
        users = patches.get(_HOOK, getattr(config, _HOOK)) or []
        on_report = report if callable(report) else _print if report else None
        patches[_HOOK] = _Pass(
            Settings(**own), users if isinstance(users, (list, tuple)) else [users], on_report
        )
    return compile_fx(graph, example_inputs, config_patches=patches)
