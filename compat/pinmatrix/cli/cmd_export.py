"""Write a group's lock as plain constraints, or as pylock.toml.

Constraints are written offline. pylock.toml holds addresses, so it needs the indexes.

example: pinmatrix export cu130 --format pylock --output pylock.cu130.toml
"""

from argparse import ArgumentParser, Namespace

from pinmatrix.cli import options


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("group", metavar="GROUP")
    add("--format", choices=["constraints", "pylock"], help="default: pylock for a .toml file")
    add("--output", type=options.output_file, metavar="FILE", help="default: standard output")


def execute(args: Namespace) -> int:
    with options.workspace(args) as workspace:
        text = workspace.export(args.group, format=args.format, output=args.output)
    if not args.output:
        print(text, end="")
    return 0
