"""Measures the CPU time of the API diff, beside griffe's, and of the numeric sweep.

usage: python benchmarks/upgrade.py [GROUP REQUIREMENT]      (default: cu130 torch==2.16.0)

Run it in this repository. The environments go into a folder of their own, so that the first
figure of each pair is for one that has no bytecode yet. Installing is not counted.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from pinmatrix.base import config, process
from pinmatrix.base.files import cache_folder
from pinmatrix.hosts import local, tasks
from pinmatrix.jobs import snapshotting
from pinmatrix.jobs.upgrade import api_diff, candidate, numerics
from pinmatrix.pins import lockfile
from pinmatrix.pins.records import Lock, Target
from pinmatrix_suite.protocol.events import Event
from pinmatrix_suite.protocol.job import Pins

T = TypeVar("T")

GRIFFE = """
import griffe, sys
old, new = (griffe.load("torch", search_paths=[p], allow_inspection=False) for p in sys.argv[1:])
print("griffe found", sum(1 for _ in griffe.find_breaking_changes(old, new)), "breaking changes")
"""


def timed(what: str, job: Callable[[], T]) -> T:
    """User and system time, of this process and all that it started."""
    start = sum(os.times()[:4])
    answer = job()
    print(f"{sum(os.times()[:4]) - start:6.1f} s  {what}", flush=True)
    return answer


def diff_the_api(locks: list[Lock], root: Path) -> None:
    alone = (replace(lock, group=replace(lock.group, pins=("torch",))) for lock in locks)
    api_diff.changes(*(snapshotting.take(lock, root) for lock in alone))


def run(lock: Lock, root: Path, module: str, arguments: dict[str, Any]) -> list[Event]:
    return tasks.run(tasks.Task(Target.locked(lock), module, arguments), root)


def site_packages(lock: Lock, root: Path) -> str:
    run(lock, root, "pinmatrix_suite.libraries.fingerprint", {})
    (entry,) = (e for e in tasks.ask(local.LocalHost(), root, "list") if e["lock"] == lock.digest)
    return str(next(Path(entry["path"]).glob("lib/*/site-packages")))


def main(group: str = "cu130", requirement: str = "torch==2.16.0") -> None:
    project = config.load()
    root, old = project.root, lockfile.load(project, group)
    locks = [old, candidate.bump(project, old, candidate.requests(old, [requirement])).lock]
    folders = [site_packages(lock, root) for lock in locks]
    for state in ("no bytecode", "with bytecode"):
        timed(f"API diff of torch, no snapshot stored, {state}", partial(diff_the_api, locks, root))
    packages = [lock.packages for lock in locks]
    for folder, name in numerics.folders(packages[0], packages[1], ()).items():
        for lock in locks:
            job = partial(numerics.sweep, partial(run, lock, root), folder, packages, Pins())
            if sweep := timed(f"sweep of {name} {lock.packages[name]}", job):
                operators = {call.operator for call in sweep.calls}
                print(f"it has {len(sweep.calls)} calls to {len(operators)} operators")
    python = [process.uv(), "run", "--quiet", "--no-project", "--with=griffe", "python", "-c"]
    subprocess.run(
        [*python, "import importlib.metadata as m; print('griffe', m.version('griffe'))"],
        check=True,
    )
    timed("griffe", partial(subprocess.run, [*python, GRIFFE, *folders], check=True))


if __name__ == "__main__":
    # Beside the usual cache, and so on a disk where uv can link files instead of copying them.
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_folder()) as cache:
        os.environ["PINMATRIX_CACHE_DIR"] = cache
        main(*sys.argv[1:])
