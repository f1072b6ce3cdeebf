"""Small real wheels and projects, and the command line as a user runs it."""

import base64
import hashlib
import json
import os
import subprocess
import sys
import textwrap
import time
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

REPO = Path(__file__).resolve().parents[1]


def build_wheel(folder, name, version, modules, requires=()):
    """Writes a wheel whose bytes depend only on the arguments. A file is text, or bytes."""
    stem = f"{name.replace('-', '_')}-{version}"
    info = f"{stem}.dist-info"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"]
    contents = {p: t if isinstance(t, bytes) else textwrap.dedent(t) for p, t in modules.items()}
    contents[f"{info}/METADATA"] = "".join(metadata + [f"Requires-Dist: {r}\n" for r in requires])
    contents[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    record = []
    for path, text in contents.items():
        data = text if isinstance(text, bytes) else text.encode()
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
        record.append(f"{path},sha256={digest.decode()},{len(data)}\n")
    contents[f"{info}/RECORD"] = "".join(record) + f"{info}/RECORD,,\n"
    wheel = Path(folder, f"{stem}-py3-none-any.whl")
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, text in contents.items():
            archive.writestr(zipfile.ZipInfo(path, (2020, 1, 1, 0, 0, 0)), text)
    return wheel


@dataclass
class Ran:
    code: int
    out: str
    err: str
    result: dict | None = None

    @property
    def text(self):
        """Both streams, with line wrapping undone."""
        return " ".join((self.out + self.err).split())

    def leg(self, group, hardware="cpu"):
        (leg,) = [
            e for e in self.result["legs"] if (e["group"], e["hardware"]) == (group, hardware)
        ]
        return leg

    def cells(self, group, hardware="cpu"):
        return self.leg(group, hardware)["features"]

    def verdicts(self, group, hardware="cpu"):
        return {name: cell["verdict"] for name, cell in self.cells(group, hardware).items()}

    def findings(self):
        """The failing ones, as (kind, group, feature)."""
        found = self.result["findings"]
        return {(f["kind"], f["group"], f["feature"]) for f in found if f["exit_code"]}


@dataclass
class Sandbox:
    """A project folder, and the variables that its commands run with."""

    root: Path
    env: dict = field(default_factory=dict)

    def write(self, path, text):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text), encoding="utf-8")
        return file

    def read(self, path):
        return (self.root / path).read_text(encoding="utf-8")

    def replace(self, path, old, new):
        assert old in self.read(path)
        (self.root / path).write_text(self.read(path).replace(old, new), encoding="utf-8")

    def setting(self, line):
        self.replace("pyproject.toml", "[tool.pinmatrix]\n", f"[tool.pinmatrix]\n{line}\n")

    def start(self, *arguments, env=None, **options):
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "pinmatrix", *map(str, arguments)],
            cwd=self.root,
            env={**os.environ, "COLUMNS": "80", **self.env, **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def cli(self, *arguments, env=None):
        with self.start(*arguments, env=env) as process:
            try:
                out, err = process.communicate(timeout=900)
            finally:
                process.kill()
        assert "Traceback (most recent call last)" not in err, err
        return Ran(process.returncode, out, err)

    def json(self, *arguments, env=None):
        """A command with `--json`, whose file becomes the answer's `result`."""
        file = self.root.with_name(f"{self.root.name}-result.json")
        file.unlink(missing_ok=True)
        ran = self.cli(*arguments, "--json", file, env=env)
        ran.result = json.loads(file.read_bytes()) if file.exists() else None
        return ran

    def run(self, *arguments, env=None):
        return self.json("run", *arguments, env=env)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def absent_gpus(folder, *cards, driver="580.65.06", cuda_starts=True):
    """Variables that stand in for hardware. Each card is (name, capability, MiB)."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    rows = [f"{i}, GPU-{i}abc, {n}, {c}, {m}, {driver}" for i, (n, c, m) in enumerate(cards)]
    (folder / "nvidia-smi").write_text("#!/bin/sh\ncat <<END\n" + "\n".join(rows) + "\nEND\n")
    (folder / "nvidia-smi").chmod(0o755)
    source = f"int cuInit(unsigned flags) {{ return {0 if cuda_starts else 100}; }}"
    compile_ = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "libcuda.so.1"]
    subprocess.run(compile_, input=source, text=True, check=True)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", "LD_LIBRARY_PATH": str(folder)}
