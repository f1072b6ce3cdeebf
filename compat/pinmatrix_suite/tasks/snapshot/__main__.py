"""The task: runs the worker again and again, until it has got past each module that kills it.

The request is `{"packages": [NAME, ...], "timeout": SECONDS}`, the time being per module. The one
event is `{"event": "api", "json": TEXT}`.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from pinmatrix_suite import processes
from pinmatrix_suite.libraries import ffmpeg
from pinmatrix_suite.protocol.events import Emit, Problem, event_of
from pinmatrix_suite.tasks import serving


def take(request: dict[str, Any], scratch: Path, emit: Emit) -> None:
    fatal: dict[str, str] = {}
    order, progress, result = (scratch / name for name in ("order.json", "progress", "api.json"))
    emit({"event": "stage", "text": "reading the API"})
    while True:
        order.write_text(json.dumps({**request, "fatal": fatal}))
        progress.write_text("")
        code = _work([order, progress, result], scratch)
        if result.exists():
            emit({"event": "api", "json": result.read_text()})
            return
        how = "timed out" if code == -signal.SIGALRM else processes.describe_exit(code)
        module = progress.read_text().strip().rpartition("\n")[2]
        if not module or module in fatal:
            emit(event_of(Problem("load", f"the process that reads the API {how}")))
            return
        fatal[module] = f"its import {how}"


def _work(files: list[Path], scratch: Path) -> int:
    home = scratch / "home"
    home.mkdir(exist_ok=True)
    env = {name: value for name, value in os.environ.items() if name != "PYTHONWARNINGS"}
    env |= ffmpeg.loader_variables(scratch)
    # The result must not depend on this machine, and what an import writes must not stay on it.
    env |= {"CUDA_VISIBLE_DEVICES": "", "PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1"}
    env |= {"HOME": str(home), "TMPDIR": str(home), "ORT_DISABLE_TELEMETRY": "1"}
    command = [sys.executable, "-m", "pinmatrix_suite.tasks.snapshot.worker", *map(str, files)]
    try:
        return subprocess.call(command, cwd=home, env=env, stdin=subprocess.DEVNULL)
    finally:
        processes.kill_descendants()


if __name__ == "__main__":
    serving.serve(take)
