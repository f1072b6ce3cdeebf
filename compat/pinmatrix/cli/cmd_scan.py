"""Find the lines of this project that break on a pin, without running them.

It reads each group's API snapshot in constraints/. One that is missing or stale is taken first,
which installs that group. Exits 1 if a line breaks.

example: pinmatrix scan src --group cu128
"""

import gc
import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pinmatrix.base import config
from pinmatrix.cli import options


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", type=Path, metavar="PATH", help="default: the whole project")
    add("--group", action="append", default=[], help="scan against this group (default: all)")
    add("--format", choices=["terminal", "github"], default="terminal", help="default: terminal")
    add("--strict", action="store_true", help="exit 3 if a file could not be read")
    add("--unchecked", action="store_true", help="also list each use that could not be checked")
    add("--refresh", action="store_true", help="take the snapshots again, even if they are current")
    options.add_json(parser)


def execute(args: Namespace) -> int:
    # The process ends with the scan. Collecting what it leaves would add a tenth to its time.
    gc.disable()
    with options.workspace(args) as workspace:
        result = workspace.scan(
            args.paths, groups=args.group, strict=args.strict, refresh=args.refresh
        )
    gc.freeze()
    prefix = _prefix() if args.format == "github" else ""
    return options.publish(result, args.json, args.format, unchecked=args.unchecked, prefix=prefix)


def _prefix() -> str:
    """GitHub wants paths from the top of the repository, and the project may be below it."""
    root = config.load().root
    top = Path(os.environ.get("GITHUB_WORKSPACE", root)).resolve()
    return f"{root.relative_to(top).as_posix()}/" if top in root.parents else ""
