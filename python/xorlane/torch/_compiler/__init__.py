"""The back end of `torch.compile(model, backend="xorlane")`. docs/torch-compile.md is the manual.

It is Inductor with one more pass, which runs on the forward and on the backward graph. By then autograd,
autocast, checkpoints and DTensor have all become plain ATen operators. For each reduction:

 1. pieces.py grows it into a Piece, over nodes that fit its Frame (frame.py) and have a formula (table.py).
 2. results.py chooses what the kernel stores, and where it runs.
 3. translate.py and terms.py write it as a row operation.
 4. traffic.py compares its bytes with Inductor's.
 5. fusing.py and editing.py replace its nodes by one call of the op in program.py.

buffers.py chooses the memory of the results. selection.py takes top-k and sorts, and products.py the matrix
products that feed them or a Piece. scans.py and segments.py take what their names say. concatenations.py,
optional_gradients.py and recomputing.py prepare the graph before it is split in two.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial
from typing import Any

from torch._inductor import config, list_mode_options
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch.fx import Graph, GraphModule

from ..._core import ArgumentError
from .._digest import _hash_of_package
from .buffers import donated_inputs, mark_donated
from .concatenations import take_concatenations_apart
from .fusing import fuse
from .optional_gradients import compile_with_ticket
from .recomputing import recompute_capped_logits
from .report import Report
from .settings import Settings

try:
    from torch._inductor.custom_graph_pass import CustomGraphPass
except ImportError:  # Before PyTorch 2.6, a cache's key has the pickled pass, or the cache is not used.
    CustomGraphPass = object

_PREFIX = "xorlane."


class _Pass(CustomGraphPass):
    """One of the back end's passes, after the user's own for the same hook."""

    def __init__(self, run: Callable[[Graph], object], settings: Settings, users_passes: Any) -> None:
        self._run, self._settings, self._digest = run, settings, _hash_of_package()
        self._users_passes = users_passes if isinstance(users_passes, (list, tuple)) else [users_passes]

    def __call__(self, graph: Graph) -> None:
        for each in (*self._users_passes, self._run):
            each(graph)

    def __deepcopy__(self, _: object) -> "_Pass":
        return self  # Inductor copies its settings, and a copy would report to a copy of the user's list.

    def uuid(self) -> str | None:
        """The pass's part of a cache's key. None turns the cache off."""
        others = [each.uuid() if hasattr(each, "uuid") else None for each in self._users_passes]
        return None if None in others else repr((self._digest, self._settings, donated_inputs(), others))


def _prepare(joint: Graph, settings: Settings) -> None:
    take_concatenations_apart(joint, settings)
    recompute_capped_logits(joint)


def _fuse(graph: Graph, settings: Settings, report: Callable[[Report], object] | bool) -> None:
    done = fuse(graph, settings)
    if callable(report):
        report(done)
    elif report:
        print(done, file=sys.stderr)


def _compile_part(graph: GraphModule, *arguments: Any, **options: Any) -> Any:
    """Compiles a forward or a backward graph."""
    if options.get("is_backward"):
        mark_donated(graph.graph)
    return compile_fx_inner(graph, *arguments, **options)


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
        listed = ", ".join(_PREFIX + each for each in known)
        raise ArgumentError(f"there is no option {_PREFIX}{name}; there are {listed}")
    if report := own.pop("report", False):
        patches |= {"fx_graph_cache": False, "fx_graph_remote_cache": False}  # A cached graph meets no pass.
    settings = Settings(**own)
    passes = {
        "joint_custom_pre_pass": partial(_prepare, settings=settings),
        "post_grad_custom_pre_pass": partial(_fuse, settings=settings, report=report),
    }
    compile_module = partial(
        compile_fx, graph, example_inputs, inner_compile=_compile_part, config_patches=patches
    )
    if patches.get("cpp_wrapper", config.cpp_wrapper):  # A wrapper in C++ cannot hold the op's text.
        return compile_module()
    for hook, run in passes.items():
        patches[hook] = _Pass(run, settings, patches.get(hook, getattr(config, hook)) or [])
    if patches.get("triton.cudagraphs", config.triton.cudagraphs):  # A replay cannot look at a ticket.
        return compile_module()
    return compile_with_ticket(graph, settings, compile_module)


def _reset() -> None:
    """`torch.compiler.reset` calls this, to free the memory of CUDA graphs as it does for Inductor."""
    if trees := sys.modules.get("torch._inductor.cudagraph_trees"):
        trees.reset_cudagraph_trees()


vars(compile_graph)["reset"] = _reset
