"""The suite, packed to travel to a host."""

import hashlib
import json
import os
import zlib
from functools import cache
from pathlib import Path

from pinmatrix_suite.protocol.catalogue import SUITE_ROOT

# Python's arguments on a host. One short line passes through any login shell, and the alarm ends
# a process whose link froze. The last word names it in a list of processes.
_START = "import json,signal,sys;signal.alarm(25);exec(json.loads(sys.stdin.buffer.readline()))"
STARTER = ("-I", "-S", "-c", _START, "pinmatrix-agent")


@cache
def _files() -> dict[str, bytes]:
    found = {}
    for parent, folders, names in os.walk(SUITE_ROOT):
        folders[:] = [name for name in folders if name != "__pycache__"]
        place = Path(parent).relative_to(SUITE_ROOT.parent).as_posix()
        for name in names:
            if name.endswith((".py", ".ini")):
                with open(f"{parent}/{name}", "rb", buffering=0) as file:  # noqa: PTH123  # Faster.
                    # Undoes the line ends of a checkout on Windows, for the same digest there.
                    found[f"{place}/{name}"] = file.read().replace(b"\r\n", b"\n")
    return dict(sorted(found.items()))


@cache
def _packed() -> bytes:
    """A line of JSON with each file's name and size, and then their contents."""
    sizes = {name: len(content) for name, content in _files().items()}
    return b"".join([json.dumps(sizes).encode(), b"\n", *_files().values()])


@cache
def digest() -> str:
    return hashlib.sha256(_packed()).hexdigest()[:16]


@cache
def archive(*, compressed: bool) -> bytes:
    """What agent/bootstrap.py unpacks. Every task pays for it, and a zip is slower."""
    return zlib.compress(_packed(), level=int(compressed))


def bootstrap() -> bytes:
    """The line that `STARTER` reads."""
    return json.dumps(_files()["pinmatrix_suite/agent/bootstrap.py"].decode()).encode() + b"\n"
