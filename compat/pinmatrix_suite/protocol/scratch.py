"""Temporary folders that not even a SIGKILL leaves for good: they may hold an index's password.

Each is locked while it is in use, and whoever makes one first removes those that nobody holds.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

# Short, since checks make sockets below it, and a socket's path has about 100 characters.
_PREFIX = "pinmatrix-tmp"


@contextmanager
def scratch_folder() -> Iterator[str]:
    for old in Path(tempfile.gettempdir()).glob(_PREFIX + "[a-z0-9_]" * 8):
        with suppress(OSError), ExitStack() as stack:
            if _hold(old, stack):
                shutil.rmtree(old)
    while True:
        with ExitStack() as stack, tempfile.TemporaryDirectory(prefix=_PREFIX) as folder:
            try:
                _hold(Path(folder), stack)
            except (BlockingIOError, FileNotFoundError):
                continue  # Another process took it for abandoned before it was locked.
            yield folder
            return


def _hold(folder: Path, stack: ExitStack) -> bool:
    """False for another user's folder, and where folders cannot be locked."""
    if sys.platform == "win32":
        return False
    import fcntl

    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    stack.callback(os.close, handle)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:
        return False
    return folder.stat().st_uid == os.getuid()
