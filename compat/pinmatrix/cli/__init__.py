"""The command line. Each cmd_ module is one command, and only the one called is imported.

A command's docstring is its help, with the summary on the first line. It has two functions:
`configure(parser)`, and `execute(args)`, which calls Workspace, prints, and returns the exit code.
"""

import argparse
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

from pinmatrix.base.errors import PinmatrixError, nearest
from pinmatrix_suite.judge.findings import Exit

_INTERRUPTED = 130
_ABOUT = """usage: pinmatrix COMMAND [--help] ...

Run one test suite against every pinned stack, and report what each pin supports.

commands:
{}

example: pinmatrix lock && pinmatrix run"""


class _Outlet(io.FileIO):
    """Drops what nobody reads any more, so that `run | head` ends with the run's own code."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def main(argv: Sequence[str] | None = None) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.stdout is sys.__stdout__:
        sys.stdout, sys.stderr = _reopened(sys.stdout), _reopened(sys.stderr)
    try:
        code = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
        return code
    except PinmatrixError as error:
        return _failed(error)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    except OSError as error:
        return _failed(PinmatrixError(str(error), code=Exit.NO_EVIDENCE))


def _reopened(stream: TextIO | None) -> TextIO:
    """Python gives None for a stream that the shell has closed."""
    outlet = _Outlet(stream.fileno(), "w", closefd=False) if stream else _Outlet(os.devnull, "w")
    encoding = stream.encoding if stream else "utf-8"
    return io.TextIOWrapper(io.BufferedWriter(outlet), encoding, "backslashreplace", None, True)


def _failed(error: PinmatrixError) -> int:
    from pinmatrix.report.text import printable

    hint = f"\nhint: {error.hint}" if error.hint else ""
    print(printable(f"error: {error}{hint}"), file=sys.stderr)
    return error.code


def _dispatch(argv: list[str]) -> int:
    modules = Path(__file__).parent.glob("cmd_*.py")
    commands = {module.stem.removeprefix("cmd_"): module for module in sorted(modules)}
    name = argv[0] if argv else ""
    if name == "--version":
        from importlib.metadata import version

        print(f"pinmatrix {version('pinmatrix')}")
        return Exit.OK
    if name in ("", "-h", "--help"):
        listing = (f"  {each:9} {_summary(module)}" for each, module in commands.items())
        print(_ABOUT.format("\n".join(listing)), file=sys.stdout if name else sys.stderr)
        return Exit.OK if name else Exit.USAGE
    if name not in commands:
        raise PinmatrixError(f"there is no command `{name}`", hint=nearest(name, commands))
    command = importlib.import_module(f"pinmatrix.cli.cmd_{name}")
    parser = argparse.ArgumentParser(
        prog=f"pinmatrix {name}",
        description=command.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # Or every prefix of every flag would have to work for ever.
    )
    command.configure(parser)
    args, unknown = parser.parse_known_intermixed_args(argv[1:])
    if unknown:
        flags = [word.strip("[]") for word in parser.format_usage().split() if "--" in word]
        hint = nearest(unknown[0].partition("=")[0], flags)
        raise PinmatrixError(f"`pinmatrix {name}` does not take `{unknown[0]}`", hint=hint)
    return int(command.execute(args))


def _summary(module: Path) -> str:
    with module.open(encoding="utf-8") as source:
        return source.readline().strip().strip('"')
