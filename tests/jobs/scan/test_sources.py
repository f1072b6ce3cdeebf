"""Files as people save them."""

import json

import pytest

from pinmatrix.base.errors import PinmatrixError

BAD = "import torch\ntorch.nope\n"


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + BAD.encode(),
        BAD.replace("\n", "\r\n").encode(),
        BAD.encode("utf-16"),
        "import torch  # coding: latin-1 é\ntorch.nope\n".encode("latin-1"),
        "import torch  # é, undeclared\ntorch.nope\n".encode("cp1252"),
        b"import torch\ndef f[T: (int, list[str])](a: T): torch.nope\ntype P[T] = list[T]\n",
        b"import torch\ntorch.nope, '\\d'\n",
        b"import torch\ntorch.nope" + b" + 1" * 900,
        b"import torch\nif torch.nope: pass\n" + b"elif 1: pass\n" * 500,
    ],
    ids=["bom", "crlf", "utf-16", "declared", "undeclared", "3.12", "escape", "sum", "elif"],
)
def test_it_is_read(scan_files, content):
    assert [each.line for each in scan_files({"a.py": content}).findings] == [2]


def test_a_notebook_is_read_by_cell(scan_files):
    cells = [
        ("markdown", "torch.nope"),
        ("code", ["%matplotlib inline\n", "!pip install \\\n", "  torch\n", "import torch"]),
        ("code", "%%bash\nif true; then ls; fi"),
        ("code", "files = !ls\ntorch.zeros?\ntorch.nope"),
    ]
    notebook = {"cells": [{"cell_type": kind, "source": source} for kind, source in cells]}
    (finding,) = scan_files({"a.ipynb": json.dumps(notebook)}).findings
    assert (finding.cell, finding.line) == (4, 3)


def test_what_cannot_be_read_is_named_and_the_scan_goes_on(scan_files, tmp_path):
    (tmp_path / "dangling.py").symlink_to("nowhere")
    files = {
        "deep.py": "x = " + "a." * 20000 + "a",
        "null.py": b"x = 1\0",
        "python2.py": "x = 1\nprint 'a'",
        "torn.ipynb": '{"cells": [',
        "z.py": "import python2\n" + BAD,
    }
    result = scan_files(files)
    unread = {each.path: each.reason for each in result.coverage.unread}
    assert unread.keys() == files.keys() - {"z.py"} | {"dangling.py"}
    assert unread["python2.py"].startswith("line 2: ")
    assert ([each.path for each in result.findings], result.coverage.files) == (["z.py"], 1)


def test_which_files_are_the_projects(scan_files):
    names = ["a.py", "pkg/build/__init__.py", ".venv/a.py", "env/a.py", "build/a.py", "old/b/c.py"]
    result = scan_files(dict.fromkeys(names, BAD) | {"env/pyvenv.cfg": ""}, exclude=["old/"])
    assert [each.path for each in result.findings] == names[:2]


def test_a_module_of_the_project_hides_a_package_only_at_its_root(scan_files):
    files = {"av.py": "", "tools/torch.py": "", "tools/a.py": BAD + "import av\nav.own"}
    assert [each.symbol for each in scan_files(files).findings] == ["torch.nope"]


def test_modules_that_import_each_other(scan_files):
    files = {f"m{n}.py": f"import m{(n + 1) % 150}\n{BAD}" for n in range(150)}
    assert len(scan_files(files).findings) == 150


def test_a_path_that_is_not_there(scan_files):
    with pytest.raises(PinmatrixError, match=r"trian\.py is not a file or folder") as raised:
        scan_files({"train.py": ""}, only=["trian.py"])
    assert "train.py" in raised.value.hint


def test_linked_packages_and_a_folder_named_build_are_read(scan_files, tmp_path_factory, tmp_path):
    line = "import torch\ntorch.absent\n"
    shared = tmp_path_factory.mktemp("shared")
    (shared / "util.py").write_text(line)
    (shared / "loop").symlink_to(shared)
    (tmp_path / "linked").symlink_to(shared)
    (tmp_path / "again").symlink_to("src")
    (tmp_path / "up").symlink_to("..")
    result = scan_files({"pyproject.toml": "", "build/lib/a.py": line, "src/app/build/b.py": line})
    assert {each.path for each in result.findings} == {"linked/util.py", "src/app/build/b.py"}
