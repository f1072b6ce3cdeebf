"""What `report` makes of several results, in a project and outside one."""

import json
import subprocess
import time

import pytest

from support import Sandbox


def commit(project):
    who = ["-c", "user.name=tests", "-c", "user.email=tests@example.org"]
    for words in ("init -q", "add -A", "commit -q --allow-empty --no-gpg-sign -m Next"):
        subprocess.run(["git", *who, *words.split()], cwd=project.root, check=True)
    return subprocess.check_output(
        ["git", "rev-parse", "HEAD"], cwd=project.root, text=True
    ).strip()


@pytest.fixture
def outside(tmp_path, project):
    (tmp_path / "elsewhere").mkdir()
    return Sandbox(tmp_path / "elsewhere", project.env)


def test_a_result_names_its_commit_and_legs_of_two_commits_do_not_pass(project, tmp_path):
    old, new = tmp_path / "old.json", tmp_path / "new.json"
    project.write(".gitignore", "__pycache__\n")
    first = commit(project)
    project.cli("run", "old", "--json", old)
    project.write("notes.txt", "")
    project.cli("run", "new", "--json", new)
    results = [json.loads(file.read_bytes()) for file in (old, new)]
    assert [(each["commit"], each["dirty"]) for each in results] == [(first, False), (first, True)]
    ran = project.json("report", old, new)
    assert (ran.code, ran.result["commit"], ran.result["dirty"]) == (0, first, True)

    second = commit(project)
    project.cli("run", "new", "--json", new)
    ran = project.json("report", old, new)
    assert (ran.code, ran.result["commit"]) == (3, None)
    assert f"different commits: {first[:12]}, {second[:12]}" in ran.text
    assert project.cli("report", old, new, "--partial").code == 0


def test_outside_the_project_each_runs_own_judgment_stands(project, outside, tmp_path):
    old, new = tmp_path / "old.json", tmp_path / "new.json"
    project.replace("checks/test_demo.py", "scale(2) == 4", "scale(2) == 5")
    project.run()
    project.cli("accept")
    assert project.cli("run", "old", "--json", old).code == 0
    ran = outside.json("report", old)
    assert ran.code == 0
    assert ran.result["findings"] == json.loads(old.read_bytes())["findings"]
    assert "No accepted verdicts" not in ran.text

    project.replace("checks/test_demo.py", "factor=3)", "factor=3, factors=1)")
    project.replace("checks/test_demo.py", "\"'factor'\"", "\"'factors?'\"")
    assert project.cli("run", "new", "--json", new).code == 1
    for files in ([new], [old, new]):
        ran = outside.json("report", *files)
        assert ran.code == 1
        assert ran.findings() == {("regression", "new", "demo.factor")}


def test_outside_the_project_a_merged_result_keeps_its_missing_leg(project, outside, tmp_path):
    project.cli("run", "old", "--json", tmp_path / "old.json")
    assert project.cli("report", tmp_path / "old.json", "--json", tmp_path / "all.json").code == 3
    ran = outside.cli("report", tmp_path / "all.json")
    assert ran.code == 3
    assert "no result file has this leg" in ran.text


def test_a_pass_on_an_earlier_tree_does_not_hide_a_skip(project, outside, tmp_path):
    passed, skipped = tmp_path / "passed.json", tmp_path / "skipped.json"
    project.run("new")
    project.cli("accept")
    first = commit(project)
    project.cli("run", "new", "--json", passed)
    project.replace("checks/test_demo.py", "def test_scale", "@pytest.mark.skip\ndef test_scale")
    time.sleep(1)  # A result's time is in whole seconds.
    for is_committed in (False, True):
        if is_committed:
            commit(project)
        project.cli("run", "new", "--json", skipped)
        for box, files in ((project, [skipped, passed]), (outside, [passed, skipped])):
            ran = box.json("report", *files, "--partial")
            assert ran.findings() == {("no longer runs", "new", "demo.scale")}
            assert first[:12] in ran.text
