"""The result of a run. Its legs and findings are shared with the suite, which defines them."""

from datetime import UTC, datetime

from msgspec import Struct, field

from pinmatrix_suite.judge.findings import Finding
from pinmatrix_suite.protocol.cells import SCHEMA_VERSION, Leg
from pinmatrix_suite.protocol.events import Hardware


def now() -> str:
    """For a result's `created`."""
    return datetime.now(UTC).isoformat(timespec="seconds")


class Selection(Struct, frozen=True):
    """What was asked for. Something must run in each of `groups`; no `features` means all."""

    groups: tuple[str, ...] = ()
    hardware: Hardware | None = None
    features: tuple[str, ...] = ()
    # The project's groups that were not asked for.
    left_out: tuple[str, ...] = ()


class RunResult(Struct, kw_only=True):
    """The result of a run, as `--json` writes it."""

    schema_version: int = SCHEMA_VERSION
    created: str = ""
    # The commit that was tested, and whether the tree differed from it. Null outside git.
    commit: str | None = None
    dirty: bool | None = None
    selection: Selection = field(default_factory=Selection)
    exit_code: int | None = None
    findings: list[Finding] = []
    legs: list[Leg]
