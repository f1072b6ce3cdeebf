"""The types that Workspace returns. Their fields are the keys of each command's JSON."""

from pinmatrix.formats.acceptance import AcceptResult
from pinmatrix.formats.comparisons import BisectResult, UpgradeResult
from pinmatrix.formats.diagnoses import DoctorResult
from pinmatrix.formats.host_lists import HostsResult
from pinmatrix.formats.inventories import EnvsResult
from pinmatrix.formats.lane_lists import LanesResult
from pinmatrix.formats.lock_results import LockResult
from pinmatrix.formats.parity_results import ParityResult
from pinmatrix.formats.proposals import InitResult
from pinmatrix.formats.reports import ReportResult
from pinmatrix.formats.runs import Result as RunResult
from pinmatrix.formats.scans import Scan as ScanResult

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
