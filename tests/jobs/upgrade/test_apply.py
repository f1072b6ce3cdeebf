"""Pins change where they are written, and files change together."""

import pytest
from msgspec.structs import replace

from pinmatrix.base import config
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.jobs.upgrade import candidate, rewrite
from pinmatrix.jobs.upgrade.candidate import Candidate
from pinmatrix.pins import groups, lockfile

GROUPS = "[tool.pinmatrix.groups.a]\n[tool.pinmatrix.groups.b]\n"
IN_FILES = """
[tool.pinmatrix.groups.a]
requirements = ["pins/a.txt"]
[tool.pinmatrix.groups.b]
requirements = ["pins/b.txt"]
"""


def edited(root, written, moves, names=("a",)):
    """The files that change when these groups take the moves."""
    for path, content in written.items():
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    project = config.parse(config.files.read_toml(root / "pyproject.toml"), root)

    def moved(name):
        group = groups.read(project, name)
        pins, constraints = (
            tuple(sorted(moves.get(pin, pin) for pin in each))
            for each in (group.pins, group.constraints)
        )
        lock = lockfile.make(replace(group, pins=pins, constraints=constraints), "3.11", "")
        return Candidate(lock, rewritten=moves)

    found = rewrite.edited_files(project, list(map(moved, names)))
    return {path.relative_to(root).as_posix(): content for path, content in found.items()}


@pytest.mark.parametrize(
    "text",
    [
        '[dependency-groups]\na = ["Torch == @"] # "torch==1.0"\nb = ["torch==1.0"]\n',
        "[dependency-groups]\nb = ['torch==1.0']\na = ['torch-x==1.0', 'torch (==@)']\n",
        '[dependency-groups]\na = [{include-group = "c"}]\nb = ["torch==1.0"]\nc = ["torch==@"]\n',
        '\ufeff[dependency-groups]\r\na = [\r\n  # é\r\n  "torch==@",\r\n]\r\nb = []\r\n',
        '[project]\nname = "p"\n[project.optional-dependencies]\n'
        'a = ["p[c]"]\nb = ["torch==1.0"]\nc = ["torch==@"]\n',
    ],
)
def test_only_the_groups_own_pin_changes(tmp_path, text):
    written = {"pyproject.toml": text.replace("@", "1.0") + GROUPS}
    found = edited(tmp_path, written, {"torch==1.0": "torch==2.0"})
    assert found == {"pyproject.toml": (text.replace("@", "2.0") + GROUPS).encode()}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_requirements_file_keeps_its_encoding_and_comments(tmp_path, encoding):
    text = "TORCH[x] == @ ; os_name != 'nt'  # é: torch==1.0\r\nnumpy\r\n"
    written = {
        "pyproject.toml": IN_FILES,
        "pins/a.txt": "-r ../base.txt\n",
        "pins/b.txt": "torch==1.0\n",
        "base.txt": text.replace("@", "1.0").encode(encoding),
    }
    moves = {'torch[x]==1.0; os_name != "nt"': 'torch[x]==2.0; os_name != "nt"'}
    assert edited(tmp_path, written, moves) == {
        "base.txt": text.replace("@", "2.0").encode(encoding)
    }


def test_a_constraint_and_a_range_are_rewritten_too(tmp_path):
    written = {
        "pyproject.toml": IN_FILES,
        "pins/a.txt": "-c c.txt\nav\ntorch >=1, <2\n",
        "pins/b.txt": "",
        "pins/c.txt": "av==1\n",
    }
    found = edited(tmp_path, written, {"av==1": "av==2", "torch<2,>=1": "torch[x]>=2"})
    assert found == {"pins/a.txt": b"-c c.txt\nav\ntorch[x]>=2\n", "pins/c.txt": b"av==2\n"}


SHARED = {
    "pyproject.toml": IN_FILES,
    "pins/a.txt": "-r ../base.txt\n",
    "pins/b.txt": "-r ../base.txt\n",
    "base.txt": "av\ntorch==1.0\n",
}


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({}, r"base.txt:2: it is also a pin of b"),
        ({"pins/a.txt": "torch==1.0 \\\n  --hash=sha256:00\n"}, "its hashes would be wrong"),
        ({"pins/a.txt": "torch==\\\n1.0\n"}, "cannot make a read as it was tried"),
    ],
)
def test_what_cannot_be_changed_safely_is_refused(tmp_path, changes, said):
    with pytest.raises(PinmatrixError, match=said):
        edited(tmp_path, SHARED | changes, {"torch==1.0": "torch==2.0"})


def test_groups_that_move_together_may_share_a_pin(tmp_path):
    found = edited(tmp_path, SHARED, {"torch==1.0": "torch==2.0"}, names="ab")
    assert found == {"base.txt": b"av\ntorch==2.0\n"}


def test_a_range_that_allows_the_newest_release_stays(shop):
    shop.replace("pyproject.toml", '["pinmatrix-lib==1.0"]', '["pinmatrix-lib>=1"]')
    assert shop.cli("lock", "other").code == 0
    project = config.load()
    lock = lockfile.load(project, "other")
    found = candidate.bump(project, lock, candidate.requests(lock, ["pinmatrix-lib", "pytest<9"]))
    assert (lock.packages["pinmatrix-lib"], found.lock.packages["pinmatrix-lib"]) == ("1.0", "2.0")
    assert found.lock.packages["pytest"].startswith("8.")
    assert (found.rewritten, found.lock.inputs) == ({}, lock.inputs)


def test_a_companion_follows_a_pin_down(shop):
    shop.replace("pyproject.toml", "lib == 1.0", "lib == 2.0")
    shop.replace("pyproject.toml", "addon==1.0", 'addon==3.0", "iniconfig==2.0.0')
    assert shop.cli("lock", "main").code == 0
    project = config.load()
    lock = lockfile.load(project, "main")
    asked = candidate.requests(lock, ["pinmatrix-lib==1.5", "iniconfig==2.1.0"])
    found = candidate.bump(project, lock, asked)
    assert (list(found.companions), found.lock.packages["pinmatrix-addon"]) == (
        ["pinmatrix-addon"],
        "1.0",
    )
