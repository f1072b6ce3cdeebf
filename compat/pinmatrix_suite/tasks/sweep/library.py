"""Loads torch for a task that must give the same answer on any machine."""

from __future__ import annotations

import os
import sys
from contextlib import nullcontext
from types import ModuleType

from pinmatrix_suite.libraries import loading
from pinmatrix_suite.protocol.events import Emit, Event


def load_torch(emit: Emit) -> ModuleType | None:
    """Sends its build's facts as an `environment` event. None, after a `problem`, if it fails."""
    os.environ.update(CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

    def relay(event: Event) -> None:
        emit({"event": "problem", **event["problem"]} if event["event"] == "unusable" else event)

    unusable = loading.load(["torch"], "cpu", lambda *_: nullcontext(), relay)
    return None if unusable else sys.modules["torch"]
