"""A list of all that an environment holds, and what has changed in it since the list was made.

Every task waits for the comparison, and torch has 30,000 files. So it takes one `lstat` for each
entry, and reads a folder only if the folder's own time has changed.
"""

import marshal
import os
import stat
from pathlib import Path

# For each path in the environment: its size, its time and its mode.
Inventory = dict[str, tuple[int, int, int]]

# Python writes bytecode there only if it ignores our variables, and uv locks what it looks at.
_HARMLESS_NAME = "__pycache__"
_HARMLESS_PATH = "./.lock"
# More than the step of any file system's clock.
_CLOCK_STEP_NS = 10 * 10**9


def write(venv: Path, file: Path) -> None:
    """Lists an environment that was just installed."""
    inventory: Inventory = {}
    pending = ["."]
    while pending:
        path = pending.pop()
        full = os.path.join(venv, path)  # noqa: PTH118  # Half the time of pathlib.
        found = os.lstat(full)
        if stat.S_ISDIR(found.st_mode):
            # Set back, so that a file added within the same tick still changes the folder's time.
            os.utime(full, ns=(found.st_atime_ns, found.st_mtime_ns - _CLOCK_STEP_NS))
            found = os.lstat(full)
            pending += _entries(venv, path)
        elif stat.S_ISLNK(found.st_mode) and Path(full).is_file():
            pending.append(os.path.realpath(full))  # Such as the Python that it was built on.
        inventory[path] = (found.st_size, found.st_mtime_ns, found.st_mode)
    file.write_bytes(marshal.dumps(inventory, 2))  # It loads in a quarter of the time of JSON.


def changes(venv: Path, file: Path) -> list[str]:
    """Each entry that was added, changed or removed, in words."""
    try:
        inventory: Inventory = marshal.loads(file.read_bytes())
        top = os.open(venv, os.O_RDONLY)
    except (OSError, EOFError, ValueError, TypeError):
        return ["removed the environment, or the list of its files"]
    found: dict[str, str] = {}
    try:
        for path, recorded in inventory.items():
            try:
                now = os.lstat(path, dir_fd=top)
                if (now.st_size, now.st_mtime_ns, now.st_mode) == recorded:
                    continue
                if stat.S_ISDIR(now.st_mode) and now.st_mode == recorded[2]:
                    new = [entry for entry in _entries(venv, path) if entry not in inventory]
                    found |= dict.fromkeys(new, "added")
                else:
                    found[path] = "changed"
            except OSError:
                found[path] = "removed"
    finally:
        os.close(top)
    # A folder stands for all that was in it.
    outermost = sorted(path for path in found if path.rpartition("/")[0] not in found)
    return [f"{found[path]} {path.removeprefix('./')}" for path in outermost]


def _entries(venv: Path, folder: str) -> list[str]:
    names = os.listdir(f"{venv}/{folder}")  # noqa: PTH208
    paths = [f"{folder}/{name}" for name in names if name != _HARMLESS_NAME]
    return [path for path in paths if path != _HARMLESS_PATH]
