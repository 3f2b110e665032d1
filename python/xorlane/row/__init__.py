"""The functions from which a `xorlane.row_operation` is written. docs/python-operations.md is the manual.

An operation becomes a kernel in these steps:

 1. _operation.py calls the user's function on traced Values (_values.py) in place of arrays.
 2. Each operator, function (_maths.py), verb (_verbs.py) and scan (_scans.py) adds a Node to a graph
    (_graph.py). The table in _opcodes has each Node's type rule, printing, cost and derivative.
 3. The passes of _simplify.py and _precision.py make the graph cheaper, and _cost.py counts what is left.
 4. _print.py prints the graph as a C++ body in the row language.
 5. _results.py makes an Operation of that body, which is compiled like any other.

The folder _backward makes the backward pass, which is another such graph.
"""

from typing import TYPE_CHECKING, NoReturn

from ._advice import in_place_of as _in_place_of
from ._maths import (
    abs,
    atan,
    cast,
    ceil,
    clamp,
    copysign,
    cos,
    erf,
    exp,
    exp2,
    expm1,
    floor,
    fma,
    isfinite,
    isinf,
    isnan,
    log,
    log1p,
    log2,
    maximum,
    minimum,
    rint,
    rsqrt,
    sigmoid,
    sin,
    sqrt,
    tanh,
    trunc,
)
from ._scans import cummax, cummin, cumprod, cumsum, logcumsumexp, scan
from ._signature import ByColumn, ByElement, ByRow, Lookup, PackedE2m1, Seed, Table
from ._values import Value, where
from ._verbs import (
    Exponentials,
    argmax,
    argmin,
    at,
    by_group,
    centred,
    col,
    cols,
    count,
    exponentials,
    fold,
    in_groups,
    log_softmax,
    logsumexp,
    max,
    mean,
    min,
    prod,
    softmax,
    sum,
    sum_over_rows,
    var,
)
from ._words import bitcast, e8m0_ceil, e8m0_floor, gather, index, partner, random

__all__ = [
    "ByColumn",
    "ByElement",
    "ByRow",
    "Exponentials",
    "Lookup",
    "PackedE2m1",
    "Seed",
    "Table",
    "Value",
    "abs",
    "argmax",
    "argmin",
    "at",
    "atan",
    "bitcast",
    "by_group",
    "cast",
    "ceil",
    "centred",
    "clamp",
    "col",
    "cols",
    "copysign",
    "cos",
    "count",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "e8m0_ceil",
    "e8m0_floor",
    "erf",
    "exp",
    "exp2",
    "expm1",
    "exponentials",
    "floor",
    "fma",
    "fold",
    "gather",
    "in_groups",
    "index",
    "isfinite",
    "isinf",
    "isnan",
    "log",
    "log1p",
    "log2",
    "log_softmax",
    "logcumsumexp",
    "logsumexp",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "partner",
    "prod",
    "random",
    "rint",
    "rsqrt",
    "scan",
    "sigmoid",
    "sin",
    "softmax",
    "sqrt",
    "sum",
    "sum_over_rows",
    "tanh",
    "trunc",
    "var",
    "where",
]

if not TYPE_CHECKING:  # With a module's __getattr__, a type checker would accept any name.

    def __getattr__(name: str) -> NoReturn:
        raise AttributeError(f"xorlane.row has no `{name}`; {_in_place_of(name)}")
