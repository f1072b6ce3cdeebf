"""Sorts a leg's problems: those that may pass, those of one host, and those that would recur."""

import re

from pinmatrix.hosts import link
from pinmatrix_suite.protocol.events import Problem

_PAUSES = (1.0, 3.0)
TRIES = len(_PAUSES) + 1

_DISK = r"No space left|Stale file handle|Input/output error|Cannot allocate memory"
_NETWORK = (
    r"Request failed after|connect error|dns error|error decoding response|body error|timed out"
    r"|network timeout|Connection (reset|refused|closed)|end of file before|\((5\d\d|429|408) "
)
_LINK = r"the link (closed|was silent)|changed while it was sent"
# Not a job that was cancelled: whoever did that does not want it back.
_CLUSTER = r"Unable to contact slurm|Socket timed out|NODE.FAIL|PREEMPT|Communication connection"
# These overrule the above. An ssh that timed out has had its time already.
_LASTING = (
    r"hash mismatch|certificate|Host key verif|IDENTIFICATION HAS|Permission denied"
    r"|exit status 12[67]\)|exit status 255\): .*timed out|Could not resolve hostname(?!.*Temp)"
    r"|Bad configuration|Can't open user config"
)


def may_pass(problem: Problem) -> bool:
    """Whether the same host is worth another try."""
    signs = {"install": f"{_NETWORK}|{_DISK}", "host": f"{_LINK}|{_CLUSTER}|{_DISK}"}
    return _says(problem, signs.get(problem.kind, _DISK)) and not _says(problem, _LASTING)


def is_of_the_host(problem: Problem) -> bool:
    """Whether another host is worth a try."""
    blames_host = problem.kind in ("host", "cuda", "install")
    return may_pass(problem) or (blames_host and not _says(problem, "hash mismatch"))


def back_off(tries: int) -> bool:
    """Waits before the next try. False if there is to be none."""
    return tries < TRIES and not link.stopping.wait(_PAUSES[tries - 1])


def _says(problem: Problem, signs: str) -> bool:
    return bool(re.search(signs, problem.text, re.IGNORECASE))
