"""The types that Workspace returns. Their fields are the keys of each command's JSON."""

from pinmatrix.formats.comparisons import BisectResult, UpgradeResult
from pinmatrix.formats.listings import (
    AcceptResult,
    DoctorResult,
    EnvsResult,
    HostsResult,
    InitResult,
    LanesResult,
    LockResult,
)
from pinmatrix.formats.parity_results import ParityResult
from pinmatrix.formats.reports import ReportResult
from pinmatrix.formats.runs import RunResult
from pinmatrix.formats.scans import ScanResult

__all__ = [
    "AcceptResult",
    "BisectResult",
    "DoctorResult",
    "EnvsResult",
    "HostsResult",
    "InitResult",
    "LanesResult",
    "LockResult",
    "ParityResult",
    "ReportResult",
    "RunResult",
    "ScanResult",
    "UpgradeResult",
]
