"""The one error that users see, and what goes into its message."""

import os
import shlex
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

from pinmatrix_suite.judge.findings import Exit

# The commands that have a nox session of their own name.
NOX_COMMANDS = ("lock", "accept", "upgrade")


class PinmatrixError(Exception):
    """Says what went wrong and where. The hint says what to do next."""

    def __init__(self, message: str, *, hint: str = "", code: Exit = Exit.USAGE) -> None:
        super().__init__(message)
        self.hint = hint
        self.code = code


def nearest(name: str, valid: Iterable[str]) -> str:
    """A hint for a name that is not among the valid ones."""
    by_lower = {each.lower(): each for each in sorted(valid)}
    if close := get_close_matches(name.lower(), by_lower, n=1):
        return f"did you mean `{by_lower[close[0]]}`?"
    names = list(by_lower.values())
    return f"choose from {', '.join(names[:12])}{', ...' * (len(names) > 12)}" if names else ""


def command(name: str, *arguments: str) -> str:
    """A command for a hint. Under nox, where `pinmatrix` may not be on PATH, its session."""
    nox = os.environ.get("PINMATRIX_NOX")
    if not nox:
        return shlex.join(["pinmatrix", name, *arguments])
    session = "matrix" if name == "run" else name
    if name not in ("run", *NOX_COMMANDS):
        session, arguments = "pinmatrix", (name, *arguments)
    return f"{nox} -s {session}" + (f" -- {shlex.join(arguments)}" if arguments else "")


def shown(path: Path) -> str:
    """A path as a message gives it: relative, if it is below the current folder."""
    here = Path.cwd()
    return as_text(path.relative_to(here) if path.is_relative_to(here) else path)


def as_text(path: Path) -> str:
    """Escapes the bytes of a name that are no text, which JSON could not hold."""
    return str(path).encode(errors="surrogateescape").decode(errors="backslashreplace")
