"""The `xorlane` command."""

import argparse
import signal
import sys
from collections.abc import Sequence

from .._core import Error, __version__
from . import costs, kernels, layouts, machine
from .common import refuse_to_overwrite_inputs


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "xorlane", description="Linear layouts, and the kernels made from them.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"xorlane {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for group in (layouts, costs, kernels, machine):
        group.add_commands(commands)
    options = parser.parse_args(arguments)
    for name, value in vars(options).items():
        if name not in ("file", "output") and "\\udc" in repr(value):  # Python decodes a stray byte to that.
            parser.error(f"{value!r} is not UTF-8 text")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Ends quietly in `xorlane ... | head`.
    try:
        refuse_to_overwrite_inputs(options)
        return int(options.run(options) or 0)
    except (Error, OSError, UnicodeError) as error:
        print(f"xorlane: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except MemoryError:
        print("xorlane: there is not enough memory for that", file=sys.stderr)
    return 2
