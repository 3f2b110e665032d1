"""The opcodes of steps, which are functions of single numbers.

A derivative takes the gradient `g` of the result, the result `y`, and the operands. It follows PyTorch where
a function has a corner: `maximum` shares a tie evenly, and the slope of `abs` at 0 is 0.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..._types import SHORT_TYPE_NAMES, is_float
from .. import _integers as integers
from .._graph import ONE_INSTRUCTION, Cost, Kind, Node, Only, Op, Share, Type, literal, promoted
from .._integers import U64, Bounds, at_corners, comparison, exact, modular

Derivative = Callable[..., Sequence[Share]]


def constant(g: Node, y: Node, *operands: Node) -> Sequence[Share]:
    """The derivative of a step function."""
    return [None] * len(operands)


def _boolean(node: Node) -> Type:
    return promoted(node, Kind.boolean)


def _smooth(
    name: str, text: str, derivative: Derivative | None, cost: Cost = ONE_INSTRUCTION, **more: Any
) -> Op:
    return Op(name, text, derivative, cost, is_continuous=True, **more)


# Arithmetic


def _arithmetic(name: str, text: str, derivative: Derivative, function: Callable[..., int]) -> Op:
    return _smooth(name, text, derivative, integers=modular(at_corners(function)), is_operator=True)


ADD = _arithmetic("add", "{0} + {1}", lambda g, y, a, b: (g, g), operator.add)
SUBTRACT = _arithmetic("subtract", "{0} - {1}", lambda g, y, a, b: (g, -g), operator.sub)
MULTIPLY = _arithmetic("multiply", "{0} * {1}", lambda g, y, a, b: (g * b, g * a), operator.mul)
NEGATE = _arithmetic("negate", "-{0}", lambda g, y, x: (-g,), operator.neg)
DIVIDE = _smooth(
    "divide",
    "{0} / {1}",
    lambda g, y, a, b: (g / b, -(g * y) / b),
    Cost(10, 1),
    integers=exact("quotientOf({0}, {1})", 2, integers.of_quotient),
    is_operator=True,
)
FMA = _smooth("fma", "fma({0}, {1}, {2})", lambda g, y, a, b, c: (g * b, g * a, g))
ABS = _smooth(
    "abs",
    "abs({0})",
    lambda g, y, x: (Only(NOT_EQUAL(x, 0), g * COPYSIGN(1.0, x)),),
    Cost(0),
    integers=exact("absolute({0})", 1, lambda a: (0, max(a.high, -a.low))),
)
COPYSIGN: Op = Op(
    "copysign", "copysign({0}, {1})", lambda g, y, x, sign: (g * COPYSIGN(1.0, x) * COPYSIGN(1.0, sign), None)
)


# Integers


def _on_bits(name: str, symbol: str, rule: integers.IntegerRule, cost: Cost = ONE_INSTRUCTION) -> Op:
    return Op(name, f"{{0}} {symbol} {{1}}", cost=cost, integers=rule, is_operator=True)


REMAINDER = _on_bits("remainder", "%", exact("remainderOf({0}, {1})", 2, integers.of_remainder), Cost(20, 1))
BIT_AND = _on_bits("bit_and", "&", modular(integers.of_and))
BIT_OR = _on_bits("bit_or", "|", modular(integers.of_bits))
BIT_XOR = _on_bits("bit_xor", "^", modular(integers.of_bits))
SHIFT_LEFT = _on_bits("shift_left", "<<", exact("shiftedLeft({0}, {1})", 1, integers.of_left_shift))
SHIFT_RIGHT = _on_bits("shift_right", ">>", exact("shiftedRight({0}, {1})", 1, integers.of_right_shift))
# `~x` of a uint64, which is traced as x ^ -1 like that of any other integer.
FLIP_64_BITS = Op(
    "flip_64_bits",
    "{0} ^ {1}",
    type=lambda node: replace(promoted(node), bounds=U64),
    code=lambda node: "~u64({0})",
    is_operator=True,
)


# Conditions


def _test(name: str, symbol: str, rule: integers.IntegerRule | None) -> Op:
    return Op(name, f"{{0}} {symbol} {{1}}", type=_boolean, integers=rule, is_operator=True)


LESS = _test("less", "<", comparison(lambda a, b: a.low < 0 or b.high > 0))
LESS_OR_EQUAL = _test("less_or_equal", "<=", comparison())
GREATER = _test("greater", ">", comparison())
GREATER_OR_EQUAL = _test("greater_or_equal", ">=", comparison())
EQUAL = _test("equal", "==", comparison())
NOT_EQUAL: Op = _test("not_equal", "!=", comparison(lambda a, b: a.join(b).low != 0 or a.join(b).high != 0))
COMPARISONS = frozenset([LESS, LESS_OR_EQUAL, GREATER, GREATER_OR_EQUAL, EQUAL, NOT_EQUAL])
AND = _test("and", "&&", integers.conjunction)
OR = _test("or", "||", None)
NOT = Op("not", "!{0}", cost=Cost(0), type=_boolean, is_operator=True)
ISFINITE = Op("isfinite", "isfinite({0})", type=_boolean)
ISINF = Op("isinf", "isinf({0})", type=_boolean)
ISNAN = Op("isnan", "isnan({0})", type=_boolean)


# Choices


def _of_choice(loses: Op) -> Derivative:
    def derivative(g: Node, y: Node, a: Node, b: Node) -> Sequence[Share]:
        share = WHERE(EQUAL(a, b), g * 0.5, g)
        return Only(NOT(loses(a, b)), share), Only(NOT(loses(b, a)), share)

    return derivative


def _of_clamp(g: Node, y: Node, x: Node, low: Node, high: Node) -> Sequence[Share]:
    return (
        Only(AND(GREATER_OR_EQUAL(x, low), LESS_OR_EQUAL(x, high)), g),
        Only(AND(LESS(x, low), LESS_OR_EQUAL(low, high)), g),
        Only(OR(GREATER(x, high), GREATER(low, high)), g),
    )


WHERE = _smooth(
    "where",
    "where({0}, {1}, {2})",
    lambda g, y, test, a, b: (None, Only(test, g), Only(NOT(test), g)),
    integers=integers.choice,
)
MAXIMUM = _smooth(
    "maximum", "max({0}, {1})", _of_choice(LESS), integers=exact("greater({0}, {1})", 2, at_corners(max))
)
MINIMUM = _smooth(
    "minimum", "min({0}, {1})", _of_choice(GREATER), integers=exact("lesser({0}, {1})", 2, at_corners(min))
)
CLAMP = _smooth(
    "clamp",
    "clamp({0}, {1}, {2})",
    _of_clamp,
    Cost(2),
    integers=exact(
        "lesser(greater({0}, {1}), {2})", 3, at_corners(lambda x, low, high: min(max(x, low), high))
    ),
)
# `where(test, x, 0)` for an x that is 0 or NaN wherever the test fails. It only removes the NaN, so its slope
# is 1 everywhere.
NAN_CLEARED = _smooth("nan_cleared", "where({0}, {1}, 0)", lambda g, y, test, x: (None, g))


# Rounding

CEIL, FLOOR, RINT, TRUNC = (
    Op(name, name + "({0})", constant, Cost(1, 1)) for name in ("ceil", "floor", "rint", "trunc")
)


# Maths functions. The costs are those of CUDA's.


def _maths(name: str, cost: Cost, slope: Callable[[Node, Node, Node], Node]) -> Op:
    return _smooth(name, name + "({0})", lambda g, y, x: (slope(g, y, x),), cost)


def _of_log(g: Node, y: Node, x: Node) -> Node:
    """g / x. In an entropy, such as the sum of m * log(m), g is x itself, and the division goes."""
    size, sign = (g.parts[0], -1.0) if g.op is NEGATE else (g, 1.0)
    return literal(sign) if size is x or (size.op is x.op is ADD and size.parts == x.parts[::-1]) else g / x


def _of_power(g: Node, y: Node, base: Node, exponent: Node) -> Sequence[Share]:
    return (
        Only(NOT_EQUAL(exponent, 0), g * exponent * POW(base, exponent - 1)),
        Only(OR(NOT_EQUAL(base, 0), LESS(exponent, 0)), g * y * LOG(base)),
    )


ATAN = _maths("atan", Cost(20, 1), lambda g, y, x: g / (1 + x * x))
COS = _maths("cos", Cost(24), lambda g, y, x: -g * SIN(x))
SIN: Op = _maths("sin", Cost(24), lambda g, y, x: g * COS(x))
TANH = _maths("tanh", Cost(16, 2), lambda g, y, x: g * (1 - y * y))
ERF = _maths("erf", Cost(24, 1), lambda g, y, x: g * (EXP(-(x * x)) * (2 / math.sqrt(math.pi))))
EXP: Op = _maths("exp", Cost(8, 1), lambda g, y, x: g * y)
EXP2 = _maths("exp2", Cost(4, 1), lambda g, y, x: g * (y * math.log(2)))
EXPM1 = _maths("expm1", Cost(24, 1), lambda g, y, x: g * EXP(x))
LOG = _maths("log", Cost(22), _of_log)
LOG2 = _maths("log2", Cost(24), lambda g, y, x: g * math.log2(math.e) / x)
LOG1P = _maths("log1p", Cost(26), lambda g, y, x: g / (1 + x))
SQRT = _maths("sqrt", Cost(9, 1), lambda g, y, x: g * 0.5 / y)
RSQRT = _maths("rsqrt", Cost(18, 2), lambda g, y, x: g * y * -0.5 * y * y)
POW = _smooth("pow", "pow({0}, {1})", _of_power, Cost(64, 2))
FMOD = Op("fmod", "fmod({0}, {1})", lambda g, y, a, b: (g, -g * RINT((a - y) / b)), Cost(48, 1))
# These are library functions, which a very long body calls and does not inline.
LIBRARY = frozenset([ATAN, COS, SIN, TANH, ERF, EXP, EXP2, EXPM1, LOG, LOG2, LOG1P, SQRT, RSQRT, POW, FMOD])


# Conversions. Rounding to a narrower float passes a gradient through unchanged.

# No array has this type. A result that is cast to it is packed into bytes.
FLOAT4 = "float4_e2m1fn"
SHORT_NAMES = {name: short for short, name in SHORT_TYPE_NAMES.items()} | {FLOAT4: "f4e2m1fn"}


def _unchanged(g: Node, y: Node, x: Node) -> Sequence[Share]:
    return (g,)


def _type_of_cast(node: Node) -> Type:
    name = node.attribute
    bounds = None if is_float(name) else Bounds.of_type(name).clamp(node.parts[0].bounds)
    kind = Kind.real if is_float(name) else Kind.integer
    return replace(promoted(node, kind), bounds=bounds, is_wide=name.endswith("64"))


def _code_of_cast(node: Node) -> str:
    if node.attribute == "float64":
        return node.text
    return f"{node.bounds.type if node.bounds else 'Real'}({node.text})"


# A user's `cast`. The attribute is the type's name, which also becomes the type of a result.
CAST = Op(
    "cast",
    lambda node: f"cast<{SHORT_NAMES[node.attribute]}>({{0}})",
    _unchanged,
    type=_type_of_cast,
    code=_code_of_cast,
)


@dataclass(frozen=True)
class Conversion:
    """A change of C++ type that tracing adds by itself."""

    text: str
    kind: Kind
    bounds: Bounds | None = None
    code: str | None = None
    widens: bool = False


def _type_of_conversion(node: Node) -> Type:
    to, given = node.attribute, node.parts[0].type
    return replace(given, kind=to.kind, bounds=to.bounds, is_wide=given.is_wide or to.widens)


CONVERT = Op(
    "convert",
    lambda node: node.attribute.text,
    _unchanged,
    type=_type_of_conversion,
    code=lambda node: node.attribute.code or node.attribute.text,
    is_continuous=True,
)


def as_real(x: Node) -> Node:
    return x if x.kind >= Kind.real else CONVERT(x, attribute=Conversion("cast<Real>({0})", Kind.real))


ZERO, ONE = literal(0.0), literal(1.0)
