"""Accept the verdicts of the last run, or of result files.

They go to constraints/GROUP.verdicts.json, for you to review and commit. A cell
that did not run, or was flaky, keeps the verdict that it had.

example: pinmatrix accept --group cu130 --feature 'torch.*'
"""

from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

from pinmatrix.base import config
from pinmatrix.jobs import accept
from pinmatrix.report.text import printable
from pinmatrix_suite.judge.compare import listed
from pinmatrix_suite.judge.findings import Exit


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("results", nargs="*", type=Path, metavar="RESULT", help="default: the last run")
    add("--group", action="append", default=[], help="only this group; repeatable")
    add("--feature", action="append", metavar="GLOB", help="only these features; repeatable")
    add("--forget", action="store_true", help="drop the verdicts of checks that no longer run")


def execute(args: Namespace) -> int:
    result = accept.accept(config.load(), args.results, args.group, args.feature or [], args.forget)
    for each in result.groups:
        kinds = Counter(each.changes.values())
        summary = ", ".join(f"{kind}: {count}" for kind, count in kinds.items())
        print(f"{each.group}: {each.path} {f'written ({summary})' if kinds else 'unchanged'}")
        by_reason: dict[str, list[str]] = {}
        for name, why in each.left_out.items():
            by_reason.setdefault(why, []).append(name)
        for why, names in by_reason.items():
            print(printable(f"  left out {listed(names)}: {why}"))
    return Exit.OK
