"""What `lock --json` writes."""

from typing import Literal

from msgspec import Struct

State = Literal["current", "written", "unchanged", "failed"]


class Locked(Struct):
    group: str
    path: str
    state: State
    digest: str | None = None
    packages: dict[str, str] = {}
    warnings: list[str] = []
    error: str = ""
    hint: str = ""
    # The oldest Python that the lock serves, where that is newer than the one running.
    python_floor: str = ""


class LockResult(Struct):
    """The state of each group's lock."""

    schema_version: int = 1
    exit_code: int = 0
    groups: list[Locked] = []
