"""Finds the packages that the setting `check-packages` names. Each is a library's folder."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pinmatrix_suite import wording
from pinmatrix_suite.libraries import installed, registry
from pinmatrix_suite.library import Library
from pinmatrix_suite.protocol.events import Problem
from pinmatrix_suite.protocol.job import Pins


@dataclass(frozen=True)
class CheckPackage:
    name: str
    # The entry of the module search path that holds it.
    root: Path
    # None if it has no library.py.
    library: Library | None

    @property
    def path(self) -> str:
        return self.name.replace(".", "/")

    @property
    def applies(self) -> bool:
        return not self.library or bool(self.library.provided_by(installed.versions()))


def find(pins: Pins, project: Path) -> tuple[list[CheckPackage], dict[str, Problem]]:
    """Those that the environment or the project has, made importable, and the unusable ones."""
    found, problems = [], {}
    search = [*map(Path, filter(None, sys.path)), *(project / each for each in pins.sources)]
    for name in pins.check_packages:
        path = name.replace(".", "/")
        if not (root := next((each for each in search if (each / path).is_dir()), None)):
            continue  # Another group may pin it. The judgment sees to it that one does.
        if str(root) not in sys.path:
            sys.path.append(str(root))
        try:
            has_library = (root / path / "library.py").is_file()
            found.append(CheckPackage(name, root, registry.read(name) if has_library else None))
        except (Exception, SystemExit) as error:
            text = f"{path}/library.py cannot be used: {wording.one_line(error)}"
            hint = "import the library only inside its methods; see the manual's page on libraries"
            problems[name] = Problem("load", text, hint, wording.trace(error))
    return found, problems


def libraries(packages: Sequence[CheckPackage]) -> list[Library]:
    return [each.library for each in packages if each.library and each.applies]


def link(packages: Sequence[CheckPackage], folder: Path) -> None:
    """Gives them one root, from which pytest names their files alike on every host."""
    folder.mkdir(exist_ok=True)
    for package in packages:
        top = package.name.partition(".")[0]
        if not (folder / top).exists():
            (folder / top).symlink_to(package.root / top)
