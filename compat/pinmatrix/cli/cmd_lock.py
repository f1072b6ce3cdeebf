"""Resolve each group into a hashed lock in constraints/.

Versions that a lock already holds are kept, unless you ask to upgrade them.

example: pinmatrix lock cu130 --upgrade-package numpy
"""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from pinmatrix.base import config, files
from pinmatrix.base.config import Project, normal
from pinmatrix.base.errors import PinmatrixError, nearest, shown
from pinmatrix.cli import options, print_error
from pinmatrix.formats.lock_results import Locked, LockResult, State
from pinmatrix.pins import groups, lockfile
from pinmatrix.pins.records import Lock
from pinmatrix.report.text import printable
from pinmatrix_suite.judge.findings import Exit
from pinmatrix_suite.protocol import pairs


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("groups", nargs="*", metavar="GROUP", help="default: all")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--check", action="store_true", help="write nothing; exit 2 if a lock is stale (offline)")
    add("--upgrade", action="store_true", help="take the newest versions that the pins allow")
    add("--upgrade-package", action="append", metavar="NAME", help="the same, for one package")
    options.add_json(parser)


def execute(args: Namespace) -> int:
    project = config.load()
    names = project.group_names(args.groups)
    _check_packages(project, names, args.upgrade_package or [])
    report, codes = LockResult(), []
    for name in names:
        path = lockfile.path(project, name).relative_to(project.root).as_posix()
        try:
            lock, state = _settle(project, name, args)
        except PinmatrixError as error:
            print_error(error)
            codes.append(error.code)
            report.groups.append(Locked(name, path, "failed", error=str(error), hint=error.hint))
            continue
        warnings = [f"the lock has {each}" for each in lockfile.unmet(lock).values()]
        if not (lock.group.pins or lock.group.unnamed):
            warnings.append(f"{lock.group.source} gives it no pins")
        warnings += pairs.mismatches(lock.packages)
        said = f"{len(lock.packages)} packages, {shown(project.root / path)} {state}"
        if not lock.group.python and int(lock.python_floor[2:]) > sys.version_info.minor:
            said += f", for Python {lock.python_floor} and later"
        print(f"{name}: {'up to date' if state == 'current' else said}", flush=True)
        for warning in warnings:
            print(printable(f"warning: {name}: {warning}"), file=sys.stderr)
        report.groups.append(Locked(name, path, state, lock.digest, lock.packages, warnings))
    if args.json:
        files.write_json(args.json, report)
    return min(codes, default=Exit.OK)


def _check_packages(project: Project, names: list[str], packages: list[str]) -> None:
    """uv takes any name, so a typo would look like a package with nothing newer."""
    locks = [lockfile.path(project, name) for name in names]
    if packages and all(file.exists() for file in locks):
        held = {name for file in locks for name in lockfile.names(files.read_text(file))}
        for package in packages:
            if normal(package) not in held:
                message = f"--upgrade-package: `{package}` is in no lock of {', '.join(names)}"
                raise PinmatrixError(message, hint=nearest(package, held))


def _settle(project: Project, name: str, args: Namespace) -> tuple[Lock, State]:
    if args.check:
        return lockfile.load(project, name), "current"
    upgrade = args.upgrade_package or args.upgrade
    group, file = groups.read(project, name), lockfile.path(project, name)
    previous = files.read_text(file) if file.exists() else ""
    if previous.strip() and not lockfile.is_lock(previous, shown(file)):
        raise PinmatrixError(
            f"{shown(file)} is not a pinmatrix lock, and the lock of {name} would replace it",
            hint="move that file, or give the group another name",
        )
    if upgrade and group.uv_export is not None:
        hint = "upgrade with `uv lock`, then lock again"
        raise PinmatrixError(f"{name} takes its versions from uv.lock", hint=hint)
    if not upgrade:
        with suppress(PinmatrixError):
            return lockfile.parse(previous, group, shown(file)), "current"
    from pinmatrix.pins import resolve  # --check starts sooner without it.

    lock = resolve.resolve(project, group, previous, upgrade=upgrade)
    if (text := lockfile.render(lock)) == previous:
        return lock, "unchanged"
    files.write(files.within(project.root, file), text)
    return lock, "written"
