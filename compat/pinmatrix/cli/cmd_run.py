"""Run the checks in each group, and judge the verdicts.

Exits 0 if all ran as accepted, 1 if a verdict differs or a test failed, 2 for a
fault in the settings or a stale lock, and 3 if evidence is missing.

example: pinmatrix run cu128 cu130 --feature 'torchcodec.*' --json result.json
"""

import sys
from argparse import ArgumentParser, Namespace

from pinmatrix.cli import options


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
    options.add_running(parser)


def execute(args: Namespace) -> int:
    with options.workspace(args) as workspace:
        result = workspace.run(
            args.groups,
            features=args.feature,
            hardware=args.hardware,
            python=args.python,
            workers=args.workers,
            timeout=args.timeout,
            require_accepted=args.require_accepted,
            reuse=args.reuse,
            output=args.json,
        )
    print(file=sys.stderr)
    return options.publish(result, None)
