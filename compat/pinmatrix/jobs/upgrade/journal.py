"""Changes several files together or not at all, even if the process is killed on the way.

All that is to be written goes into one journal first. Once that exists the change is decided, and
whichever command runs next finishes it.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from pinmatrix.base import files
from pinmatrix.base.errors import PinmatrixError, shown

FORMAT = 1
_JOURNAL = Path(".pinmatrix", "apply.json")


class _Entry(Struct):
    path: str
    before: bytes | None
    after: bytes


class _Journal(Struct):
    schema_version: int
    entries: list[_Entry]


def write_all(root: Path, contents: Mapping[Path, bytes]) -> None:
    journal = root / _JOURNAL
    files.write(journal.with_name(".gitignore"), "*\n")
    with _alone(journal):
        entries = [
            _Entry(os.path.relpath(path, root), _read(path), data)
            for path, data in contents.items()
        ]
        _must_be_inside(root, entries)
        files.write_json(journal, _Journal(FORMAT, entries))
        _finish(root, entries)


def recover(here: Path) -> str:
    """Finishes a change that was cut short, in or above this folder. Says so if it did."""
    root = next((each for each in (here, *here.parents) if (each / _JOURNAL).exists()), None)
    if root is None:
        return ""
    journal = root / _JOURNAL
    hint = f"restore the pins and constraints/ from version control, then delete {shown(journal)}"
    with _alone(journal):
        if not journal.exists():
            return ""  # Its writer was alive after all.
        read = files.read_stored(journal, _Journal, what="a journal", newest=FORMAT, hint=hint)
        _must_be_inside(root, read.entries)
        for entry in read.entries:
            if _read(root / entry.path) not in (entry.before, entry.after):
                message = f"an `upgrade --apply` was cut short, and {entry.path} has changed since"
                raise PinmatrixError(message, hint=hint)
        _finish(root, read.entries)
    names = ", ".join(entry.path for entry in read.entries)
    return f"finished an `upgrade --apply` that was cut short: {names}"


def _finish(root: Path, entries: list[_Entry]) -> None:
    """Writes every file or, if one cannot be written, puts them all back."""
    try:
        for entry in entries:
            _put(root / entry.path, entry.after)
    except PinmatrixError as error:
        for entry in entries:
            _put(root / entry.path, entry.before)
        (root / _JOURNAL).unlink()
        raise PinmatrixError(f"{error}; nothing was applied", code=error.code) from None
    (root / _JOURNAL).unlink()


def _put(path: Path, content: bytes | None) -> None:
    real = path.resolve()
    for draft in real.parent.glob(f".{real.name}.*.tmp"):
        draft.unlink()
    if content is None:
        if path.is_file():
            path.unlink()
    elif content != _read(path):
        files.write(path, content)


def _read(path: Path) -> bytes | None:
    return files.read_bytes(path) if path.is_file() else None


def _must_be_inside(root: Path, entries: list[_Entry]) -> None:
    for entry in entries:
        if not (root / entry.path).resolve().is_relative_to(root.resolve()):
            raise PinmatrixError(f"--apply does not write outside the project: {entry.path}")


@contextmanager
def _alone(journal: Path) -> Iterator[None]:
    from filelock import FileLock  # Every command imports this module, and few get this far.

    with FileLock(journal.with_suffix(".lock")):
        yield
