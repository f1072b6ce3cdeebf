"""The `ranks` fixture: runs a function on several ranks, and fails at once with the real cause.

pytest (`launcher`) starts one fresh process (`server`), which imports torch and forks each `rank`.
pytest cannot fork them itself, since CUDA and thread pools do not survive a fork.
"""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

Result = TypeVar("Result")


class Ranks(Protocol):
    """The type of the `ranks` fixture."""

    def __call__(self, function: Callable[..., Result], count: int, /, *args: Any) -> list[Result]:
        """Calls `function(rank, *args)` on each of `count` ranks, and returns their results."""


class RankDiedError(Exception):
    """A rank's process ended without returning or raising."""
