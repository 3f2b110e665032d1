"""Writes a Fusion as the source of a row operation."""

import math
from dataclasses import dataclass
from typing import Any

import torch

from . import nodes, terms
from .frame import Placement, axes_in
from .nodes import value_of
from .pieces import FIRST_HALF, JOINED, ONE_HOT, SECOND_HALF, Extent, Left, Piece, Use
from .program import Program, Result
from .results import Fusion
from .table import EQUAL, FLOAT8, HALVES, SAME, TYPES, WHERE, Rounded, cast_to
from .terms import Builder, Term

_MOST_VERBS_IN_NAME = 3


@dataclass(frozen=True)
class Translation:
    program: Program
    # The operation's arguments: first the tensors, and then sizes that its formulas use as numbers.
    tensors: list[Use]
    sizes: list[Use]
    dims: Placement  # Those of the first tensor, as the operation gets it.
    results: list[Term]


def axes_in_memory(use: Use) -> list[int]:
    return [axis for dim in nodes.memory_order(use.node) for axis in use.placement[dim]]


def _number(make: Builder, x: Any) -> Term:
    if not isinstance(x, Rounded):
        return make.number(x)
    if not x.dtype.is_floating_point:
        return make.number(bool(x.number) if x.dtype is torch.bool else int(x.number))
    number = float(x.number)
    is_exact = (
        x.dtype not in HALVES
        or not math.isfinite(number)
        or (abs(number) <= 16 and (number * 16).is_integer())
    )
    return make.number(number) if is_exact else make(cast_to(x.dtype), make.number(number))


def _term(make: Builder, text: str, parts: list[Term]) -> Term:
    if text == terms.COL:
        return make.name(text, is_by_element=True)
    if text == ONE_HOT:
        is_hit = make(EQUAL, parts[0], _term(make, terms.COL, []))
        return make(WHERE, is_hit, parts[1], make.number(0.0))
    if text in (JOINED, FIRST_HALF, SECOND_HALF):
        mask, *sides = parts
        if text != JOINED:
            sides.insert(text == FIRST_HALF, make(terms.PARTNER, sides[0], mask))
        return make(WHERE, make(terms.IN_FIRST_HALF, mask), *sides)
    if (
        text != SAME
        and parts
        and all(part.number is not None for part in parts)
        and not text.startswith("row.")
    ):
        # Python itself would apply the operator, by other rules: it refuses 1 / 0.0, and ~True is -2.
        parts[0] = make("row.where(True, {0}, {0})", parts[0])
    return make(text, *parts)


def _arguments(piece: Piece) -> tuple[list[Use], list[Use]]:
    tensors = [use for use in piece.inputs if nodes.is_tensor(use.node)]
    whole = [use for use in tensors if piece.is_whole(use)]
    if not whole:
        raise Left("none of its inputs has a value for each element")
    if any(value_of(use.node).dtype not in (*TYPES, *FLOAT8) for use in tensors):
        raise Left("an input has a type that row operations do not read")
    has_f64 = [use for use in piece.steps if getattr(value_of(use.node), "dtype", None) is torch.float64]
    if has_f64 and not any(use in tensors for use in has_f64):
        raise Left("it computes in f64 from narrower inputs")
    # The kernel's layout suits the first array, so that is the largest. A held gradient may be one zero.
    lead = max(
        whole,
        key=lambda use: (
            nodes.bytes_of(use.node),
            "held_gradient" not in str(nodes.base_of(use.node).target),
        ),
    )
    return [lead, *(use for use in tensors if use != lead)], [
        use for use in piece.inputs if use not in tensors
    ]


def _parameter(piece: Piece, use: Use, index: int) -> str:
    if not nodes.is_tensor(use.node):
        return f"n{index}: float"
    if piece.steps[use].extent is Extent.row:
        return f"x{index}: row.ByRow"
    is_by_column = index > 0 and {*axes_in(use.placement)} == {*piece.frame.columns}
    return f"x{index}: row.ByColumn" if is_by_column else f"x{index}"


def _result(use: Use, dims: Placement) -> Result:
    axes = axes_in_memory(use)
    own = [i for axis in axes for i, dim in enumerate(dims) if dim[0] == axis]
    if [axis for i in own for axis in dims[i]] != axes:
        raise Left("it exchanges the halves of rows whose elements lie in another order in memory")
    return Result(nodes.type_name(value_of(use.node).dtype), own)


def _name(piece: Piece) -> str:
    """A name for profiles, such as `fused_max_sum`."""
    verbs = [reduction.verb for node in piece.reductions if (reduction := nodes.reduction_of(node))]
    return "_".join(["fused", *list(dict.fromkeys(verbs))[:_MOST_VERBS_IN_NAME]])


def translate(fusion: Fusion, *, rounds_each_step: bool) -> Translation:
    piece, make = fusion.piece, Builder()
    tensors, sizes = _arguments(piece)
    parameters = {use: _parameter(piece, use, i) for i, use in enumerate([*tensors, *sizes])}
    own: dict[Use, Term] = {}
    stored: dict[Use, Term] = {}
    for use, step in piece.steps.items():
        if step.text is None:
            own[use] = make.name(
                parameters[use].partition(":")[0], is_by_element=step.extent is Extent.element
            )
            continue
        parts = [own[x] if isinstance(x, Use) else _number(make, x) for x in step.operands]
        own[use] = stored[use] = _term(make, step.text, parts)
        dtype = value_of(use.node).dtype
        if step.extent is not Extent.column and not nodes.is_view(use.node):
            if own[use].text != cast_to(dtype):
                stored[use] = make(cast_to(dtype), own[use])
            # Other kernels see a stored value after its rounding, so this one must too. Otherwise a backward
            # pass would subtract a logsumexp that is not that of the logits which it reads.
            is_read = use in fusion.results and nodes.RECOMPUTED not in use.node.meta
            if dtype in HALVES and (rounds_each_step or is_read):
                own[use] = stored[use]
    results = make.finished([stored[use] for use in fusion.results])
    source = terms.source_of(_name(piece), list(parameters.values()), results)
    dims = piece.frame.dims(merges_columns=piece.has_partners)
    axis = [i for i, dim in enumerate(dims) if dim[0] in piece.frame.columns]
    program = Program(source, axis, [_result(use, dims) for use in fusion.results])
    return Translation(program, tensors, sizes, dims, results)
