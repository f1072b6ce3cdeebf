"""A task that asks torch which operator schemas have no backward-compatible successor.

The request is `{"successors": {OLD: [NEW, ...]}}`. Its answer is
`{"event": "schemas", "broken": [OLD, ...], "unread": [OLD, ...]}`.
"""

from pathlib import Path
from typing import Any

from pinmatrix_suite.protocol.events import Emit
from pinmatrix_suite.tasks import serving
from pinmatrix_suite.tasks.sweep.observe import load_torch


def compare(request: dict[str, Any], scratch: Path, emit: Emit) -> None:
    if (torch := load_torch(emit)) is None:
        return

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
