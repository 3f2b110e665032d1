"""Helpers that several commands share: options, shapes, and reading and writing files."""

import argparse
import contextlib
import os
import re
import stat
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._core import ArgumentError, replace_file

Options = argparse.Namespace
Commands = Any  # What add_subparsers returns has no public type.

_MOST_MIB = 16


def add_command(
    commands: Commands, run: Callable[[Options], int | None], *aliases: str
) -> argparse.ArgumentParser:
    """Adds a command. It gets the name of the function `run`, and that function's docstring as its help."""
    text = run.__doc__ or ""
    parser: argparse.ArgumentParser = commands.add_parser(
        run.__name__, aliases=aliases, help=text.partition("\n")[0], description=text, allow_abbrev=False
    )
    parser.set_defaults(run=run)
    return parser


def add_target(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", default="sm_90", help="such as sm_80 or gfx942 (default: %(default)s)")


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="write there, not to the terminal")


def whole_number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number below 10^9")
    return int(text)


def shape(text: str) -> list[int]:
    """Takes 32x151936, 32 x 151,936 and (32, 151936). Refuses 32,128, which may be one extent or two."""
    bare = re.sub(r"^\((.*?),? *\)$|^\[(.*)\]$", r"\1\2", text.strip()).strip()
    extents = re.split(" *[xX*\N{MULTIPLICATION SIGN}] *", bare)
    if len(extents) == 1:
        if re.search(r"(?<![0-9_])[1-9][0-9]{0,2},[0-9]{3}(?![0-9_])", bare):
            raise argparse.ArgumentTypeError(
                f"in {text!r}, a comma may separate extents or thousands; write a shape such as 32x4096"
            )
        extents = re.split(" *, *", bare)
    if not all(re.fullmatch(r"[0-9]{1,18}|[1-9][0-9]{0,2}([,_][0-9]{3}){1,5}", each) for each in extents):
        raise argparse.ArgumentTypeError(f"{text!r} is not a shape such as 32x4096")
    return [int(each.replace(",", "")) for each in extents]


def read(name: str) -> str:
    """Reads a file, or standard input for "-"."""
    with contextlib.nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as file:
        data = file.read((_MOST_MIB << 20) + 1)
    if len(data) > _MOST_MIB << 20:
        raise ArgumentError(f"{name} is longer than {_MOST_MIB} MiB")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ArgumentError(f"{name} is not UTF-8 text: {error}") from None


def _identity(file: str | Path | int) -> tuple[int, int] | None:
    """A regular file's device and inode, which are the same through every link and spelling of its path."""
    try:
        found = os.stat(file)
    except OSError:
        return None
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None


def refuse_to_overwrite_inputs(options: Options) -> None:
    """Raises if an output file is also an input. This must run before the command does any work."""
    given = vars(options)
    layouts = [given.get(name) for name in ("layout", "other", "memory", "to")]
    layouts += [layout for _, layout in given.get("convert", ())]
    names = [each for each in layouts if each and (each == "-" or each.startswith("@"))]
    names += [str(given[name]) for name in ("file", "tuning") if given.get(name)]
    inputs = {
        _identity(0 if path == "-" else path) for name in names for path in (name, name.removeprefix("@"))
    }
    for output in filter(None, (given.get("output"), given.get("bundle"))):
        if _identity(output) in inputs - {None}:
            raise ArgumentError(f"{output} is an input, and would be overwritten; name another output")


def write(text: str, output: Path | None) -> None:
    """A file keeps its old contents unless all of the new ones are written."""
    if output is None:
        print(text, end="")
    elif not output.exists() or (output.is_file() and os.access(output, os.W_OK)):
        replace_file(output, text)
    else:  # A device or a pipe is written directly. For anything else, this raises the system's own error.
        output.write_text(text, "utf-8")
