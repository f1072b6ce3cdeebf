"""What the gate reports. This is a stored format: extend it, never rename."""

from typing import Any, Literal

from msgspec import Struct

from pinmatrix_suite.protocol.events import Hardware, Problem

PARITY_VERSION = 1

Status = Literal[
    "OK",
    "PROVIDER_GAP",
    "GAP_CLOSED",
    "FAIL",
    "ERROR",
    "BAD_FIXTURE",
    "NOT_REPEATABLE",
    "PROVIDER_UNBOUND",
    "MISSING_PROVIDER",
]
Tf32 = Literal["off", "on", "not applicable", "not controlled", "unknown"]


class Worst(Struct):
    """Where the largest error is. `draw` is the set of inputs: mixed, negative or positive."""

    output: str
    index: str
    draw: str
    actual: Any
    expected: Any


class Errors(Struct, kw_only=True):
    """Null where nothing was compared, or where the difference has no size: a shape, a NaN."""

    max_abs: float | None = None
    mean_abs: float | None = None
    worst: Worst | None = None


class Output(Errors, kw_only=True):
    """One output of the model. `fault` is empty if it is within its bounds."""

    name: str
    atol: float
    rtol: float
    fault: str


class DefaultMode(Errors, kw_only=True):
    """The same comparison with TF32 left as the provider has it. It never changes the status."""

    tf32: Tf32
    fault: str


class CaseResult(Errors, kw_only=True):
    """One model. `left_behind` holds the operators that another provider ran."""

    model: str
    name: str | None = None
    provider: str
    status: Status
    detail: str
    tf32: Tf32 = "unknown"
    nodes: dict[str, int] = {}
    left_behind: list[str] = []
    inputs: dict[str, str] = {}
    outputs: list[Output] = []
    default_mode: DefaultMode | None = None
    log: str = ""


class ParityResult(Struct, kw_only=True):
    """The result of `pinmatrix parity`. `problem` says why a model that was asked for is absent."""

    schema_version: int = PARITY_VERSION
    created: str
    commit: str | None = None
    dirty: bool | None = None
    group: str
    hardware: Hardware
    host: str | None
    environment: dict[str, Any]
    problem: Problem | None
    exit_code: int
    cases: list[CaseResult]
