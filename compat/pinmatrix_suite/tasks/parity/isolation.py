"""Runs each case in a process of its own, so that a crash or a hang costs that model alone.

As a task, it takes a list of cases, and sends a `case` event for each.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO, Any

from pinmatrix_suite import processes
from pinmatrix_suite.hardware import gpus
from pinmatrix_suite.libraries import fingerprint
from pinmatrix_suite.protocol.catalogue import SUITE_ROOT
from pinmatrix_suite.protocol.events import Emit, decode
from pinmatrix_suite.protocol.scratch import scratch_folder
from pinmatrix_suite.tasks import serving
from pinmatrix_suite.tasks.parity.case import said

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LOG_LIMIT = 8000


def run(case: dict[str, Any], root: Path, timeout: float | None) -> dict[str, Any]:
    """The fields of the case's report, or a `problem` if onnxruntime does not load."""
    facts: dict[str, Any] = {"step": "loading onnxruntime"}
    with tempfile.TemporaryFile() as events, tempfile.TemporaryFile() as output:
        ending = _wait({"case": case, "root": str(root)}, events, output, timeout)
        events.seek(0)
        for event in filter(None, map(decode, events)):
            facts |= event["facts"]
        output.seek(max(0, output.seek(0, os.SEEK_END) - _LOG_LIMIT))
        log = _COLOUR.sub("", output.read().decode(errors="replace")).strip()
    failure = f"while {facts.pop('step')}, {facts.pop('raised', f'the process {ending}')}"
    if "status" not in facts:
        facts |= {"status": "ERROR", "detail": failure}
    elif case.get("measure_tf32") and "outputs" in facts:
        facts.setdefault("default_mode", {"tf32": "unknown", "fault": failure})
    if "fell back" in facts["detail"] and (cause := _logged_cause(log)):
        facts["detail"] += f": {cause}"
    return facts | {"log": log}


def _wait(request: dict[str, Any], events: IO[bytes], log: IO[bytes], timeout: float | None) -> str:
    # With this set, the default mode would be measured as TF32 and computed as float32.
    env = {name: value for name, value in os.environ.items() if name != "NVIDIA_TF32_OVERRIDE"}
    with scratch_folder() as scratch:
        worker = subprocess.Popen(
            [sys.executable, "-m", "pinmatrix_suite.tasks.parity.worker"],
            cwd=SUITE_ROOT.parent,  # `-m` imports from here, where no project's module shadows.
            env=env | {"TMPDIR": scratch},
            stdin=subprocess.PIPE,
            stdout=events,
            stderr=log,
            start_new_session=True,
        )
        try:
            worker.communicate(json.dumps(request).encode(), timeout)
        except subprocess.TimeoutExpired:
            return f"hung for more than {timeout:g} s"
        finally:
            processes.kill_group(worker.pid)
            worker.wait()
    return processes.describe_exit(worker.returncode)


def _logged_cause(log: str) -> str:
    """The runtime falls back without raising, and only logs why."""
    found = re.search(r"\[E:onnxruntime:Default[^\]]*\] (.*)|EP Error (.*)", log)
    return said(Exception(found[1] or found[2])) if found else ""


def run_all(request: dict[str, Any], scratch: Path, emit: Emit) -> None:
    machine = gpus.probe() if request["hardware"] == "cuda" else gpus.Machine()
    emit({"event": "environment", "facts": fingerprint.take(machine)})
    for case in request["cases"]:
        emit({"event": "stage", "text": f"comparing {case['model']}"})
        facts = run(case, Path.cwd(), request["timeout"])
        if "problem" in facts:
            emit({"event": "problem", **facts["problem"]})
            return
        emit({"event": "case", "facts": facts})


if __name__ == "__main__":
    serving.serve(run_all)
