"""A task that asks torch which operator schemas have no backward-compatible successor.

The request is `{"successors": {OLD: [NEW, ...]}}`. Its answer is
`{"event": "schemas", "broken": [OLD, ...], "unread": [OLD, ...]}`.
"""

from pathlib import Path
from typing import Any

from pinmatrix_suite.checks.torch.library import Torch
from pinmatrix_suite.libraries import loading
from pinmatrix_suite.protocol.events import Emit, event_of
from pinmatrix_suite.tasks import serving


def compare(request: dict[str, Any], scratch: Path, emit: Emit) -> None:
    if problem := loading.load_one(Torch(), "cpu", emit):
        emit(event_of(problem))
        return
    import torch

    def parsed(text: str) -> Any:
        try:
            return torch._C.parse_schema(text)
        except (RuntimeError, ValueError):
            return None  # It names a class that is registered only when its library is loaded.

    broken, unread = [], []
    for text, successors in request["successors"].items():
        old, new = parsed(text), list(map(parsed, successors))
        if old is None or not any(new):
            unread.append(text)
        elif not any(each and each.is_backward_compatible_with(old) for each in new):
            broken.append(text)
    emit({"event": "schemas", "broken": broken, "unread": unread})


if __name__ == "__main__":
    serving.serve(compare)
