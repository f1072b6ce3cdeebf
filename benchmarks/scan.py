"""Measures the scan on a checkout of a real project. It never runs that project's code.

    python benchmarks/scan.py time FOLDER --ty TY --python ENV --python ENV
    python benchmarks/scan.py confirm FOLDER... --python GROUP=PYTHON...

`time` compares CPU seconds with `ty` in each environment, and scans ten copies of the files.
`confirm` tries each `breaks` in that group's own Python. Both use the groups and snapshots of the
project in the current folder.
"""

import argparse
import json
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from pinmatrix.base import config

# Prints, for each finding, what Python itself says. It shares no code with the snapshot taker.
PROBE = """
import importlib, inspect, json, pathlib, re, sys

def resolve(name):
    parts = name.split(".")
    found = importlib.import_module(parts[0])
    for end, part in enumerate(parts[1:], 2):
        if inspect.ismodule(found) and not hasattr(found, part):
            try:
                importlib.import_module(".".join(parts[:end]))
            except ModuleNotFoundError as error:
                if error.name != ".".join(parts[:end]) and hasattr(found, "__path__"):
                    raise
        owner, found = found, getattr(found, part, LACKING)
        if found is LACKING:
            return owner, part, LACKING
    return None, "", found

def may_be_assigned(cls, name):
    files = {getattr(sys.modules.get(base.__module__), "__file__", "") for base in cls.__mro__}
    texts = (pathlib.Path(file).read_text() for file in files if (file or "").endswith(".py"))
    return any(re.search(rf"\\bself\\.{name}\\b[^=\\n(]* = ", text) for text in texts)

def fails(finding):
    owner, name, found = resolve(finding["symbol"])
    if found is LACKING:
        is_field = inspect.isclass(owner) and may_be_assigned(owner, name)
        return finding["kind"] == "missing" and not is_field
    if finding["kind"] != "keyword":
        return False  # It would take real arguments, so it counts against the scan.
    keyword = re.search(r"`(\\w+)`", finding["detail"])[1]
    # A decorator may want its own arguments before the function inside sees the keyword.
    for arguments in ([], [importlib.import_module("torch").nn.Linear(1, 1)]):
        try:
            found(*arguments, **{keyword: None})
        except TypeError as error:
            if "unexpected keyword" in str(error) and keyword in str(error):
                return True
    return False

def verdict(finding):
    try:
        return fails(finding)
    except Exception:
        return False

LACKING = object()
answers = [verdict(finding) for finding in json.loads(pathlib.Path(sys.argv[1]).read_text())]
pathlib.Path(sys.argv[1]).write_text(json.dumps(answers))
"""


def cpu_seconds(command: list[str], folder: Path) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if ran.returncode not in (0, 1):
        sys.exit(ran.stderr)
    return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)


def stage(code: Path, copies: int, folder: Path) -> None:
    """The project's Python files, under this project's groups."""
    project = config.load()
    shutil.copytree(project.constraints, folder / "constraints")
    shutil.copy(project.file, folder)
    for copy in range(copies):
        for file in code.rglob("*.py"):
            target = folder / "code" / str(copy) / file.relative_to(code)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target)


def scan(folder: Path) -> tuple[float, dict[str, Any]]:
    command = [sys.executable, "-P", "-m", "pinmatrix", "scan", "code", "--json", "scan.json"]
    seconds = cpu_seconds(command, folder)
    return seconds, json.loads((folder / "scan.json").read_bytes())


def time(args: argparse.Namespace) -> None:
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as name:
            stage(args.folders[0], copies, folder := Path(name))
            ours, theirs = [], []
            # In turns, so that both meet the same load on the machine.
            for _ in range(3 if copies == 1 else 1):
                seconds, result = scan(folder)
                ours.append(seconds)
                if copies == 1:
                    commands = ([args.ty, "check", "--python", each] for each in args.python)
                    quiet = ["--output-format", "concise"]
                    theirs.append(sum(cpu_seconds(c + quiet, folder / "code/0") for c in commands))
        print(f"scan, {result['coverage']['files']} files: {min(ours):.1f} CPU s")
        if theirs:
            print(f"ty, {len(args.python)} environments: {min(theirs):.1f} CPU s")


def confirmed(python: str, findings: list[dict[str, Any]], folder: Path) -> list[bool]:
    (file := folder / "probe.json").write_text(json.dumps(findings))
    subprocess.run([python, "-c", PROBE, file], cwd=folder, capture_output=True, check=True)
    return list(json.loads(file.read_bytes()))


def confirm(args: argparse.Namespace) -> None:
    pythons = dict(each.split("=", 1) for each in args.python)
    for code in args.folders:
        with tempfile.TemporaryDirectory() as name:
            stage(code, 1, folder := Path(name))
            result = scan(folder)[1]
            breaks = [each for each in result["findings"] if each["level"] == "breaks"]
            wrong = []
            for group in {group for each in breaks for group in each["groups"]}:
                mine = [each for each in breaks if group in each["groups"]]
                answers = confirmed(pythons[group], mine, folder)
                wrong += [each for each, right in zip(mine, answers, strict=True) if not right]
        right = sum(each not in wrong for each in breaks)
        calls = result["coverage"]["keyword_calls"]["torch"]
        print(
            f"{code.name}: {result['coverage']['files']} files, {right} of {len(breaks)} confirmed,"
            f" {calls['checked']} of {sum(calls.values())} calls with keywords into torch checked"
        )
        for each in wrong:
            print(f"  not confirmed: {each['path']}:{each['line']} {each['symbol']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["time", "confirm"])
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--python", action="append", required=True)
    parser.add_argument("--ty", default="ty")
    args = parser.parse_args()
    {"time": time, "confirm": confirm}[args.measure](args)


if __name__ == "__main__":
    main()
