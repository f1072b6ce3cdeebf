"""Propose groups from the pins that the repository already has.

Adds [tool.pinmatrix] to the end of pyproject.toml, and changes nothing else. Where
there are groups already, it writes nothing.

example: pinmatrix init --dry-run
"""

import textwrap
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pinmatrix.base import config, files
from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError, command, shown
from pinmatrix.cli import options
from pinmatrix.jobs.init import writing
from pinmatrix.jobs.init.proposal import Proposal, propose
from pinmatrix.report.text import printable
from pinmatrix_suite.judge.findings import Exit

_NOX = """To have nox sessions too, add to noxfile.py:

    from pinmatrix.nox import add_sessions

    add_sessions()
"""
_SIGNS_OF_A_ROOT = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", ".git")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="print the tables; write nothing")
    options.add_json(parser)


def execute(args: Namespace) -> int:
    project = _project()
    proposal = propose(project)
    if project.settings.groups:
        _say(_already_there(project, proposal))
    else:
        _say(_reasons(proposal))
        _set_up(project, proposal, dry_run=args.dry_run)
    if args.json:
        files.write_json(args.json, proposal)
    return Exit.OK


def _project() -> Project:
    here = Path.cwd()
    roots = (f for f in (here, *here.parents) if any((f / n).exists() for n in _SIGNS_OF_A_ROOT))
    root = next(roots, here)
    file = root / "pyproject.toml"
    return config.parse(files.read_toml(file) if file.exists() else {}, root)


def _set_up(project: Project, proposal: Proposal, *, dry_run: bool) -> None:
    if not proposal.groups:
        raise PinmatrixError(
            f"found no pins to test in {project.root}",
            hint="put each stack's pins in a dependency group, an extra or a requirements file",
        )
    tables = writing.tables(project, proposal)
    if dry_run:
        _say([f"This would be added to {shown(project.file)}:\n", tables])
        return
    writing.append(project, tables)
    proposal.written = True
    noxfile = project.root / "noxfile.py"
    has_sessions = noxfile.is_file() and b"add_sessions" in files.read_bytes(noxfile)
    _say([f"Added to {shown(project.file)}:\n", textwrap.indent(tables, "    ")])
    _say([] if has_sessions else [_NOX])
    _say([f"Next: {command('lock')} && {command('run')}"])


def _reasons(proposal: Proposal) -> list[str]:
    lines = ["Groups"] if proposal.groups else []
    width = max((len(group.name) for group in proposal.groups), default=0)
    lines += [f"  {each.name:{width}}  {each.source}: {each.why}" for each in proposal.groups]
    lines += ["Left out"] if proposal.left_out else []
    for why in dict.fromkeys(each.why for each in proposal.left_out):
        sources = [each.source for each in proposal.left_out if each.why == why]
        more = f" and {len(sources) - 4} more" if sources[4:] else ""
        lines.append(f"  {', '.join(sources[:4])}{more}: {why}")
    if proposal.tests:
        lines.append(f"Each group also runs the project's tests: {', '.join(proposal.tests)}")
    lines += [f"Tests marked `{name}` run on the CUDA legs." for name in proposal.markers]
    return [*lines, *proposal.notes, ""]


def _already_there(project: Project, proposal: Proposal) -> list[str]:
    have = list(dict.fromkeys(map(project.table_of, project.settings.groups)))
    lines = [f"{shown(project.file)} has the groups {', '.join(have)}. Nothing was changed."]
    for group in proposal.groups:
        table = textwrap.indent(writing.group_table(group), "    ").rstrip()
        lines.append(f"\nOne more could be {group.source}: {group.why}\n\n{table}")
    return lines


def _say(lines: list[str]) -> None:
    for line in lines:
        print(printable(line))
