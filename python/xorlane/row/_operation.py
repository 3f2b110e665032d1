"""`row_operation`, which turns a user's Python function into a function like the built-in ones."""

import contextlib
import hashlib
import inspect
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Protocol

from .._arguments import Parameter, ascii_name
from .._core import ArgumentError
from .._function import MOST_PARAMETERS, Function, expand
from .._options import Reducing
from .._types import Axes, DType, is_float, name_of, size_of
from .._variants import Result
from ._backward.operations import Backward, attach
from ._backward.shares import Differentiated, Shares, Written
from ._backward.sums import MASKS
from ._graph import Kind, in_order
from ._integers import I64
from ._opcodes.steps import CONVERT, Conversion
from ._results import Given, Output, Traced, body_for, launch_storing, results_of
from ._signature import inputs_of, trace, trial_trace, with_constants_captured, with_tables_found
from ._verbs import Stored
from ._words import named_type

_SHARED, _ALIASES, _OPTIONS_DOC = expand(Reducing)
_OPTIONS = [inspect.Parameter("axis", inspect.Parameter.KEYWORD_ONLY, default=-1, annotation=Axes), *_SHARED]


class RowOperation(Protocol):
    """Takes the function's own arguments, and by keyword `axis` and the options of `xorlane.sum`."""

    def __call__(self, *arguments: Any, **options: Any) -> Any: ...

    def backward(self, gradients: Callable[..., Any]) -> Callable[..., Any]:
        """Replaces the gradient that the operation gets by differentiation, in PyTorch and JAX.

        `gradients` is traced too. It takes the gradient of each result, and then any of the operation's own
        parameters by their names, and `result` (or `results`, if it returns a tuple). It returns a gradient,
        or None, for each parameter that takes an array. Where a row or a column shares an input, the sum
        along it is added for you.
        """


def _type_of(result: Stored, lead: DType) -> DType:
    node = result.node
    if result.is_count:
        return "float64" if name_of(lead) == "float64" else "float32"
    if result.is_packed:
        return "uint8"
    if name := named_type(node):
        return name
    if node.kind is Kind.real:
        return lead if is_float(lead) and size_of(lead) > 1 else "float32"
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


class _Definition:
    """A user's function, with what its trial trace showed."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._user = with_constants_captured(function)
        self.inputs = inputs_of(function)
        taken = {*_ALIASES, *MASKS, *(each.name for each in _OPTIONS)} - {"segments"}
        # A function with a parameter of that name, or with no room for another, goes without that option.
        self.takes_segments = len([*self.inputs, *_OPTIONS]) <= MOST_PARAMETERS and all(
            each.parameter.name != "segments" for each in self.inputs
        )
        self.options = [each for each in _OPTIONS if self.takes_segments or each.name != "segments"]
        for name in (each.parameter.name for each in self.inputs):
            if name in taken or re.fullmatch(r"_(grad|result|saved)_\d+", name):
                raise ArgumentError(
                    f"every operation has an option `{name}`; give the parameter another name"
                )
        returned = trial_trace(self._user, self.inputs)
        found = with_tables_found(function, self.inputs, [each.node for each in results_of(returned)])
        if found != self.inputs:
            self.inputs, returned = found, trial_trace(self._user, found)
        self.result_type = type(returned) if isinstance(returned, tuple) else None
        self.trial = results_of(returned)
        self.text = body_for(self.trial, as_traced=True).code
        body_for(self.trial)  # This call refuses a function that would take too long to compile.
        self.verbs = sum(node.is_stage for node in in_order([each.node for each in self.trial]))

    def trace(self, given: Given) -> Traced:
        if body_for(results_of(trial_trace(self._user, self.inputs)), as_traced=True).code != self.text:
            raise ArgumentError(
                "something that it reads has changed since it was defined; make that a parameter"
            )
        results = results_of(trace(self._user, self.inputs, given))
        if len(results) != len(self.trial):
            raise ArgumentError(
                f"it returns {len(results)} results here, but {len(self.trial)} with its defaults"
            )
        lead, widest = given[self.inputs[0].parameter.name].dtype, max(each.node.kind for each in results)

        def output(x: Stored, out: Any) -> Output:
            result = Result(
                _type_of(x, lead),
                "dtype" if x.node.kind is widest and not x.is_packed else None,
                bounds=_range_of(x),
            )
            has_own_type = out is None and (result.option is None or given["dtype"] is None)
            return Output(_in_its_own_type(x) if has_own_type else x, result)

        outputs = [output(x, out) for x, out in zip(results, given["out"], strict=True)]
        return Traced(self.inputs, outputs, body_for(results, as_traced=True).group_size)

    def function(self, name: str) -> Function:
        own = [each.parameter for each in self.inputs]
        # PyTorch's caches know an op by its name, so the name must change with the function, and be the same
        # in every process. Exported programs hold the name, so the text that a function is traced to must not
        # change.
        digest = hashlib.sha256(f"{own} {self.text}".encode()).hexdigest()[:8]
        return Function(
            name,
            [*own, *map(Parameter.of, self.options)],
            _ALIASES,
            lambda **given: launch_storing(name, self.trace(given), given),
            op_name=f"{ascii_name(name, 0).rstrip('_')}_{digest}",
            result_type=self.result_type,
            result_count=len(self.trial),
            is_users=True,
            seeds=sum(each.is_seed << slot for slot, each in enumerate(self.inputs)),
            takes_segments=self.takes_segments,
        )


@contextlib.contextmanager
def _errors_named(name: str) -> Iterator[None]:
    try:
        yield
    except ArgumentError as error:
        error.args = (f"{name}: {error}",)
        raise


def row_operation(function: Callable[..., Any], /) -> RowOperation:
    """Turns a function that describes one row into an operation that runs on all rows of an array.

    Write the function with Python's operators and the functions of `xorlane.row`. A parameter is an array
    with a value for each element, unless it is annotated `row.ByRow` or `row.ByColumn`. A parameter whose
    annotation or default is a float is a number that is passed with each launch. A bool, an int or a str is
    compiled into the kernel, and so may decide `if` and `for`. PyTorch and JAX get its gradients by
    differentiation. The function is traced at once, and again for each combination of array types
    and compiled-in options.

    >>> from xorlane import row
    >>> normalise = xorlane.row_operation(lambda x: x / row.sqrt(row.sum(x * x)))
    >>> normalise(np.float32([[3, 4]]))
    array([[0.6, 0.8]], dtype=float32)
    """
    name = getattr(function, "__name__", type(function).__name__).strip("<>")
    with _errors_named(name):
        definition = _Definition(function)
        described = definition.function(name)
    described.allow_products()

    def differentiate_by(shares: Shares, suffix: str) -> None:
        op_name = f"{described.op_name}_{suffix}"
        attach(described, Backward(described, definition.trace, shares, op_name, verbs=definition.verbs))

    def backward(gradients: Callable[..., Any]) -> Callable[..., Any]:
        with _errors_named(f"{name}.backward"):
            written = Written(with_constants_captured(gradients), described, definition.inputs)
            written.try_out(definition.inputs, definition.trial)
        differentiate_by(written, "backward")
        return gradients

    differentiate_by(Differentiated(described.result_count, ""), "gradient")
    parameters = [*inspect.signature(function).parameters.values(), *definition.options]
    axes = "Each row runs along `axis`, which is one dim, several dims, or None for all."
    doc = "\n\n".join([inspect.getdoc(function) or name, axes, _OPTIONS_DOC])
    public: RowOperation = described.publish(function, inspect.Signature(parameters), doc)
    vars(public)["backward"] = backward
    return public
