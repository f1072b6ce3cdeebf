"""The command line. Each cmd_ module is one command, and only the one called is imported.

A command's docstring is its help, with the summary on the first line. It has two functions:
`configure(parser)`, and `execute(args)`, which returns the exit code.
"""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from pinmatrix.base.errors import PinmatrixError, nearest
from pinmatrix_suite.judge.findings import Exit

_INTERRUPTED = 130
_ABOUT = """usage: pinmatrix COMMAND [--help] ...

Run one test suite against every pinned stack, and report what each pin supports.

commands:
{}

example: pinmatrix lock && pinmatrix run"""


def main(argv: Sequence[str] | None = None) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except PinmatrixError as error:
        print_error(error)
        return error.code
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + 13
    except OSError as error:
        print_error(PinmatrixError(str(error)))
        return Exit.NO_EVIDENCE


def print_error(error: PinmatrixError) -> None:
    from pinmatrix.report.text import printable

    hint = f"\nhint: {error.hint}" if error.hint else ""
    print(printable(f"error: {error}{hint}"), file=sys.stderr)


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
    _finish_an_upgrade()
    return int(command.execute(args))


def _finish_an_upgrade() -> None:
    """No command may see half of an `upgrade --apply` that was cut short."""
    from pinmatrix.jobs.upgrade import journal

    if finished := journal.recover(Path.cwd()):
        print(finished, file=sys.stderr)


def _summary(module: Path) -> str:
    with module.open(encoding="utf-8") as source:
        return source.readline().strip().strip('"')
