"""A proof that the pins load, kept beside a sealed environment so that it is made once."""

import hashlib
import json
import os
import platform
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from pinmatrix_suite.protocol.catalogue import SUITE_ROOT

# Building the environment again removes its whole folder, and these files with it.
_HOME = Path(sys.prefix).parent


def recall(*inputs: object) -> dict[str, Any] | None:
    """The facts, if all has loaded here before. `inputs` are whatever else decides that."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(_file(inputs).read_bytes()))
    return None


def keep(facts: dict[str, Any], *inputs: object) -> None:
    if (_HOME / "seal.json").exists():
        with suppress(OSError, TypeError):
            _file(inputs).write_text(json.dumps(facts))


def _file(inputs: object) -> Path:
    """Named by all that decides whether a native library loads, besides the environment."""
    loader = {name: value for name, value in os.environ.items() if name.startswith("LD_")}
    parts: list[object] = [SUITE_ROOT, sys.prefix, platform.node(), sorted(loader.items()), inputs]
    for path in ("/etc/ld.so.cache", *loader.get("LD_LIBRARY_PATH", "").split(os.pathsep)):
        with suppress(OSError):
            parts.append(path and Path(path).stat().st_mtime_ns)
    key = hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()
    return _HOME / f"loaded-{key[:32]}.json"
