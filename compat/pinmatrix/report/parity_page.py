"""The gate's report, for a terminal and as Markdown. Both say the same things."""

from collections import Counter
from collections.abc import Iterator

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from pinmatrix.formats.parity_results import CaseResult, Errors, ParityResult
from pinmatrix.report import markdown
from pinmatrix.report.text import printable

_STYLES = {"OK": "green", "GAP_CLOSED": "green", "FAIL": "bold red", "ERROR": "bold red"}
_MOST_INPUTS = 6


def show(report: ParityResult, console: Console) -> None:
    def say(words: str, indent: int = 0, style: str = "") -> None:
        line = Text(printable(words), style)
        if console.is_terminal:
            console.print(Padding.indent(line, indent))
        else:  # A log keeps each fact on one line, where a search finds it.
            console.print(Text(" " * indent) + line, soft_wrap=True)

    say(_setting(report), style="dim")
    for case in report.cases:
        say(f"\n{case.status}  {_title(case)}", style=_STYLES.get(case.status, "yellow"))
        say(case.detail, 2)
        for label, words in _facts(case):
            say(f"{label}: {words}", 2, "dim")
    say("")
    for line in _ending(report):
        say(line, style="bold red" if report.exit_code else "bold")


def as_markdown(report: ParityResult) -> str:
    escaped = markdown.escaped
    rows = [markdown.table_head(["Model", "Status", "Worst error", "Mean error", "Nodes", "TF32"])]
    sections = []
    for case in report.cases:
        title = markdown.code(case.name or case.model)
        words = (_number(case.max_abs), _number(case.mean_abs), _nodes(case) or "-", case.tf32)
        rows.append(markdown.table_row([title, markdown.code(case.status), *map(escaped, words)]))
        facts = "\n".join(f"- {label}: {escaped(words)}" for label, words in _facts(case))
        sections += [f"## {escaped(_title(case))}", escaped(case.detail), facts]
    opening = [f"**{escaped(line)}**" for line in _ending(report)] + [escaped(_setting(report))]
    return "\n\n".join(["# Provider parity", *opening, "\n".join(rows), *sections]) + "\n"


def _title(case: CaseResult) -> str:
    return f"{f'{case.name} ({case.model})' if case.name else case.model} on {case.provider}"


def _setting(report: ParityResult) -> str:
    facts = report.environment
    packages = facts.get("packages", {})
    parts = [f"{name} {packages[name]}" for name in packages if name.startswith("onnxruntime")]
    parts += dict.fromkeys(gpu["name"] for gpu in facts.get("gpus", []))
    about = f" ({', '.join(parts)})" if parts else ""
    return f"{report.group} on {report.host}{about}, against the unoptimised CPU provider"


def _facts(case: CaseResult) -> Iterator[tuple[str, str]]:
    if case.worst:
        yield "error", _errors(case)
    if case.nodes:
        left = f" ({', '.join(case.left_behind)})" if case.left_behind else ""
        yield "nodes", _nodes(case) + left
    yield "TF32", case.tf32
    if mode := case.default_mode:
        parts = [_errors(mode)] if mode.worst else []
        yield f"default mode (TF32 {mode.tf32})", "; ".join([*parts, mode.fault or "within bounds"])
    if case.inputs:
        inputs = [f"{name} {how}" for name, how in case.inputs.items()]
        more = [f"{len(inputs) - _MOST_INPUTS} more"] if len(inputs) > _MOST_INPUTS else []
        yield "inputs", "; ".join(inputs[:_MOST_INPUTS] + more)


def _errors(errors: Errors) -> str:
    worst = errors.worst
    where = f" at {worst.output}{worst.index}" if worst and errors.max_abs else ""
    where += f" on {worst.draw} inputs" if worst and where and worst.draw != "mixed" else ""
    return f"worst {_number(errors.max_abs)}{where}, mean {_number(errors.mean_abs)}"


def _nodes(case: CaseResult) -> str:
    """The target first, also when it took none."""
    counts = {case.provider: 0} | case.nodes if case.nodes else {}
    return ", ".join(f"{count} on {provider}" for provider, count in counts.items())


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.2g}"


def _ending(report: ParityResult) -> Iterator[str]:
    if problem := report.problem:
        yield f"Not every model ran: {problem.text}"
        yield from [f"hint: {problem.hint}"] if problem.hint else []
    counts = Counter(case.status for case in report.cases)
    tally = ", ".join(f"{count} {status}" for status, count in counts.items()) or "Nothing ran"
    yield f"{tally} (exit {report.exit_code})."
