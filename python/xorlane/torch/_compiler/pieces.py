"""Grows a reduction into a piece of the graph that one row operation can compute.

A Piece starts at one reduction, its seed, which fixes what a row is. It grows in two directions. *Pulling*
a node takes in the pointwise work and the views that lead to it, and stops at the Piece's inputs. *Pushing*
offers the users of what the Piece has, in the graph's order, and each that fits is pulled in turn.

The kernel must run at one point of the graph, after all its inputs and before all other users of its results.
So the first user that does not fit sets a deadline, and a later node joins only if its inputs are there by
then. No other node of the graph has to move, so collectives and random numbers keep their order.
"""

import enum
import heapq
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node

from . import nodes
from .frame import Frame, Misfit, Placement, TooCoarse, axes_in, broadcast
from .nodes import CAST, RESHAPES, name_of, reduction_of, shape_of, value_of
from .table import SAME, Rounded, formula_of, verb_of
from .terms import COL, SUM_OVER_ROWS

# A row operation has at most 24 arrays, with its results.
_MOST_INPUTS = 14
_MOST_STEPS = 300
_LONGEST_CHAIN = 100
_MOST_SETS, _LEAST_ROWS_IN_SET = 65536, 256
# These steps have no single formula, and translate.py spells them out.
FIRST_HALF, SECOND_HALF, JOINED, ONE_HOT = "first half", "second half", "joined", "one-hot"
_EXACT = frozenset({"abs", "neg", "relu", "clone", CAST, *nodes.VIEWS})


class Left(Exception):
    """A reduction is left to Inductor. The message says why."""


class Extent(enum.IntEnum):
    number = 0
    row = 1
    element = 2
    column = 3  # A sum across rows, which is whole only when the kernel ends.


class Use(NamedTuple):
    node: Node
    placement: Placement


@dataclass(frozen=True)
class Step:
    """How a Piece computes a Use. An input has no text."""

    text: str | None
    operands: tuple[Any, ...]  # Each is a Use, a number, or a Rounded.
    extent: Extent
    # The longest chain of reductions that the value depends on.
    depth: int = 0
    is_reduction: bool = False

    @property
    def uses(self) -> list[Use]:
        return [each for each in self.operands if isinstance(each, Use)]


class Order:
    """Each node's position in the graph, and the facts that hold for all Pieces."""

    def __init__(self, graph: Graph) -> None:
        self.renumber(graph)
        # For each kernel that the graph has gained, a call on Placeholders.
        self.first_calls: list[Callable[[], object]] = []
        self._barriers = [node for node in graph.nodes if nodes.is_barrier(node)]
        self.is_backward = any(node.name.startswith("tangents") for node in graph.nodes)
        is_inference = all(node.name.startswith("arg") for node in graph.nodes if node.op == "placeholder")
        compared = [x for node in graph.nodes for x in _compared_exactly(node, is_inference=is_inference)]
        self.barred = {source for x in compared if (source := _inexact_source(x))}

    def renumber(self, graph: Graph) -> None:
        self.position = {node: i for i, node in enumerate(graph.nodes)}

    def is_beside(self, a: Node, b: Node) -> bool:
        """Whether two nodes run on one stream, and no tensor is overwritten between them."""
        if nodes.stream_of(a) != nodes.stream_of(b):
            return False
        first, last = sorted((self.position[a], self.position[b]))
        return not any(first < self.position[each] < last for each in self._barriers)

    def of_user(self, user: Node) -> float:
        return self.position[nodes.maker_of(user)]


def _compared_exactly(node: Node, *, is_inference: bool) -> list[Node]:
    """The floats whose last bit matters. The gradient of a maximum finds it again by `==`, in a tensor that
    it may compute anew, and would find nothing if Inductor and xorlane rounded that tensor differently.
    """
    if name_of(node) in ("eq", "ne") and len(tensors := nodes.tensors_among(node.args)) == 2:
        return [x for x in tensors if value_of(x).is_floating_point() and tensors[0] is not tensors[1]]
    reduction = reduction_of(node)
    if reduction and name_of(node) in ("amax", "amin", "max", "min") and not is_inference:
        readers = list(nodes.readers_of(node))
        is_softmax = any(name_of(x) == "sub" and x.args[0] is reduction.source for x in readers)
        if any(x.op == "output" for x in readers) and not is_softmax:
            return [reduction.source]
    return []


def _inexact_source(node: Node) -> Node | None:
    while name_of(node) in _EXACT:
        node = node.args[0]
    reduction = reduction_of(node)
    return (
        None if (reduction and reduction.verb in ("max", "min")) or name_of(node) in nodes.CONSTANTS else node
    )


def _shrinks_unstored(node: Node) -> bool:
    """Whether a node narrows a tensor that would never be stored, as a dropout mask does random numbers."""
    tensors = nodes.tensors_among(node.args)
    if len(tensors) != 1 or formula_of(tensors[0]) or nodes.is_view(tensors[0]):
        return False
    return not nodes.is_stored(tensors[0]) and nodes.bytes_of(node) < nodes.bytes_of(tensors[0])


def _suits_sums_across(rows: int, columns: int) -> bool:
    """Each block writes a row of partial sums, which costs too much if the rows are few and long."""
    return columns <= 1024 or rows >= 1024


def _is_cheap(node: Node) -> bool:
    """Whether a value that many rows share may be computed again for each of them, as `1 + weight` may."""
    tensors = nodes.tensors_among(node.args)
    if name_of(node) == CAST:
        return nodes.bytes_of(node) >= nodes.bytes_of(tensors[0])
    return name_of(node) in nodes.CONSTANTS or (name_of(node) in ("add", "sub", "mul") and len(tensors) == 1)


@dataclass
class Piece:
    seed: Node
    frame: Frame
    order: Order
    barred: set[Node]
    # Operands come before their users.
    steps: dict[Use, Step] = field(default_factory=dict)
    # For each Use, the offered node that brought it in.
    brought_by: dict[Use, Node] = field(default_factory=dict)
    _chain: int = 0

    @property
    def inputs(self) -> list[Use]:
        return [use for use, step in self.steps.items() if step.text is None]

    @property
    def members(self) -> dict[Node, Use]:
        return {use.node: use for use, step in reversed(self.steps.items()) if step.text is not None}

    @property
    def has_partners(self) -> bool:
        return any(step.text in (FIRST_HALF, SECOND_HALF) for step in self.steps.values())

    @property
    def reductions(self) -> list[Node]:
        return [use.node for use, step in self.steps.items() if step.is_reduction]

    def is_whole(self, use: Use) -> bool:
        return len(axes_in(use.placement)) == len(self.frame.sizes)

    def hint_of(self, axes: Iterable[int]) -> int:
        size = self.frame.size_of(list(axes))
        if size.is_Integer:
            return int(size)
        known = value_of(self._source).fake_mode.shape_env
        hint = known.optimization_hint if hasattr(known, "optimization_hint") else known.size_hint
        return int(hint(size))

    @property
    def _source(self) -> Node:
        return nodes.maker_of(self.seed).args[0]

    # Pulling

    def _pull(self, node: Node, placement: Placement) -> Use:
        if (use := Use(node, placement)) not in self.steps:
            self._chain += 1
            try:
                self.steps[use] = self._computed(use) or self._input(use)
            finally:
                self._chain -= 1
        return use

    def _input(self, use: Use) -> Step:
        axes = set(axes_in(use.placement))
        is_size = not nodes.is_tensor(use.node)
        return Step(
            None,
            (),
            Extent.number if is_size else Extent.element if axes & {*self.frame.columns} else Extent.row,
        )

    def _computed(self, use: Use) -> Step | None:
        node = use.node
        if node in self.barred or not nodes.is_tensor(node) or not self.order.is_beside(node, self.seed):
            return None
        if value_of(node).device != value_of(self.seed).device or not self._has_precision_of(node):
            return None
        is_full = len(self.inputs) >= _MOST_INPUTS and not nodes.is_view(node)
        if is_full or len(self.steps) > _MOST_STEPS or self._chain > _LONGEST_CHAIN:
            return None
        try:
            text, operands = self._formula(use)
        except Misfit:
            return None
        pulled = tuple(self._pull(*each) if isinstance(each, Use) else each for each in operands)
        parts = [self.steps[each] for each in pulled if isinstance(each, Use)]
        extent = max((part.extent for part in parts), default=Extent.number)
        depth = max((part.depth for part in parts), default=0)
        if extent is Extent.column and text != SAME:
            raise Misfit
        if reduction_of(node) and text != SAME:
            return Step(text, pulled, Extent.column if text == SUM_OVER_ROWS else Extent.row, depth + 1, True)
        return Step(
            text,
            pulled,
            Extent.element if text in (COL, ONE_HOT, JOINED, FIRST_HALF, SECOND_HALF) else extent,
            depth,
        )

    def _has_precision_of(self, node: Node) -> bool:
        """A kernel computes all floats in f32, or all in f64. In f64, the f32 0.1 would exceed 0.1."""
        tensors = nodes.tensors_among([node, *nodes.maker_of(node).all_input_nodes])
        floats = [value_of(x).dtype for x in tensors if value_of(x).is_floating_point()]
        if torch.float64 not in (value_of(self._source).dtype, value_of(self.seed).dtype):
            return torch.float64 not in floats
        if value_of(node).is_floating_point():
            return value_of(node).dtype is torch.float64
        return set(floats) == {torch.float64} if floats else float not in map(type, node.args)

    def _formula(self, use: Use) -> tuple[str, list[Any]]:
        """A node's formula, and its operands with their Placements."""
        (node, placement), frame, name = use, self.frame, name_of(use.node)
        axes = axes_in(placement)
        if name in nodes.VIEWS and value_of(node).dtype == value_of(node.args[0]).dtype:
            return SAME, [Use(node.args[0], self._under_view(use))]
        if reduction := reduction_of(node):
            return self._reduction(use, reduction)
        if (
            name == "iota"
            and tuple(axes) == frame.columns
            and (node.kwargs["start"], node.kwargs["step"]) == (0, 1)
        ):
            return COL, []
        if name == "cat" and len(halves := node.args[0]) == 2 and shape_of(halves[0]) == shape_of(halves[1]):
            half = frame.halved(placement, dim := nodes.arguments_of(node)["dim"] % len(placement))
            return JOINED, [int(frame.size_of(half[dim])), *(Use(each, half) for each in halves)]
        if part := nodes.half_of(node):
            return self._half(use, part)
        if name in ("scatter", "scatter_add") and self.order.is_backward:
            return self._one_hot(use)
        formula = formula_of(node)
        is_shared = not {*frame.rows} <= {*axes} and not {*frame.columns}.isdisjoint(axes)
        if formula is None or (is_shared and not _is_cheap(node)):
            raise Misfit
        if _shrinks_unstored(node) and not self.members.keys() & {*node.all_input_nodes}:
            raise Misfit
        return formula.text, [
            Use(x, broadcast(placement, shape_of(x)) if nodes.is_tensor(x) else ())
            if isinstance(x, Node)
            else x
            for x in formula.operands
        ]

    def _under_view(self, use: Use) -> Placement:
        node, placement = use
        if name_of(node) in RESHAPES:
            return self.frame.regroup(axes_in(placement), shape_of(node.args[0]))
        if name_of(node) == "expand":
            return broadcast(placement, shape_of(node.args[0]))
        dims = [dim % len(placement) for dim in node.args[1]]
        return tuple(placement[dims.index(dim)] for dim in range(len(dims)))

    def _one_hot(self, use: Use) -> tuple[str, list[Any]]:
        """The gradient of a gather of one element from each row. The gather has checked the indices."""
        (base, dim, index, source), dtype = use.node.args[:4], value_of(use.node).dtype
        shape = shape_of(use.node)
        shape[dim] = nodes.size_of(1)
        is_on_zeros = name_of(base) == "full" and base.args[1] == 0 and not use.node.kwargs
        if not is_on_zeros or use.placement[dim] != self.frame.columns or not dtype.is_floating_point:
            raise Misfit
        if any(shape_of(x) != shape for x in nodes.tensors_among([index, source])):
            raise Misfit
        by_row = broadcast(use.placement, shape)
        return ONE_HOT, [
            Use(index, by_row),
            Use(source, by_row) if nodes.is_tensor(source) else Rounded(source, dtype),
        ]

    def _half(self, use: Use, half: nodes.Half) -> tuple[str, list[Any]]:
        """A half of a row is a value that both halves have, so one of them takes it from its partners."""
        node, placement = use
        if name_of(node) != "slice_scatter":
            mask = int(self.frame.size_of(placement[half.dim]))
            whole = Use(half.whole, self.frame.doubled(placement, half.dim))
            return (FIRST_HALF, SECOND_HALF)[half.which], [mask, whole]
        halved = self.frame.halved(placement, half.dim)
        sides = [Use(node.args[1], halved), Use(half.whole, placement)]
        return JOINED, [int(self.frame.size_of(halved[half.dim])), *(sides[::-1] if half.which else sides)]

    def _reduction(self, use: Use, reduction: nodes.Reduction) -> tuple[str, list[Any]]:
        frame, shape, axes = self.frame, shape_of(reduction.source), axes_in(use.placement)
        missing = [axis for axis in frame.axes if axis not in axes]
        if tuple(missing) == frame.columns:
            text = verb_of(use.node, reduction)
        else:
            text = SUM_OVER_ROWS if missing and self._may_sum_across_rows(use, reduction) else None
        if text is None:
            raise Misfit
        reduced = iter(frame.regroup(missing, [shape[dim] for dim in reduction.dims]))
        kept = iter(
            frame.regroup(axes, [size for dim, size in enumerate(shape) if dim not in reduction.dims])
        )
        placement = tuple(next(reduced if dim in reduction.dims else kept) for dim in range(len(shape)))
        return text, [Use(reduction.source, placement)]

    def _may_sum_across_rows(self, use: Use, reduction: nodes.Reduction) -> bool:
        frame, axes = self.frame, {*axes_in(use.placement)}
        is_float = all(value_of(x).dtype.is_floating_point for x in (use.node, reduction.source))
        if reduction.verb != "sum" or not is_float or not axes >= {*frame.columns}:
            return False
        if frame.columns[0] < frame.rows[-1]:
            return False
        rows = self.hint_of(frame.rows)
        if kept := axes - {*frame.columns}:
            # A kernel has the number of sets compiled in, and all its sums must have the same sets.
            sums = [each for each, step in self.steps.items() if step.extent is Extent.column]
            others = {frozenset(axes_in(each.placement)) for each in sums} - {frozenset(frame.columns)}
            if not nodes.is_static(frame.sizes) or others - {frozenset(axes)}:
                return False
            if self.hint_of(kept) > min(_MOST_SETS, rows // _LEAST_ROWS_IN_SET):
                return False
        return _suits_sums_across(rows, self.hint_of(frame.columns))

    # Pushing

    def _placement_above(self, user: Node, operand: Use) -> Placement:
        """Where a user lies, given where one of its operands does."""
        frame, placement, name, shape = self.frame, operand.placement, name_of(user), shape_of(user)
        if name in RESHAPES:
            return frame.regroup(axes_in(placement), shape)
        if name == "permute":
            return tuple(placement[dim] for dim in user.args[1])
        if reduction := reduction_of(user):
            kept = tuple(axes for dim, axes in enumerate(placement) if dim not in reduction.dims)
            return frame.regroup(axes_in(kept), shape)
        if name == "cat":
            return frame.doubled(placement, nodes.arguments_of(user)["dim"] % len(shape))
        if half := nodes.half_of(user):
            if name != "slice_scatter":
                return frame.halved(placement, half.dim)
            return placement if operand.node is half.whole else frame.doubled(placement, half.dim)
        if name != "expand" and formula_of(user) is None:
            raise Misfit
        # The dims along which the operand is broadcast get the axes that it lacks.
        own = [()] * (len(shape) - len(placement)) + list(placement)
        new = [dim for dim, axes in enumerate(own) if not axes and shape[dim] != 1]
        if new:
            missing = [axis for axis in frame.axes if axis not in axes_in(placement)]
            for dim, axes in zip(
                new, frame.regroup(missing, [shape[dim] for dim in new], uses_all=False), strict=True
            ):
                own[dim] = axes
        return tuple(own)

    def _join(self, node: Node, placement: Placement, deadline: float) -> list[Use]:
        """Pulls a node in, and returns the Uses that this added. If it does not fit, nothing changes."""
        before = dict(self.steps)
        try:
            use = self._pull(node, placement)
            added = [each for each in self.steps if each not in before]
            inputs = [each.node for each in added if self.steps[each].text is None]
            if self.steps[use].text is None or any(self.order.position[x] >= deadline for x in inputs):
                raise Misfit
        except Misfit:
            self.steps = before
            return []
        self.brought_by |= dict.fromkeys(added, node)
        return added

    def grow(self) -> None:
        reduction = reduction_of(self.seed)
        assert reduction is not None
        whole = Use(reduction.source, self.frame.regroup(self.frame.axes, shape_of(reduction.source)))
        waiting = [(0.0, 0, self.seed, whole)]
        deadline, count = math.inf, 0
        while waiting:
            _, _, node, operand = heapq.heappop(waiting)
            if node in self.members:
                continue
            try:
                fits = nodes.is_tensor(node)
                added = self._join(node, self._placement_above(node, operand), deadline) if fits else []
            except Misfit:
                added = []
            if not added and operand in self.steps and self.steps[operand].depth:
                is_member = node in self.members
                deadline = deadline if is_member else min(deadline, self.order.of_user(node))
            for use in added:
                step = self.steps[use]
                if step.depth or (self.is_whole(use) and step.extent is Extent.element):
                    for user in nodes.users_of(use.node):
                        heapq.heappush(waiting, (self.order.of_user(user), count := count + 1, user, use))
        if self.seed not in self.members:
            raise Left("the row language has no such reduction of this type")


def frame_for(seed: Node) -> Frame:
    """A sum down the leading dims becomes a sum across rows, which can share its sweep with stores."""
    reduction = reduction_of(seed)
    assert reduction is not None
    shape, dims = shape_of(reduction.source), reduction.dims
    if not nodes.hint_of(value_of(reduction.source).numel()):
        raise Left("its tensor is empty, or its size depends on data")
    frame = Frame.of(shape, dims)
    if not frame.columns:
        raise Left("it reduces only dims of size 1")
    is_leading = frame.rows and frame.columns[-1] < frame.rows[0]
    if reduction.verb == "sum" and is_leading and value_of(reduction.source).is_floating_point():
        columns = nodes.hint_of(value_of(seed).numel())
        if _suits_sums_across(nodes.hint_of(value_of(reduction.source).numel()) // columns, columns):
            return Frame(frame.sizes, frame.rows)
    return frame


def grown(seed: Node, frame: Frame, order: Order, barred: set[Node]) -> Piece:
    while True:
        piece = Piece(seed, frame, order, barred | order.barred - {seed})
        try:
            piece.grow()
        except TooCoarse as finer:
            frame = finer.frame
        else:
            return piece
