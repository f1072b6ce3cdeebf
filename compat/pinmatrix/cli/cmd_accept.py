"""Accept the verdicts of the last run, or of result files.

They go to constraints/GROUP.verdicts.json, for you to review and commit. A cell
that did not run, or was flaky, keeps the verdict that it had.

example: pinmatrix accept --group cu130 --feature 'torch.*'
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from pinmatrix.cli import options


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("results", nargs="*", type=Path, metavar="RESULT", help="default: the last run")
    add("--group", action="append", default=[], help="only this group; repeatable")
    add(
        "--feature",
        action="append",
        default=[],
        metavar="GLOB",
        help="only these features; repeatable",
    )
    add("--forget", action="store_true", help="drop the verdicts of checks that no longer run")


def execute(args: Namespace) -> int:
    with options.workspace(args) as workspace:
        result = workspace.accept(
            args.results, groups=args.group, features=args.feature, forget=args.forget
        )
    return options.publish(result, None)
