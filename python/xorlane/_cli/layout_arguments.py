"""Reads the layouts that a command's arguments give."""

import argparse
import os
import re

from .. import _core
from .._core import ArgumentError, LinearLayout, ReadLayout
from .common import Options, read, shape, whole_number

DEFAULT_BITS = 32


class _TypedShape(argparse.Action):
    """Parses --shape. A shape with a type, such as 64x64xf16, gives the element's bits too."""

    def __call__(
        self, _: argparse.ArgumentParser, options: Options, text: object, __: str | None = None
    ) -> None:
        typed = re.fullmatch(
            r"(.*[0-9]) *x *(?:b?f|b?float|fp|u?i|u?int|tf)(4|8|16|32|64)(?:[eE][0-9][a-zA-Z0-9]*)? *",
            str(text),
        )
        try:
            options.shape = shape(typed[1] if typed else str(text))
        except argparse.ArgumentTypeError as error:
            raise argparse.ArgumentError(self, str(error)) from None
        options.bits_of_shape = int(typed[2]) if typed else None


def add_layout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("layout", help="Triton's, Gluon's, CuTe's or our own text; or @FILE, or - to read it")
    parser.add_argument("--shape", action=_TypedShape, help="the tensor's, such as 64x64 or 64x64xf16")
    parser.add_argument(
        "--bits", type=whole_number, help=f"in an element (default: the type's, or {DEFAULT_BITS})"
    )
    parser.add_argument(
        "--swizzle-bytes", action="store_true", help="CuTe's swizzles count bytes, as on a pointer"
    )
    parser.set_defaults(bits_of_shape=None, target="sm_90")


def parse(
    argument: str, options: Options, extents: list[int] | None, *, if_needed: bool = False
) -> ReadLayout:
    """Reads a layout from text, @FILE or "-". If the text has an element type, this sets `options.bits`."""
    if os.path.isfile(argument):
        raise ArgumentError(f"to read that file, write @{argument}")
    options.bits = _agreed(options.bits, options.bits_of_shape)
    given = _core.read_layout(
        read(argument.removeprefix("@")) if argument == "-" or argument.startswith("@") else argument,
        extents,
        shape_if_needed=if_needed,
        target=options.target,
        swizzle_element_bits=(options.bits or DEFAULT_BITS) if options.swizzle_bytes else 0,
    )
    # An access through pointers moves what they point to, and a conversion moves the pointers themselves.
    bits = given.element_bits if getattr(options, "to", None) else given.pointee_bits or given.element_bits
    options.bits = _agreed(options.bits, 8 if bits == 1 else bits)  # A boolean takes a byte.
    return given


def _agreed(bits: int | None, other: int | None) -> int | None:
    if bits is not None and other is not None and bits != other:
        raise ArgumentError(f"an element is said to have {bits} bits, and also {other}")
    return other if bits is None else bits


def bits_of(options: Options) -> int:
    return DEFAULT_BITS if options.bits is None else int(options.bits)


def require_linear(given: ReadLayout) -> LinearLayout:
    if given.steps:
        raise ArgumentError(
            f"not linear over F2: the offsets {given.steps} are padded. `analyse --memory` counts the "
            "conflicts of such a layout, and names a swizzle that does the same"
        )
    return given.layout


def main_layout(options: Options) -> LinearLayout:
    return require_linear(parse(options.layout, options, options.shape))


def extents_of(layout: LinearLayout) -> list[int]:
    return [size for _, size in layout.out_dims]


def second_layout(argument: str, options: Options, layout: LinearLayout) -> LinearLayout:
    """Reads another layout of the tensor that `layout` covers."""
    is_tensor = layout.has_out_dim("dim0")
    return require_linear(parse(argument, options, extents_of(layout) if is_tensor else None))
