"""Keeps hold of every descendant process, however it was started, so that none is left behind."""

import contextlib
import ctypes
import os
import signal
import sys
import time
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Makes this process the parent of any descendant whose own parent dies."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def signal_on_parent_death(number: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(number), 0, 0, 0)


def descendants(root: int) -> list[int]:
    """Empty where there is no /proc; there, callers rely on process groups alone."""
    children: dict[int, list[int]] = {}
    for entry in Path("/proc").glob("[0-9]*"):
        if fields := _stat(int(entry.name)):
            children.setdefault(int(fields[1]), []).append(int(entry.name))
    found = list(children.get(root, []))
    for pid in found:
        found += children.get(pid, [])
    return found


def kill_descendants() -> None:
    """Kills and reaps them all. Wait for your own Popen first, if you want its status."""
    deadline = time.monotonic() + 10
    while _has_children() and (found := descendants(os.getpid())) and time.monotonic() < deadline:
        for pid in found:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.005)
        for pid in found:
            with contextlib.suppress(OSError):
                os.waitpid(pid, os.WNOHANG)


def _has_children() -> bool:
    """One system call, where `descendants` reads a file for every process of the machine."""
    if sys.platform == "linux":
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return False
    return True


def kill_group(leader: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(leader, signal.SIGKILL)


def has_died(pid: int) -> tuple[bool, int | None]:
    """Whether a process that is not our child has died and, if still known, its return code."""
    if fields := _stat(pid):
        # proc(5): field 3 is the state, field 52 the exit status as waitpid gives it.
        if fields[0] != "Z":
            return False, None
        return True, os.waitstatus_to_exitcode(int(fields[49])) if len(fields) > 49 else None
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True, None
    return False, None


def describe_hang(seconds: float) -> str:
    return f"hung for more than {seconds:g} s"


def describe_exit(code: int | None) -> str:
    """How a process ended, to go after a subject. These words are stored in verdicts."""
    if code is None:
        return "died"
    if code >= 0:
        return f"exited with status {code}"
    with contextlib.suppress(ValueError):
        return f"was killed by {signal.Signals(-code).name}"
    return f"was killed by signal {-code}"


def _stat(pid: int) -> list[str]:
    try:
        return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
    except OSError:
        return []
