"""Serves one request from standard input, and answers with events on standard output."""

from __future__ import annotations

import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from pinmatrix_suite import processes
from pinmatrix_suite.agent import CannotError, launch, slurm, workspace
from pinmatrix_suite.agent.environments import Environments
from pinmatrix_suite.agent.line import Line
from pinmatrix_suite.hardware import gpus
from pinmatrix_suite.protocol.events import Problem, event_of
from pinmatrix_suite.tasks import serving

Request = dict[str, Any]


def _probe(request: Request, cache: Path, line: Line) -> None:
    machine = gpus.probe()
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    facts = vars(machine) | {"gpus": [vars(gpu) for gpu in machine.gpus], "cores": cores or 1}
    facts["platform"] = f"{platform.system()}-{platform.machine()}".lower()
    line.emit({"event": "machine", **facts, "identity": _identity()})


def _identity() -> str:
    """Changes with the kernel, the processor, the Python, the compiler or the libraries."""
    parts: list[object] = [os.uname(), sys.version]
    with suppress(OSError):
        cpu = Path("/proc/cpuinfo").read_text()
        parts += sorted(set(re.findall(r"(?m)^(?:model name|flags|Features)\b.*", cpu)))
    for path in filter(None, ("/etc/ld.so.cache", shutil.which("c++"))):
        with suppress(OSError):
            parts.append((path, Path(path).stat().st_mtime_ns))
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _partition(request: Request, cache: Path, line: Line) -> None:
    line.emit({"event": "machine", **slurm.describe(slurm.Options(request["slurm"]["options"]))})


def _list(request: Request, cache: Path, line: Line) -> None:
    for entry in Environments(cache, "uv", line.emit).entries():
        line.emit({"event": "entry", **entry})


def _remove(request: Request, cache: Path, line: Line) -> None:
    environments = Environments(cache, "uv", line.emit)
    for name in request["names"]:
        line.emit({"event": "removal", "name": name, "removed": environments.remove(name)})
    workspace.forget(cache)


def _task(request: Request, cache: Path, line: Line) -> None:
    if request.get("tell_gpus"):
        _probe(request, cache, line)
    launch.run(request, cache, line)


_ACTIONS = {
    "probe": _probe,
    "partition": _partition,
    "list": _list,
    "remove": _remove,
    "task": _task,
}


def _serve(request: Request, archive: bytes, cache: Path, line: Line) -> None:
    try:
        if request.get("slurm") and request["action"] != "partition":
            slurm.Job(request).run(archive, line)
        else:
            line.open()
            _ACTIONS[request["action"]](request, cache, line)
        line.emit({"event": "end"})
    except CannotError as error:
        line.emit(event_of(error.problem))
    except (OSError, subprocess.SubprocessError) as error:
        line.emit(event_of(Problem("host", str(error))))
    finally:
        processes.kill_descendants()


def main(request: Request, archive: bytes, cache: Path) -> NoReturn:
    line = Line(serving.take_stdout(), request["patience"])
    processes.adopt_orphans()
    with suppress(SystemExit, BrokenPipeError):
        _serve(request, archive, cache, line)
        os._exit(0)
    os._exit(1)  # An orderly exit would wait for threads that are blocked on a dead link.
