"""Runs an operation that gives one loss for each row, and its backward pass, as one kernel.

`linear_loss` knows each loss's gradient before it has the loss. The two passes then share their verbs, and
the logits' gradient can overwrite the logits, as in `cross_entropy_grad`.
"""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..._arguments import Parameter
from ..._call import Align, Call
from ..._core import Per, Role
from ..._function import Function
from ..._variants import Result
from .._opcodes.steps import ABS, ZERO
from .._opcodes.verbs import MAX, for_each_element
from .._results import Given, Output, Traced, launch_storing
from .._verbs import Stored
from .operations import Backward


def _traced(backward: Backward, given: Given) -> Traced:
    traced = backward.traced(given)
    real = Result(traced.computing_type(given), None)

    def gradient(output: Output | None, out: Any) -> Output | None:
        if (
            output is None
        ):  # The backward pass has no gradient for these logits, which must still be replaced.
            return None if out is None else Output(Stored(ZERO, Per.element), real)
        if given["_peaks"]:
            return Output(
                Stored(MAX(ABS(for_each_element(output.value.node))), Per.row), real, output.precision
            )
        return output._replace(result=replace(output.result, dtype=real.dtype))

    loss = None if given["_peaks"] else backward.traced_forward(given).outputs[0]
    return replace(traced, outputs=[*map(gradient, traced.outputs, given["out"]), loss])


@functools.cache
def _function_for(backward: Backward) -> Function:
    plain = backward.function
    return Function(
        plain.name,
        [*plain.parameters, Parameter("_peaks", Role.fixed, False, kind=bool)],
        {},
        lambda **given: launch_storing(plain.name, _traced(backward, given), given),
        op_name=f"{plain.op_name}_fused",
        result_type=tuple,
        result_count=plain.result_count + 1,
        lead=plain.lead,
        is_users=True,
    )


def with_gradients(
    call: Call, grad: Any, losses: Any, outs: Mapping[int, Any], aligned: Align
) -> dict[int, Any]:
    """Writes the call's result to `losses`, and returns the gradients of the inputs whose slots are in
    `outs`.

    A gradient is written to its `out`. If that is None, the gradient is f32 or f64, and is not yet summed to
    its input's shape. If `losses` is None, the call returns only each row's greatest magnitude of each
    gradient.
    """
    backward: Backward = call.function.backward
    given = {name: call[name] for name in backward.needs if name in call.function.slots}
    given |= {"out": (*map(outs.get, backward.arrays), losses), "_peaks": losses is None}
    gradients = backward.gradients(call, list(outs), aligned, _function_for(backward))
    return dict(zip(outs, gradients(grad, **given), strict=True))
