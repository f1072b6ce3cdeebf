"""Makes a sample of each file that pinmatrix reads back, by running it on small packages.

usage: PYTHONPATH=tests python tests/formats/record.py tests/formats/NEW_FOLDER

Add a folder when a format changes. Never record an old one again: it stands for users' files.
"""

import gzip
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support import Sandbox, build_wheel

PYPROJECT = """\
[dependency-groups]
main = ["pinmatrix-demo==1.0"]
ort = ["onnxruntime==1.31.1"]

[tool.pinmatrix]
suite = false
tests = ["checks"]

[tool.pinmatrix.groups.main]
[tool.pinmatrix.groups.ort]
"""
RELEASES = {
    "1.0": "LIMIT = 8\n\ndef scale(x):\n    return x * 2\n\ndef legacy():\n    return 1\n",
    "2.0": "LIMIT = 16\n\ndef scale(x, factor=2):\n    return x * factor\n",
}
CHECKS = '''\
import demo
import pytest

@pytest.mark.feature("demo.factor", unsupported=(TypeError, "'factor'"))
def test_factor():
    """Scale by another factor."""
    assert demo.scale(2, factor=3) == 6

@pytest.mark.feature("demo.limit")
def test_limit(record_value):
    record_value({"limit": demo.LIMIT, "scaled": [demo.scale(0.25)]})

@pytest.mark.feature("demo.text")
def test_text():
    assert demo.scale("1") == "2"

@pytest.mark.cuda
@pytest.mark.feature("demo.device")
def test_device():
    assert demo.scale(2) == 4

def test_legacy():
    assert demo.legacy() == 1
'''
# Dies after the journal is written, as the first file of the project is about to be replaced.
KILLED = """
import os, sys
from pinmatrix.cli import main
sys.addaudithook(lambda e, a: e == "os.rename" and "constraints" in str(a[1]) and os._exit(9))
main(["upgrade", "main", "pinmatrix-demo==2.0", "--apply"])
"""
MODEL = "import onnxruntime.datasets as d, shutil; shutil.copy(d.get_example('sigmoid.onnx'), '.')"


def record(box):
    def python(program, *arguments):
        subprocess.run([program, *arguments], cwd=box.root, env=os.environ | box.env)

    box.write("pyproject.toml", PYPROJECT)
    box.write("checks/test_demo.py", CHECKS)
    box.cli("lock")
    box.cli("run", "main", "--json", "run.json")
    box.cli("accept")
    box.cli("scan", "--group", "main")
    box.cli("upgrade", "main", "pinmatrix-demo==2.0", "--json", "upgrade.json")
    box.cli("doctor", "ort")
    pythons = {
        e["group"]: f"{e['path']}/bin/python" for e in box.json("envs").result["environments"]
    }
    python(pythons["ort"], "-c", MODEL)
    box.cli("parity", "sigmoid.onnx", "--provider", "cpu", "--json", "parity.json")
    box.write("checks/test_alone.py", "def test_it(): ...\n")
    python(sys.executable, "-m", "pinmatrix_suite", "--no-suite", "checks/test_alone.py")
    (box.root / "checks/test_alone.py").unlink()
    python(sys.executable, "-c", KILLED)


def keep(box, scratch, folder):
    """Copies the files, with this machine's paths and name replaced."""
    names = {name: name for name in ("pyproject.toml", "run.json", "upgrade.json", "parity.json")}
    names |= {"pinmatrix-result.json": "standalone.json"}
    names |= dict.fromkeys(Path(scratch).glob("cache/projects/*/apply.json"), "journal.json")
    own = {scratch: "/home/user", sys.prefix: "/venv", f'"{platform.node()}"': '"host"'}
    shutil.copytree(
        box.root / "constraints",
        folder / "constraints",
        ignore=lambda _, n: [name for name in n if not name.startswith("main.")],
    )
    for source, name in names.items():
        text = box.read(source)
        for path, neutral in own.items():
            text = text.replace(path, neutral)
        (folder / name).write_text(text, encoding="utf-8")
    snapshot = gzip.decompress((folder / "constraints/main.api.json.gz").read_bytes())
    assert scratch.encode() not in snapshot


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for version, source in RELEASES.items():
            build_wheel(scratch, "pinmatrix-demo", version, {"demo/__init__.py": source})
        variables = {"PINMATRIX_CACHE_DIR": f"{scratch}/cache", "XDG_CONFIG_HOME": scratch}
        project = Sandbox(Path(scratch, "project"), variables | {"UV_FIND_LINKS": scratch})
        record(project)
        keep(project, scratch, Path(sys.argv[1]))
