"""What loading the libraries showed, kept beside a sealed environment so that it is done once."""

import hashlib
import json
import os
import platform
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from pinmatrix_suite.protocol.catalogue import SUITE_ROOT

# Building the environment again removes its whole folder, and this file with it.
_FILE = Path(sys.prefix).with_name("loaded.json")


def recall(env: dict[str, str]) -> dict[str, Any] | None:
    """The facts, if all the libraries have loaded here with these variables of the group's."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        kept = json.loads(_FILE.read_bytes())
        if kept["key"] == _key(env):
            return dict(kept["facts"])
    return None


def keep(env: dict[str, str], facts: dict[str, Any]) -> None:
    if _FILE.with_name("seal.json").exists():
        with suppress(OSError):
            _FILE.write_text(json.dumps({"key": _key(env), "facts": facts}))


def _key(env: dict[str, str]) -> str:
    """All that decides whether a native library loads, besides the environment's own files."""
    loader = {name: value for name, value in os.environ.items() if name.startswith("LD_")}
    parts: list[object] = [SUITE_ROOT, sys.prefix, platform.node(), sorted((env | loader).items())]
    for path in ("/etc/ld.so.cache", *loader.get("LD_LIBRARY_PATH", "").split(os.pathsep)):
        with suppress(OSError):
            parts.append(path and Path(path).stat().st_mtime_ns)
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()
