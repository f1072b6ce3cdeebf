"""Say what a change of pins would change, before you make it.

Locks a candidate beside the group, runs both, and compares features, tests, call
sites, API and numerics. A bare name means its newest release. Exits 1 if a
feature, a test or a call site regresses. Without --apply, nothing is changed.

example: pinmatrix upgrade cu130 torch==2.16.0 torchcodec==1.0.0
example: pinmatrix upgrade --base origin/main --output upgrade.md
"""

import sys
from argparse import ArgumentParser, Namespace

from pinmatrix.base.errors import shown
from pinmatrix.cli import options
from pinmatrix.results import UpgradeResult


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
    options.add_running(parser)


def execute(args: Namespace) -> int:
    groups, requirements = [args.group] if args.group else [], args.requirements
    if args.base:
        groups, requirements = groups + requirements, []
    with options.workspace(args) as workspace:
        result = workspace.upgrade(
            groups,
            requirements,
            base=args.base,
            apply=args.apply,
            features=args.feature,
            hardware=args.hardware,
            timeout=args.timeout,
        )
    return publish(result, args)


def publish(result: UpgradeResult, args: Namespace) -> int:
    on_screen = sys.stdout.isatty() and not args.output
    form = args.format or ("terminal" if on_screen else "markdown")
    code = options.publish(result, args.json, form, args.output)
    if args.output:
        print(f"{shown(args.output)} written (exit {code})", file=sys.stderr)
    return code
