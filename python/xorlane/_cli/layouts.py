"""The commands that show layouts, combine them and write code for them."""

import argparse

from .. import _core
from .._core import ArgumentError, LinearLayout
from .._types import INPUT_TYPE_NAMES
from .common import Commands, Options, add_command, add_output, add_target, whole_number, write
from .costs import add_memory, memory_for, offsets_of, require_threads
from .layout_arguments import add_layout, bits_of, main_layout, parse, require_linear, second_layout

FORMATS = {
    "printed": lambda layout: str(layout).lstrip("\n"),
    "text": LinearLayout.to_text,
    "json": LinearLayout.to_json,
    "triton": LinearLayout.to_triton_linear,
    "generic": LinearLayout.to_triton_generic_linear,
    "cute": LinearLayout.to_cute,
}


def read_operands(options: Options) -> list[LinearLayout]:
    """Reads the two layouts. They are of different tensors, so --shape applies only where one is needed."""
    return [
        require_linear(parse(text, options, options.shape, if_needed=True))
        for text in (options.layout, options.other)
    ]


def print_layout(layout: LinearLayout, options: Options) -> None:
    print(FORMATS[options.format](layout))


def show(options: Options) -> None:
    """Print a layout, in any format."""
    print_layout(main_layout(options), options)


def draw(options: Options) -> None:
    """Draw a layout as a table, or as SVG if the output's name ends in .svg."""
    layout, view = main_layout(options), options.view
    if view == "banks":
        require_threads(layout, options)
        memory = memory_for(layout, options)
        if memory:
            require_linear(memory)
        layout = offsets_of(layout, memory)
    elif options.memory or options.access_bits or options.write:
        raise ArgumentError("--memory, --access-bits and --write are for --view banks")
    elif view is None and layout.get_out_dim_names() == ["offset"] and layout.has_in_dim("dim0"):
        layout, view = layout.transpose_ins(layout.get_in_dim_names()[::-1]), "threads"  # As CuTe prints it.
    picture = (
        layout.draw_svg if options.output and options.output.suffix.lower() == ".svg" else layout.draw_table
    )
    write(
        picture(
            view or "elements",
            width=options.width,
            element_bits=bits_of(options),
            target=options.target,
            write=options.write,
            access_bits=options.access_bits,
        ),
        options.output,
    )


def compose(options: Options) -> None:
    """Apply one layout and then another, or the other's inverse."""
    first, second = read_operands(options)
    print_layout(first.invert_and_compose(second) if options.invert else first.compose(second), options)


def divide(options: Options) -> int:
    """Divide one layout by another. Exits with 1 if there is no quotient."""
    division = _core.divide_right if options.right else _core.divide_left
    quotient = division(*read_operands(options))
    if quotient is None:
        print("There is no quotient.")
        return 1
    print_layout(quotient, options)
    return 0


def header(options: Options) -> None:
    """Write device functions for a layout. Each option adds one, and may be given again."""
    layout, dtype, made = main_layout(options), options.dtype, _core.DeviceHeader(options.target)
    if not any(getattr(options, kind) for kind in FUNCTIONS):
        raise ArgumentError(f"name at least one function, with --{', --'.join(FUNCTIONS)}")
    for name in options.position:
        made.add_position(name, layout)
    for names, add in (
        (options.load, made.add_load),
        (options.store, made.add_store),
        (options.softmax, made.add_softmax),
    ):
        for name in names:
            add(name, layout, dtype)
    for name, reduction in options.reduce:
        made.add_reduce(name, layout, dtype, reduction)
    for name, k in options.topk:
        try:
            made.add_topk(
                name,
                layout,
                dtype,
                whole_number(k),
                largest=not options.smallest,
                sorted=not options.unsorted,
            )
        except argparse.ArgumentTypeError as error:
            raise ArgumentError(f"--topk: {error}") from None
    for name, other in options.convert:
        made.add_convert(name, layout, second_layout(other, options, layout), dtype)
    write(made.source(), options.output)


FUNCTIONS = {
    "position": ("NAME",),
    "load": ("NAME",),
    "store": ("NAME",),
    "softmax": ("NAME",),
    "reduce": ("NAME", "REDUCTION"),
    "topk": ("NAME", "K"),
    "convert": ("NAME", "LAYOUT"),
}


def add_commands(commands: Commands) -> None:
    parsers = {run: add_command(commands, run) for run in (show, draw, compose, divide, header)}
    for parser in parsers.values():
        add_layout(parser)
    for run in (compose, divide):
        parsers[run].add_argument("other", help="the second layout")
    for printing in (parsers[show], parsers[compose], parsers[divide]):
        printing.add_argument("--format", choices=FORMATS, default="printed")
    for parser in (parsers[draw], parsers[header]):
        add_target(parser)
        add_output(parser)

    parsers[draw].add_argument("--view", choices=("elements", "threads", "banks"))
    add_memory(parsers[draw])
    parsers[draw].add_argument("--width", type=whole_number, default=120, help="of a table, in characters")
    parsers[compose].add_argument(
        "--invert", action="store_true", help="find where `other` keeps each element"
    )
    parsers[divide].add_argument("--right", action="store_true", help="take `other` as the major factor")
    parsers[header].add_argument("--dtype", choices=INPUT_TYPE_NAMES, default="f32")
    for kind, words in FUNCTIONS.items():
        parsers[header].add_argument(
            f"--{kind}", action="append", default=[], metavar=words, nargs=2 if words[1:] else None
        )
    parsers[header].add_argument("--smallest", action="store_true", help="for each top-k")
    parsers[header].add_argument("--unsorted", action="store_true", help="for each top-k")
