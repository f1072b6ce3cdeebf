"""No file that came with a checkout makes pinmatrix write."""

import json
import shutil
from pathlib import Path

import pytest


def tree(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def link(project, name, target):
    path = project.root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists():
        shutil.move(path, target)
    path.symlink_to(target)


@pytest.mark.parametrize("path", [".git/hooks/pre-commit", "constraints/other.txt"])
def test_a_journal_in_the_project_is_named_and_not_applied(project, path):
    entries = [{"path": path, "before": None, "after": "bmV3"}]
    project.write(".pinmatrix/apply.json", json.dumps({"schema_version": 1, "entries": entries}))
    before = tree(project.root)
    ran = project.cli("lock", "--check")
    assert (ran.code, tree(project.root)) == (0, before)
    assert ".pinmatrix/apply.json is not applied" in ran.err
    assert "delete it" in ran.err


@pytest.mark.parametrize("name", ["", "logs", "last-run.json", ".gitignore", "write.lock"])
def test_a_link_among_our_own_files(project, tmp_path, name):
    outside = tmp_path / "outside"
    for number in range(25):
        project.write(outside / f"20200101-0000{number:02}-x" / "photo", "mine")
    file = project.write(outside / "file", "mine")
    link(project, Path(".pinmatrix", name), file if "." in name else outside)
    before = tree(outside)
    for command in ("run", "accept"):
        ran = project.cli(command)
        assert (ran.code, tree(outside)) == (2, before)
        assert f"{Path('.pinmatrix', name)} is a symbolic link" in ran.err


@pytest.mark.parametrize("folder", ["../outside", ".git"])
@pytest.mark.parametrize(
    ("name", "commands"),
    [
        ("constraints", ["lock old"]),
        ("constraints/old.txt", ["lock old"]),
        ("constraints/old.txt", ["upgrade old pinmatrix-demo==2.0 --apply"]),
        ("constraints/old.verdicts.json", ["run old", "accept"]),
        ("constraints/old.api.json.gz", ["scan --group old"]),
        (".github", ["lanes"]),
        ("pyproject.toml", ["init"]),
    ],
)
def test_a_link_out_of_the_project_or_into_git(project, folder, name, commands):
    place = (project.root / folder).resolve()
    place.mkdir()
    if commands == ["lock old"]:
        project.replace("pyproject.toml", "demo==1.0", "demo==2.0")
    if commands == ["init"]:
        project.write("pyproject.toml", '[dependency-groups]\ncpu = ["torch==2.10.0"]\n')
    link(project, name, place / Path(name).name)
    before = tree(place)
    *_, ran = [project.cli(*command.split()) for command in commands]
    assert (ran.code, tree(place)) == (2, before), ran.text
    assert f"will not write {name}" in ran.text


def test_a_link_to_another_file_of_the_project(project):
    (project.root / "constraints/old.txt").unlink()
    link(project, "constraints/old.txt", project.root / "sitecustomize.py")
    assert project.cli("lock", "old").code == 2
    assert not (project.root / "sitecustomize.py").exists()


def test_a_linked_folder_in_the_project_and_a_named_file_are_written(project, tmp_path):
    link(project, "constraints", project.root / "locks")
    link(project, "out.json", tmp_path / "elsewhere.json")
    project.replace("pyproject.toml", "demo==1.0", "demo==2.0")
    assert project.cli("lock", "old", "--json", "out.json").code == 0
    assert "pinmatrix-demo==2.0" in project.read("locks/old.txt")
    assert json.loads(project.read("../elsewhere.json"))["schema_version"] == 1


def test_a_record_for_reuse_in_the_project_is_not_read(project):
    cache = Path(project.env["PINMATRIX_CACHE_DIR"])
    others = set(cache.glob("projects/*/reuse"))
    assert project.run("old").code == 0
    assert project.run("old", "--reuse").leg("old")["reused"]
    (records,) = set(cache.glob("projects/*/reuse")) - others
    shutil.move(records, project.root / ".pinmatrix")
    assert not project.run("old", "--reuse").leg("old").get("reused")
