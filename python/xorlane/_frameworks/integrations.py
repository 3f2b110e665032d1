"""The registry through which the core hands a call to PyTorch or JAX.

`xorlane.torch` and `xorlane.jax` import the core, and the core never imports them: each registers its own
dispatcher here. A user need not import either package, so the registry also holds the name of the module that
registers each dispatcher, like an entry point, and loads that module on first use.
"""

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

# Takes a Function and a value for each of its parameters, and returns the call's results.
Dispatcher = Callable[[Any, list[Any]], Any]

_MODULES = {"torch": "xorlane.torch._dispatch", "jax": "xorlane.jax._dispatch"}
# The keys never change, because torch.compile would compile a graph again if they did.
_dispatchers: dict[str, Any] = dict.fromkeys(_MODULES)


def register_dispatcher(framework: str, dispatcher: Dispatcher) -> None:
    _dispatchers[framework] = dispatcher


def _load(framework: str) -> bool:
    if _dispatchers[framework] is None:
        importlib.import_module(_MODULES[framework])
    return True


# torch.compile cannot trace importlib, so it must run `_load` instead. This is the mark that
# torch.compiler.assume_constant_result sets, which we cannot call without importing PyTorch.
vars(_load)["_dynamo_marked_constant"] = True


def dispatch_to(framework: str, function: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """Makes a call of a Function through a PyTorch op or an XLA custom call."""
    _load(framework)
    return _dispatchers[framework](function, function.bind(arguments, options))
