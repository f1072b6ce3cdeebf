"""The one place that starts processes."""

import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from uv import find_uv_bin

from pinmatrix.base.errors import PinmatrixError
from pinmatrix_suite.judge.findings import Exit

_FINDING_UV = threading.Lock()
# PR_SET_PDEATHSIG outlasts exec. It is set in a Python of its own, since code that runs between
# fork and exec can deadlock in a process with threads.
_DIE_WITH_PARENT = (
    "import ctypes, os, sys; ctypes.CDLL(None).prctl(1, 9, 0, 0, 0); "
    "os.getppid() == int(sys.argv[1]) and os.execv(sys.argv[2], sys.argv[2:])"
)


def uv() -> str:
    with _FINDING_UV:  # It reads sysconfig, whose first use is not thread-safe.
        return find_uv_bin()


def capture(
    command: Sequence[str], *, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end. `env` adds to this process's variables."""
    try:
        return subprocess.run(
            command,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise _cannot_start(command, error) from None


def start(
    command: Sequence[str],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    pass_fds: Sequence[int] = (),
    in_session: bool = False,
) -> subprocess.Popen[bytes]:
    """Starts a command with pipes to and from it, out of reach of the terminal and its Ctrl-C.

    `env` takes the place of this process's variables. With `in_session` it is a background job
    of our terminal, so that a descendant can join the foreground.
    """
    try:
        return subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=not in_session,
            process_group=0 if in_session else None,
            pass_fds=pass_fds,
        )
    except OSError as error:
        raise _cannot_start(command, error) from None


def _cannot_start(command: Sequence[str], error: OSError) -> PinmatrixError:
    return PinmatrixError(f"cannot start {command[0]}: {error.strerror}", code=Exit.NO_EVIDENCE)


def dying_with_us(command: Sequence[str]) -> list[str]:
    """A command that dies with this process. It must give its program's full path."""
    if sys.platform != "linux":
        return list(command)
    return [sys.executable, "-I", "-S", "-c", _DIE_WITH_PARENT, str(os.getpid()), *command]
