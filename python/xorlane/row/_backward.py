"""Makes an operation of a user's backward function, and calls it for a framework's autograd."""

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
from ._graph import Extent
from ._results import launch_storing, results_of
from ._signature import Input, trace
from ._values import Value, real
from ._verbs import Stored

# Each has a bit for each input: whether its gradient is wanted, and whether a weight's is left unsummed.
MASKS = [Parameter("_wanted", Role.fixed, -1, kind=int), Parameter("_by_element", Role.fixed, 0, kind=int)]


def _gradient(of: Input, slot: int, value: Any, given: Mapping[str, Any]) -> tuple[Stored, Result] | None:
    x = given[of.parameter.name]
    if value is None or x is None or x.dtype is None or not given["_wanted"] >> slot & 1:
        return None
    gradient = real(Value(value.node) if isinstance(value, Stored) else value)
    per = Per.element if given["_by_element"] >> slot & 1 else of.per
    if per is Per.row and gradient.node.extent is Extent.element:
        gradient = _verbs.sum(gradient)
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

    def body(**given: Any) -> Any:
        pers = [each.per for each in results_of(trace(user, inputs, given))]  # The options may decide them.
        if Per.group in pers:
            raise ArgumentError("an operation with a result by group cannot have a backward function")
        every = [*inputs, *(Input(each, f"grad_{i}", pers[i]) for i, each in enumerate(of_results))]
        returned = trace(gradients, every, given)
        found = returned if isinstance(returned, tuple) else (returned,)
        if len(found) != len(arrays):
            wanted = ", ".join(each.parameter.name for _, each in arrays)
            raise ArgumentError(f"it must return a gradient or None for each of {wanted}, not {len(found)}")
        stores = [_gradient(each, slot, x, given) for (slot, each), x in zip(arrays, found, strict=True)]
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
    arrays = [slot for slot, parameter in enumerate(parameters) if parameter.role in ARRAY_ROLES]
    axes, rank, inputs = call.axes, call.rank, call.variant.inputs

    def gradients(*grads: Any, **given: Any) -> list[Any]:
        options = given | {"keepdims": True, "_wanted": wanted, "_by_element": by_element}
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
