"""The task that runs a command of the user's, in the surroundings that the project's tests have.

Its `started` event says that Ctrl-C is the command's own from now on. `exited` has the `status` as
a shell gives it and, if the command could not be started, the `error`.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from pinmatrix_suite.agent import attached
from pinmatrix_suite.leg import checkouts
from pinmatrix_suite.libraries import installed, registry
from pinmatrix_suite.protocol.events import Emit
from pinmatrix_suite.tasks import serving

_NOT_RUNNABLE, _NOT_FOUND, _SIGNALLED = 126, 127, 128
_CLEAR_UP_SECONDS = 2


def run(request: dict[str, Any], scratch: Path, emit: Emit) -> None:
    """`job` is the process group that the terminal's keys signal, on the user's own machine."""
    env = _variables(request, scratch)
    folder = Path.cwd() / request["folder"]
    folder.mkdir(parents=True, exist_ok=True)  # One with no file to send is not on a host.
    stdin, stdout, stderr = attached.inherited()
    emit({"event": "started"})
    try:
        child = subprocess.Popen(
            request["command"],
            cwd=folder,
            env=env | {"PWD": str(folder)},
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            preexec_fn=lambda: _join(request["job"]),
        )
    except OSError as error:
        is_missing = isinstance(error, FileNotFoundError)
        why = "was not found" if is_missing else f"cannot be run: {error.strerror}"
        status = _NOT_FOUND if is_missing else _NOT_RUNNABLE
        emit({"event": "exited", "status": status, "error": why})
        return
    try:
        status = child.wait()
    finally:
        child.terminate()
        with suppress(subprocess.TimeoutExpired):
            child.wait(_CLEAR_UP_SECONDS)
    emit({"event": "exited", "status": status if status >= 0 else _SIGNALLED - status, "error": ""})


def _variables(request: dict[str, Any], scratch: Path) -> dict[str, str]:
    root, own = Path.cwd(), dict(request["env"])
    env = os.environ | registry.variables(installed.versions(), scratch)
    del env[attached.VARIABLE]
    # The tests find the root too, since they run under `python -m pytest`.
    own_search = os.pathsep.join([".", own.pop("PYTHONPATH", "")])
    env |= own
    checkouts.make_importable(request["checkouts"], root, scratch, env, own_search)
    env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]])
    return env


def _join(job: int | None) -> None:
    """In the user's job, the command may read the terminal, and gets its Ctrl-C and Ctrl-Z."""
    signal.signal(signal.SIGTTIN, signal.SIG_DFL)
    signal.signal(signal.SIGTTOU, signal.SIG_DFL)
    if job:
        os.setpgid(0, job)


if __name__ == "__main__":
    serving.serve(run)
