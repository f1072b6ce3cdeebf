"""Sorts a leg's problems: those that may pass, those of one host, and those that would recur."""

import re
import threading
from dataclasses import replace

from pinmatrix_suite.protocol import events
from pinmatrix_suite.protocol.events import Problem

_PAUSES = (1.0, 3.0)
TRIES = len(_PAUSES) + 1
_MAY_PASS = (events.LINK_CLOSED, events.LINK_SILENT, events.FILE_CHANGED, events.OUTAGE)

_DISK = r"No space left|Stale file handle|Input/output error|Cannot allocate memory"
_NETWORK = (
    r"Request failed after|connect error|dns error|error decoding response|body error|timed out"
    r"|network timeout|Connection (reset|refused|closed)|end of file before|\((5\d\d|429|408) "
)
# Not a job that was cancelled: whoever did that does not want it back.
_CLUSTER = r"Unable to contact slurm|Socket timed out|NODE.FAIL|PREEMPT|Communication connection"
_REFUSAL = (
    r"certificate|Host key verif|IDENTIFICATION HAS|Permission denied"
    r"|Could not resolve hostname(?!.*Temp)|Bad configuration|Can't open user config"
)
# A code, its signs, and the one kind of problem that they hold for. The first match counts.
_SIGNS = (
    (events.HASH_MISMATCH, "hash mismatch", None),
    (events.REFUSED, _REFUSAL, None),
    (events.OUTAGE, _DISK, None),
    (events.OUTAGE, _NETWORK, "install"),
    (events.OUTAGE, _CLUSTER, "host"),
    (events.REFUSED, "timed out", "host"),  # An ssh that timed out has had its time already.
)


def coded(problem: Problem) -> Problem:
    """The problem, with the code for what ssh, uv, Slurm or the system says in it, if any."""
    for code, signs, kind in _SIGNS:
        if kind in (None, problem.kind) and re.search(signs, problem.text, re.IGNORECASE):
            return replace(problem, code=code)
    return problem


def may_pass(problem: Problem) -> bool:
    """Whether the same host is worth another try."""
    return problem.code in _MAY_PASS


def is_of_the_host(problem: Problem) -> bool:
    """Whether another host is worth a try."""
    blames_host = problem.kind in ("host", "cuda", "install")
    return may_pass(problem) or (blames_host and problem.code != events.HASH_MISMATCH)


def back_off(tries: int, stopping: threading.Event) -> bool:
    """Waits before the next try. False if there is to be none."""
    return tries < TRIES and not stopping.wait(_PAUSES[tries - 1])
