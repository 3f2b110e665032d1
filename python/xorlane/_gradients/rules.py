"""The registry of gradient rules, and the helpers that the rules share.

A rule is a vector-Jacobian product. It takes a Library, `xp`, and then the gradient of each result. An unused
result's gradient is zeros. By keyword, the rule names what it needs from the forward call, and only that is
saved. It may name any parameter, `result` or a field of the results, the lead's `shape` and `lead_dtype`, the
reduced `axes`, `wanted` (the names of the inputs that need gradients), and `used` (a flag for each result).
Every array has the lead's rank. What a rule returns is summed to its input's shape.

A rule may call a backward kernel only if `xp.uses_kernels`. Otherwise the framework is going to differentiate
the rule for the next order, or to transpose it for forward mode. The rule must then be made of differentiable
functions, and be linear in the gradients but for `xp.cleared`.
"""

import abc
import functools
import inspect
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

from .._call import Call
from .._function import Function, function_of

F = TypeVar("F", bound=Callable[..., Any])
Array: TypeAlias = Any  # A tensor of PyTorch, or an array of JAX.


class Library(abc.ABC):
    """A framework's array functions. Those that `torch` and `jax.numpy` spell alike, such as `where`, come
    straight from that module.
    """

    def __init__(self, module: ModuleType, axes: Sequence[int], uses_kernels: bool) -> None:
        self._module, self._axes, self.uses_kernels = module, axes, uses_kernels

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)

    @abc.abstractmethod
    def astype(self, x: Array, dtype: Any) -> Array: ...

    @abc.abstractmethod
    def aligned(self, x: Array, dims: Sequence[int], rank: int) -> Array:
        """Returns `x` with `rank` dims, of which its own lie at `dims`."""

    @abc.abstractmethod
    def constant(self, x: Array) -> Array:
        """Returns `x` with a derivative of 0."""

    @abc.abstractmethod
    def sigmoid(self, x: Array) -> Array: ...

    @abc.abstractmethod
    def full(self, like: Array, shape: Sequence[int], value: int, dtype: Any = None) -> Array:
        """A new array on the device of `like`, and by default of its type."""

    @abc.abstractmethod
    def take(self, x: Array, indices: Array, axis: int) -> Array: ...

    @abc.abstractmethod
    def add_at(self, x: Array, indices: Array, terms: Array, axis: int, repeats: bool) -> Array:
        """The transpose of `take`: returns `x` with each term added at its index along the axis.

        `repeats` says that several terms may have one index, so that the order of their additions matters.
        """

    @abc.abstractmethod
    def summed_to(self, x: Array, shape: Sequence[int]) -> Array: ...

    def unwritten(self, like: Array, shape: Sequence[int], dtype: Any) -> Array:
        """Like `full`, for an array whose elements will not be read."""
        return self.full(like, shape, 0, dtype)

    def wide(self, x: Array) -> Array:
        return self.astype(x, self.promote_types(x.dtype, self.float32))

    def columns(self, like: Array, axis: int) -> Array:
        """Each element's index along the axis, in an array that broadcasts to `like`."""
        # Unlike arange, this works for a DTensor.
        counted = self.full(like, [like.shape[axis]], 1, self.int32).cumsum(0)
        return self.aligned(counted - 1, [axis % like.ndim], like.ndim)

    def scattered(
        self, grad: Array, indices: Array, shape: Sequence[int], axis: int, *, repeats: bool = False
    ) -> Array:
        """Adds the gradients of selected elements to zeros of `shape`. Padding, whose index is -1, is
        skipped.
        """
        whole = self.full(grad, shape, 0)
        if 0 in shape:
            return whole
        if not shape:
            return grad
        return self.add_at(whole, self.clip(indices, min=0), self.where(indices >= 0, grad, 0), axis, repeats)

    def cleared(self, gradient: Array, *grads: Array | None) -> Array:
        """Gives zeros for each row all of whose `grads` are 0, where 0 times its NaN or infinity would be
        NaN.
        """

        def by_row(x: Array) -> Array:
            for axis in self._axes:
                x = x if x.shape[axis] == 1 else x.any(axis, keepdims=True)
            return x

        is_used = functools.reduce(operator.or_, [by_row(grad != 0) for grad in grads if grad is not None])
        if not self.uses_kernels:  # A finite 0 keeps its derivative with respect to `grads`.
            is_used = is_used | self.isfinite(gradient)
        return self.where(is_used, gradient, 0)


@dataclass(frozen=True)
class Rule:
    inputs: Sequence[str]
    gradients: Callable[..., Any]
    needs: Sequence[str]
    applies: Callable[[Call], bool] = lambda call: True
    has_kernel: bool = False
    # Added to PyTorch's error when a tensor that the rule needs has been changed in place.
    advice: str = ""


RULES: dict[Function, list[Rule]] = defaultdict(list)
SEGMENT_RULES: dict[Function, list[Rule]] = defaultdict(list)  # For the calls that have `segments`.


def rule(
    names: str, *functions: Any, also: Sequence[str] = (), of_segments: bool = False, **options: Any
) -> Callable[[F], F]:
    """Registers a rule for the inputs in `names`, separated by spaces. `also` lists what it takes as
    `**options`.
    """

    def register(gradient: F) -> F:
        own = inspect.signature(gradient).parameters.values()
        needs = [each.name for each in own if each.kind is each.KEYWORD_ONLY and each.default is each.empty]
        for function in functions:
            (SEGMENT_RULES if of_segments else RULES)[function_of(function)].append(
                Rule(names.split(), gradient, [*needs, *also], **options)
            )
        return gradient

    return register


def times_factor(x: Array, scale: Array | float | None, temperature: Array | float | None) -> Array:
    return x * scale if scale is not None else x / temperature if temperature is not None else x


def by_factor(xp: Library, of_logits: Array, x: Array, temperature: Array | None) -> Array:
    """Returns the gradient of a scale or a temperature from that of the scaled logits. A logit of -inf adds
    nothing.
    """
    of_scale = xp.wide(of_logits) * xp.where(xp.isfinite(x), x, 0)
    return of_scale if temperature is None else -of_scale / xp.wide(temperature) ** 2
