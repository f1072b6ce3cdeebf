"""Times pinmatrix beside `tox p` on 40 small tests that import torch, in three groups.

    python benchmarks/small_suite.py [--rounds N]

Needs pinmatrix, tox and tox-uv in this interpreter, and an otherwise idle machine. The groups are
this repository's cu128 and cu130, and cu130 once more, which spares the disk a third torch.
"""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

import tomlkit
from timing import Bench

from pinmatrix.base import config

LOCKS = {"one": "cu128", "two": "cu130", "three": "cu130"}
TEST = """
def test_sum_of_{size}():
    assert torch.ones({size}).sum() == {size}
"""
TOX_INI = """\
[tox]
env_list = {groups}
no_package = true

[testenv]
deps = -r constraints/{{env_name}}.txt
commands = pytest -q tests --junitxml=out/{{env_name}}.xml
"""


def prepare(folder: Path) -> None:
    project = config.load()
    for name in ("constraints", "tests"):
        (folder / name).mkdir()
    for name, lock in LOCKS.items():
        shutil.copy(project.constraints / f"{lock}.txt", folder / "constraints" / f"{name}.txt")
    for number in range(4):
        tests = (TEST.format(size=size) for size in range(1, 11))
        (folder / "tests" / f"test_{number}.py").write_text("import torch\n" + "".join(tests))
    groups = {name: {"dependency-groups": [lock]} for name, lock in LOCKS.items()}
    settings = {"suite": False, "tests": ["tests"], "groups": groups}
    document = {"dependency-groups": project.document["dependency-groups"]}
    (folder / "pyproject.toml").write_text(
        tomlkit.dumps(document | {"tool": {"pinmatrix": settings}})
    )
    (folder / "tox.ini").write_text(TOX_INI.format(groups=", ".join(LOCKS)))
    (folder / ".gitignore").write_text("out/\ncache/\n.tox/\n.pytest_cache/\n__pycache__/\n")
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="pinmatrix-bench-") as name:
        prepare(Path(name))
        bench = Bench(Path(name))
        for _ in bench.rounds(args.rounds):
            bench.time("40 small tests", "pinmatrix", "run")
            bench.rival("tox p", "tox", "p")
    print(bench.table([("40 small tests", "tox p", 1.0)]))


if __name__ == "__main__":
    main()
