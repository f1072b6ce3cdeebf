"""What `init` found."""

from typing import Any

from msgspec import Struct


class ProposedGroup(Struct):
    """`table` is its settings as TOML."""

    name: str
    source: str
    why: str
    settings: dict[str, Any]
    table: str = ""


class LeftOut(Struct):
    source: str
    why: str


class InitResult(Struct):
    """The result of `init`. Where the project has `existing` groups, nothing is written."""

    schema_version: int = 1
    exit_code: int = 0
    groups: list[ProposedGroup] = []
    left_out: list[LeftOut] = []
    tests: list[str] = []
    markers: dict[str, int] = {}
    notes: list[str] = []
    existing: list[str] = []
    # The pyproject.toml, and the TOML that is proposed for its end.
    file: str = ""
    tables: str = ""
    written: bool = False
    has_nox_sessions: bool = False
