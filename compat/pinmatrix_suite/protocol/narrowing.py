"""What a narrowed run asks of one leg: paths, `-k`, `--lf` and other arguments for pytest."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from pinmatrix_suite.protocol.events import SESSION, Check
from pinmatrix_suite.protocol.node_ids import could_match, file_of


@dataclass(frozen=True)
class Narrowing:
    # For the pytest that runs the project's tests, and for that of the built-in checks.
    arguments: list[str] = field(default_factory=list)
    suite_arguments: list[str] = field(default_factory=list)
    # If set, only the built-in checks whose names hold one of these words are even imported.
    suite_words: list[str] | None = None
    # With --lf: the cells that failed.
    failed: list[str] | None = None
    # Patterns of the cells whose failure is no news, and so does not count for -x.
    expected_failures: list[str] = field(default_factory=list)
    # The group has `tests` of its own, and a path that lies outside them is not for it.
    is_confined: bool = False

    def may_keep(self, check: Check) -> bool:
        """For a check as the source lists it, whose parameters are not known yet."""
        if check.origin == "project":
            return True
        if self.failed is not None and not could_match(check.cell, self.failed):
            return False
        name = f"{check.cell} {check.node_id}".lower()
        return self.suite_words is None or any(word in name for word in self.suite_words)

    def keeps(self, check: Check) -> bool:
        """A file that failed at import left only its own name, or those of its functions."""
        if self.failed is None or SESSION in self._failed:
            return True
        file = file_of(check.cell)
        folders = (file[: slash.end()] for slash in re.finditer("/", file))
        return not self._failed.isdisjoint(
            [check.cell, check.cell.partition("[")[0], file, *folders]
        )

    @cached_property
    def _failed(self) -> set[str]:
        return set(self.failed or ())
