"""Run the checks in each group, and judge the verdicts.

Exits 0 if all ran as accepted, 1 if a verdict differs or a test failed, 2 for a
fault in the settings or a stale lock, and 3 if evidence is missing.

example: pinmatrix run cu128 cu130 --feature 'torchcodec.*' --json result.json
"""

import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from rich.console import Console

from pinmatrix.base import config, files
from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError, command
from pinmatrix.cli import fleet, judging, options
from pinmatrix.formats import result_files
from pinmatrix.formats.runs import Selection
from pinmatrix.hosts import tasks
from pinmatrix.hosts.routing import Fleet
from pinmatrix.jobs.run.reuse import Reuse
from pinmatrix.legs.recheck import recheck
from pinmatrix.legs.scheduler import Scheduler
from pinmatrix.pins import lockfile
from pinmatrix.pins.records import Target
from pinmatrix.report import terminal
from pinmatrix.report.progress import Progress
from pinmatrix_suite.judge.findings import Exit


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("groups", nargs="*", metavar="GROUP", help="default: all")
    add("--hardware", choices=["cpu", "cuda"], help="these legs alone; exit 3 if one cannot run")
    add("--feature", action="append", default=[], metavar="GLOB", help="only these; repeatable")
    add("--python", metavar="PATH", help="run in this interpreter, and install nothing")
    add("--workers", type=options.count, metavar="N", help="per CPU leg (default: share the cores)")
    add(
        "--require-accepted",
        action="store_true",
        help="fail built-in checks with no accepted verdict",
    )
    add("--reuse", action="store_true", help="skip the groups for which nothing has changed")
    options.add_timeout(parser)
    fleet.add_options(parser)
    options.add_json(parser)


def execute(args: Namespace) -> int:
    project = config.load_or_default() if args.python else config.load()
    hosts = fleet.from_options(args, project)
    targets = _targets(args, project, hosts)
    names = tuple(target.name for target in targets)
    # Not every group has a CUDA leg, but every one must be tested somehow.
    must_run = names if args.groups or args.hardware != "cuda" else ()
    selection = Selection(must_run, args.hardware, tuple(args.feature))
    planner = judging.planner(project, selection, args.timeout)
    judge = judging.judge(project, targets)
    if args.require_accepted:
        file = (args.json or result_files.last_run(project)).name
        how = f"fetch this run's {file}, run `{command('accept', file)}`, and commit constraints/"
        judge = replace(judge, how_to_accept=how)
    planner.check_patterns(judge.known, names)
    logs = result_files.new_log_folder(project)
    # A run that is cut short must not leave an older one for `accept` to take.
    result_files.last_run(project).unlink(missing_ok=True)
    with Progress() as progress:
        matrix = Scheduler(planner, hosts, logs, progress, args.workers)
        reuse = Reuse(matrix, targets, args.json)
        kept = {target.name: reuse.find(target) if args.reuse else [] for target in targets}
        result = matrix.run([target for target in targets if not kept[target.name]])
        result.legs += [leg for legs in kept.values() for leg in legs]
        result.legs.sort(key=lambda leg: names.index(leg.group))
        recheck(judge.judged(result), matrix, targets)
    result = judge.judged(result)
    reuse.keep(result)
    for path in filter(None, (result_files.last_run(project), args.json)):
        files.write_json(path, result)
    print(file=sys.stderr)
    terminal.show(result, Console())
    return result.exit_code or Exit.OK


def _targets(args: Namespace, project: Project, hosts: Fleet) -> list[Target]:
    if not args.python:
        return [Target.locked(lockfile.load(project, n)) for n in project.group_names(args.groups)]
    if args.groups:
        raise PinmatrixError("--python runs in place of the groups", hint="leave the groups out")
    host = hosts.route(Target("python", {}), "cpu").hosts[0]
    target = tasks.interpreter(args.python, project.root, host)
    if "pytest" not in target.packages:
        hint = "install pytest there; --python itself installs nothing"
        raise PinmatrixError(f"{args.python} has no pytest", hint=hint, code=Exit.NO_EVIDENCE)
    return [target]
