"""Find the lines of this project that break on a pin, without running them.

It reads each group's API snapshot in constraints/. One that is missing or stale is taken first,
which installs that group. Exits 1 if a line breaks.

example: pinmatrix scan src --group cu128
"""

import gc
import os
import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from rich.console import Console

from pinmatrix.base import config, files
from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError, shown
from pinmatrix.cli import options
from pinmatrix.formats.snapshots import Snapshot
from pinmatrix.jobs import scan, snapshotting
from pinmatrix.pins import lockfile
from pinmatrix.report import scan_page
from pinmatrix.report.progress import Progress
from pinmatrix_suite.judge.findings import Exit


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", type=Path, metavar="PATH", help="default: the whole project")
    add("--group", action="append", default=[], help="scan against this group (default: all)")
    add("--format", choices=["terminal", "github"], default="terminal", help="default: terminal")
    add("--unchecked", action="store_true", help="also list each use that could not be checked")
    add("--refresh", action="store_true", help="take the snapshots again, even if they are current")
    options.add_json(parser)


def execute(args: Namespace) -> int:
    # The process ends with the scan. Collecting what it leaves would add a tenth to its time.
    gc.disable()
    project = config.load()
    if not scan.files_of(project, args.paths):
        hint = "name files or folders, or set `paths` in [tool.pinmatrix.scan]"
        raise PinmatrixError("there is no Python file to scan", hint=hint, code=Exit.NO_EVIDENCE)
    result = scan.scan(project, _snapshots(project, args.group, args.refresh), args.paths)
    if args.json:
        files.write_json(args.json, result)
    if args.format == "github":
        print("\n".join(scan_page.github(result, _prefix(project), unchecked=args.unchecked)))
    else:
        lines = scan_page.terminal(result, unchecked=args.unchecked)
        Console().print(*lines, sep="\n", soft_wrap=True)
    gc.freeze()
    return scan.exit_code(result)


def _snapshots(project: Project, groups: list[str], refresh: bool) -> dict[str, Snapshot]:
    locks = {name: lockfile.load(project, name) for name in project.group_names(groups)}
    snapshots = {}
    for name, lock in locks.items():
        if (snapshot := None if refresh else snapshotting.stored(project, lock)) is None:
            with Progress() as progress:
                snapshot = snapshotting.current(
                    project, lock, partial(progress, name), refresh=True
                )
            print(
                f"{name}: {shown(snapshotting.path(project, name))} written; commit it",
                file=sys.stderr,
            )
        snapshots[name] = snapshot
    return snapshots


def _prefix(project: Project) -> str:
    workspace = Path(os.environ.get("GITHUB_WORKSPACE", project.root)).resolve()
    root = project.root.resolve()
    return f"{root.relative_to(workspace).as_posix()}/" if workspace in root.parents else ""
