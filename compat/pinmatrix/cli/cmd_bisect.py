"""Find the release at which a feature, a value or a test changes.

It tries about log2(n) releases of one package in a group, and steps over those
that cannot be installed or loaded. A change that a later release undoes shows
only with --all. Exits 3 if fewer than two releases could be tried.

example: pinmatrix bisect torchcodec.decoder.output_dtype --group cu130 \\
             --package torchcodec --from 0.11.0 --to 0.17.0
"""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import replace

from packaging.version import InvalidVersion, Version

from pinmatrix.base import config, files
from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.cli import fleet, judging, options
from pinmatrix.formats import result_files
from pinmatrix.formats.comparisons import BisectResult
from pinmatrix.formats.runs import Selection
from pinmatrix.jobs.upgrade import bisection, candidate, releases
from pinmatrix.jobs.upgrade.sides import Bench
from pinmatrix.legs.plan import Planner
from pinmatrix.legs.scheduler import Scheduler
from pinmatrix.pins import lockfile
from pinmatrix.pins.records import Lock, Target
from pinmatrix.report.progress import Progress
from pinmatrix.report.text import printable
from pinmatrix_suite.judge.findings import Exit
from pinmatrix_suite.protocol.events import Hardware


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("feature", metavar="FEATURE", help="a feature's id, or a test's node id")
    add("--group", required=True)
    add("--package", required=True, metavar="NAME")
    add("--from", dest="first", required=True, type=_version, metavar="VERSION")
    add("--to", dest="last", required=True, type=_version, metavar="VERSION")
    add("--all", action="store_true", help="try each release, and give the ranges")
    add("--hardware", choices=["cpu", "cuda"], help="default: cpu, unless the feature needs CUDA")
    options.add_timeout(parser)
    fleet.add_options(parser)
    options.add_json(parser)


def execute(args: Namespace) -> int:
    project = config.load()
    lock = lockfile.load(project, project.group_name(args.group))
    (package,) = candidate.requests(lock, [args.package])
    planner = _planner(args, project, Target.locked(lock))
    versions = _versions(args, project, lock, package)
    hosts, logs = fleet.from_options(args, project), result_files.new_log_folder(project)
    with Progress() as progress:
        bench = Bench(Scheduler(planner, hosts, logs, progress))
        trial = bisection.Trials(bench, lock, package, args.feature)
        tried = list(map(trial, versions)) if args.all else bisection.search(versions, trial)
    result = BisectResult(
        feature=args.feature,
        group=lock.group.name,
        package=package,
        exit_code=Exit.NO_EVIDENCE * (sum(each.verdict != "not-run" for each in tried) < 2),
        releases=versions,
        tried=tried,
        changes=list(bisection.changes(versions, tried)),
        ranges=bisection.ranges(tried) if len(tried) == len(versions) else [],
    )
    if args.json:
        files.write_json(args.json, result)
    print(printable("\n".join(bisection.lines(result))))
    return result.exit_code


def _planner(args: Namespace, project: Project, target: Target) -> Planner:
    planner = judging.planner(project, Selection(features=(args.feature,)), args.timeout)
    planner.check_patterns(judging.judge(project, [target]).known, [target.name])
    legs = planner.legs([target])
    hardware: Hardware = args.hardware or (legs[0].job.hardware if legs else "cpu")
    return replace(planner, selection=Selection(hardware=hardware, features=(args.feature,)))


def _versions(args: Namespace, project: Project, lock: Lock, package: str) -> list[str]:
    if args.first >= args.last:
        raise PinmatrixError(f"--from {args.first} is not older than --to {args.last}")
    found = releases.between(project, lock.group, package, args.first, args.last)
    if len(found) < 2:
        has = f"only the release {found[0]}" if found else "no release"
        raise PinmatrixError(f"{package} has {has} from {args.first} to {args.last}")
    return found


def _version(text: str) -> Version:
    try:
        return Version(text)
    except InvalidVersion:
        raise ArgumentTypeError(f"`{text}` is not a version") from None
