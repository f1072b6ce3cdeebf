"""What `report` puts together. It is not stored: each of its parts has a format of its own."""

from msgspec import Struct

from pinmatrix.formats.comparisons import UpgradeResult
from pinmatrix.formats.parity_results import ParityResult
from pinmatrix.formats.runs import RunResult


class ReportResult(Struct, kw_only=True):
    """`run` holds the merged legs of all the runs, and is None if no file is the result of one."""

    exit_code: int = 0
    run: RunResult | None = None
    upgrades: list[UpgradeResult] = []
    parities: list[ParityResult] = []
