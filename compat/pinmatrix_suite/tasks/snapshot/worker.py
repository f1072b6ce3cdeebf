"""Imports every module and describes it. May die at any point, so it first says where it is."""

from __future__ import annotations

import gc
import json
import os
import signal
import sys
from pathlib import Path
from typing import Any

from pinmatrix_suite.tasks.snapshot import contents, importing
from pinmatrix_suite.tasks.snapshot.stubs import Stubs
from pinmatrix_suite.tasks.snapshot.symbols import Symbols


def snapshot(order: dict[str, Any], progress: int) -> dict[str, Any]:
    def announce(module: str) -> None:
        os.write(progress, f"{module}\n".encode())
        # The alarm's default action ends even a hang in C.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, order["timeout"])

    found = contents.of(order["packages"])
    imported = importing.import_all(found, order["fatal"], announce)
    announce("-")
    operators = _operators()
    symbols = Symbols(found, imported, Stubs(found.stubs, operators))
    for name in symbols.module_names:
        announce(name)
        symbols.add_module(name)
    return {
        "python": "{}.{}".format(*sys.version_info),
        "packages": found.versions,
        "roots": found.roots,
        "operators": operators,
        "symbols": symbols.table,
    }


def _operators() -> list[str]:
    """torch's operator schemas, if any of the packages loaded torch."""
    read = getattr(sys.modules.get("torch._C"), "_jit_get_all_schemas", list)
    return sorted({str(schema) for schema in read()})


def main() -> None:
    order, progress, result = map(Path, sys.argv[1:])
    del sys.argv[1:]  # Some modules parse the command line as they are imported.
    gc.disable()
    me = os.getpid()
    taken = snapshot(json.loads(order.read_bytes()), os.open(progress, os.O_WRONLY | os.O_APPEND))
    if os.getpid() == me:
        partial = result.with_suffix(".partial")
        partial.write_text(json.dumps(taken, sort_keys=True, separators=(",", ":")))
        partial.replace(result)
    os._exit(0)  # Neither wait for threads that an import started, nor pay for the teardown.


if __name__ == "__main__":
    main()
