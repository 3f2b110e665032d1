"""Arguments that several operations read alike."""

import numbers
import operator

from ._core import ArgumentError
from ._frameworks import Array, framework_of


def dim_of(axis: int, x: Array) -> int:
    """`axis` counted from the front. A scalar counts as a vector of one element."""
    rank: int = x.ndim or 1
    if not -rank <= (axis := operator.index(axis)) < rank:
        raise ArgumentError(f"axis {axis} is out of range for an array of {x.ndim} dims")
    return axis % rank


def flag(name: str, value: object) -> bool:
    """Takes NumPy's booleans, 0 and 1 too, but not a None or a "False" that would pass for its opposite."""
    if value not in (False, True):
        raise ArgumentError(f"`{name}` must be True or False, not {value!r}")
    return bool(value)


def split_scale(scale: float | Array | None, temperature: float | Array | None) -> tuple[float, Array | None]:
    """The factor for all rows, and the array of one for each."""
    if temperature is not None:
        if scale is not None:
            raise ArgumentError("give a scale or a temperature, not both")
        if not isinstance(temperature, numbers.Real):
            return 1.0, framework_of(temperature).reciprocal(temperature)
        if not float(temperature) > 0:
            raise ArgumentError(f"the temperature must be positive, not {temperature}")
        return 1 / float(temperature), None
    if scale is None:
        return 1.0, None
    return (float(scale), None) if isinstance(scale, numbers.Real) else (1.0, scale)
