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
# Takes a step's text and its operands' bounds. Returns the C++ for the step, and the bounds of its result.
IntegerRule = Callable[[str, Sequence[Bounds]], tuple[str, Bounds]]


def at_corners(function: Callable[..., int]) -> Callable[..., Ends]:
    """Makes the rule for the bounds of a function whose extremes lie at the ends of its operands' ranges."""

    def ends(*operands: Bounds) -> Ends:
        values = [function(*corner) for corner in itertools.product(*((x.low, x.high) for x in operands))]
        return min(values), max(values)

    return ends


def of_bits(a: Bounds, b: Bounds) -> Ends:
    bits = max(max(x.high, ~x.low).bit_length() for x in (a, b))
    return 0 if min(a.low, b.low) >= 0 else -(2**bits), 2**bits - 1


def of_and(a: Bounds, b: Bounds) -> Ends:
    masks = [x.high for x in (a, b) if x.low >= 0]
    return (0, min(masks)) if masks else of_bits(a, b)


def _counts(count: Bounds) -> Bounds:
    """A negative count shifts every bit out, as one of 64 or more does."""
    return Bounds(0, 65) if count.low < 0 else Bounds(0, 65).clamp(count)


def of_left_shift(a: Bounds, count: Bounds) -> Ends:
    low, high = at_corners(operator.lshift)(a, _counts(count))
    return min(low, 0), max(high, 0)


def of_right_shift(a: Bounds, count: Bounds) -> Ends:
    return at_corners(operator.rshift)(a, _counts(count))


def of_quotient(a: Bounds, b: Bounds) -> Ends:
    ends = [0, *((a.low, a.high) if b.high > 0 else ()), *((-a.low, -a.high) if b.low < 0 else ())]
    least = max(b.low, -b.high, 1)  # The divisor's least magnitude.
    return -(-min(ends) // least), max(ends) // least


def of_remainder(a: Bounds, b: Bounds) -> Ends:
    most = max(b.high, -b.low, 1) - 1
    return max(min(a.low, 0), -most), min(max(a.high, 0), most)


def _converted(text: str, type: str, operands: int, count: int) -> str:
    return text.format(*(f"{type}({{{i}}})" if i < count else f"{{{i}}}" for i in range(operands)))


def _bounds(ends: Ends, operands: Sequence[Bounds]) -> Bounds:
    return Bounds(*ends, any(each.is_unsigned for each in operands)).wrapped()


def modular(ends: Callable[..., Ends]) -> IntegerRule:
    """For a step whose low bits depend only on its operands' low bits, which is computed unsigned."""

    def rule(text: str, operands: Sequence[Bounds]) -> tuple[str, Bounds]:
        result, count = _bounds(ends(*operands), operands), len(operands)
        if result.type == "i128":
            return f"wrapped<i128>({_converted(text, 'u128', count, count)})", result
        return f"{result.type}({_converted(text, 'u64', count, count)})", result

    return rule


def exact(code: str, converted: int, ends: Callable[..., Ends]) -> IntegerRule:
    """For a step that is computed by `code`, in a type that holds its result and its first `converted`
    operands.
    """

    def rule(_text: str, operands: Sequence[Bounds]) -> tuple[str, Bounds]:
        result = _bounds(ends(*operands), operands)
        type = result.join(*operands[:converted]).type
        return f"{result.type}({_converted(code, type, len(operands), converted)})", result

    return rule


def choice(_text: str, operands: Sequence[Bounds]) -> tuple[str, Bounds]:
    test, a, b = operands
    chosen = b if test.high == 0 else a.join(b)
    result = _bounds((chosen.low, chosen.high), operands)
    return f"({{0}} ? {result.type}({{1}}) : {result.type}({{2}}))", result


def comparison(may_hold: Callable[[Bounds, Bounds], bool] = lambda a, b: True) -> IntegerRule:
    """`may_hold` is false if the bounds prove that the condition is. That is enough to keep tight bounds for
    `//` and `%` of values that are never negative.
    """

    def rule(text: str, operands: Sequence[Bounds]) -> tuple[str, Bounds]:
        a, b = operands
        return _converted(text, a.join(b).type, 2, 2), Bounds(0, int(may_hold(a, b)))

    return rule


def conjunction(text: str, operands: Sequence[Bounds]) -> tuple[str, Bounds]:
    return text, Bounds(0, int(all(each.high != 0 for each in operands)))
