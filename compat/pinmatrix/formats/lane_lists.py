"""What `lanes` found."""

from typing import Literal

from msgspec import Struct

from pinmatrix_suite.protocol.events import Hardware


class Lane(Struct):
    """`runner` is null for a CUDA lane when no GPU runner is configured."""

    name: str
    group: str
    hardware: Hardware
    runner: list[str] | None
    python: str | None
    lock: str
    command: list[str]
    result: str


class LanesResult(Struct, kw_only=True):
    """The lanes of a project, and the command that merges their results."""

    schema_version: int = 1
    exit_code: int = 0
    lanes: list[Lane]
    merge: list[str]
    # The files that were checked, and found `current`, or else those that were to be written.
    files: dict[str, Literal["current", "written", "unchanged"]] = {}
    warnings: list[str] = []
