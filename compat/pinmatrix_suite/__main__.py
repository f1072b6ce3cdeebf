"""Run the suite by itself, in this interpreter, and write a result for `pinmatrix report`.

example: python -m pinmatrix_suite --hardware cuda --json result.json
"""

import argparse
import contextlib
import importlib.util
import json
import platform
import sys
from collections import Counter
from dataclasses import asdict, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from pinmatrix_suite import processes
from pinmatrix_suite.judge.findings import Exit, exit_code
from pinmatrix_suite.judge.rules import Expected, judge
from pinmatrix_suite.leg.supervisor import Supervisor
from pinmatrix_suite.protocol.cells import SCHEMA_VERSION, Leg
from pinmatrix_suite.protocol.commit import commit_of
from pinmatrix_suite.protocol.events import Event, Hardware
from pinmatrix_suite.protocol.job import DEFAULT_TIMEOUT, Job
from pinmatrix_suite.protocol.scratch import scratch_folder
from pinmatrix_suite.protocol.tally import Tally
from pinmatrix_suite.tasks import serving


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m pinmatrix_suite",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("tests", nargs="*", metavar="TESTS", help="a project's own tests, to run as well")
    add("--json", type=Path, default=Path("pinmatrix-result.json"), metavar="FILE")
    add("--name", default="python", help="the result's column heading (default: python)")
    add("--hardware", choices=["cpu", "cuda"], help="this leg alone; exit 3 if it cannot run")
    add("--feature", action="append", metavar="GLOB", help="only these features")
    add("--no-suite", action="store_true", help="leave the built-in checks out")
    add("--timeout", type=float, default=DEFAULT_TIMEOUT, metavar="SECONDS", help="per check")
    add("--workers", type=int, metavar="N", help="needs pytest-xdist")
    args = parser.parse_args()
    if importlib.util.find_spec("pytest") is None:
        parser.error(f"pytest is not installed in {sys.executable}")
    if not args.timeout > 0 or (args.workers is not None and args.workers < 1):
        parser.error("--timeout and --workers take numbers above 0")
    if not args.json.parent.is_dir() or args.json.is_dir():
        parser.error(f"cannot write {args.json}: name a file in a folder that exists")
    for path in map(Path, args.tests):
        if not path.exists() or not path.resolve().is_relative_to(Path.cwd()):
            parser.error(f"{path} is not a file or folder under the current folder")
    return args


def _run(
    args: argparse.Namespace, hardware: Hardware, cpu: Tally, measured: dict[str, list[Event]]
) -> Leg | None:
    """`measured` gets the leg's `coverage` event, if it has one."""
    suite = [] if args.no_suite else ["*"]
    tests = [str(Path(path).resolve().relative_to(Path.cwd())) for path in args.tests]
    features = args.feature or ["*"]
    job = Job(hardware, suite, tests, features, args.timeout, args.workers or 1, args.workers)
    tally = cpu if hardware == "cpu" else Tally(hardware)

    def hear(event: Event) -> None:
        tally.add(event)
        if event["event"] == "coverage":
            measured[hardware] = [event]

    with scratch_folder() as scratch:
        supervisor = Supervisor(job, Path(scratch), hear)
        expected = list(cpu.elsewhere.values()), supervisor.uncollected.listed(job.tests).named
        if hardware == "cuda" and not any(c.need for each in expected for c in each):
            return None
        if hardware == "cuda" and not supervisor.machine.gpus:
            tally.expect(*expected)
            return tally.leg(args.name, absent=supervisor.machine.why_none)
        supervisor.run()
    tally.ended = True
    if tally.problems:
        tally.expect(*expected)
    return tally.leg(args.name)


def _combined(measured: dict[str, list[Event]], failed: bool) -> dict[str, Any]:
    from pinmatrix_suite.tasks import combine  # It imports coverage.py.

    with scratch_folder() as scratch:
        return combine.combine({"legs": measured, "keep": {}, "failed": failed}, Path(scratch))


def _write(file: Path, data: bytes) -> None:
    """Whole or not at all."""
    if file.exists() and not file.is_file():
        file.write_bytes(data)  # /dev/stdout, or a pipe.
        return
    real = file.resolve()
    draft = real.with_name(f".{real.name}.tmp")
    try:
        draft.write_bytes(data)
        draft.replace(real)
    finally:
        draft.unlink(missing_ok=True)


def main() -> int:
    args = _arguments()
    serving.exit_on_signals()
    processes.adopt_orphans()
    cpu, legs = Tally("cpu"), []
    wanted: list[Hardware] = [args.hardware] if args.hardware else ["cpu", "cuda"]
    commit, dirty = commit_of(Path.cwd())
    measured: dict[str, list[Event]] = {}
    for hardware in wanted:
        if leg := _run(args, hardware, cpu, measured):
            legs.append(replace(leg, host=platform.node(), commit=commit, dirty=dirty))
    findings = judge([(Expected(asked_for=bool(args.hardware)), leg) for leg in legs])
    result = {
        "schema_version": SCHEMA_VERSION,
        "created": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "commit": commit,
        "dirty": dirty,
        "selection": {"hardware": args.hardware, "features": args.feature or []},
        "exit_code": exit_code(findings),
        "findings": findings,
        "legs": legs,
        "coverage": _combined(measured, bool(exit_code(findings))) if measured else None,
    }
    text = json.dumps(result, indent=1, ensure_ascii=False, default=asdict)
    try:
        _write(args.json, text.encode("utf-8", "replace"))
    except OSError as error:
        print(f"error: cannot write {args.json}: {error.strerror}", file=sys.stderr)
        return Exit.NO_EVIDENCE
    with contextlib.suppress(AttributeError):
        sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    for leg in legs:
        counts = Counter(cell.verdict for cell in leg.features.values())
        summary = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
        print(f"{leg.hardware}: {summary}" + (f" ({leg.reason})" if leg.reason else ""))
    print(f"wrote {args.json}; read it with `pinmatrix report {args.json}`")
    return exit_code(findings)


if __name__ == "__main__":
    sys.exit(main())
