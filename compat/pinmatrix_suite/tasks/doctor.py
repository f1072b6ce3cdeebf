"""The task that loads each library and says what is wrong. It needs no pytest."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pinmatrix_suite import processes
from pinmatrix_suite.hardware import gpus
from pinmatrix_suite.libraries import diagnosis, ffmpeg, fingerprint, loading
from pinmatrix_suite.protocol import catalogue
from pinmatrix_suite.protocol.events import Emit, Hardware, decode
from pinmatrix_suite.tasks import serving

_LOAD = "import sys, pinmatrix_suite.tasks.doctor as d; d.load(sys.argv[1], sys.argv[2:])"


def examine(request: dict[str, Any], scratch: Path, emit: Emit) -> None:
    machine = gpus.probe()
    facts = fingerprint.take(machine) | {"system_ffmpeg": ffmpeg.releases_on_path()}
    emit({"event": "environment", "facts": facts | {"no_gpu": machine.why_none}})
    pending = catalogue.libraries(fingerprint.packages())
    env = os.environ | ffmpeg.loader_variables(scratch)
    while pending:
        command = [sys.executable, "-c", _LOAD, "cuda" if machine.gpus else "cpu", *pending]
        pending = _load_apart(command, env, pending, request["timeout"], scratch, emit)


def _load_apart(
    command: list[str],
    env: dict[str, str],
    pending: list[str],
    timeout: float,
    cwd: Path,
    emit: Emit,
) -> list[str]:
    """Returns the libraries that a crash or a hang kept from being tried."""
    try:
        done = subprocess.run(command, env=env, cwd=cwd, capture_output=True, timeout=timeout)
        output, log = done.stdout, done.stderr
        ending = f"the process {processes.describe_exit(done.returncode)}"
    except subprocess.TimeoutExpired as late:
        output, log = late.stdout or b"", late.stderr or b""
        ending = f"hung for more than {timeout:g} s"
    culprit = pending[0]
    for event in filter(None, map(decode, output.splitlines())):
        if event["event"] == "finished":
            return []
        if event["event"] == "busy":
            culprit = event["name"]
        else:
            emit(event)
    problem = diagnosis.of_crash(culprit, ending, log.decode(errors="replace")[-4000:])
    emit({"event": "unusable", "library": culprit, "problem": vars(problem)})
    lost = catalogue.with_dependents(culprit)
    return [each for each in pending[pending.index(culprit) :] if each not in lost]


def load(hardware: Hardware, libraries: list[str]) -> None:
    emit = serving.take_stdout()

    @contextmanager
    def busy(step: str, name: str) -> Iterator[None]:
        emit({"event": "busy", "name": name})
        yield

    loading.load(libraries, hardware, busy, emit)
    emit({"event": "finished"})
    os._exit(0)


if __name__ == "__main__":
    serving.serve(examine)
