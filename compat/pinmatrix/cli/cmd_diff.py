"""Say how two groups differ: features, call sites, API and numerics.

It writes the page that `upgrade` writes, and exits 1 if a feature, a test or a
call site that works in the first group does not in the second.

example: pinmatrix diff cu128 cu130 --output diff.md
"""

from argparse import ArgumentParser, Namespace

from pinmatrix.cli import cmd_upgrade, options


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("before", metavar="GROUP")
    parser.add_argument("after", metavar="GROUP")
    cmd_upgrade.add_page_options(parser)


def execute(args: Namespace) -> int:
    with options.workspace(args) as workspace:
        result = workspace.diff(
            args.before,
            args.after,
            features=args.feature,
            hardware=args.hardware,
            timeout=args.timeout,
        )
    return cmd_upgrade.publish(result, args)
