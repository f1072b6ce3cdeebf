"""Merge result files into one report, judged against this project if you are in one.

Exits 3 if a configured leg is in none of them, or ran with another lock or
another version of the built-in checks. The JSON of `upgrade`, `diff` and
`parity` can go into a terminal, Markdown or HTML report too, and counts
towards the exit code.

example: pinmatrix report results/*.json --format html --output matrix.html
"""

import io
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.text import Text

from pinmatrix.base import config, files
from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError, shown
from pinmatrix.cli import judging, options
from pinmatrix.cli.attached import Attached
from pinmatrix.formats import result_files
from pinmatrix.formats.runs import Result
from pinmatrix.hosts import bundle
from pinmatrix.legs import merge
from pinmatrix.pins import lockfile
from pinmatrix.report import html, markdown, terminal, text
from pinmatrix.report.formats import FORMATS, as_json
from pinmatrix.report.html.check_code import Sources
from pinmatrix_suite.judge.findings import Exit, gravest

_RUNS_ALONE = ("junit", "json")


@dataclass(frozen=True)
class _Report:
    """`result` is None if no file is the result of a run."""

    result: Result | None
    attached: Attached

    @property
    def exit_code(self) -> int:
        own = self.result.exit_code if self.result else None
        return gravest([own or Exit.OK, *(code for _, code in self.attached.failures())])

    @property
    def outcome(self) -> str:
        own = text.failures(self.result) if self.result else []
        return text.ending(self.exit_code, [*own, *(kind for kind, _ in self.attached.failures())])

    @property
    def overall(self) -> str:
        """Each part has its own ending, so several need one for the whole."""
        parts = bool(self.result) + len(self.attached.upgrades) + len(self.attached.parities)
        return f"All together: {self.outcome}" if parts > 1 else ""


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("results", nargs="+", type=Path, metavar="RESULT")
    add("--partial", action="store_true", help="do not ask for every configured leg")
    add("--format", choices=[*FORMATS, "html"], default="terminal")
    add("--output", type=options.output_file, metavar="FILE", help="default: standard output")
    options.add_json(parser)


def execute(args: Namespace) -> int:
    project = config.load_or_default()
    runs, attached = _read(args)
    report = _Report(_judged(runs, project, args.partial) if runs else None, attached)
    if args.json and report.result:
        files.write(args.json, as_json(report.result))
    if args.output:
        files.write(args.output, _encoded(report, args.format, project))
    elif args.format == "terminal":
        _show(report, Console())
    else:
        # These formats declare UTF-8, whatever the locale is.
        sys.stdout.buffer.write(_encoded(report, args.format, project))
        sys.stdout.buffer.flush()
    return report.exit_code


def _read(args: Namespace) -> tuple[list[Result], Attached]:
    runs, attached = [], Attached()
    for path in args.results:
        kind = result_files.kind(path)
        if kind == "run":
            runs.append(result_files.read(path))
        elif args.json or args.format in _RUNS_ALONE:
            option = "--json" if args.json else f"--format {args.format}"
            raise PinmatrixError(
                f"{shown(path)} is a result of `{kind}`, and {option} takes only results of `run`",
                hint="leave it out, or ask for html, markdown or terminal alone",
            )
        elif kind == "upgrade":
            attached.read_upgrade(path)
        else:
            attached.read_parity(path)
    return runs, attached


def _judged(runs: list[Result], project: Project, partial: bool) -> Result:
    current, judge = _lock_digests(project, partial), judging.judge(project)
    merged = merge.merge(runs, current, bundle.digest())
    gaps = () if partial else merge.gaps(merged, current, bundle.digest(), judge.known)
    return judge.judged(merged, tuple(gaps))


def _lock_digests(project: Project, partial: bool) -> dict[str, str]:
    digests = {}
    for name in project.settings.groups:
        try:
            digests[name] = lockfile.load(project, name).digest
        except PinmatrixError:
            if not partial:
                raise
            digests[name] = ""
    return digests


def _encoded(report: _Report, form: str, project: Project) -> bytes:
    if form == "json" and report.result:
        return as_json(report.result)
    return _render(report, form, project).encode("utf-8", "replace")


def _render(report: _Report, form: str, project: Project) -> str:
    if form == "html":
        return html.render(
            report.result,
            outcome=report.outcome,
            exit_code=report.exit_code,
            sources=Sources(project.root if project.file.is_file() else None, bundle.digest()),
            comparisons=report.attached.comparison_parts(),
            parities=report.attached.parity_parts(),
        )
    if form == "terminal":
        written = io.StringIO()
        _show(report, Console(file=written, width=80, force_terminal=False))
        return written.getvalue()
    opening = [f"**{markdown.escaped(report.overall)}**\n"] if report.overall else []
    own = [FORMATS[form](report.result)] if report.result else []
    return "\n".join([*opening, *own, *report.attached.as_markdown()])


def _show(report: _Report, console: Console) -> None:
    if report.result:
        terminal.show(report.result, console)
    report.attached.show(console)
    if report.overall:
        style = "bold red" if report.exit_code else "bold"
        console.print(Text(f"\n{report.overall}", style), soft_wrap=True)
