"""The two sources of an operation's gradients: differentiation, and a function that the user wrote.

Both give each element's share of a gradient. For y = x * w, where all rows use the same w, the share of w is
g * x, and the gradient of w is the sum of those shares down each column.
"""

import contextlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ..._arguments import Parameter
from ..._core import ArgumentError, Per, Role
from ..._function import Function
from ..._variants import ARRAY_ROLES
from .._graph import Extent, Kind, Node, Only, in_order
from .._opcodes.steps import BIT_AND, EQUAL
from .._opcodes.verbs import COL, COLS, for_each_element
from .._results import Given, Traced
from .._signature import Input, call_by_name, trial_arguments
from .._values import Value, real
from .._verbs import Stored
from .differentiate import gradients_of


class Shares(Protocol):
    grads: Sequence[Parameter]  # A parameter for each result's gradient.
    takes_results: bool
    takes_zeros: bool  # Whether an unused result's gradient must be zeros, and not None.

    def __call__(
        self,
        forward: Traced,
        given: Given,
        grads: Sequence[Any],
        results: Sequence[Any],
        wanted: Sequence[Input],
    ) -> dict[Input, Node]:
        """Returns the shares of those `wanted` inputs that have any. `grads` and `results` are Values."""

    def check(self, of: Input, share: Node, forward: Traced, is_along_row: bool) -> None:
        """Refuses a value that could be either a share or the sum of a row's shares."""


class Differentiated:
    takes_results = takes_zeros = False

    def __init__(self, count: int, suffix: str) -> None:
        # An unused result's gradient is None, which leaves its terms out of the kernel.
        self.grads: Sequence[Parameter] = [
            Parameter(f"_grad_{i}{suffix}", Role.array, None, is_keyword=False) for i in range(count)
        ]

    def __call__(
        self,
        forward: Traced,
        given: Given,
        grads: Sequence[Any],
        results: Sequence[Any],
        wanted: Sequence[Input],
    ) -> dict[Input, Node]:
        seeds: list[tuple[Node, Node | Only]] = []
        for output, grad in zip(forward.outputs, grads, strict=True):
            if output is None or grad is None or output.value.node.kind is not Kind.real:
                continue
            node, per = output.value.node, output.value.per
            is_first = EQUAL(BIT_AND(COL, max(forward.group_size - 1, 0)), 0)
            seed = Only(is_first, grad.node) if per is Per.group else grad.node
            seeds.append((node if per is Per.row else for_each_element(node), seed))
        nodes = {each.traced(given[each.parameter.name]).node: each for each in wanted}
        return {nodes[node]: share for node, share in gradients_of(seeds, nodes).items()}

    def check(self, of: Input, share: Node, forward: Traced, is_along_row: bool) -> None:
        """Differentiation knows which of the two it gives."""


class Written:
    """A user's function. It takes the results' gradients, and then what it needs of the call by name."""

    takes_zeros = True

    def __init__(self, function: Callable[..., Any], forward: Function, inputs: Sequence[Input]) -> None:
        self._function = function
        self._arrays = [each for each in inputs if each.parameter.role in ARRAY_ROLES]
        count, names = forward.result_count, list(inspect.signature(function).parameters)
        own = [each.parameter.name for each in inputs]
        self._results_name = "result" if forward.result_type is None else "results"
        self._result_type: Any = forward.result_type
        known = list(dict.fromkeys([*own, self._results_name]))
        if (
            len(names) < count
            or set(names[:count]) & set(forward.slots)
            or not set(names[count:]) <= set(known)
        ):
            raise ArgumentError(
                f"it takes {count} gradient{'s' * (count > 1)} of results, and then any of "
                f"{', '.join(known)}; this function takes {', '.join(names) or 'nothing'}"
            )
        self.grads: Sequence[Parameter] = [
            Parameter(name, Role.array, is_keyword=False) for name in names[:count]
        ]
        self.takes_results = self._results_name in names[count:] and self._results_name not in own

    def try_out(self, inputs: Sequence[Input], results: Sequence[Stored]) -> None:
        """Traces the function with its default options, to report its mistakes where it is defined."""
        grads = [Input(each, each.name, x.per).trial() for each, x in zip(self.grads, results, strict=True)]
        # The function may call a helper that is defined after it, or lack the case of the default options.
        with contextlib.suppress(NameError, NotImplementedError), trial_arguments(inputs) as arguments:
            self._call(arguments, grads, grads)

    def _call(
        self, arguments: dict[str, Any], grads: Sequence[Any], results: Sequence[Any]
    ) -> tuple[Any, ...]:
        arguments = arguments | {each.name: grad for each, grad in zip(self.grads, grads, strict=True)}
        if self.takes_results:
            pack = getattr(self._result_type, "_make", tuple)
            arguments[self._results_name] = results[0] if self._result_type is None else pack(results)
        returned = call_by_name(self._function, arguments)
        found = tuple(returned) if isinstance(returned, (tuple, list)) else (returned,)
        if len(found) != len(self._arrays):
            wanted = ", ".join(each.parameter.name for each in self._arrays)
            raise ArgumentError(f"it must return a gradient or None for each of {wanted}, not {len(found)}")
        if any(isinstance(each, Stored) and each.per is Per.group for each in found):
            raise ArgumentError("a gradient cannot be `by_group`; return each element's share")
        return found

    def __call__(
        self,
        forward: Traced,
        given: Given,
        grads: Sequence[Any],
        results: Sequence[Any],
        wanted: Sequence[Input],
    ) -> dict[Input, Node]:
        arguments = {each.parameter.name: each.traced(given[each.parameter.name]) for each in forward.inputs}
        return {
            each: real(Value(x.node) if isinstance(x, Stored) else x).node
            for each, x in zip(self._arrays, self._call(arguments, grads, results), strict=True)
            if x is not None and each in wanted
        }

    def check(self, of: Input, share: Node, forward: Traced, is_along_row: bool) -> None:
        name = of.parameter.name
        if share.extent is Extent.element:
            return
        if is_along_row and any(node.is_stage or node is COLS for node in in_order([share])):
            raise ArgumentError(
                f"`{name}` is broadcast along the row, and its gradient is one value for each row, which "
                f"could be the row's sum or each element's share. For a sum, annotate `{name}` as row.ByRow. "
                "For a share, return a value by element, such as `share + 0 * row.col`"
            )
        # If a result is by row only because the call passed a number where an array could go, then the
        # gradients that come from it are by row too, and need no sum.
        by_row = [each.value.node for each in forward.outputs if each and each.value.per is Per.row]
        lost_elements = any(node.type.stands_for_elements for node in by_row)
        if of.per is Per.row and share.type.stands_for_elements and not lost_elements:
            raise ArgumentError(
                f"the gradient of `{name}` comes from a parameter by element that was given a number, so it "
                "could be the row's sum or each element's share. Pass an array, or annotate that parameter "
                "as float or row.ByRow"
            )
