"""Imports modules, and notes those that fail and those that say they are deprecated."""

import importlib
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

from pinmatrix_suite.tasks.snapshot.contents import Contents
from pinmatrix_suite.tasks.snapshot.portable import is_deprecation, scrubbed


@dataclass
class Imported:
    unread: dict[str, str] = field(default_factory=dict)
    deprecated: dict[str, str] = field(default_factory=dict)

    def attempt(self, name: str) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("always")
            warnings.showwarning = self._note_warning  # type: ignore[assignment]
            try:
                importlib.import_module(name)
            except BaseException as error:
                said = scrubbed(str(error).strip().partition("\n")[0])
                self.unread[name] = f"its import raised {type(error).__name__}: {said}"

    def _note_warning(self, message: Warning | str, category: type[Warning], *_: object) -> None:
        frame = sys._getframe(1)
        while frame.f_back and "warnings" in frame.f_globals.get("__name__", ""):
            frame = frame.f_back
        # A warning from a function that the module merely calls is not about the module.
        if frame.f_code.co_name == "<module>" and is_deprecation(category.__name__, str(message)):
            self.deprecated.setdefault(frame.f_globals.get("__name__", ""), scrubbed(str(message)))


class _Refusal:
    """An import hook, since a module that kills the process may also be imported by another."""

    def __init__(self, fatal: dict[str, str]) -> None:
        self._fatal = fatal

    def find_spec(self, name: str, *_: object) -> None:
        if name in self._fatal:
            raise ImportError(f"{name}: {self._fatal[name]}")


def import_all(found: Contents, fatal: dict[str, str], announce: Callable[[str], None]) -> Imported:
    """`fatal` says which imports killed an earlier try, and how. Those are not tried again."""
    imported = Imported(dict(fatal))
    sys.meta_path.insert(0, _Refusal(fatal))
    for name, wanted in sorted(found.modules.items()):
        if name in imported.unread or name in sys.modules:
            continue
        if reason := imported.unread.get(name.rpartition(".")[0]):
            imported.unread[name] = reason
        elif wanted:
            announce(name)
            imported.attempt(name)
    for name in found.modules.keys() - imported.unread.keys() - sys.modules.keys():
        imported.unread[name] = "tests, programs and plain libraries are not imported"
    return imported
