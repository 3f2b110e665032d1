"""The types that the functions' signatures use, and the names of the element types."""

import re
import typing
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from ._core import ArgumentError

if TYPE_CHECKING:
    from typing_extensions import Unpack as Unpack
else:
    # Python 3.10 has no Unpack. We only read its argument, so any generic serves.
    Unpack = getattr(typing, "Unpack", list)

DType: TypeAlias = Any  # A framework's type, or a name such as "bfloat16" or "bf16".
Axes: TypeAlias = int | Sequence[int] | None

# In the order of C++'s DType.
TYPE_NAMES = (
    *("float32", "float16", "bfloat16", "float64"),
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    "bool",
    *(f"float8_{kind}" for kind in ("e4m3fn", "e5m2", "e4m3fnuz", "e8m0fnu")),
)
SHORT_TYPE_NAMES = {
    name.replace("loat", "").replace("int", "i").replace("ui", "u").replace("_", ""): name
    for name in TYPE_NAMES
    if name != "bool"
}
# The types that the `xorlane` command takes. No built-in function reads an 8-bit float.
INPUT_TYPE_NAMES = [name for name in SHORT_TYPE_NAMES if not name.startswith("f8")]


def name_of(dtype: DType) -> str:
    """Returns the name of any framework's type, such as "float32"."""
    name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")  # NumPy's types are classes.
    return SHORT_TYPE_NAMES.get(name, name)


def code_of(dtype: DType) -> int:
    if (name := name_of(dtype)) not in TYPE_NAMES:
        raise ArgumentError(f"the type is {dtype!r}, but must be one of {', '.join(TYPE_NAMES)}")
    return TYPE_NAMES.index(name)


def size_of(dtype: DType) -> int:
    """Returns the size of an element in bytes."""
    bits = re.search("[0-9]+", TYPE_NAMES[code_of(dtype)])
    return int(bits[0]) // 8 if bits else 1


def is_float(dtype: DType) -> bool:
    return "float" in name_of(dtype)


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


@dataclass(frozen=True)
class Placeholder:
    """Describes an array for a `warm_up`, without its memory. `gpu` is an ordinal, or None for the CPU.

    `dtype` is a framework's type, or a name such as "bfloat16" or "bf16". For a sum or a product of PyTorch's
    unsigned integers, give PyTorch's type, because PyTorch makes that result signed. `strides` count
    elements, as PyTorch's do, and are those of a packed array by default. `offset` is the number of elements
    between an aligned address and the first element. So for `x` of shape (8, 1000), `x[:, 1:]` has the
    strides (1000, 1) and the offset 1.
    """

    shape: Sequence[int]
    dtype: DType
    gpu: int | None = None
    strides: Sequence[int] | None = None
    offset: int = 0

    def __post_init__(self) -> None:
        def is_extent(n: Any, least: int = 0) -> bool:
            return hasattr(n, "__index__") and least <= n < 2**63

        if not (hasattr(self.shape, "__len__") and all(map(is_extent, self.shape))):
            raise ArgumentError(f"a Placeholder's shape is a sequence of whole numbers, not {self.shape!r}")
        if self.strides is not None and not (
            hasattr(self.strides, "__len__")
            and len(self.strides) == len(self.shape)
            and all(is_extent(stride, -(2**63)) for stride in self.strides)
        ):
            raise ArgumentError(
                f"a Placeholder's strides are an integer for each dim of {self.shape!r}, not {self.strides!r}"
            )
        if not is_extent(self.offset):
            raise ArgumentError(f"a Placeholder's offset is a whole number of elements, not {self.offset!r}")
        if not (self.gpu is None or (is_extent(self.gpu) and self.gpu < 2**16)):
            raise ArgumentError(f"a Placeholder's gpu is an ordinal or None, not {self.gpu!r}")
        name: Any = getattr(self.dtype, "__name__", self.dtype)
        object.__setattr__(self, "dtype", SHORT_TYPE_NAMES.get(name, name))

    @property
    def ndim(self) -> int:
        return len(self.shape)


Array: TypeAlias = SupportsDLPack | Placeholder
# Results come back in the type of the first array.
A = TypeVar("A", bound=Array)
