"""The commands that take layouts."""

import argparse

from .. import _core
from .._core import ArgumentError, LinearLayout
from .._types import INPUT_TYPE_NAMES
from .common import (
    Commands,
    Options,
    add_command,
    add_output,
    add_target,
    read,
    shape,
    whole_number,
    write,
)

FORMATS = {
    "printed": lambda layout: str(layout).lstrip("\n"),
    "text": LinearLayout.to_text,
    "json": LinearLayout.to_json,
    "triton": LinearLayout.to_triton_linear,
    "cute": LinearLayout.to_cute,
}


def parse(argument: str, options: Options) -> LinearLayout:
    text = read(argument.removeprefix("@")) if argument == "-" or argument.startswith("@") else argument
    return _core.parse_layout(text, options.shape if ".blocked" in text else None)


def print_layout(layout: LinearLayout, options: Options) -> None:
    print(FORMATS[options.format](layout))


def show(options: Options) -> None:
    """Print a layout, in any format."""
    print_layout(parse(options.layout, options), options)


def draw(options: Options) -> None:
    """Draw a layout as a table, or as SVG if the output's name ends in .svg."""
    layout = parse(options.layout, options)
    picture = (
        layout.draw_svg if options.output and options.output.suffix.lower() == ".svg" else layout.draw_table
    )
    write(
        picture(options.view, width=options.width, element_bits=options.bits, target=options.target),
        options.output,
    )


def compose(options: Options) -> None:
    """Apply one layout and then another, or the other's inverse."""
    first, second = parse(options.layout, options), parse(options.other, options)
    print_layout(first.invert_and_compose(second) if options.invert else first.compose(second), options)


def divide(options: Options) -> int:
    """Divide one layout by another. Exits with 1 if there is no quotient."""
    division = _core.divide_right if options.right else _core.divide_left
    quotient = division(parse(options.layout, options), parse(options.other, options))
    if quotient is None:
        print("There is no quotient.")
        return 1
    print_layout(quotient, options)
    return 0


def analyse(options: Options) -> None:
    """Tell a layout's vector width, coalescing and bank conflicts, or what converting it costs."""
    layout, bits = parse(options.layout, options), options.bits
    if options.to:
        plan = _core.cheapest_conversion(layout, parse(options.to, options), bits, options.target)
        print(f"conversion      {plan.method.name.replace('_', ' ')}, about {plan.cost:g} cycles a warp")
        if plan.swizzle:
            print(f"shared memory   {plan.swizzle.memory.to_text()}")
        return
    print(f"holders         {2 ** layout.kernel().dimension} of each element that it reaches")
    print(f"covers all      {'yes' if layout.is_surjective() else 'no'}")
    if options.memory:
        offsets = layout.invert_and_compose(parse(options.memory, options))
    else:
        row_major = sorted(reversed(layout.get_out_dim_names()), key=lambda name: name != "col")
        offsets = layout.transpose_outs(row_major).flatten_outs()
    wide, banks = _core.coalescing(offsets, bits), _core.bank_conflicts(offsets, bits, options.target)
    print(f"vector width    {wide.elements} x {bits} bits")
    print(f"global memory   {wide.sectors} sectors in {wide.lines} lines, {wide.efficiency:.0%} used")
    print(
        f"bank conflicts  {'none' if banks.ways == 1 else f'{banks.ways}-way'}, {banks.wavefronts} wavefronts"
    )


def header(options: Options) -> None:
    """Write device functions for a layout. Each option adds one, and may be given again."""
    layout, dtype, made = parse(options.layout, options), options.dtype, _core.DeviceHeader(options.target)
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
        made.add_convert(name, layout, parse(other, options), dtype)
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
    parsers = {run: add_command(commands, run) for run in (show, draw, compose, divide, analyse, header)}
    for parser in parsers.values():
        parser.add_argument("layout", help="Triton's, CuTe's or our own text; or @FILE, or - to read it")
        parser.add_argument("--shape", type=shape, help="the tensor's, such as 64x64, for #ttg.blocked")
    for run in (compose, divide):
        parsers[run].add_argument("other", help="the second layout")
    for printing in (parsers[show], parsers[compose], parsers[divide]):
        printing.add_argument("--format", choices=FORMATS, default="printed")
    for parser in (parsers[draw], parsers[analyse]):
        parser.add_argument(
            "--bits", type=whole_number, default=32, help="in an element (default: %(default)s)"
        )
    for parser in (parsers[draw], parsers[analyse], parsers[header]):
        add_target(parser)
    for parser in (parsers[draw], parsers[header]):
        add_output(parser)

    parsers[draw].add_argument("--view", choices=("elements", "threads", "banks"), default="elements")
    parsers[draw].add_argument("--width", type=whole_number, default=120, help="of a table, in characters")
    parsers[compose].add_argument(
        "--invert", action="store_true", help="find where `other` keeps each element"
    )
    parsers[divide].add_argument("--right", action="store_true", help="take `other` as the major factor")
    parsers[analyse].add_argument(
        "--memory", metavar="LAYOUT", help="from offsets to elements (default: row-major)"
    )
    parsers[analyse].add_argument("--to", metavar="LAYOUT", help="analyse the conversion to this one")
    parsers[header].add_argument("--dtype", choices=INPUT_TYPE_NAMES, default="f32")
    for kind, words in FUNCTIONS.items():
        parsers[header].add_argument(
            f"--{kind}", action="append", default=[], metavar=words, nargs=2 if words[1:] else None
        )
    parsers[header].add_argument("--smallest", action="store_true", help="for each top-k")
    parsers[header].add_argument("--unsorted", action="store_true", help="for each top-k")
