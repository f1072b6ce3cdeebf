"""List the environments in the cache, or prune them.

The cache is shared by all your projects; PINMATRIX_CACHE_DIR moves it. An
environment that a run is using is never removed. With --on, the cache is that
host's, and --prune also removes the projects' files that were sent there.

example: pinmatrix envs --prune
"""

import time
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from typing import Literal

from msgspec import Struct, convert

from pinmatrix.base import config, files
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.cli import fleet, options
from pinmatrix.hosts import tasks
from pinmatrix.pins import lockfile
from pinmatrix.pins.records import Target
from pinmatrix_suite.judge.findings import Exit


class Environment(Struct):
    """`used` is in seconds since 1970. `current`: it belongs to a lock of this project."""

    name: str
    path: str
    group: str
    lock: str | None
    state: Literal["ready", "damaged", "partial", "removed", "in use"]
    bytes: int
    used: float
    current: bool


class Inventory(Struct, kw_only=True):
    """The environments in one host's cache."""

    schema_version: int = 1
    environments: list[Environment]


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--prune", action="store_true", help="remove all but those of this project's locks")
    add("--all", action="store_true", help="with --prune: remove those too")
    fleet.add_options(parser)
    options.add_json(parser)


def execute(args: Namespace) -> int:
    if args.all and not args.prune:
        raise PinmatrixError("--all goes with --prune")
    project = config.load() if args.prune and not args.all else config.load_or_default()
    host = fleet.from_options(args, project).route(Target("", {}), "cpu").hosts[0]
    current = set()
    for name in project.settings.groups:
        with suppress(PinmatrixError):
            current.add(lockfile.load(project, name).digest)
    entries = tasks.ask(host, project.root, "list")
    for entry in entries:
        entry["current"] = entry["lock"] in current and entry["state"] == "ready"
    if args.prune:
        doomed = {entry["name"]: entry for entry in entries if args.all or not entry["current"]}
        for answer in tasks.ask(host, project.root, "remove", names=list(doomed)):
            doomed[answer["name"]]["state"] = "removed" if answer["removed"] else "in use"
    width = max((len(entry["name"]) for entry in entries), default=0)
    for entry in entries:
        used = time.strftime("%Y-%m-%d", time.localtime(entry["used"]))
        state = "current" if entry["current"] and entry["state"] == "ready" else entry["state"]
        print(f"{entry['name']:{width}}  {state:7}  {entry['bytes'] / 1e9:5.2f} GB  used {used}")
    if not entries:
        print("no environments")
    if args.json:
        files.write_json(args.json, Inventory(environments=convert(entries, list[Environment])))
    return Exit.OK
