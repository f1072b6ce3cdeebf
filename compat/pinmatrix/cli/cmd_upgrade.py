"""Say what a change of pins would change, before you make it.

Locks a candidate beside the group, runs both, and compares features, tests, call
sites, API and numerics. A bare name means its newest release. Exits 1 if a
feature, a test or a call site regresses. Without --apply, nothing is changed.

example: pinmatrix upgrade cu130 torch==2.16.0 torchcodec==1.0.0
example: pinmatrix upgrade --base origin/main --output upgrade.md
"""

import sys
from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime

from rich.console import Console

from pinmatrix.base import config, files
from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError, shown
from pinmatrix.cli import fleet, judging, options
from pinmatrix.formats import result_files
from pinmatrix.formats.comparisons import UpgradeResult
from pinmatrix.formats.runs import Selection
from pinmatrix.jobs.upgrade import apply, candidate, rewrite, since
from pinmatrix.jobs.upgrade.evidence import Evidence, Question
from pinmatrix.jobs.upgrade.sides import Bench, Pins
from pinmatrix.legs.scheduler import Scheduler
from pinmatrix.pins import lockfile
from pinmatrix.report import upgrade_formats
from pinmatrix.report.progress import Progress
from pinmatrix_suite.judge.findings import gravest


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("group", nargs="?", metavar="GROUP")
    add("requirements", nargs="*", metavar="REQUIREMENT", help="with --base: more groups")
    add("--base", metavar="REF", help="compare the pins that changed since this git revision")
    add("--apply", action="store_true", help="write the pins, lock, verdicts and API snapshot")
    add_page_options(parser)


def add_page_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--format", choices=["terminal", "markdown"], help="default: markdown, off a terminal")
    add("--output", type=options.output_file, metavar="FILE", help="default: standard output")
    add("--feature", action="append", default=[], metavar="GLOB", help="only these; repeatable")
    add("--hardware", choices=["cpu", "cuda"], help="these legs alone; exit 3 if one cannot run")
    options.add_timeout(parser)
    fleet.add_options(parser)
    options.add_json(parser)


def execute(args: Namespace) -> int:
    project, result = config.load(), UpgradeResult(comparisons=[])
    questions = _since(args, project, result) if args.base else _asked(args, project)
    if args.apply:
        rewrite.edited_files(project, [each.candidate for each in questions])  # Refuse at once.
    gathered = gather(args, project, questions, result)
    if args.apply and gathered:
        _apply(project, gathered, result)
    return publish(args, result)


def gather(
    args: Namespace, project: Project, questions: list[Question], result: UpgradeResult
) -> list[Evidence]:
    if not questions:
        return []
    selection = Selection(hardware=args.hardware, features=tuple(args.feature))
    planner = judging.planner(project, selection, args.timeout)
    targets = [side.target for each in questions for side in (each.before, each.after)]
    planner.check_patterns(judging.judge(project, targets).known, {t.name for t in targets})
    hosts, logs = fleet.from_options(args, project), result_files.new_log_folder(project)
    with Progress() as progress:
        bench = Bench(Scheduler(planner, hosts, logs, progress))
        gathered = [Evidence(bench, question) for question in questions]
        result.comparisons += [evidence.gather() for evidence in gathered]
    return gathered


def publish(args: Namespace, result: UpgradeResult) -> int:
    result.created = datetime.now(UTC).isoformat(timespec="seconds")
    result.exit_code = gravest([result.exit_code, *(c.exit_code for c in result.comparisons)])
    if args.json:
        files.write_json(args.json, result)
    on_screen = sys.stdout.isatty() and not args.output
    if args.format == "terminal" or (on_screen and not args.format):
        console = Console()
        lines = list(upgrade_formats.as_lines(result, 80 if args.output else console.width))
        if not args.output:
            console.print(*lines, sep="\n", soft_wrap=True)
            return result.exit_code
        text = "".join(f"{line.plain}\n" for line in lines)
    else:
        text = upgrade_formats.as_markdown(result)
    if args.output:
        files.write(args.output, text)
        print(f"{shown(args.output)} written (exit {result.exit_code})", file=sys.stderr)
    else:
        sys.stdout.write(text)
    return result.exit_code


def _asked(args: Namespace, project: Project) -> list[Question]:
    if not args.requirements:
        hint = "for example `cu130 torch==2.16.0`, or `--base origin/main`"
        raise PinmatrixError("name a group and what to upgrade in it", hint=hint)
    questions = []
    for name in project.group_names([args.group]):
        lock = lockfile.load(project, name)
        found = candidate.bump(project, lock, candidate.requests(lock, args.requirements))
        questions.append(Question(Pins(name, lock), f"{name}@new", found))
    return questions


def _since(args: Namespace, project: Project, result: UpgradeResult) -> list[Question]:
    """A group that cannot be locked is noted, and does not keep the others from being tried."""
    names = project.group_names(filter(None, [args.group, *args.requirements]))
    questions: list[Question] = []
    earlier = since.files_at(project, args.base)
    for name in names:
        try:
            questions += filter(None, [since.question(project, earlier, name, mend=args.apply)])
        except PinmatrixError as error:
            result.notes.append(f"{error}{f' ({error.hint})' * bool(error.hint)}")
            result.exit_code = gravest([result.exit_code, error.code])
    if not (questions or result.notes):
        result.notes.append(f"No pin and no lock has changed since {args.base}.")
    return questions


def _apply(project: Project, gathered: list[Evidence], result: UpgradeResult) -> None:
    """The page is written even if this fails, since it took minutes to make."""
    try:
        if result.exit_code:
            raise PinmatrixError("a group could not be locked")
        changed = apply.apply(project, gathered)
    except PinmatrixError as error:
        result.notes.append(f"Nothing was applied: {error}.")
        result.exit_code = gravest([result.exit_code, error.code])
        return
    result.notes.append(f"Applied: {', '.join(map(shown, changed)) or 'no file had to change'}.")
    if project.file in changed and (project.root / "uv.lock").exists():
        result.notes.append("uv.lock is not pinmatrix's to change: run `uv lock`.")
