"""Write the GitHub Actions workflow: one lane per leg, and a job that merges them.

example: pinmatrix lanes --check
"""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pinmatrix.base import config, files
from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError, command, shown
from pinmatrix.cli import judging, options
from pinmatrix.formats.runs import Selection
from pinmatrix.jobs.lanes import workflow
from pinmatrix.pins import lockfile
from pinmatrix.pins.records import Target
from pinmatrix_suite.judge.findings import Exit


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--check", action="store_true", help="write nothing; exit 2 if the workflow is stale")
    help_ = "list the lanes here, for another CI system, and write no workflow"
    add("--json", type=options.output_file, metavar="FILE", help=help_)


def execute(args: Namespace) -> int:
    project = config.load()
    targets = [Target.locked(lockfile.load(project, name)) for name in project.group_names()]
    listing = workflow.listing(judging.planner(project, Selection()), targets)
    wanted = workflow.render(project, listing.lanes)
    if args.json:
        files.write_json(args.json, listing)
    if args.check:
        _check(project, wanted, listing.lanes)
        print(f"{sum(bool(lane.runner) for lane in listing.lanes)} lanes, up to date")
    elif not args.json:
        _write(project, wanted)
        if idle := [lane.group for lane in listing.lanes if not lane.runner]:
            print(
                f"CUDA will not run for {', '.join(idle)}: [tool.pinmatrix.lanes] has no gpu-runner"
            )
    return Exit.OK


def _check(project: Project, wanted: dict[Path, str], listed: list[workflow.Lane]) -> None:
    hint = f"run `{command('lanes')}`, and commit what it writes"
    for path in (*wanted, project.root / workflow.REQUIREMENTS):
        if not path.exists():
            raise PinmatrixError(f"{shown(path)} is missing", hint=hint)
    for path, content in wanted.items():
        if (found := files.read_text(path)) != content:
            names = {lane.group for lane in listed if path.suffix == ".yml"}
            left_out = sorted(name for name in names if f"group: {json.dumps(name)}" not in found)
            why = f"has no lane for {', '.join(left_out)}" if left_out else "is stale"
            raise PinmatrixError(f"{shown(path)} {why}", hint=hint)


def _write(project: Project, wanted: dict[Path, str]) -> None:
    present = {path: files.read_text(path) for path in wanted if path.exists()}
    for path, content in present.items():
        if content.strip() and workflow.STAMP not in content:
            message = f"{shown(path)} was not written by pinmatrix, and would be replaced"
            raise PinmatrixError(message, hint="move that file")
    for path, content in wanted.items():
        if present.get(path) != content:
            files.write(files.within(project.root, path), content)
        print(f"{shown(path)} {'unchanged' if present.get(path) == content else 'written'}")
    if not (path := project.root / workflow.REQUIREMENTS).exists():
        requirement, reachable = workflow.own_requirement(project)
        files.within(project.root, path)
        files.write(path, f"# The pinmatrix that CI installs. Yours to edit.\n{requirement}\n")
        print(f"{shown(path)} written")
        if not reachable:
            print(f"warning: CI cannot reach {requirement}; put an address in {shown(path)}")
