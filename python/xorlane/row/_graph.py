"""The expression graph that tracing a function builds, and that every later pass reads or rewrites.

A Node applies an opcode to its parts. For example, `x / row.sum(x)` has three Nodes: the input `x`, SUM(x),
and DIVIDE of those two. All that is known of an opcode stands in its row of the table in `_opcodes`.

Nodes never change, and equal Nodes are one object. So `a is b` says whether two expressions are the same,
and a value that a function computes twice is in the graph once.
"""

import contextvars
import enum
import numbers
import threading
import weakref
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from .._core import ArgumentError
from ._integers import BOOLEAN, Bounds, IntegerRule

# True during the trial trace, which runs when an operation is defined and before any array's type is known.
is_trial = contextvars.ContextVar("is_trial", default=False)


class Extent(enum.IntEnum):
    """How many values a Node has: one for the whole call, one for each row, or one for each element."""

    number = 0
    row = 1
    element = 2


class Kind(enum.IntEnum):
    """The kind of number. A step on two kinds gives the later one, so an integer plus a real is a real."""

    boolean = 0
    integer = 1
    real = 2
    unknown = 3  # An array's kind in the trial trace.


@dataclass(frozen=True)
class Type:
    extent: Extent
    kind: Kind
    # The range of an integer or a condition.
    bounds: Bounds | None = None
    # Whether the value may have 64 bits even in a body that computes in f32.
    is_wide: bool = False
    # Whether the value would be by element, had the call passed an array where it passed a number.
    stands_for_elements: bool = False


def promoted(node: "Node", kind: Kind | None = None) -> Type:
    """The usual type rule: the greatest extent and kind of the parts. Arithmetic on conditions gives an
    integer.
    """
    parts = [part.type for part in node.parts]
    kind = max(Kind.integer, *(part.kind for part in parts)) if kind is None else kind
    exact = node.integer_step if kind < Kind.real else None
    return Type(
        max(part.extent for part in parts),
        kind,
        exact[1] if exact else BOOLEAN if kind is Kind.boolean else None,
        any(part.is_wide for part in parts),
        any(part.stands_for_elements for part in parts),
    )


class Form(enum.Enum):
    """How an opcode is printed."""

    step = enum.auto()  # As C++ on plain numbers, inside a `map`.
    value = enum.auto()  # As an expression of the row language. An input is one.
    verb = enum.auto()  # As a reducer. Its name is the C++ verb's, and its text is only the arguments.
    member = enum.auto()  # As a member function of its first part, which is a verb.


class Cost(NamedTuple):
    """About how many instructions an opcode takes in f32, and how many of them are special functions."""

    instructions: int
    special: int = 0


ONE_INSTRUCTION = Cost(1)


class Only(NamedTuple):
    """A share of a gradient that is 0 wherever `test` fails, even if `share` is NaN there."""

    test: "Node"
    share: "Node"


Operand: TypeAlias = "Node | float"
Share: TypeAlias = "Node | Only | None"


@dataclass(frozen=True, eq=False, repr=False)
class Op:
    """An opcode. Calling it makes a Node."""

    name: str
    # The expression in the row language, with {0}, {1} and so on in the places of the parts. An operation's
    # name is a hash of these texts, and exported programs hold that name, so a text must never change.
    text: str | Callable[["Node"], str]
    # `derivative(g, y, *operands)` gives each operand's share of g, which is the gradient of the Node y.
    # Without one, differentiating through the opcode is an error.
    derivative: Callable[..., Sequence[Share]] | None = None
    cost: Cost = ONE_INSTRUCTION
    type: Callable[["Node"], Type] = promoted
    form: Form = Form.step
    # If all parts are integers, this gives the C++ that keeps the result exact, and the result's bounds.
    integers: IntegerRule | None = None
    # The C++ that is compiled, if that is neither `text` nor what `integers` gives.
    code: Callable[["Node"], str] | None = None
    is_operator: bool = False
    # Whether a small error in a float operand gives only a small error in the result. It is not so for
    # `floor`, for example, whose operands must therefore never be approximated.
    is_continuous: bool = False
    # For a verb: how many numbers its state has, and whether one of them is a column.
    state: int | Callable[["Node"], int] = 1
    has_column: bool = False
    # A scan is printed as a value, but it sweeps its operands where it is made, as a verb does.
    is_scan: bool = False

    def __post_init__(self) -> None:
        assert self.name not in OPS, f"two opcodes are named {self.name}"
        OPS[self.name] = self

    def __call__(self, *parts: Operand, attribute: Hashable = None, group_size: int = 0) -> "Node":
        key = self, tuple(each if isinstance(each, Node) else literal(each) for each in parts)
        with _lock:
            if (node := _nodes.get((*key, attribute, group_size))) is None:
                node = _nodes[(*key, attribute, group_size)] = Node(*key, attribute, group_size)
        return node

    def __repr__(self) -> str:
        return self.name


OPS: dict[str, Op] = {}
_nodes: weakref.WeakValueDictionary[Hashable, "Node"] = weakref.WeakValueDictionary()
_lock = threading.RLock()


class Node:
    """Only `Op.__call__` makes Nodes. The arithmetic operators are for writing derivatives and passes."""

    def __init__(self, op: Op, parts: tuple["Node", ...], attribute: Any, group_size: int) -> None:
        self.op, self.parts = op, parts
        # What the opcode needs besides its parts, such as the type of a cast.
        self.attribute = attribute
        # A verb with a group size runs over each group of so many columns, and gives a value by element.
        self.group_size = group_size
        self.type = op.type(self)
        self.extent, self.kind, self.bounds = self.type.extent, self.type.kind, self.type.bounds

    @property
    def integer_step(self) -> tuple[str, Bounds] | None:
        known = [part.bounds for part in self.parts if part.bounds]
        is_exact = self.op.integers is not None and len(known) == len(self.parts)
        return self.op.integers(self.text, known) if self.op.integers and is_exact else None

    @property
    def text(self) -> str:
        return self.op.text if isinstance(self.op.text, str) else self.op.text(self)

    @property
    def code(self) -> str:
        """The C++ that is compiled. Unlike `text`, it has the casts that keep integers exact."""
        if self.op.code:
            return self.op.code(self)
        return exact[0] if self.kind < Kind.real and (exact := self.integer_step) else self.text

    @property
    def is_step(self) -> bool:
        return self.op.form is Form.step

    @property
    def is_stage(self) -> bool:
        """Whether this is a verb of the whole row."""
        return self.op.form is Form.verb and not self.group_size

    @property
    def is_operator(self) -> bool:
        """Whether the text needs brackets inside another operator's. A negative integer does."""
        return self.op.is_operator or (self.kind is Kind.integer and (self.number or 0) < 0)

    @property
    def operands(self) -> tuple["Node", ...]:
        """The numbers that the Node is a function of. For a member, they start with those of its verb."""
        return (*self.parts[0].parts, *self.parts[1:]) if self.op.form is Form.member else self.parts

    @property
    def number(self) -> float | None:
        """The value of a literal, and otherwise None."""
        return self.attribute.number if self.op is LITERAL else None

    def with_parts(self, parts: Iterable[Operand]) -> "Node":
        return self.op(*parts, attribute=self.attribute, group_size=self.group_size)

    # fmt: off
    def __add__(self, b: Operand) -> "Node": return OPS["add"](self, b)
    def __radd__(self, a: Operand) -> "Node": return OPS["add"](a, self)
    def __sub__(self, b: Operand) -> "Node": return OPS["subtract"](self, b)
    def __rsub__(self, a: Operand) -> "Node": return OPS["subtract"](a, self)
    def __rmul__(self, a: Operand) -> "Node": return OPS["multiply"](a, self)
    def __truediv__(self, b: Operand) -> "Node": return OPS["divide"](self, b)
    def __rtruediv__(self, a: Operand) -> "Node": return OPS["divide"](a, self)
    def __neg__(self) -> "Node": return OPS["negate"](self)
    # fmt: on

    def __mul__(self, b: Operand) -> "Node":
        """Drops a factor of 1.0, with which a derivative often starts."""
        for one, other in ((self, b), (b, self)) if isinstance(b, Node) else ():
            if one.number == 1 and other.kind is Kind.real:
                return other
        return OPS["multiply"](self, b)

    def __repr__(self) -> str:
        return f"<{self.op} by {self.extent.name}{'' if self.parts else ': ' + self.text}>"


@dataclass(frozen=True)
class Leaf:
    """The attribute of a Node that has no parts."""

    text: str
    type: Type
    number: float | None = field(default=None, compare=False)  # As numbers, 0.0 and -0.0 would be equal.
    dtype: str | None = None  # The name of an array's type.


def _leaf(name: str, form: Form) -> Op:
    return Op(name, lambda node: node.attribute.text, None, Cost(0), lambda node: node.attribute.type, form)


LITERAL = _leaf("literal", Form.step)
INPUT = _leaf("input", Form.value)  # An array or a number that the call passes, or `row.col` or `row.cols`.


def literal(x: float) -> Node:
    def of(text: str, kind: Kind, bounds: Bounds | None = None) -> Node:
        is_wide = bounds is not None and bounds.is_unsigned
        return LITERAL(attribute=Leaf(text, Type(Extent.number, kind, bounds, is_wide), x))

    if isinstance(x, bool):
        return of("true" if x else "false", Kind.boolean, BOOLEAN)
    if not isinstance(x, numbers.Integral):
        return of(f"Real({float(x)!r})".replace("inf", "kInfinity").replace("nan", "kNan"), Kind.real)
    if not -(2**63) <= (whole := int(x)) < 2**64:
        raise ArgumentError(f"{whole} does not fit 64 bits")
    if abs(whole) >= 2**63:  # C++ has no literal for -2^63.
        text = f"{'i64' if whole < 0 else 'u64'}({abs(whole)}ULL)"
    else:
        text = str(whole) if abs(whole) < 2**31 else f"i64({whole}LL)"
    return of(text, Kind.integer, Bounds(whole, whole, is_unsigned=whole >= 2**63))


def in_order(roots: Sequence[Node], ends: Container[Node] = ()) -> list[Node]:
    """The roots and all their parts, with each Node after its parts. The parts of `ends` are not followed."""
    done: dict[Node, None] = {}
    waiting = list(roots[::-1])
    while waiting:
        parts = () if waiting[-1] in ends else waiting[-1].parts
        if missing := [part for part in parts if part not in done]:
            waiting += missing[::-1]
        else:
            done[waiting.pop()] = None
    return list(done)


def rewritten(roots: Sequence[Node], rule: Callable[[Node, Node], Node | None]) -> list[Node]:
    """Runs a pass from the inputs up, and returns the new roots.

    `rule(node, original)` gets each Node with its parts already rewritten, and the Node as it was. It returns
    a replacement, or None to keep the Node.
    """
    own: dict[Node, Node] = {}
    for original in in_order(roots):
        node = original.with_parts(own[part] for part in original.parts)
        own[original] = rule(node, original) or node
    return [own[root] for root in roots]


def above(nodes: Sequence[Node], test: Callable[[Node], object]) -> set[Node]:
    """The Nodes that pass the test, or that depend on one that does. `nodes` must be `in_order`."""
    found: set[Node] = set()
    for node in nodes:
        if test(node) or not found.isdisjoint(node.parts):
            found.add(node)
    return found


def depths(nodes: Sequence[Node]) -> dict[Node, int]:
    """The longest chain of stages that each Node depends on. `nodes` must be `in_order`."""
    found: dict[Node, int] = {}
    for node in nodes:
        found[node] = max((found[part] for part in node.parts), default=0) + node.is_stage
    return found
