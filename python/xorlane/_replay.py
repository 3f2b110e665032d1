"""A shortcut for a call on a PyTorch tensor that is like an earlier one: allocate the results, and launch.

Reading the arguments and planning again would take longer than PyTorch's whole call.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from . import _contexts
from ._core import Replay
from ._frameworks import Array
from ._launch import Observer, observer, observing

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

_MOST_SHORTCUTS = 256  # For each function. Each keeps its kernel loaded.


def _allocator(x: Array, like: Array) -> Callable[[Array], Array]:
    torch = sys.modules["torch"]
    shape, strides, dtype = like.shape, like.stride(), like.dtype
    if (shape, strides, dtype) == (x.shape, x.stride(), x.dtype):
        return torch.empty_like  # type: ignore[no-any-return]
    return lambda x: x.new_empty_strided(shape, strides, dtype=dtype)


def _shortcut(x: Array, result: Any, seen: Observer) -> Callable[[Array, int], Any]:
    """`result` is made of all the launch's tensors but `x`, in the order in which Replay takes them."""
    several = isinstance(result, tuple)
    first, *others = (_allocator(x, tensor) for tensor in (result if several else (result,)))
    (plan,) = seen.plans
    replay, scratch_bytes = Replay(plan, **seen.views), plan._scratch_bytes(seen.views["input"])
    gpu, byte = x.get_device(), sys.modules["torch"].uint8
    stream_of = sys.modules["torch"]._C._cuda_getCurrentRawStream if x.is_cuda else lambda _: 0

    def run(x: Array, address: int) -> Any:
        output = first(x)
        if not (several or scratch_bytes):
            replay(stream_of(gpu), 0, address, output.data_ptr())
            return output
        results = (output, *[allocate(x) for allocate in others])
        scratch = x.new_empty(scratch_bytes, dtype=byte) if scratch_bytes else x
        replay(stream_of(gpu), scratch.data_ptr(), address, *[tensor.data_ptr() for tensor in results])
        return results if several else output

    return run


def replayable(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """For a function of one array, which launches once and returns what that wrote."""
    shortcuts: dict[object, Callable[[Array, int], Any]] = {}

    def learn(key: tuple[Any, ...], x: Array, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        plain = (int, bool, float, str, type(x.dtype))
        if not (x.numel() and all(type(value) in plain for value in (*arguments[1:], *options.values()))):
            return function(*arguments, **options)
        with observing() as seen:
            result = function(*arguments, **options)
        if len(shortcuts) >= _MOST_SHORTCUTS:
            shortcuts.clear()
        shortcuts[key] = _shortcut(x, result, seen)
        return result

    @functools.wraps(function, updated=())
    def call(*arguments: Any, **options: Any) -> Any:
        torch = sys.modules.get("torch")
        is_tensor = torch and arguments and type(x := arguments[0]) is torch.Tensor
        if not (torch and is_tensor) or x.requires_grad or x.is_neg() or observer.get():
            return function(*arguments, **options)
        if torch.autograd.forward_ad._current_level >= 0:  # Only the long way looks for a tangent.
            return function(*arguments, **options)
        rest = (*arguments[1:], *options.values(), *options) if options else arguments[1:]
        address = x.data_ptr()
        place = x.get_device() if x.is_cuda else (x.device, _contexts.host_target())
        key = (rest, x.shape, x.stride(), x.dtype, place, address % 16, *map(type, rest))
        try:
            shortcut = shortcuts[key]
        except (KeyError, TypeError):  # The second for an argument that has no hash.
            pass
        else:
            _contexts.replays[0] += 1
            return shortcut(x, address)
        return learn(key, x, arguments, options)

    return call
