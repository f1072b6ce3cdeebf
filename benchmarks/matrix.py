"""Times pinmatrix beside plain nox and `tox p`, on this repository's groups and checks.

    python benchmarks/matrix.py [--rounds N] [GROUP ...]

Needs pinmatrix, nox, tox and tox-uv in this interpreter, and an otherwise idle machine. The tools
take turns within each round, and all may cache bytecode. Ratios are formed within a round.
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from pinmatrix.base import config
from pinmatrix.formats import verdict_files
from pinmatrix.pins import lockfile
from pinmatrix_suite.protocol import catalogue

BIN = Path(sys.executable).parent

# What a careful user would write by hand: FFmpeg on the path, and xdist only where a check crashes.
CHECK = """\
import json, os, sys
from pathlib import Path
from pinmatrix_suite.libraries import ffmpeg

group = sys.argv[1]
os.environ.update(ffmpeg.loader_variables(Path(sys.prefix)))
os.environ.update(OMP_NUM_THREADS="1", ORT_DISABLE_TELEMETRY="1")
arguments = json.loads(Path("arguments.json").read_text())[group]
arguments.append(f"--junitxml=out/{group}.xml")
os.execv(sys.executable, [sys.executable, "-m", "pytest", *arguments])
"""
NOXFILE = """\
import nox

for group in {groups!r}:

    @nox.session(name=group, venv_backend="uv")
    def session(session, group=group):
        session.install("-r", f"constraints/{{group}}.txt")
        session.run("python", "check.py", group, env={{"PYTHONPATH": "path"}}, success_codes=[0, 1])
"""
TOX_INI = """\
[tox]
env_list = {groups}
no_package = true

[testenv]
deps = -r constraints/{{env_name}}.txt
set_env = PYTHONPATH = {{tox_root}}/path
commands = - python check.py {{env_name}}
"""


def prepare(folder: Path, groups: list[str]) -> None:
    project = config.load()
    shutil.copy(project.file, folder)
    shutil.copytree(project.constraints, folder / "constraints")
    suite = folder / "path" / "pinmatrix_suite"
    shutil.copytree(catalogue.SUITE_ROOT, suite)
    arguments = {}
    for group in groups:
        libraries = catalogue.libraries(lockfile.load(project, group).packages)
        crashes = any(
            "crash" in each.cause for each in verdict_files.read(project, group).cpu.values()
        )
        arguments[group] = [
            *(
                "-q",
                "-p",
                "pinmatrix_suite.plugin",
                "-m",
                "not cuda",
                f"-c{suite}/checks/pytest.ini",
            ),
            *["-n1", "--max-worker-restart=99"] * crashes,
            *(f"{suite}/checks/{library}" for library in libraries),
        ]
    (folder / "arguments.json").write_text(json.dumps(arguments))
    (folder / "check.py").write_text(CHECK)
    (folder / "plain.py").write_text(NOXFILE.format(groups=groups))
    (folder / "noxfile.py").write_text("from pinmatrix.nox import add_sessions\nadd_sessions()\n")
    (folder / "tox.ini").write_text(TOX_INI.format(groups=", ".join(groups)))
    (folder / ".gitignore").write_text("out/\npath/\ncache/\n.tox/\n.nox/\n.pytest_cache/\n")


class Bench:
    def __init__(self, folder: Path, groups: list[str]) -> None:
        self.folder, self.groups = folder, groups
        self.env = os.environ | {"PINMATRIX_CACHE_DIR": str(folder / "cache")}
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        self.seconds: dict[str, list[float]] = defaultdict(list)

    def time(self, label: str, tool: str, *arguments: str, repeats: int = 1) -> float:
        """Records the wall time under the label, and returns the CPU time."""
        walls, before = [], _children_cpu()
        for _ in range(repeats):
            started = time.perf_counter()
            command = [str(BIN / tool), *arguments]
            done = subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True)
            walls.append(time.perf_counter() - started)
            if done.returncode:
                sys.exit(f"{label} failed:\n{(done.stdout + done.stderr).decode()[-3000:]}")
        self.seconds[label].append(statistics.median(walls))
        print(f"  {label}: {self.seconds[label][-1]:.2f} s", file=sys.stderr, flush=True)
        return _children_cpu() - before

    def rival(self, label: str, tool: str, *arguments: str) -> float:
        """As `time`, and makes sure that the tool ran all that pinmatrix did."""
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        cpu = self.time(label, tool, *arguments)
        for leg in json.loads((self.folder / ".pinmatrix/last-run.json").read_bytes())["legs"]:
            if leg["hardware"] == "cpu":
                cases = ElementTree.parse(self.folder / "out" / f"{leg['group']}.xml")
                if sum(1 for _ in cases.iter("testcase")) < len(leg["features"]):
                    sys.exit(f"{label} ran fewer checks of {leg['group']} than pinmatrix did")
        return cpu

    def cold_round(self) -> None:
        for name in ("cache", ".nox"):
            shutil.rmtree(self.folder / name, ignore_errors=True)
        self.time("new environments", "pinmatrix", "run", *self.groups)
        self.rival("nox, new environments", "nox", "-f", "plain.py")

    def warm_round(self) -> None:
        self.time("warm", "pinmatrix", "run", *self.groups)
        self.time("--reuse", "pinmatrix", "run", "--reuse", *self.groups, repeats=3)
        self.rival("tox p", "tox", "p")
        # With -R, nox does nothing but start pytest.
        cpu = self.rival("nox -R", "nox", "-f", "plain.py", "-R")
        self.seconds["pytest's CPU time / cores"].append(cpu / len(os.sched_getaffinity(0)))
        self.time("nox --version", "nox", "--version", repeats=7)
        self.time("--help", "pinmatrix", "--help", repeats=7)
        self.time("lock --check", "pinmatrix", "lock", "--check", repeats=7)
        self.time("nox -l", "nox", "-l", repeats=7)

    def row(self, ours: str, theirs: str, target: float) -> str:
        ratios = [a / b for a, b in zip(self.seconds[ours], self.seconds[theirs], strict=True)]
        times = [
            f"{name}, {statistics.median(self.seconds[name]):.2f} s" for name in (ours, theirs)
        ]
        spread = f"{statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"
        return f"| {times[0]} | {times[1]} | {spread} | {target} |"


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cold-rounds", type=int, default=2)
    args = parser.parse_args()
    groups = config.load().group_names(args.groups)
    with tempfile.TemporaryDirectory(prefix="pinmatrix-bench-") as name:
        prepare(Path(name), groups)
        bench = Bench(Path(name), groups)
        for _ in range(args.cold_rounds):
            bench.cold_round()
        bench.rival("tox p, new environments", "tox", "p")
        for _ in range(args.rounds):
            bench.warm_round()
    print("| pinmatrix | Against | Ratio: median (range) | Target |\n|---|---|---|---|")
    for ours, theirs, target in [
        ("warm", "tox p", 1.0),
        ("warm", "nox -R", 0.6),
        ("warm", "pytest's CPU time / cores", 1.15),
        ("new environments", "nox, new environments", 0.7),
        ("--reuse", "tox p", 0.05),
        *((each, "nox --version", 1.5) for each in ("--help", "lock --check", "nox -l")),
    ]:
        print(bench.row(ours, theirs, target))


if __name__ == "__main__":
    main()
