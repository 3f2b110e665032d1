"""The ops that the back end puts in a graph.

The last argument of `fused_rows` is a Program as JSON, which holds the operation's whole source. So a graph
from Inductor's cache needs nothing that the process which compiled it had registered.
"""

import ast
import functools
import json
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

import xorlane

from ..._core import ArgumentError
from ..._observing import Observer, Rehearsal, observing
from ..._types import Placeholder
from .._ops import library

# Inductor need not copy an input to give it the strides that it was traced with.
_TAGS = [
    getattr(torch.Tag, name) for name in ("pt2_compliant_tag", "flexible_layout") if hasattr(torch.Tag, name)
]
_SYNTAX = (
    *(ast.Module, ast.FunctionDef, ast.arguments, ast.arg, ast.Assign, ast.Return, ast.Tuple, ast.Name),
    *(ast.Call, ast.keyword, ast.Attribute, ast.Constant, ast.BinOp, ast.UnaryOp, ast.Compare),
    *(ast.operator, ast.unaryop, ast.cmpop, ast.expr_context),
)
_WORDS = frozenset([*xorlane.row.__all__, "log_sum", "inf", "nan"])


class Result(NamedTuple):
    dtype: str
    # The dims of the first input that the result has, from the outermost in memory inwards.
    dims: Sequence[int]
    # This many zeros follow the elements of the innermost dim.
    padding: int = 0
    # The index of an input that nothing needs after the call, and whose memory the result may take.
    replaces: int | None = None


class Program(NamedTuple):
    source: str
    axis: Sequence[int]
    results: Sequence[Result]
    # How many of the first inputs stand for one array of products: 2, or 3 with a bias.
    factors: int = 0
    # The index and the type of an input that comes as the number of a held gradient (optional_gradients.py).
    held: tuple[int, str] | None = None

    @property
    def text(self) -> str:
        return json.dumps(self)

    def is_by_element(self, place: int) -> bool:
        """Whether an input is annotated neither as by row nor as by column."""
        return f"x{place}:" not in self.source

    @staticmethod
    def parse(text: str) -> "Program":
        source, axis, results, factors, held = json.loads(text)
        return Program(source, axis, [Result(*each) for each in results], factors, held)


held_gradients: dict[int, Tensor] = {}


def take_gradient(number: Tensor, sizes: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """The gradient that is held under a number, or a broadcast zero for the number 0."""
    if key := int(number):
        return held_gradients.pop(key).reshape(sizes)
    return torch.zeros((), dtype=dtype, device=device).expand(sizes)


def _operation(source: str) -> Callable[..., Any]:
    """Anyone can call the op, so the source may be nothing but formulas in the words of `xorlane.row`."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if not isinstance(node, _SYNTAX) or (isinstance(node, ast.Attribute) and node.attr not in _WORDS):
            raise ArgumentError(f"fused_rows: the source is no plain row operation: {ast.unparse(node)}")
    names = {"__builtins__": {}, "float": float, "row": xorlane.row, "math": math}
    functions: dict[str, Any] = {}
    exec(compile(tree, "<xorlane>", "exec"), names, functions)
    (function,) = functions.values()
    return xorlane.row_operation(function)


class _Runner:
    def __init__(self, text: str) -> None:
        self._program = Program.parse(text)
        self._operation = _operations(self._program.source)
        self._results = self._program.results

    def _shape(self, inputs: Sequence[Any]) -> Sequence[Any]:
        first = inputs[0].shape
        return (*first[:-1], inputs[1].shape[-2]) if self._program.factors else first

    def allocate(self, inputs: Sequence[Tensor], *, may_replace: bool = False) -> list[Tensor]:
        shape, results = self._shape(inputs), []
        for dtype, dims, padding, replaces in self._results:
            sizes = [shape[dim] for dim in dims]
            if padding:
                sizes[-1] += padding
            if may_replace and replaces is not None and _is_as_new(inputs[replaces], sizes):
                results.append(inputs[replaces].detach())
            else:
                results.append(inputs[0].new_empty(sizes, dtype=getattr(torch, dtype)))
        return results

    def views(self, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> list[Tensor]:
        """The kernel sees each result with the dims of the first input, and without its padding."""
        shape, views = self._shape(inputs), []
        for x, (_, dims, padding, _) in zip(results, self._results, strict=True):
            if padding or dims != list(range(len(shape))):
                strides = dict(zip(dims, x.stride(), strict=True))
                sizes = [size if dim in strides else 1 for dim, size in enumerate(shape)]
                x = x.as_strided(sizes, [strides.get(dim, 1) for dim in range(len(shape))])
            views.append(x)
        return views

    def launch(self, inputs: Sequence[Any], numbers: Sequence[int], outs: Sequence[Any]) -> None:
        if factors := self._program.factors:
            bias = inputs[2] if factors > 2 else None
            inputs = [xorlane.products(*inputs[:2], bias=bias), *inputs[factors:]]
        out = tuple(outs) if len(outs) > 1 else outs[0]
        self._operation(*inputs, *numbers, axis=self._program.axis, keepdims=True, out=out)

    def launch_on_placeholders(self, inputs: Sequence[Placeholder], numbers: Sequence[int]) -> None:
        shape, outs = self._shape(inputs), []
        for dtype, dims, padding, _ in self._results:
            sizes, strides, stride = [1] * len(shape), [1] * len(shape), 1
            for dim in reversed(dims):
                sizes[dim], strides[dim] = shape[dim], stride
                stride *= shape[dim] + (padding if dim == dims[-1] else 0)
            outs.append(Placeholder(sizes, getattr(torch, dtype), inputs[0].gpu, strides))
        self.launch(inputs, numbers, outs)

    def __call__(self, inputs: Sequence[Tensor], numbers: Sequence[int]) -> list[Tensor]:
        if self._program.held:
            (place, dtype), first, inputs = self._program.held, inputs[0], list(inputs)
            inputs[place] = take_gradient(inputs[place], first.shape, getattr(torch, dtype), first.device)
        results = self.allocate(inputs, may_replace=True)
        for x, result in zip(results, self._results, strict=True):
            if result.padding:
                x[..., -result.padding :].zero_()
        self.launch(inputs, numbers, self.views(inputs, results))
        return results


def _is_as_new(x: Tensor, sizes: list[int]) -> bool:
    """Whether a tensor has the shape, the strides and the alignment that Inductor expects of a result."""
    is_aligned = x.storage_offset() == 0 and x.data_ptr() % 16 == 0
    return is_aligned and list(x.shape) == sizes and x.is_contiguous()


def rehearse(call: Callable[[], object]) -> None:
    """Runs the checks of a call on Placeholders, and compiles nothing."""
    with observing(Observer(rehearsal := Rehearsal())):
        call()
    for calls in rehearsal.calls.values():
        for each in calls:
            each.check()


def top_products(
    queries: Any, keys: Any, bias: Any, scale: float, k: int, largest: bool, sorted: bool
) -> Any:
    rows = xorlane.products(queries, keys, scale=scale, bias=bias)
    return tuple(xorlane.topk(rows, k, largest=largest, sorted=sorted))


def _fake_top_products(queries: Tensor, keys: Tensor, bias: Any, scale: float, k: int, *_: bool) -> Any:
    shape = (*queries.shape[:-1], k)
    return queries.new_empty(shape, dtype=torch.float32), queries.new_empty(shape, dtype=torch.int64)


def define(schema: str, kernel: Callable[..., Any], fake: Callable[..., Any]) -> None:
    name = schema.partition("(")[0]
    library.define(schema, tags=_TAGS)
    for device in ("CPU", "CUDA"):
        library.impl(name, kernel, device)
    torch.library.register_fake(f"xorlane::{name}", fake, lib=library)


_operations = functools.cache(_operation)
runner_for = functools.cache(_Runner)

define(
    "fused_rows(Tensor[] inputs, SymInt[] numbers, str program) -> Tensor[]",
    lambda inputs, numbers, text: runner_for(text)(inputs, numbers),
    lambda inputs, _, text: runner_for(text).allocate(inputs),
)
define(
    "fused_top_products(Tensor queries, Tensor keys, Tensor? bias, float scale, SymInt k, bool largest, "
    "bool sorted) -> (Tensor, Tensor)",
    top_products,
    _fake_top_products,
)
