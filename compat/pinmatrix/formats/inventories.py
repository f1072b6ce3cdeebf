"""What `envs` found in a cache."""

from typing import Literal

from msgspec import Struct


class Environment(Struct):
    """`used` is in seconds since 1970. `current`: it belongs to a lock of this project."""

    name: str
    path: str
    group: str
    lock: str | None
    state: Literal["ready", "damaged", "partial", "removed", "in use"]
    bytes: int
    used: float
    current: bool = False


class EnvsResult(Struct, kw_only=True):
    """The environments in one host's cache."""

    schema_version: int = 1
    exit_code: int = 0
    environments: list[Environment]
