"""The commands that tell what layouts cost."""

import argparse
from pathlib import Path

from .. import _core
from .._core import ArgumentError, BankConflicts, LinearLayout, ReadLayout
from .common import Commands, Options, add_command, add_output, add_target, read, whole_number, write
from .layout_arguments import add_layout, bits_of, extents_of, main_layout, parse, second_layout

Use = tuple[LinearLayout, bool]  # A layout over threads, and whether its access is a write.


def print_field(label: str, text: str) -> None:
    print(f"{label:15} {text}")


def describe_conflicts(banks: BankConflicts) -> str:
    return f"{'none' if banks.ways == 1 else f'{banks.ways}-way'}, {banks.wavefronts} wavefronts"


def require_threads(layout: LinearLayout, options: Options) -> None:
    if not layout.has_in_dim("lane"):
        hint = (
            "give it as --memory" if layout.has_in_dim("offset") else "CuTe's (threads, values) needs --shape"
        )
        raise ArgumentError(f"the layout needs an in dim 'lane', but has {layout.get_in_dim_names()}; {hint}")
    if layout.get_in_dim_size("lane") == 64 and options.target.startswith("sm_"):
        raise ArgumentError(f"the layout has 64 lanes, and {options.target} has 32; add --target gfx942")


def memory_for(layout: LinearLayout, options: Options) -> ReadLayout | None:
    if not options.memory:
        return None
    memory = parse(options.memory, options, extents_of(layout), if_needed=True)
    if memory.layout.has_in_dim("lane"):
        raise ArgumentError("--memory is a layout over threads; for a conversion to it, use --to")
    if memory.layout.has_in_dim("dim0") and layout.has_out_dim("dim0"):
        modes, extents = [size for _, size in memory.layout.in_dims], extents_of(layout)
        if len(modes) != len(extents) or any(map(int.__lt__, modes, extents)):
            raise ArgumentError(
                f"--memory has the modes {modes}, but the tensor is {extents}; tile an atom to that shape, "
                "and leave out a stage mode"
            )
    return memory


def offsets_of(layout: LinearLayout, memory: ReadLayout | None) -> LinearLayout:
    return _core.offsets_in(layout, memory.layout) if memory else _core.row_major_offsets(layout)


def report_access(label: str, use: Use, memory: ReadLayout | None, options: Options) -> BankConflicts:
    """Prints the bank conflicts of one use of the memory. Returns those of the best instruction."""
    (layout, writes), bits, steps = use, bits_of(options), memory.steps if memory else []
    offsets = offsets_of(layout, memory)
    banks = _core.bank_conflicts(
        offsets, bits, options.target, write=writes, access_bits=options.access_bits, steps=steps
    )
    print_field(label, describe_conflicts(banks))
    if steps or options.access_bits:
        return banks
    best = _core.cheapest_access(offsets, bits, options.target, write=writes)
    if best.instruction != _core.Instruction.plain:
        transposed = ".trans" if best.instruction == _core.Instruction.transposed_matrix else ""
        print_field(
            f"{'st' if writes else 'ld'}matrix{transposed}",
            f"fits; conflicts: {describe_conflicts(best.conflicts)}",
        )
    return best.conflicts


def report_swizzles(
    uses: list[Use], current: list[BankConflicts], memory: ReadLayout | None, options: Options
) -> None:
    layout, bits = uses[0][0], bits_of(options)
    rank = len(layout.out_dims)
    if rank < 2 or layout.get_out_dim_names() != [f"dim{dim}" for dim in range(rank)]:
        return
    order, is_padded = list(reversed(range(rank))), bool(memory and memory.steps)
    if memory and memory.layout.is_invertible():
        placed = memory.layout.invert() if memory.layout.has_out_dim("offset") else memory.layout
        if placed.get_in_dim_size("offset") > 1:
            order.sort(key=lambda dim: not placed.get_basis("offset", 0)[dim])
        mode = None if is_padded or not options.target.startswith("sm_") else _core.tma_swizzle(placed, bits)
        if mode and mode.swizzle_bytes:
            print_field("TMA", f"its {mode.swizzle_bytes}-byte swizzle fits")
    if options.access_bits or not (is_padded or any(banks.ways > 1 for banks in current)):
        return
    reads, writes = ([each for each, writing in uses if writing == kind] for kind in (False, True))
    best = _core.suggest_swizzle(reads, writes, order, bits, options.target)
    if best.wavefronts < sum(banks.wavefronts for banks in current) + is_padded:
        ways = max(access.conflicts.ways for access in best.accesses)
        print_field(
            "with a swizzle", f"{'none' if ways == 1 else f'{ways}-way'}, {best.wavefronts} wavefronts"
        )
        for text in filter(None, (best.triton, best.nvmma, best.cute)):
            print_field("", text)


def report_conversion(source: LinearLayout, destination: LinearLayout, options: Options) -> None:
    if options.access_bits:
        raise ArgumentError("--access-bits needs --memory here, since a conversion picks its own accesses")
    plan = _core.cheapest_conversion(source, destination, bits_of(options), options.target)
    print_field("conversion", f"{plan.method.name.replace('_', ' ')}, about {plan.cost:g} cycles a warp")
    if plan.swizzle:
        print_field("shared memory", plan.swizzle.memory.to_text())
        print_field("buffer", f"{_core.buffer_bytes(plan.swizzle, bits_of(options))} bytes")
    for reason in _core.reasons_for_shared_memory(source, destination, plan):
        print_field("because", reason)


def analyse(options: Options) -> None:
    """Tell a layout's vector width, coalescing and bank conflicts, or what converting it costs."""
    layout = main_layout(options)
    if not options.to or options.memory or layout.has_in_dim("lane"):
        require_threads(layout, options)
    memory = memory_for(layout, options)
    if options.to:
        if options.write:
            raise ArgumentError("--write is for one layout: with --to, the first writes and the second reads")
        other = second_layout(options.to, options, layout)
        if other.has_in_dim("offset"):
            require_threads(other, options)
        if not memory:
            return report_conversion(layout, other, options)
        uses = {"write conflicts": (layout, True), "read conflicts": (other, False)}
    else:
        uses = {"bank conflicts": (layout, options.write)}
        offsets, bits = offsets_of(layout, memory), bits_of(options)
        wide = _core.coalescing(offsets, bits, access_bits=options.access_bits)
        print_field("holders", f"{2 ** layout.kernel().dimension} of each element that it reaches")
        print_field("covers all", "yes" if layout.is_surjective() else "no")
        if memory and memory.steps:
            banks = _core.bank_conflicts(
                offsets, bits, options.target, access_bits=options.access_bits, steps=memory.steps
            )
            print_field("vector width", f"{banks.elements} x {bits} bits")
        else:
            print_field("vector width", f"{wide.elements} x {bits} bits")
            print_field(
                "global memory", f"{wide.sectors} sectors in {wide.lines} lines, {wide.efficiency:.0%} used"
            )
    current = [report_access(label, use, memory, options) for label, use in uses.items()]
    return report_swizzles(list(uses.values()), current, memory, options)


def lint(options: Options) -> int:
    """Tell what each conversion and access to memory in a Triton dump costs.

    Exits with 1 if any of it was left out.
    """
    name = options.file.removeprefix("@")
    report = _core.lint(read(name), options.target)
    suffix = options.output.suffix.lower() if options.output else ""
    form = options.format or {".html": "html", ".json": "json"}.get(suffix)
    title = Path(options.file).name.encode(errors="replace").decode()
    write(
        report.to_html(title) if form == "html" else report.to_json() if form == "json" else report.to_text(),
        options.output,
    )
    return 1 if report.unread else 0


def add_memory(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--memory", metavar="LAYOUT", help="Triton's or CuTe's layout of it (default: row-major)"
    )
    parser.add_argument(
        "--access-bits", type=whole_number, default=0, help="of an access (default: the widest)"
    )
    parser.add_argument("--write", action="store_true", help="the access is a store")


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, analyse, "analyze")
    add_layout(parser)
    add_target(parser)
    add_memory(parser)
    parser.add_argument(
        "--to", metavar="LAYOUT", help="analyse the conversion to this one, through --memory if given"
    )

    parser = add_command(commands, lint)
    parser.add_argument("file", help="a .ttgir, or - to read it")
    parser.add_argument("--target", help="such as sm_80 or gfx942 (default: the dump's)")
    parser.add_argument(
        "--format", choices=("text", "json", "html"), help="default: by the output's name, or text"
    )
    add_output(parser)
