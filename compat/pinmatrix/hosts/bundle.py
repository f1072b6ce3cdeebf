"""The suite, packed to travel to a host."""

import hashlib
import io
import json
import zipfile
from functools import cache

from pinmatrix_suite.protocol.catalogue import SUITE_ROOT

# Python's arguments on a host. One short line passes through any login shell, and the alarm ends
# a process whose link froze. The last word names it in a list of processes.
_START = "import json,signal,sys;signal.alarm(25);exec(json.loads(sys.stdin.buffer.readline()))"
STARTER = ("-I", "-S", "-c", _START, "pinmatrix-agent")


@cache
def _files() -> dict[str, bytes]:
    # With the line ends of a checkout on Windows undone, so that the digest is the same there.
    return {
        path.relative_to(SUITE_ROOT.parent).as_posix(): path.read_bytes().replace(b"\r\n", b"\n")
        for path in sorted(SUITE_ROOT.rglob("*"))
        if path.suffix in (".py", ".ini")
    }


@cache
def digest() -> str:
    return hashlib.sha256(repr(sorted(_files().items())).encode()).hexdigest()[:16]


@cache
def archive() -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
        for name, content in _files().items():
            packed.writestr(name, content)
    return buffer.getvalue()


def bootstrap() -> bytes:
    """The line that `STARTER` reads."""
    return json.dumps(_files()["pinmatrix_suite/agent/bootstrap.py"].decode()).encode() + b"\n"
