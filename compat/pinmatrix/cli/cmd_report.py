"""Merge result files into one report, judged against this project if you are in one.

Exits 3 if a configured leg is in none of them, or ran on another commit, with
another lock or with another version of the built-in checks. The JSON of
`upgrade`, `diff` and `parity` can go into a terminal, Markdown or HTML report
too, and counts towards the exit code.

example: pinmatrix report results/*.json --format html --output matrix.html
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from pinmatrix.base import config
from pinmatrix.base.errors import PinmatrixError, shown
from pinmatrix.cli import options
from pinmatrix.formats import result_files
from pinmatrix.hosts import bundle
from pinmatrix.report.html.check_code import Sources


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("results", nargs="+", type=Path, metavar="RESULT")
    add("--partial", action="store_true", help="do not ask for every configured leg")
    add("--format", choices=["terminal", "markdown", "junit", "json", "html"], default="terminal")
    add("--output", type=options.output_file, metavar="FILE", help="default: standard output")
    options.add_json(parser)


def execute(args: Namespace) -> int:
    if args.json or args.format in ("junit", "json"):
        _runs_alone(args.results, "--json" if args.json else f"--format {args.format}")
    with options.workspace(args) as workspace:
        result = workspace.report(args.results, partial=args.partial)
    project = config.find()
    sources = Sources(project.root if project else None, bundle.digest())
    return options.publish(result, args.json, args.format, args.output, sources=sources)


def _runs_alone(paths: list[Path], option: str) -> None:
    for path in paths:
        if (kind := result_files.kind(path)) != "run":
            raise PinmatrixError(
                f"{shown(path)} is a result of `{kind}`, and {option} takes only results of `run`",
                hint="leave it out, or ask for html, markdown or terminal alone",
            )
