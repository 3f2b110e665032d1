"""Turns a user's backward function into an operation, and calls it for PyTorch's or JAX's autograd.

The function returns each element's share of a gradient. For y = x * w, where all rows use the same w, the
share of w is g * x, and the gradient of w is the sum of those shares down each column. This file adds such
sums.
"""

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
from .._variants import ARRAY_ROLES, Result, StandIn
from . import _verbs
from ._graph import Extent, Node, in_order
from ._opcodes.verbs import COLS, for_each_element
from ._results import launch_storing, results_of
from ._signature import Input, trace, trial_trace
from ._values import Value, real
from ._verbs import Stored

# The backward operation's hidden options. Each is a mask with one bit for each input.
MASKS = [
    # The input's gradient is wanted.
    Parameter("_wanted", Role.fixed, -1, kind=int),
    # The kernel stores each element's share of the gradient.
    Parameter("_by_element", Role.fixed, 0, kind=int),
    # The input is annotated as by element or by column, but the call broadcasts it along the row.
    Parameter("_along_row", Role.fixed, 0, kind=int),
    # The kernel sums the shares along each row, or down each column, whatever the input's annotation.
    Parameter("_by_row", Role.fixed, 0, kind=int),
    Parameter("_by_column", Role.fixed, 0, kind=int),
    # The framework sums the kernel's result further, so the kernel must not round it to the input's type.
    Parameter("_partial", Role.fixed, 0, kind=int),
]
_MASK_OF = {Per.element: "_by_element", Per.row: "_by_row", Per.column: "_by_column"}


def _may_be_a_sum(gradient: Node) -> bool:
    """Whether this value could already be a sum over the row, and not one element's share."""
    return gradient.extent is not Extent.element and any(
        node.is_stage or node is COLS for node in in_order([gradient])
    )


def _lost_its_elements(results: Sequence[Stored]) -> bool:
    """Whether a result is by row only because the call passed a number where an array could go.

    The gradients that come from such a result are by row too, and need no sum.
    """
    return any(each.per is Per.row and each.node.type.stands_for_elements for each in results)


def _computing_type(given: Mapping[str, Any]) -> str:
    arrays = [x for x in given.values() if isinstance(x, StandIn) and x.dtype is not None]
    return "float64" if any(name_of(x.dtype) == "float64" for x in arrays) else "float32"


def _gradient(
    of: Input, slot: int, value: Any, given: Mapping[str, Any], results: Sequence[Stored]
) -> tuple[Stored, Result] | None:
    """What the kernel stores for one input's gradient, and in which type. None if nothing is stored."""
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
    per = next((per for per, mask in _MASK_OF.items() if given[mask] >> slot & 1), of.per)
    if per is Per.row and (of.per is not Per.row or gradient.node.extent is Extent.element):
        gradient = _verbs.sum(Value(for_each_element(gradient.node)))
    elif per is Per.row and gradient.node.type.stands_for_elements and not _lost_its_elements(results):
        raise ArgumentError(
            f"the gradient of `{name}` comes from a parameter by element that was given a number, so it "
            "could be the row's sum or each element's share. Pass an array, or annotate that parameter as "
            "float or row.ByRow"
        )
    dtype = _computing_type(given) if given["_partial"] >> slot & 1 else x.dtype
    return Stored(gradient.node, per), Result(dtype, None)


def backward_of(
    forward: Function, user: Callable[..., Any], inputs: Sequence[Input], gradients: Callable[..., Any]
) -> Function:
    """Makes the backward operation of `forward`. `user` and `gradients` are the user's two functions."""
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

    trial_inputs = with_gradients(results_of(trial_trace(user, inputs)))
    try:
        # The function may call a helper that is defined after it, or lack the case of the default options.
        with contextlib.suppress(NameError, NotImplementedError):
            one_for_each_array(trial_trace(gradients, trial_inputs))
    except ArgumentError as error:
        error.args = (f"{forward.name}.backward: {error}",)
        raise

    def body(**given: Any) -> Any:
        results = results_of(trace(user, inputs, given))  # The options may change a result's shape.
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


def _stored_as(call: Call, slot: int) -> tuple[Per, list[str]]:
    """How the kernel stores an input's gradient, and the masks that say so.

    The kernel does as much of the sum over broadcast dims as it can. For x of shape (8, 100), an input of
    shape (100,) gets a sum down each column, and one of shape (8, 1) gets a sum along each row. One of shape
    (1,) gets the 8 sums along the rows, which the framework adds.
    """
    sizes = dict(zip(call.input_dims(slot), call.values[slot].shape, strict=True))
    varying = {dim for dim, extent in sizes.items() if extent != 1}
    broadcast = {dim for dim in range(call.rank) if dim not in varying and call.shape[dim] != 1}
    axes, is_by_row = set(call.axes), call.variant.inputs[slot].per is Per.row
    if is_by_row or (broadcast & axes and not varying & axes):
        per, unsummed = Per.row, broadcast - axes
    elif broadcast - axes and varying <= axes:
        per, unsummed = Per.column, broadcast & axes
    else:
        per, unsummed = Per.element, broadcast
    masks = ["_wanted", _MASK_OF[per]]
    if broadcast & axes and not is_by_row:
        masks.append("_along_row")
    if unsummed:
        masks.append("_partial")
    return per, masks


def gradients_by(
    backward: Function, call: Call, slots: Sequence[int], aligned: Align
) -> tuple[Callable[..., list[Any]], list[str]]:
    """Returns a function that computes the gradients of the inputs in `slots`, and the names that it needs.

    That function makes one launch. It takes the results' gradients by position, and the named parameters by
    keyword. Every array must have the rank of the first input.
    """
    parameters = call.function.parameters
    stored = {slot: _stored_as(call, slot) for slot in slots}
    masks = {each.name: sum(1 << slot for slot in slots if each.name in stored[slot][1]) for each in MASKS}
    arrays = [slot for slot, parameter in enumerate(parameters) if parameter.role in ARRAY_ROLES]
    axes, rank = call.axes, call.rank

    def gradients(*grads: Any, **given: Any) -> list[Any]:
        options = given | masks | {"keepdims": True}
        results = dict(zip(arrays, backward.native.call(grads, options), strict=True))

        def of(slot: int) -> Any:
            # A PyTorch op returns an empty tensor of booleans in place of None.
            if (result := results[slot]) is None or name_of(result.dtype) == "bool":
                return None
            return aligned(result, axes, rank) if stored[slot][0] is Per.column else result

        return [of(slot) for slot in slots]

    unneeded = ("out", "keepdims", "dtype", "schedule")
    return gradients, [each.name for each in parameters if each.name not in unneeded]
