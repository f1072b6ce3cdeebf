"""The process that one case has to itself. It writes what it learns as `facts` events."""

from __future__ import annotations

import faulthandler
import json
import os
import signal
import sys
import traceback
from contextlib import nullcontext
from typing import Any

from pinmatrix_suite import processes
from pinmatrix_suite.libraries import loading
from pinmatrix_suite.protocol.events import Event
from pinmatrix_suite.tasks import serving
from pinmatrix_suite.tasks.parity.case import Case, said


def main() -> None:
    emit = serving.take_stdout()
    processes.signal_on_parent_death(signal.SIGKILL)
    faulthandler.enable()
    request = json.load(sys.stdin)
    os.chdir(request["root"])

    def tell(**facts: Any) -> None:
        emit({"event": "facts", "facts": facts})

    def on_load(event: Event) -> None:
        if event["event"] == "unusable":
            tell(problem=event["problem"])

    if loading.load(["onnxruntime"], "cpu", lambda *_: nullcontext(), on_load):
        return
    try:
        from pinmatrix_suite.tasks.parity.gate import Gate

        Gate(Case(**request["case"]), tell).run()
    except Exception as error:
        traceback.print_exc()
        tell(raised=f"{type(error).__name__}: {said(error)}")


if __name__ == "__main__":
    main()
    os._exit(0)  # A provider that hangs or crashes as Python shuts down has already been judged.
