"""Sets a project up, by adding a proposal to pyproject.toml. No other file is written."""

from pathlib import Path

from pinmatrix.base import config, files
from pinmatrix.base.errors import PinmatrixError, shown
from pinmatrix.formats.listings import InitResult
from pinmatrix.jobs.init.proposal import Proposal
from pinmatrix_suite.judge.compare import listed
from pinmatrix_suite.protocol.events import Listener

_SIGNS_OF_A_ROOT = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", ".git")


def init(folder: Path, listener: Listener, *, dry_run: bool) -> InitResult:
    above = (folder, *folder.parents)
    root = next((f for f in above if any((f / name).exists() for name in _SIGNS_OF_A_ROOT)), folder)
    file, noxfile = root / "pyproject.toml", root / "noxfile.py"
    project = config.parse(files.read_toml(file) if file.exists() else {}, root)
    if not (dry_run or project.settings.groups):
        files.within(root, file)  # Before the time is spent on resolving.
    proposal = Proposal(project, listener)
    result = proposal.result
    result.file = shown(file)
    result.existing = list(dict.fromkeys(map(project.table_of, project.settings.groups)))
    result.has_nox_sessions = noxfile.is_file() and b"add_sessions" in files.read_bytes(noxfile)
    if result.existing:
        return result
    if not result.groups:
        raise _no_groups(root, proposal)
    result.tables = proposal.tables.text()
    if not (dry_run or result.error):
        proposal.tables.write()
        result.written = True
    return result


def _no_groups(root: Path, proposal: Proposal) -> PinmatrixError:
    reasons = listed([f"{each.source} ({each.why})" for each in proposal.result.left_out])
    if proposal.errors:
        first = proposal.errors[0]
        message = f"found no group that locks in {root}; left out {reasons}"
        return PinmatrixError(message, hint=first.hint, code=first.code)
    message = f"found no pins to test in {root}" + (f"; left out {reasons}" if reasons else "")
    hint = "put each stack's pins in a dependency group, an extra or a requirements file"
    return PinmatrixError(message, hint=hint)
