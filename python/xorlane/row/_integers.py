"""Makes integer steps exact. Each integer has bounds, which choose the narrowest C++ type that holds it.

For example, `row.col + 1` fits 32 bits, but the sum of two int32 arrays may not, so it is computed in 64.
"""

import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Bounds:
    low: int
    high: int
    # Whether the value comes from a uint64. A result beyond int64 then stays a uint64, and does not turn
    # negative.
    is_unsigned: bool = False

    @staticmethod
    def of_type(name: str) -> "Bounds":
        if name == "bool":
            return Bounds(0, 1)
        bits = int(name.removeprefix("u").removeprefix("int"))
        if name.startswith("u"):
            return Bounds(0, 2**bits - 1, is_unsigned=bits == 64)
        return Bounds(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)

    @property
    def type(self) -> str:
        """The C++ type that holds these bounds.

        `Col` is i32, or i64 in rows of 2^30 columns and more. An i128 holds either an i64 or a u64.
        """
        if self.high >= 2**63:
            return "u64" if self.low >= 0 else "i128"
        return "Col" if self.low >= -(2**31) and self.high < 2**31 else "i64"

    @property
    def is_uint64(self) -> bool:
        """Whether NumPy would give the value the type uint64, even if its range is small."""
        return self.is_unsigned and self.low >= 0

    def of_its_type(self) -> "Bounds":
        if self.type == "i128":
            return Bounds(-(2**63), 2**64 - 1, is_unsigned=True)
        whole = Bounds.of_type({"Col": "int32", "i64": "int64", "u64": "uint64"}[self.type])
        return replace(whole, is_unsigned=self.is_unsigned)

    def join(self, *others: "Bounds") -> "Bounds":
        every = (self, *others)
        is_unsigned = any(each.is_unsigned for each in every)
        return Bounds(min(each.low for each in every), max(each.high for each in every), is_unsigned)

    def clamp(self, x: "Bounds | None") -> "Bounds":
        """The bounds of `x` after it saturates at these bounds. For a float, `x` is None."""
        if x is None:
            return self
        low, high = (min(max(end, self.low), self.high) for end in (x.low, x.high))
        return replace(self, low=low, high=high)

    def wrapped(self) -> "Bounds":
        """The bounds of a result that keeps only its low 64 bits when it does not fit."""
        if self.low >= I64.low and self.high <= (2**64 - 1 if self.is_unsigned else I64.high):
            return self
        return (
            Bounds(max(min(self.low, 0), I64.low), 2**64 - 1, is_unsigned=True) if self.is_unsigned else I64
        )


BOOLEAN = Bounds.of_type("bool")
I64 = Bounds.of_type("int64")
U64 = Bounds.of_type("uint64")
COLUMN = Bounds(0, 2**30)

Ends = tuple[int, int]


def _at_corners(function: Callable[..., int]) -> Callable[..., Ends]:
    """Makes the rule for the bounds of a function whose extremes lie at the ends of its operands' ranges."""

    def ends(*operands: Bounds) -> Ends:
        values = [function(*corner) for corner in itertools.product(*((x.low, x.high) for x in operands))]
        return min(values), max(values)

    return ends


def _of_bits(a: Bounds, b: Bounds) -> Ends:
    bits = max(max(x.high, ~x.low).bit_length() for x in (a, b))
    return 0 if min(a.low, b.low) >= 0 else -(2**bits), 2**bits - 1


def _of_and(a: Bounds, b: Bounds) -> Ends:
    masks = [x.high for x in (a, b) if x.low >= 0]
    return (0, min(masks)) if masks else _of_bits(a, b)


def _counts(count: Bounds) -> Bounds:
    """A negative count shifts every bit out, as one of 64 or more does."""
    return Bounds(0, 65) if count.low < 0 else Bounds(0, 65).clamp(count)


def _of_left_shift(a: Bounds, count: Bounds) -> Ends:
    low, high = _at_corners(operator.lshift)(a, _counts(count))
    return min(low, 0), max(high, 0)


def _of_quotient(a: Bounds, b: Bounds) -> Ends:
    ends = [0, *((a.low, a.high) if b.high > 0 else ()), *((-a.low, -a.high) if b.low < 0 else ())]
    least = max(b.low, -b.high, 1)  # The divisor's least magnitude.
    return -(-min(ends) // least), max(ends) // least


def _of_remainder(a: Bounds, b: Bounds) -> Ends:
    most = max(b.high, -b.low, 1) - 1
    return max(min(a.low, 0), -most), min(max(a.high, 0), most)


def _of_choice(test: Bounds, a: Bounds, b: Bounds) -> Ends:
    chosen = b if test.high == 0 else a.join(b)
    return chosen.low, chosen.high


# The low bits of these results depend only on the operands' low bits, so they are computed unsigned.
_MODULAR: dict[str, Callable[..., Ends]] = {
    "{0} + {1}": _at_corners(operator.add),
    "{0} - {1}": _at_corners(operator.sub),
    "{0} * {1}": _at_corners(operator.mul),
    "-{0}": _at_corners(operator.neg),
    "{0} & {1}": _of_and,
    "{0} | {1}": _of_bits,
    "{0} ^ {1}": _of_bits,
}
# These steps are computed in a type that holds both the operands and the result. Each entry has the C++, the
# number of leading operands that are converted to that type, and the rule for the result's bounds.
_EXACT: dict[str, tuple[str, int, Callable[..., Ends]]] = {
    "{0} / {1}": ("quotientOf({0}, {1})", 2, _of_quotient),
    "{0} % {1}": ("remainderOf({0}, {1})", 2, _of_remainder),
    "{0} << {1}": ("shiftedLeft({0}, {1})", 1, _of_left_shift),
    "{0} >> {1}": ("shiftedRight({0}, {1})", 1, lambda a, n: _at_corners(operator.rshift)(a, _counts(n))),
    "abs({0})": ("absolute({0})", 1, lambda a: (0, max(a.high, -a.low))),
    "max({0}, {1})": ("greater({0}, {1})", 2, _at_corners(max)),
    "min({0}, {1})": ("lesser({0}, {1})", 2, _at_corners(min)),
    "clamp({0}, {1}, {2})": (
        "lesser(greater({0}, {1}), {2})",
        3,
        _at_corners(lambda x, low, high: min(max(x, low), high)),
    ),
}
# For these conditions, the bounds can prove that the result is false. That is enough to keep tight bounds for
# `//` and `%` of values that are never negative.
_MAY_HOLD: dict[str, Callable[[Bounds, Bounds], bool]] = {
    "{0} < {1}": lambda a, b: a.low < 0 or b.high > 0,
    "{0} != {1}": lambda a, b: a.join(b).low != 0 or a.join(b).high != 0,
    "{0} && {1}": lambda a, b: a.high != 0 and b.high != 0,
}


def _converted(text: str, type: str, operands: int, count: int) -> str:
    return text.format(*(f"{type}({{{i}}})" if i < count else f"{{{i}}}" for i in range(operands)))


def integer_step(text: str, operands: Sequence[Bounds]) -> tuple[str, Bounds]:
    """The scalar C++ for a traced step of integers or conditions, and the bounds of its result."""
    every, count = operands[0].join(*operands), len(operands)

    def bounds_by(rule: Callable[..., Ends]) -> Bounds:
        return Bounds(*rule(*operands), every.is_unsigned).wrapped()

    if text in _MODULAR:
        result = bounds_by(_MODULAR[text])
        if result.type == "i128":
            return f"wrapped<i128>({_converted(text, 'u128', count, count)})", result
        return f"{result.type}({_converted(text, 'u64', count, count)})", result
    if text in _EXACT:
        code, converted, rule = _EXACT[text]
        result = bounds_by(rule)
        return (
            f"{result.type}({_converted(code, result.join(*operands[:converted]).type, count, converted)})",
            result,
        )
    if text.startswith("where("):
        result = bounds_by(_of_choice)
        return f"({{0}} ? {result.type}({{1}}) : {result.type}({{2}}))", result
    may_hold = text not in _MAY_HOLD or _MAY_HOLD[text](*operands)
    are_conditions = all(0 <= each.low <= each.high <= 1 for each in operands) and (
        "&&" in text or "||" in text
    )
    return text if are_conditions else _converted(text, every.type, count, count), Bounds(0, int(may_hold))
