"""Write a group's lock as plain constraints, or as pylock.toml.

Constraints are written offline. pylock.toml holds addresses, so it needs the indexes.

example: pinmatrix export cu130 --format pylock --output pylock.cu130.toml
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from pinmatrix.base import config, files
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.cli import options
from pinmatrix.pins import export, lockfile
from pinmatrix_suite.judge.findings import Exit


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("group", metavar="GROUP")
    add("--format", choices=["constraints", "pylock"], help="default: pylock for a .toml file")
    add("--output", type=options.output_file, metavar="FILE", help="default: standard output")


def execute(args: Namespace) -> int:
    project = config.load()
    lock = lockfile.load(project, project.group_name(args.group))
    output: Path | None = args.output and args.output.resolve()
    if output in [project.file, *(lockfile.path(project, n) for n in project.settings.groups)]:
        raise PinmatrixError(f"the export would replace {args.output}", hint="name another file")
    is_toml = output is not None and output.suffix == ".toml"
    if args.format == "pylock" or (is_toml and not args.format):
        text = export.pylock(project, lock, output.parent if output else Path.cwd())
    else:
        text = export.constraints(lock)
    if output:
        files.write(args.output, text)
    else:
        print(text, end="")
    return Exit.OK
