"""The task: reads the API in one child after another, until one gets past each fatal import.

The request is `{"packages": [NAME, ...], "timeout": SECONDS}`, the time being per module. The one
event is `{"event": "api", "json": TEXT}`.
"""

import os
from functools import partial
from pathlib import Path
from typing import Any

from pinmatrix_suite import isolation, processes
from pinmatrix_suite.libraries import installed, registry
from pinmatrix_suite.protocol.events import Emit, Problem, event_of
from pinmatrix_suite.tasks import serving
from pinmatrix_suite.tasks.snapshot import symbols


def take(request: dict[str, Any], scratch: Path, emit: Emit) -> None:
    emit({"event": "stage", "text": "reading the API"})
    # The result must not depend on this machine, and what an import writes must not stay on it.
    (home := scratch / "home").mkdir()
    os.chdir(home)
    env = os.environ | registry.variables(installed.versions(), scratch)
    env |= {"CUDA_VISIBLE_DEVICES": "", "PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1"}
    env |= {"HOME": str(home), "TMPDIR": str(home)}
    env.pop("PYTHONWARNINGS", None)
    fatal: dict[str, str] = {}
    while True:
        with isolation.spawn(partial(symbols.read_api, request["packages"], fatal), env) as child:
            try:
                emit({"event": "api", "json": next(child.messages(request["timeout"]))})
                return
            except isolation.Died as death:
                how = "timed out" if isinstance(death, isolation.Hung) else str(death)
        processes.kill_descendants()
        if not child.step or child.step in fatal:
            emit(event_of(Problem("load", f"the process that reads the API {how}")))
            return
        fatal[child.step] = f"its import {how}"


if __name__ == "__main__":
    serving.serve(take)
