"""Sets a project up, unless it has groups already."""

from pathlib import Path

from pinmatrix.base import config, files
from pinmatrix.base.errors import PinmatrixError, shown
from pinmatrix.formats.proposals import InitResult
from pinmatrix.jobs.init import writing
from pinmatrix.jobs.init.proposal import propose
from pinmatrix_suite.judge.compare import listed

_SIGNS_OF_A_ROOT = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", ".git")


def init(folder: Path, *, dry_run: bool) -> InitResult:
    root = next(filter(_is_a_root, (folder, *folder.parents)), folder)
    file, noxfile = root / "pyproject.toml", root / "noxfile.py"
    project = config.parse(files.read_toml(file) if file.exists() else {}, root)
    result = propose(project)
    result.file = shown(file)
    result.existing = list(dict.fromkeys(map(project.table_of, project.settings.groups)))
    result.has_nox_sessions = noxfile.is_file() and b"add_sessions" in files.read_bytes(noxfile)
    for group in result.groups:
        group.table = writing.group_table(group)
    if result.existing:
        return result
    if not result.groups:
        reasons = listed([f"{each.source} ({each.why})" for each in result.left_out])
        raise PinmatrixError(
            f"found no pins to test in {root}" + (f"; left out {reasons}" if reasons else ""),
            hint="put each stack's pins in a dependency group, an extra or a requirements file",
        )
    result.tables = writing.tables(project, result)
    if not dry_run:
        writing.append(project, result.tables)
        result.written = True
    return result


def _is_a_root(folder: Path) -> bool:
    return any((folder / name).exists() for name in _SIGNS_OF_A_ROOT)
