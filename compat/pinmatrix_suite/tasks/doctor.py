"""The task that loads each library and says what is wrong. It needs no pytest."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from pinmatrix_suite import isolation
from pinmatrix_suite.hardware import gpus
from pinmatrix_suite.libraries import diagnosis, ffmpeg, fingerprint, loading
from pinmatrix_suite.protocol import catalogue
from pinmatrix_suite.protocol.events import Emit, Hardware
from pinmatrix_suite.tasks import serving


def examine(request: dict[str, Any], scratch: Path, emit: Emit) -> None:
    machine = gpus.probe()
    facts = fingerprint.take(machine) | {"system_ffmpeg": diagnosis.ffmpeg_releases()}
    emit({"event": "environment", "facts": facts | {"no_gpu": machine.why_none}})
    pending = catalogue.libraries(fingerprint.packages())
    env = os.environ | ffmpeg.loader_variables(scratch)
    hardware: Hardware = "cuda" if machine.gpus else "cpu"
    os.chdir(scratch)  # For what an import writes.
    while pending:
        work = partial(loading.load_in_child, pending, hardware)
        with isolation.spawn(work, env, capture=True) as child:
            try:
                for event in child.messages(request["timeout"]):
                    emit(event)
                return
            except isolation.Died as death:
                culprit = child.step or pending[0]
                how = str(death) if isinstance(death, isolation.Hung) else f"the process {death}"
                problem = diagnosis.of_crash(culprit, how, child.tail())
        emit({"event": "unusable", "library": culprit, "problem": vars(problem)})
        lost = catalogue.with_dependents(culprit)
        pending = [each for each in pending[pending.index(culprit) :] if each not in lost]


if __name__ == "__main__":
    serving.serve(examine)
