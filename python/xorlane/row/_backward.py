"""Makes an operation of a user's backward function, and calls it for a framework's autograd."""

import contextlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from .._arguments import Parameter
from .._call import Align, Call
from .._core import ArgumentError, Per, Role
from .._function import Function
from .._types import name_of
from .._variants import ARRAY_ROLES, Result
from . import _verbs
from ._graph import Extent, Node, in_order
from ._results import launch_storing, results_of
from ._signature import Input, call_by_name, trace
from ._values import Value, real
from ._verbs import Stored

# Each has a bit for each input: whether its gradient is wanted, whether a weight's is left unsummed, and
# whether an input by element or column is broadcast along the row.
MASKS = [
    Parameter("_wanted", Role.fixed, -1, kind=int),
    Parameter("_by_element", Role.fixed, 0, kind=int),
    Parameter("_along_row", Role.fixed, 0, kind=int),
]


def _may_be_a_sum(gradient: Node) -> bool:
    """Whether it may be a whole row's gradient, and not one element's share."""
    return gradient.extent is not Extent.element and any(
        node.verb or node is _verbs.cols.node for node in in_order([gradient])
    )


def _lost_its_elements(results: Sequence[Stored]) -> bool:
    """Whether a number in an array's place made a result by row. Its gradients are then by row too."""
    return any(each.per is Per.row and each.node.stands_for_elements for each in results)


def _gradient(
    of: Input, slot: int, value: Any, given: Mapping[str, Any], results: Sequence[Stored]
) -> tuple[Stored, Result] | None:
    name = of.parameter.name
    x = given[name]
    if value is None or x is None or x.dtype is None or not given["_wanted"] >> slot & 1:
        return None
    gradient = real(Value(value.node) if isinstance(value, Stored) else value)
    if given["_along_row"] >> slot & 1 and _may_be_a_sum(gradient.node):
        raise ArgumentError(
            f"`{name}` is broadcast along the row, and its gradient is one value for each row, which could "
            f"be the row's sum or each element's share. For a sum, annotate `{name}` as row.ByRow. For a "
            "share, return a value by element, such as `share + 0 * row.col`"
        )
    per = Per.element if given["_by_element"] >> slot & 1 else of.per
    if per is Per.row and gradient.node.extent is Extent.element:
        gradient = _verbs.sum(gradient)
    elif per is Per.row and gradient.node.stands_for_elements and not _lost_its_elements(results):
        raise ArgumentError(
            f"the gradient of `{name}` comes from a parameter by element that was given a number, so it "
            "could be the row's sum or each element's share. Pass an array, or annotate that parameter as "
            "float or row.ByRow"
        )
    return Stored(gradient.node, per), Result(x.dtype, None)


def backward_of(
    forward: Function, user: Callable[..., Any], inputs: Sequence[Input], gradients: Callable[..., Any]
) -> Function:
    count, names = forward.result_count, list(inspect.signature(gradients).parameters)
    own = [each.parameter.name for each in inputs]
    if len(names) < count or set(names[:count]) & set(forward.slots) or not set(names[count:]) <= set(own):
        raise ArgumentError(
            f"{forward.name}.backward takes {count} gradient{'s' * (count > 1)} of results, and then any of "
            f"{', '.join(own)}; this function takes {', '.join(names) or 'nothing'}"
        )
    of_results = [Parameter(name, Role.array, is_keyword=False) for name in names[:count]]
    arrays = [(slot, each) for slot, each in enumerate(inputs) if each.parameter.role in ARRAY_ROLES]

    def with_gradients(results: Sequence[Stored]) -> list[Input]:
        return [*inputs, *(Input(each, f"grad_{i}", results[i].per) for i, each in enumerate(of_results))]

    def one_for_each_array(returned: Any) -> tuple[Any, ...]:
        found = tuple(returned) if isinstance(returned, (tuple, list)) else (returned,)
        if len(found) != len(arrays):
            wanted = ", ".join(each.parameter.name for _, each in arrays)
            raise ArgumentError(f"it must return a gradient or None for each of {wanted}, not {len(found)}")
        if any(isinstance(each, Stored) and each.per is Per.group for each in found):
            raise ArgumentError("a gradient cannot be `by_group`; return each element's share")
        return found

    samples = {each.parameter.name: each.trial() for each in inputs}
    samples = {
        each.parameter.name: each.trial() for each in with_gradients(results_of(call_by_name(user, samples)))
    }
    try:
        # The function may call a helper that is defined after it, or lack the case of the default options.
        with contextlib.suppress(NameError, NotImplementedError):
            one_for_each_array(call_by_name(gradients, samples))
    except ArgumentError as error:
        error.args = (f"{forward.name}.backward: {error}",)
        raise

    def body(**given: Any) -> Any:
        results = results_of(trace(user, inputs, given))  # The options may decide their kinds.
        if any(each.per is Per.group for each in results):
            raise ArgumentError("an operation with a result by group cannot have a backward function")
        every = with_gradients(results)
        found = one_for_each_array(trace(gradients, every, given))
        stores = [
            _gradient(each, slot, x, given, results) for (slot, each), x in zip(arrays, found, strict=True)
        ]
        if not any(stores):
            raise ArgumentError("it returns None for every input that needs a gradient")
        return launch_storing(f"{forward.name}_backward", every, given, stores)

    return Function(
        f"{forward.name}.backward",
        [*of_results, *(replace(each, is_keyword=True) for each in forward.parameters), *MASKS],
        {},
        body,
        op_name=f"{forward.op_name}_backward",
        result_type=tuple,
        result_count=len(arrays),
        lead=count,
        is_users=True,
    )


def _is_broadcast_along_row(call: Call, slot: int) -> bool:
    sizes = dict(zip(call.input_dims(slot), call.values[slot].shape, strict=True))
    return any(sizes.get(axis, 1) == 1 and call.shape[axis] != 1 for axis in call.axes)


def gradients_by(
    backward: Function, call: Call, slots: Sequence[int], aligned: Align
) -> tuple[Callable[..., list[Any]], list[str]]:
    """A function that gives those inputs' gradients in one launch, and the parameters that it needs.

    It takes the results' gradients, and those parameters by keyword. Every array has the first one's rank.
    """
    parameters = call.function.parameters
    wanted = sum(1 << slot for slot in slots)
    # A sum over all rows is the gradient only of a weight that they all share.
    by_element = sum(
        1 << slot
        for slot in slots
        if call.variant.inputs[slot].per is Per.column and not set(call.input_dims(slot)) <= set(call.axes)
    )
    along_row = sum(
        1 << slot
        for slot in slots
        if call.variant.inputs[slot].per is not Per.row and _is_broadcast_along_row(call, slot)
    )
    arrays = [slot for slot, parameter in enumerate(parameters) if parameter.role in ARRAY_ROLES]
    axes, rank, inputs = call.axes, call.rank, call.variant.inputs

    def gradients(*grads: Any, **given: Any) -> list[Any]:
        options = given | {
            "keepdims": True,
            "_wanted": wanted,
            "_by_element": by_element,
            "_along_row": along_row,
        }
        results = dict(zip(arrays, backward.native.call(grads, options), strict=True))

        def of(slot: int) -> Any:
            # Booleans are a PyTorch op's way to say None.
            if (result := results[slot]) is None or name_of(result.dtype) == "bool":
                return None
            is_summed = inputs[slot].per is Per.column and not by_element >> slot & 1
            return aligned(result, axes, rank) if is_summed else result

        return [of(slot) for slot in slots]

    unneeded = ("out", "keepdims", "dtype", "schedule")
    return gradients, [each.name for each in parameters if each.name not in unneeded]
