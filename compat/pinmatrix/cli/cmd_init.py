"""Propose groups from the pins that the repository already has.

Adds [tool.pinmatrix] to the end of pyproject.toml, and changes nothing else. Where
there are groups already, it writes nothing.

example: pinmatrix init --dry-run
"""

from argparse import ArgumentParser, Namespace

from pinmatrix.cli import options


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="print the tables; write nothing")
    options.add_json(parser)


def execute(args: Namespace) -> int:
    with options.workspace(args) as workspace:
        result = workspace.init(dry_run=args.dry_run)
    return options.publish(result, args.json)
