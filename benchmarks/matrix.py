"""Times pinmatrix beside `tox p` and its own first release, on this repository's groups and checks.

    python benchmarks/matrix.py [--rounds N] [--nox] [GROUP ...]

Needs pinmatrix, nox, tox and tox-uv in this interpreter, and an otherwise idle machine.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from timing import Bench

from pinmatrix.base import config
from pinmatrix.formats import verdict_files
from pinmatrix.pins import lockfile
from pinmatrix_suite.libraries import registry
from pinmatrix_suite.protocol import catalogue

RELEASE = "55300bc"

# What a careful user would write by hand: FFmpeg on the path, and xdist only where a check crashes.
CHECK = """\
import json, os, sys
from pathlib import Path
from pinmatrix_suite.checks.torchcodec import ffmpeg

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
        lock = lockfile.load(project, group)
        libraries = registry.present(lock.packages, lock.group.direct)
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
            *(f"{suite}/{catalogue.path_of(library)}" for library in libraries),
        ]
    (folder / "arguments.json").write_text(json.dumps(arguments))
    (folder / "check.py").write_text(CHECK)
    (folder / "plain.py").write_text(NOXFILE.format(groups=groups))
    (folder / "noxfile.py").write_text("from pinmatrix.nox import add_sessions\nadd_sessions()\n")
    (folder / "tox.ini").write_text(TOX_INI.format(groups=", ".join(groups)))
    (folder / ".gitignore").write_text("out/\npath/\ncache/\n.tox/\n.nox/\n.pytest_cache/\n")


def unpack_release(folder: Path) -> None:
    """Its source, with the locks and verdicts that it had."""
    folder.mkdir()
    archive = ["git", "archive", RELEASE, "compat", "constraints", "pyproject.toml"]
    packed = subprocess.check_output(archive, cwd=config.load().root)
    subprocess.run(["tar", "-x"], input=packed, cwd=folder, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*")
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--nox", action="store_true", help="also time plain `nox -R`")
    args = parser.parse_args()
    groups = config.load().group_names(args.groups)
    with tempfile.TemporaryDirectory(prefix="pinmatrix-bench-") as name:
        today, release = Path(name, "today"), Path(name, "release")
        today.mkdir()
        prepare(today, groups)
        unpack_release(release)
        bench = Bench(today)
        for _ in bench.rounds(args.rounds):
            bench.time("warm", "pinmatrix", "run", *groups)
            bench.time("--reuse", "pinmatrix", "run", "--reuse", *groups, repeats=3)
            bench.rival("tox p", "tox", "p")
            with bench.elsewhere(release, PYTHONPATH=str(release / "compat")):
                bench.time(RELEASE, "python", "-m", "pinmatrix", "run", *groups)
            if args.nox:
                bench.rival("nox -R", "nox", "-f", "plain.py", "-R")
            bench.time("nox --version", "nox", "--version", repeats=7)
            bench.time("exec", "pinmatrix", "exec", groups[0], "--", "true", repeats=7)
            bench.time("--help", "pinmatrix", "--help", repeats=7)
            bench.time("lock --check", "pinmatrix", "lock", "--check", repeats=7)
            bench.time("nox -l", "nox", "-l", repeats=7)
    comparisons = [("warm", "tox p", 0.9), ("warm", RELEASE, 0.7), ("--reuse", "tox p", 0.05)]
    comparisons += [("warm", "nox -R", 0.6)] if args.nox else []
    comparisons += [("exec", "nox --version", 2.0)]
    comparisons += [(each, "nox --version", 1.5) for each in ("--help", "lock --check", "nox -l")]
    print(bench.table(comparisons))


if __name__ == "__main__":
    main()
