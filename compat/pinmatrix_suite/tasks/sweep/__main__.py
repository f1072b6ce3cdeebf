"""The task. The request is `{"timeout": SECONDS}`, the time being per call.

Its answer is `{"event": "sweep", "calls": [...]}`: each a Call's fields and its observation.
"""

import warnings
from pathlib import Path
from typing import Any

from pinmatrix_suite.protocol.events import Emit
from pinmatrix_suite.tasks import serving
from pinmatrix_suite.tasks.sweep import layers, operators
from pinmatrix_suite.tasks.sweep.call_table import Call
from pinmatrix_suite.tasks.sweep.observe import load_torch, observe, observe_all

TABLES = [operators.ONE_OPERAND, operators.TWO_OPERANDS, operators.REDUCTIONS, operators.CASTS]
TABLES += [layers.ELEMENTWISE, layers.ALONG_A_DIMENSION, *layers.POOLING, layers.RESIZING]
TABLES += [layers.NORMALISATION, layers.LOSSES, layers.CLASS_LOSSES]
TABLES += [operators.INDEXING, operators.FACTORIES]


def all_calls() -> list[Call]:
    return list({call.text: call for table in TABLES for call in table}.values())


def sweep(request: dict[str, Any], scratch: Path, emit: Emit) -> None:
    if (torch := load_torch(emit)) is None:
        return
    calls = all_calls()
    emit({"event": "stage", "text": f"making {len(calls):,} calls"})
    warnings.simplefilter("ignore")
    texts = [call.text for call in calls]
    seen = observe_all(texts, lambda text: observe(text, torch), request["timeout"], emit)
    merged = [{**vars(call), **each} for call, each in zip(calls, seen, strict=True)]
    emit({"event": "sweep", "calls": merged})


if __name__ == "__main__":
    serving.serve(sweep)
