"""What `upgrade`, `diff` and `bisect` write as JSON. Extend these, never rename.

`ours` marks what touches the project, which leads the page. `fails` marks what makes it exit 1.
"""

from typing import Any, Literal

from msgspec import Struct

from pinmatrix_suite.protocol.cells import Cell, Leg

FORMAT = 1


class Side(Struct):
    """One of the two sets of pins. `name` is the `group` of its legs."""

    name: str
    lock: str
    pins: tuple[str, ...]


class PackageChange(Struct):
    """A version is null where the package is absent. A `companion` is a pin that had to follow."""

    name: str
    before: str | None
    after: str | None
    role: Literal["asked", "companion", "pinned", "dependency"]
    why: str = ""


class PlatformChange(Struct):
    """The CUDA line, the minimum driver, the GPU architectures, and the like."""

    name: str
    before: str
    after: str
    detail: str = ""


FeatureKind = Literal[
    "lost", "no longer runs", "flaky", "gained", "changed value", "changed cause", "removed", "new"
]


class FeatureChange(Struct):
    """A feature or one of the project's tests. A cell is null on the side that lacks it."""

    feature: str
    hardware: Literal["cpu", "cuda"]
    kind: FeatureKind
    text: str
    before: Cell | None
    after: Cell | None
    ours: bool = False
    fails: bool = False
    # The branch under test has already accepted the new verdict.
    accepted: bool = False


class CallSite(Struct, kw_only=True):
    """A finding of the scan that holds for the new pins alone."""

    path: str
    line: int
    symbol: str
    level: Literal["breaks", "guarded", "warns"]
    detail: str
    # In a notebook: the cell, counted from 1.
    cell: int | None = None
    fails: bool = False


ApiKind = Literal["removed", "raises", "signature", "default", "deprecated", "extended", "added"]


class ApiChange(Struct, gc=False):
    name: str
    kind: ApiKind
    detail: str = ""
    ours: bool = False


class BrokenSchema(Struct, kw_only=True):
    """An operator schema with no backward-compatible successor."""

    operator: str
    before: str
    # What stands under the same name and overload now. Null if nothing does.
    after: str | None
    waiver: str = ""
    ours: bool = False
    fails: bool = False


NumericKind = Literal[
    "crashes",
    "value",
    "gradient",
    "dtype",
    "shape",
    "strides",
    "raises",
    "error type",
    "no longer crashes",
    "no longer raises",
]


class NumericChange(Struct, kw_only=True):
    """The `calls` to one operator that changed in one way, with one of them as the example.

    `reproducer` is a Python expression that needs only the statement `imports`.
    """

    operator: str
    kind: NumericKind
    calls: int
    reproducer: str
    before: str
    after: str
    ours: bool = False
    library: str = ""
    imports: str = ""


class Gap(Struct):
    """Something that did not run, or ran in part. With `exit_code` 0 it only informs."""

    what: str
    why: str
    exit_code: int = 0
    hint: str = ""


class Comparison(Struct, kw_only=True):
    """Two sets of pins, side by side. A count is 0 where that part did not run: see `gaps`."""

    group: str
    before: Side
    after: Side
    exit_code: int = 0
    applied: bool = False
    packages: list[PackageChange] = []
    platform: list[PlatformChange] = []
    features: list[FeatureChange] = []
    cells_compared: int = 0
    call_sites: list[CallSite] = []
    files_scanned: int = 0
    api: list[ApiChange] = []
    schemas: list[BrokenSchema] = []
    numerics: list[NumericChange] = []
    calls_compared: int = 0
    # The same calls, by library.
    calls_by_library: dict[str, int] = {}
    gaps: list[Gap] = []
    legs: list[Leg] = []


class UpgradeResult(Struct, kw_only=True):
    """The result of `upgrade` or `diff`. With `--base`, one comparison for each changed group."""

    schema_version: int = FORMAT
    created: str = ""
    commit: str | None = None
    dirty: bool | None = None
    exit_code: int = 0
    notes: list[str] = []
    comparisons: list[Comparison]


class Release(Struct):
    """One release that was tried. It was stepped over if it is `not-run`; `detail` says why."""

    version: str
    verdict: Literal["supported", "unsupported", "broken", "not-run"]
    detail: str = ""
    value: Any = None
    tolerance: float = 0.0
    # The other pins that had to move with it.
    companions: dict[str, str] = {}


class Change(Struct):
    """`version` is the first release seen to differ from `previous`.

    The change may have come with any of `untested`, which lie between them and could not be tried.
    """

    version: str
    before: str
    after: str
    previous: str
    before_value: Any = None
    after_value: Any = None
    untested: list[str] = []


class Range(Struct):
    """Neighbouring releases that gave the same answer."""

    first: str
    last: str
    verdict: str
    value: Any = None


class BisectResult(Struct):
    """The result of `bisect`. It has `ranges` only if every release was tried."""

    feature: str
    group: str
    package: str
    releases: list[str]
    tried: list[Release]
    changes: list[Change]
    ranges: list[Range] = []
    schema_version: int = FORMAT
    commit: str | None = None
    dirty: bool | None = None
    exit_code: int = 0
