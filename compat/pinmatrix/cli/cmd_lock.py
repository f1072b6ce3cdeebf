"""Resolve each group into a hashed lock in constraints/.

Versions that a lock already holds are kept, unless you ask to upgrade them.

example: pinmatrix lock cu130 --upgrade-package numpy
"""

from argparse import ArgumentParser, Namespace

from pinmatrix.cli import options


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("groups", nargs="*", metavar="GROUP", help="default: all")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--check", action="store_true", help="write nothing; exit 2 if a lock is stale (offline)")
    add("--upgrade", action="store_true", help="take the newest versions that the pins allow")
    add("--upgrade-package", action="append", metavar="NAME", help="the same, for one package")
    options.add_json(parser)


def execute(args: Namespace) -> int:
    upgrade = args.upgrade_package or args.upgrade
    with options.workspace(args) as workspace:
        result = workspace.lock(args.groups, check=args.check, upgrade=upgrade)
    return options.publish(result, args.json)
