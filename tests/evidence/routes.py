"""Takes a project through pinmatrix, by its route, and holds each exit code against the oracle."""

import contextlib
import gc
import importlib
import os
import pkgutil
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from dataclasses import dataclass
from pathlib import Path

import pytest
import tomlkit
from uv import find_uv_bin

import pinmatrix.cli
from evidence import oracle
from evidence.projects import ROUTES
from hosts import servers
from support import Sandbox, build_wheel

PIN = "VERSION = {}\n"
PYPROJECT = f"""\
[dependency-groups]
old = ["pinmatrix-pin==1.0", "pytest=={pytest.__version__}"]
new = ["pinmatrix-pin==2.0", "pytest=={pytest.__version__}"]

[tool.pinmatrix]
suite = false
tests = ["tests"]

[tool.pinmatrix.groups.old]
[tool.pinmatrix.groups.new]
"""
_SECONDS_FOR_A_COMMAND = 600


@dataclass(frozen=True)
class Lab:
    """What all the projects share: two locks, their environments, and a host."""

    folder: Path
    env: dict


@contextlib.contextmanager
def lab(folder):
    for name in ("wheels", "sshd"):
        (folder / name).mkdir()
    for version in (1, 2):
        modules = {"pin.py": PIN.format(version)}
        build_wheel(folder / "wheels", "pinmatrix-pin", f"{version}.0", modules)
    uv_cache = subprocess.check_output([find_uv_bin(), "cache", "dir"], text=True).strip()
    env = {
        "PINMATRIX_CACHE_DIR": str(folder / "cache"),
        "UV_FIND_LINKS": str(folder / "wheels"),
        "XDG_CONFIG_HOME": str(folder / "config"),
        "CUDA_VISIBLE_DEVICES": "",
        "PYTHONDONTWRITEBYTECODE": "",
        "COLUMNS": "100",
    }
    template = Sandbox(folder / "template", env)
    template.write("pyproject.toml", PYPROJECT)
    (template.root / "tests").mkdir()
    locked = template.cli("lock")
    assert locked.code == 0, locked.err
    with servers.sshd(folder / "sshd") as sshd:
        signs = ("UV_", "SSL_CERT_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
        host = sshd.settings() | {
            "python": os.path.realpath(sys.executable),
            "cache": str(folder / "far"),
            "env": {"UV_CACHE_DIR": uv_cache},
            "pass-env": ["UV_FIND_LINKS", *(n for n in os.environ if n.upper().startswith(signs))],
            "timeout": 120,
        }
        (folder / "hosts.toml").write_text(tomlkit.dumps({"hosts": {"box": host}}))
        yield Lab(folder, env)


def import_pinmatrix():
    """Each command is a fork of this process, which saves it the time of these imports."""
    for module in pkgutil.walk_packages(pinmatrix.__path__, "pinmatrix."):
        if module.name not in ("pinmatrix.__main__", "pinmatrix.nox"):
            importlib.import_module(module.name)
    gc.freeze()


class Trial:
    """One project. `violations` says what pinmatrix got wrong.

    `baselines` holds the verdicts that earlier trials accepted, by the files that they ran.
    """

    def __init__(self, lab, project, server, baselines):
        self.lab, self.project, self.baselines = lab, project, baselines
        self.violations, self.transcript = [], []
        self.files = before, after = project.files()
        self.before = self.after = oracle.observe(server, before | {"pin.py": PIN.format(1)})
        if project.before != project.after:
            version = 2 if before == after else 1
            self.after = oracle.observe(server, after | {"pin.py": PIN.format(version)})
        self.expected = oracle.expect(
            self.before,
            self.after,
            is_comparison=project.is_comparison,
            is_harmless=project.before == project.after or project.kind == "all green",
        )

    def take_route(self):
        """Returns the last command's exit code."""
        with tempfile.TemporaryDirectory(dir=self.lab.folder) as folder:
            self.root = shutil.copytree(self.lab.folder / "template", Path(folder, "project"))
            subprocess.run(["git", "init", "-q", "--template=", self.root], check=True)
            # Bytecode is taken for current if its source has the same size and second.
            self._write(self.files[0], age=60)
            return self._pinmatrix(self.expected, *self._lead_up())

    def _lead_up(self):
        """Does all that comes before the command under test, and returns that."""
        route = self.project.route
        if route == "upgrade":
            return ["upgrade", "old", "pinmatrix-pin==2.0"]
        if route == "diff":
            return ["diff", "old", "new"]
        run = ["run", "--workers", str(self.project.workers)]
        if route == "merge":
            # Both groups must meet the same verdicts, and only the second one's leg has the fault.
            self._put_verdicts("new", self._run_and_accept())
            self._pinmatrix(self.expected, *run, "new", "--json", "../new.json")
            results = ["../old.json", "../new.json"]
            if self.project.seed // len(ROUTES) % 2:
                results.reverse()
            return ["report", *results]
        key = tuple(self.files[0].items())
        if key not in self.baselines:
            self.baselines[key] = self._run_and_accept()
        self._put_verdicts("old", self.baselines[key])
        self._write(self.files[1], age=30)
        on_host = ["--hosts", str(self.lab.folder / "hosts.toml"), "--on", "box"]
        return [*run, "old", *(on_host if route == "ssh" else [])]

    def _run_and_accept(self):
        """Returns the file of accepted verdicts, or None if there was nothing to accept."""
        first = oracle.expect(oracle.Seen(), self.before, is_comparison=False, is_harmless=True)
        self._pinmatrix(first, "run", "--workers", "1", "old", "--json", "../old.json")
        self._pinmatrix(oracle.Expectation("open", "there may be nothing to accept"), "accept")
        file = self.root / "constraints/old.verdicts.json"
        return file.read_bytes() if file.exists() else None

    def _put_verdicts(self, group, verdicts):
        if verdicts:
            (self.root / f"constraints/{group}.verdicts.json").write_bytes(verdicts)

    def _write(self, files, age):
        for path, text in files.items():
            os.utime(Sandbox(self.root).write(path, text), (time.time() - age,) * 2)

    def _pinmatrix(self, expected, *arguments):
        output = self.root.with_name("output")
        child = os.fork()
        if not child:
            self._be_pinmatrix(arguments, output)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        said = output.read_text(errors="replace")
        self.transcript.append(f"$ pinmatrix {' '.join(arguments)}\n{said}[exit {code}]")
        if expected.is_broken_by(code):
            self.violations.append(f"`{arguments[0]}` exits {code}, but {expected.why}")
        # A report may quote the traceback of a test, but none goes through pinmatrix's own code.
        if f'File "{pinmatrix.__path__[0]}{os.sep}' in said:
            self.violations.append(f"`{arguments[0]}` prints a traceback")
        return code

    def _be_pinmatrix(self, arguments, output):
        code = 70
        try:
            file = os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
            os.dup2(file, 1)
            os.dup2(file, 2)
            os.chdir(self.root)
            os.environ.update(self.lab.env)
            signal.alarm(_SECONDS_FOR_A_COMMAND)
            code = pinmatrix.cli.main(arguments)
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(code)
