"""`row_operation`, which turns a user's Python function into a function like the built-in ones."""

import hashlib
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

from .._arguments import Parameter, ascii_name
from .._core import ArgumentError
from .._function import Function, expand
from .._options import Reducing
from .._types import Axes, DType, is_float, name_of
from .._variants import Result
from ._backward import MASKS, backward_of
from ._graph import Kind
from ._integers import I64
from ._opcodes.steps import CAST, CONVERT, Conversion
from ._results import body_for, launch_storing, results_of
from ._signature import Input, inputs_of, trace, trial_trace, with_constants_captured
from ._verbs import Stored

_SHARED, _ALIASES, _OPTIONS_DOC = expand(Reducing)
_OPTIONS = [inspect.Parameter("axis", inspect.Parameter.KEYWORD_ONLY, default=-1, annotation=Axes), *_SHARED]


class RowOperation(Protocol):
    """Takes the function's own arguments, and by keyword `axis` and the options of `xorlane.sum`."""

    def __call__(self, *arguments: Any, **options: Any) -> Any: ...

    def backward(self, gradients: Callable[..., Any]) -> Callable[..., Any]:
        """Gives the operation a gradient in PyTorch and JAX.

        `gradients` is traced too. It takes the gradient of each result, and then any of the operation's own
        parameters by their names. It returns a gradient, or None, for each parameter that takes an array.
        Where a row or a column shares an input, the sum along it is added for you.
        """


def _type_of(result: Stored, lead: DType) -> DType:
    node = result.node
    if result.is_count:
        return "float64" if name_of(lead) == "float64" else "float32"
    if node.op is CAST:
        return node.attribute
    if node.kind is Kind.real:
        return lead if is_float(lead) else "float32"
    if node.kind is Kind.boolean:
        return "bool"
    return "uint64" if node.bounds and node.bounds.type == "u64" else "int64"


def _range_of(result: Stored) -> tuple[int, int]:
    """A float that is stored as an integer may have any value."""
    bounds = result.node.bounds or I64
    return bounds.low, bounds.high


def _in_its_own_type(result: Stored) -> Stored:
    """Wraps a result to int64 if it may be both negative and above 2^63, so that it keeps its low 64 bits."""
    if result.node.bounds is None or result.node.bounds.type != "i128":
        return result
    return replace(
        result, node=CONVERT(result.node, attribute=Conversion("wrap<i64>({0})", Kind.integer, I64))
    )


def _function_of(user: Callable[..., Any], name: str, inputs: Sequence[Input]) -> Function:
    own = [each.parameter for each in inputs]
    options = [Parameter.of(each) for each in _OPTIONS]
    taken = {*_ALIASES, *(each.name for each in options + MASKS)}
    if clash := next((each.name for each in own if each.name in taken), None):
        raise ArgumentError(f"every operation has an option `{clash}`; give the parameter another name")
    returned = trial_trace(user, inputs)
    trial = results_of(returned)
    code = body_for(trial, as_traced=True).code
    body_for(trial)  # This call refuses a function that would take too long to compile.

    def body(**given: Any) -> Any:
        if body_for(results_of(trial_trace(user, inputs)), as_traced=True).code != code:
            raise ArgumentError(
                "something that it reads has changed since it was defined; make that a parameter"
            )
        results = results_of(trace(user, inputs, given))
        if len(results) != len(trial):
            raise ArgumentError(f"it returns {len(results)} results here, but {len(trial)} with its defaults")
        lead, widest = given[own[0].name].dtype, max(each.node.kind for each in results)
        types = [
            Result(_type_of(x, lead), "dtype" if x.node.kind is widest else None, bounds=_range_of(x))
            for x in results
        ]
        results = [
            _in_its_own_type(x) if out is None and (own_type.option is None or given["dtype"] is None) else x
            for x, own_type, out in zip(results, types, given["out"], strict=True)
        ]
        return launch_storing(name, inputs, given, list(zip(results, types, strict=True)))

    # PyTorch's caches know an op by its name, so the name must change with the function, and be the same in
    # every process. Exported programs hold the name, so the text that a function is traced to must not
    # change.
    digest = hashlib.sha256(f"{own} {code}".encode()).hexdigest()[:8]
    return Function(
        name,
        own + options,
        _ALIASES,
        body,
        op_name=f"{ascii_name(name, 0).rstrip('_')}_{digest}",
        result_type=type(returned) if isinstance(returned, tuple) else None,
        result_count=len(trial),
        is_users=True,
    )


def row_operation(function: Callable[..., Any], /) -> RowOperation:
    """Turns a function that describes one row into an operation that runs on all rows of an array.

    Write the function with Python's operators and the functions of `xorlane.row`. A parameter is an array
    with a value for each element, unless it is annotated `row.ByRow` or `row.ByColumn`. A parameter whose
    annotation or default is a float is a number that is passed with each launch. A bool, an int or a str is
    compiled into the kernel, and so may decide `if` and `for`. The function is traced at once, and again for
    each combination of array types and compiled-in options.

    >>> from xorlane import row
    >>> normalise = xorlane.row_operation(lambda x: x / row.sqrt(row.sum(x * x)))
    >>> normalise(np.float32([[3, 4]]))
    array([[0.6, 0.8]], dtype=float32)
    """
    name = getattr(function, "__name__", type(function).__name__).strip("<>")
    user = with_constants_captured(function)
    try:
        inputs = inputs_of(function)
        described = _function_of(user, name, inputs)
    except ArgumentError as error:
        error.args = (f"{name}: {error}",)
        raise

    def backward(gradients: Callable[..., Any]) -> Callable[..., Any]:
        described.backward = backward_of(described, user, inputs, with_constants_captured(gradients))
        return gradients

    parameters = [*inspect.signature(function).parameters.values(), *_OPTIONS]
    axes = "Each row runs along `axis`, which is one dim, several dims, or None for all."
    doc = "\n\n".join([inspect.getdoc(function) or name, axes, _OPTIONS_DOC])
    public: RowOperation = described.publish(function, inspect.Signature(parameters), doc)
    vars(public)["backward"] = backward
    return public
