"""What `hosts` found."""

from collections.abc import Sequence

from msgspec import Struct

from pinmatrix_suite.protocol.events import Gpu, Hardware


class LegFit(Struct):
    """`reason` says what the host lacks, or that it fits only some of the checks."""

    group: str
    hardware: Hardware
    fits: bool
    reason: str | None


class HostEntry(Struct, kw_only=True):
    """`reason` says why the host cannot be reached, or why no GPU is listed.

    For Slurm, `gpus` are those that one short job saw, and `job_gpus` the most that a job can have.
    """

    name: str
    reachable: bool
    reason: str | None
    hint: str | None
    platform: str | None
    driver: str | None
    gpus: list[Gpu]
    job_gpus: int | None
    legs: list[LegFit]


class HostsResult(Struct, kw_only=True):
    """The result of `hosts`. `left_out` says why a group's legs are not listed."""

    schema_version: int = 1
    exit_code: int = 0
    hosts: list[HostEntry]
    left_out: list[str] = []


def described(gpus: Sequence[Gpu]) -> str:
    cards = [f"{gpu.name} (capability {gpu.capability}, {gpu.memory_gb:g} GB)" for gpu in gpus]
    return ", ".join(f"{cards.count(card)} x {card}" for card in dict.fromkeys(cards))
