"""What `doctor` found."""

from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from pinmatrix_suite.protocol.events import Problem


@dataclass(frozen=True, kw_only=True)
class LoadProblem(Problem):
    """Why a library did not load."""

    library: str


class DoctorResult(Struct, kw_only=True):
    """The result of `doctor`. `name` is the group or the interpreter that was examined."""

    schema_version: int = 1
    name: str = ""
    exit_code: int = 0
    environment: dict[str, Any]
    loaded: list[str] = []
    problems: list[LoadProblem]
    warnings: list[str] = []
