"""What `accept` did."""

from msgspec import Struct


class Acceptance(Struct):
    """One group's file. A cell goes by its hardware and its name: `cpu torch.compile.inductor`."""

    group: str
    path: str
    # How each cell's accepted verdict changed, and how many were right already.
    changes: dict[str, str] = {}
    unchanged: int = 0
    # Why each of these cells was not taken.
    left_out: dict[str, str] = {}


class AcceptResult(Struct):
    """What was accepted, for each group of the run."""

    groups: list[Acceptance]
    exit_code: int = 0
