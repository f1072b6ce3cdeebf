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


class LockReport(Struct):
    """The state of each group's lock."""

    schema_version: int = 1
    groups: list[Locked] = []
