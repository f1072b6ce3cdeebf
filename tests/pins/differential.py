"""Compares what a lock installs with what pip or uv would, on generated projects.

python tests/pins/differential.py --seeds 150
"""

import argparse
import io
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

from packaging.requirements import Requirement
from uv import find_uv_bin

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[1])

from pinmatrix import cli
from pins import generated

_AS_PINS = r"sed -n 's/-/==/; s/_/-/; s/\.dist-info//p'"
LIST_PACKAGES = ("sh", "-c", f"ls $VIRTUAL_ENV/lib/*/site-packages | {_AS_PINS} > installed.txt")


class Comparison:
    """An answer is each generated package's version, or None for a refusal."""

    def __init__(self, folder, seed, source=None):
        kind = generated.Workspace if seed % 2 else generated.Requirements
        self.case, self.source = kind(seed).build(folder), source
        self.root, self.log = self.case.write(), []
        default = self.case.url("default")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("PIP_", "UV_"))}
        self.env |= {"PIP_INDEX_URL": default, "PIP_CONFIG_FILE": os.devnull}
        self.env |= {"UV_PYTHON": sys.executable, "UV_PYTHON_DOWNLOADS": "never"}
        self.env |= {"UV_CACHE_DIR": f"{folder}/uv-cache", "PINMATRIX_CACHE_DIR": f"{folder}/cache"}
        # In a file, so that a project's own default index takes its place, as it does PyPI's.
        (folder / "uv").mkdir()
        (folder / "uv/uv.toml").write_text(f'index-url = "{default}"')
        self.env["XDG_CONFIG_HOME"] = str(folder)

    def run(self, *command, env=None, folder="."):
        options = {"cwd": self.root / folder, "env": self.env | (env or {}), "text": True}
        done = subprocess.run(command, capture_output=True, **options)
        self.log.append(done.stderr)
        return None if done.returncode else done.stdout

    def expected(self):
        return self.by_uv() if isinstance(self.case, generated.Workspace) else self.by_pip()

    def by_pip(self):
        files = self.pip_report()
        if files and self.case.chance(0.2):
            self.case.freeze(self.root, files)
            files = self.pip_report()
        return None if files is None else versions("\n".join(pin for pin, _ in files))

    def pip_report(self):
        options = ["--dry-run", "--ignore-installed", "--disable-pip-version-check", "--quiet"]
        install = [sys.executable, "-m", "pip", "install", *options, "--report=-"]
        if (report := self.run(*install, "-r", "req/main.txt")) is None:
            return None
        return [
            (
                "{name}=={version}".format(**each["metadata"]),
                each["download_info"]["archive_info"]["hashes"]["sha256"],
            )
            for each in json.loads(report)["install"]
        ]

    def by_uv(self):
        arguments = ["--package=app", "--extra=gpu"]
        exported = self.run(find_uv_bin(), "export", *arguments, folder="../..")
        if not self.case.follows_uv_lock:
            (self.root / "../../uv.lock").unlink(missing_ok=True)
        return None if exported is None else versions(exported)

    def pinmatrix(self, *arguments):
        """Whether it succeeds. Today's code runs in this process, which is much faster."""
        if self.source:
            command = [sys.executable, "-P", "-m", "pinmatrix", *arguments]
            return self.run(*command, env={"PYTHONPATH": str(self.source)}) is not None
        with (
            mock.patch.dict(os.environ, self.env, clear=True),
            mock.patch("signal.signal"),
            chdir(self.root),
            redirect_stderr(io.StringIO()) as said,
            redirect_stdout(said),
        ):
            code = cli.main(list(arguments))
        self.log.append(said.getvalue())
        return code == 0

    def locked(self):
        if not self.pinmatrix("lock"):
            return None
        return versions((self.root / "constraints/g.txt").read_text())

    def installed(self):
        if not self.pinmatrix("exec", "g", "--", *LIST_PACKAGES):
            return None
        return versions((self.root / "installed.txt").read_text())


def versions(text):
    pins = map(Requirement, re.findall(r"^pm-\w==[^\\\n]*", text, re.MULTILINE))
    return {p.name: str(p.specifier) for p in pins if not p.marker or p.marker.evaluate()}


def compare(folder, seed, source=None):
    """`same`, `both refuse`, or how they differ.

    An install takes longer than all the rest, so one lock in five is installed, if it is today's.
    """
    comparison = Comparison(folder, seed, source)
    expected, ours = comparison.expected(), comparison.locked()
    if ours is not None and ours == expected and not source and seed % 5 == 0:
        ours = comparison.installed()
    if ours == expected:
        return "both refuse" if ours is None else "same"
    return f"seed {seed}: expected {expected}, got {ours}\n{''.join(comparison.log)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=150)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--source", type=Path, help="the compat/ folder of another release")
    arguments = parser.parse_args()
    counts = Counter()
    for seed in range(arguments.first, arguments.first + arguments.seeds):
        with tempfile.TemporaryDirectory() as folder:
            outcome = compare(Path(folder), seed, arguments.source)
        if outcome.startswith("seed"):
            print(outcome, flush=True)
            outcome = "different"
        counts["uv" if seed % 2 else "pip", outcome] += 1
    for (tool, outcome), count in sorted(counts.items()):
        print(f"{tool}: {outcome}: {count}")
    return any(outcome == "different" for _, outcome in counts)


if __name__ == "__main__":
    sys.exit(main())
