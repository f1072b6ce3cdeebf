"""Say why torch, torchvision, torchcodec or ONNX Runtime does not load.

Loads each of them, and starts CUDA where there is a GPU. Exits 3 if one fails.
With no group and no --python, it examines the `python` on PATH.

example: pinmatrix doctor --python .venv/bin/python
"""

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from pinmatrix.base import config, files
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.cli import fleet, options
from pinmatrix.hosts import tasks
from pinmatrix.pins import lockfile
from pinmatrix.pins.records import Target
from pinmatrix.report import text
from pinmatrix.report.progress import Progress
from pinmatrix_suite.judge.findings import Exit
from pinmatrix_suite.protocol import catalogue, pairs
from pinmatrix_suite.protocol.events import Event, Problem


@dataclass(frozen=True, kw_only=True)
class LoadProblem(Problem):
    """Why a library did not load."""

    library: str


class Diagnosis(Struct, kw_only=True):
    """What `doctor` found."""

    schema_version: int = 1
    environment: dict[str, Any]
    problems: list[LoadProblem]


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("group", nargs="?", metavar="GROUP", help="examine this group")
    parser.add_argument("--python", metavar="PATH", help="examine this interpreter")
    options.add_timeout(parser)
    fleet.add_options(parser)
    options.add_json(parser)


def execute(args: Namespace) -> int:
    if args.group and args.python:
        raise PinmatrixError("name a group or --python, not both")
    project = config.load() if args.group else config.load_or_default()
    host = fleet.from_options(args, project).route(Target("python", {}), "cpu").hosts[0]
    if args.group:
        target = Target.locked(lockfile.load(project, project.group_name(args.group)))
    else:
        target = tasks.interpreter(args.python or "python", project.root, host)
    task = tasks.Task(target, "pinmatrix_suite.tasks.doctor", {"timeout": args.timeout})
    with Progress() as progress:
        events = tasks.run(task, project.root, host, lambda event: progress(target.name, event))
    facts = {k: v for e in events if e["event"] == "environment" for k, v in e["facts"].items()}
    problems = [event for event in events if event["event"] == "unusable"]
    if args.json:
        listed = [LoadProblem(library=each["library"], **each["problem"]) for each in problems]
        files.write_json(args.json, Diagnosis(environment=facts, problems=listed))
    print(text.printable("\n".join(_lines(target.python or target.name, facts, problems))))
    has_library = catalogue.libraries(facts["packages"])
    return Exit.OK if has_library and not problems else Exit.NO_EVIDENCE


def _lines(name: str, facts: dict[str, Any], problems: list[Event]) -> list[str]:
    lines = [f"{name}: {text.facts(facts)}"]
    libraries = catalogue.libraries(facts["packages"])
    if not libraries:
        return [*lines, f"nothing to examine: it has none of {', '.join(catalogue.LIBRARIES)}"]
    lost = {each for event in problems for each in catalogue.with_dependents(event["library"])}
    lines += [f"ok: {library} loads" for library in libraries if library not in lost]
    for problem in (event["problem"] for event in problems):
        lines += [
            f"error: {problem['text']}",
            *[f"hint: {problem['hint']}"] * bool(problem["hint"]),
        ]
    if not problems:
        lines += [f"warning: {each}" for each in pairs.mismatches(facts["packages"])]
    if (facts.get("ffmpeg") or {}).get("source") == "av" and not facts["system_ffmpeg"]:
        lines.append(
            "warning: FFmpeg comes from PyAV's wheel, which pinmatrix puts on the library path; "
            "started any other way, torchcodec finds no FFmpeg here"
        )
    if facts["no_gpu"]:
        lines.append(f"CUDA was not tried: {facts['no_gpu']}")
    return lines + ["ok: CUDA starts"] * bool(facts.get("cuda_started") and not problems)
