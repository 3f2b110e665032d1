"""What several commands share."""

import argparse
import contextlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._core import ArgumentError

Options = argparse.Namespace
Commands = Any  # What add_subparsers returns has no public type.

_MOST_MIB = 16


def add_command(
    commands: Commands, run: Callable[[Options], int | None], *aliases: str
) -> argparse.ArgumentParser:
    """The function's name is the command's, and its docstring the help."""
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
    if not re.fullmatch(r"[0-9]{1,18}(x[0-9]{1,18})*", text := re.sub(" *[xX,] *", "x", text.strip())):
        raise argparse.ArgumentTypeError(f"{text!r} is not a shape such as 32x4096")
    return [int(extent) for extent in text.split("x")]


def read(name: str) -> str:
    """A file, or standard input for "-"."""
    with contextlib.nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as file:
        data = file.read((_MOST_MIB << 20) + 1)
    if len(data) > _MOST_MIB << 20:
        raise ArgumentError(f"{name} is longer than {_MOST_MIB} MiB")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ArgumentError(f"{name} is not UTF-8 text: {error}") from None


def write(text: str, output: Path | None) -> None:
    if output is None:
        print(text, end="")
    else:
        output.write_text(text, "utf-8")
