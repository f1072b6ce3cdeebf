"""Names the cause when a model's files are not what they should be."""

import re
from pathlib import Path

from pinmatrix_suite.tasks.parity.case import BadFixture, Case, error_text

TOO_NEW = "is too new for this onnxruntime"

_LFS_POINTER = re.compile(rb"(\xef\xbb\xbf)?version https://(git-lfs|hawser)\.")
_DAMAGED = re.compile(
    r"(?i)protobuf parsing failed|does not have a graph|no graph was found|missing opset"
    r"|ORT model verification failed"
)
_LIMITS = {
    "IR version": r"Unsupported model IR version: (\d+), max supported IR version: (\d+)",
    "opset": r"Opset (\d+) is under development.* is till opset (\d+)",
}


def check_file(name: str, role: str = "") -> None:
    try:
        with Path(name).open("rb") as file:
            head = file.read(100)
    except FileNotFoundError:
        raise BadFixture(f"{role}{name} is missing") from None
    except OSError as error:
        raise BadFixture(f"{role}{name} cannot be read: {error.strerror}") from None
    if not head:
        raise BadFixture(f"{role}{name} is empty")
    if _LFS_POINTER.match(head):
        raise BadFixture(f"{role}{name} is a Git LFS pointer, not the file: run `git lfs pull`")


def not_loaded(case: Case, error: Exception, version: str) -> BadFixture:
    text = error_text(error)
    for what, pattern in _LIMITS.items():
        if found := re.search(pattern, str(error)):
            detail = f"the model's {what}, {found[1]}, {TOO_NEW}: {version} reads up to {found[2]}"
            return BadFixture(detail, refusal=TOO_NEW)
    if _DAMAGED.search(text):
        size = Path(case.model).stat().st_size
        return BadFixture(f"{case.model} ({size} bytes) is truncated, or is no ONNX model: {text}")
    if case.data_files and re.search(r"(?i)external|out of bounds", text):
        names = ", ".join(case.data_files)
        return BadFixture(f"the external data ({names}) is truncated or out of place: {text}")
    return BadFixture(f"{case.model} did not load: {text}")
