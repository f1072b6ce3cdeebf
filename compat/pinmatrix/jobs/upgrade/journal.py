"""Changes several files together or not at all, even if the process is killed on the way.

All that is to be written goes into one journal first. Once that exists the change is decided, and
whichever command runs next finishes it. It is kept outside the project, where no checkout can
supply one.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from pinmatrix.base import config, files
from pinmatrix.base.errors import PinmatrixError, shown

FORMAT = 1
# Where the first release kept it.
_IN_THE_PROJECT = Path(".pinmatrix", "apply.json")
_BY_HAND = "restore the pins and constraints/ from version control, then delete {}"


class _Entry(Struct):
    path: str
    before: bytes | None
    after: bytes


class _Journal(Struct):
    schema_version: int
    entries: list[_Entry]


def path(root: Path) -> Path:
    return files.project_cache(root) / "apply.json"


def write_all(root: Path, contents: Mapping[Path, bytes]) -> None:
    with files.locked(path(root).with_suffix(".lock")):
        entries = [
            _Entry(os.path.relpath(file, root), _read(file), data)
            for file, data in contents.items()
        ]
        _check_places(root, entries)
        files.write_json(path(root), _Journal(FORMAT, entries))
        _finish(root, entries)


def recover(start: Path) -> str:
    """Finishes a change that was cut short, in or above this folder. Returns what to tell."""
    for root in (start, *start.parents):
        # Not Path.exists, which raises where the cache cannot be read.
        if os.path.exists(path(root)):  # noqa: PTH110
            return _recover(root)
        if (root / _IN_THE_PROJECT).exists():
            file = shown(root / _IN_THE_PROJECT)
            return (
                f"warning: {file} is not applied, since it may have come with the checkout\n"
                f"hint: if an `upgrade --apply` was cut short here, {_BY_HAND.format('it')}; "
                "if not, only delete it"
            )
    return ""


def _recover(root: Path) -> str:
    journal = path(root)
    hint = _BY_HAND.format(shown(journal))
    with files.locked(journal.with_suffix(".lock")):
        if not journal.exists():
            return ""  # Its writer was alive after all.
        read = files.read_stored(journal, _Journal, what="a journal", newest=FORMAT, hint=hint)
        try:
            _check_places(root, read.entries)
            for entry in read.entries:
                if _read(root / entry.path) not in (entry.before, entry.after):
                    raise PinmatrixError(f"{entry.path} has changed since")
        except PinmatrixError as error:
            message = f"an `upgrade --apply` was cut short, and {error}"
            raise PinmatrixError(message, hint=hint) from None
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
        path(root).unlink()
        raise PinmatrixError(f"{error}; nothing was applied", code=error.code) from None
    path(root).unlink()


def _put(file: Path, content: bytes | None) -> None:
    if content == _read(file):
        return
    if content is None:
        file.unlink()
    else:
        files.write(file, content)


def _read(file: Path) -> bytes | None:
    return files.read_bytes(file) if file.is_file() else None


def _check_places(root: Path, entries: list[_Entry]) -> None:
    """Only the files that hold pins, and those in constraints/, are ever written."""
    from pinmatrix.jobs.upgrade import rewrite  # Slow to import, and few commands get this far.

    project = config.parse(files.read_toml(root / "pyproject.toml"), root)
    with_pins = {file.resolve() for file in rewrite.pin_files(project)}
    for entry in entries:
        file = files.within(root, root / entry.path)
        if file.parent != project.constraints and file.resolve() not in with_pins:
            raise PinmatrixError(f"{entry.path} holds no pins, and is not in constraints/")
