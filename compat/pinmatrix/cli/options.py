"""What several commands share: options, their Workspace, and the printing of a result."""

import math
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pinmatrix import Workspace
from pinmatrix.base import files
from pinmatrix.report import output
from pinmatrix.report.progress import Progress
from pinmatrix_suite.protocol.job import DEFAULT_TIMEOUT


@contextmanager
def workspace(args: Namespace) -> Iterator[Workspace]:
    """Shows the job's progress until the block ends."""
    with Progress() as progress:
        yield Workspace(hosts=vars(args).get("hosts"), on=vars(args).get("on"), listener=progress)


def publish(
    result: Any, json: Path | None, form: str = "terminal", file: Path | None = None, **options: Any
) -> int:
    """Writes the result as JSON, and as a page to a file or the screen. Returns its exit code."""
    if json:
        files.write(json, output.render(result, "json"))
    if file:
        files.write(file, output.render(result, form, **options))
    elif form == "terminal":
        output.show(result, unchecked=options.get("unchecked", False))
    else:
        # These formats are UTF-8, whatever the locale is.
        sys.stdout.buffer.write(output.render(result, form, **options))
    return int(result.exit_code)


def positive(text: str) -> float:
    try:
        if 0 < (number := float(text)) < math.inf:
            return number
    except ValueError:
        pass
    raise ArgumentTypeError(f"`{text}` is not a number above 0")


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"`{text}` is not a whole number above 0")
    return int(text)


def output_file(text: str) -> Path:
    """Checked at once, so that a long run does not end with nowhere to write."""
    path = Path(text)
    if path.is_dir():
        raise ArgumentTypeError(f"{text} is a folder")
    if any(parent.is_file() for parent in path.parents):
        raise ArgumentTypeError(f"{text} is inside a file")
    return path


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", type=output_file, metavar="FILE", help="also write JSON here")


def add_hosts(parser: ArgumentParser) -> None:
    from pinmatrix.hosts import hosts_file  # Slow to import.

    default = str(hosts_file.default()).replace("%", "%%")
    add = parser.add_argument
    add("--hosts", type=Path, metavar="FILE", help=f"the hosts file (default: {default})")
    add("--on", metavar="HOST", help="use this host alone, for CPU work too; `local` is this one")


def add_running(parser: ArgumentParser) -> None:
    """The options of every command that runs checks."""
    parser.add_argument(
        "--timeout",
        type=positive,
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help="the limit for each check (default: %(default)g)",
    )
    add_hosts(parser)
    add_json(parser)
