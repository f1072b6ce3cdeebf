"""Write the GitHub Actions workflow: one lane per leg, and a job that merges them.

example: pinmatrix lanes --check
"""

from argparse import ArgumentParser, Namespace

from pinmatrix.cli import options


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--check", action="store_true", help="write nothing; exit 2 if the workflow is stale")
    help_ = "list the lanes here, for another CI system, and write no workflow"
    add("--json", type=options.output_file, metavar="FILE", help=help_)


def execute(args: Namespace) -> int:
    with options.workspace(args) as workspace:
        result = workspace.lanes(check=args.check, write=not args.json)
    return options.publish(result, args.json)
