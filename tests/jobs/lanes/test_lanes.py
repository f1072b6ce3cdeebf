"""The generated workflow, its script, and the merge of its results."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import REPO, Sandbox

WORKFLOW = ".github/workflows/pinmatrix.yml"
ON_GPU = "import pytest\n@pytest.mark.feature('demo.gpu')\n@pytest.mark.cuda\ndef test_gpu(): ...\n"


@pytest.fixture
def project(project):
    project.write("checks/test_gpu.py", ON_GPU)
    return project


def step(project, command):
    env = {**os.environ, **project.env, "GITHUB_STEP_SUMMARY": str(project.root / "summary.md")}
    env["PINMATRIX"] = str(Path(sys.executable).with_name("pinmatrix"))
    return subprocess.run(command, cwd=project.root, env=env, capture_output=True, text=True)


def test_each_lane_and_then_the_merge(project):
    assert "CUDA will not run for old, new" in project.cli("lanes").out
    assert "(cuda)" not in project.read(WORKFLOW)
    assert step(project, ["bash", "ci/pinmatrix.sh", "check"]).returncode == 0
    listing = project.json("lanes").result
    runners = {lane["name"]: lane["runner"] for lane in listing["lanes"]}
    hosted = ["ubuntu-latest"]
    assert runners == {"old-cpu": hosted, "old-cuda": None, "new-cpu": hosted, "new-cuda": None}
    assert step(project, listing["merge"]).returncode == 3

    first, second = (lane for lane in listing["lanes"] if lane["runner"])
    merge = [*listing["merge"], "no GPU runner is configured."]
    assert step(project, first["command"]).returncode == 0
    lacking = step(project, merge)
    assert lacking.returncode == 3
    assert "no evidence: new/cpu" in lacking.stdout

    assert step(project, second["command"]).returncode == 0
    project.write("summary.md", "")
    assert step(project, merge).returncode == 0
    summary = project.read("summary.md")
    assert "**CUDA did not run:** no GPU runner is configured." in summary
    assert "| `demo.factor` | unsupported | supported |" in summary
    assert "| `demo.gpu` | not-run | not-run |" in summary

    # Where the CUDA lanes were due to run, nothing stands in for them.
    assert step(project, listing["merge"]).returncode == 3


def test_check_fails_for_a_group_with_no_lane_and_for_a_stale_workflow(project):
    assert "is missing" in project.cli("lanes", "--check").err
    project.replace("pyproject.toml", "[tool.pinmatrix.groups.new]\n", "")
    project.cli("lanes")
    project.write(
        "pyproject.toml", project.read("pyproject.toml") + "[tool.pinmatrix.groups.new]\n"
    )
    ran = project.cli("lanes", "--check")
    assert (ran.code, "has no lane for new" in ran.err) == (2, True)

    project.cli("lanes")
    file = project.root / WORKFLOW
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert project.cli("lanes", "--check").code == 0
    project.setting("lanes.gpu-runner = ['self-hosted']")
    assert "is stale" in project.cli("lanes", "--check").err


def test_a_workflow_of_the_users_own_is_not_replaced(project):
    project.write(WORKFLOW, "name: mine\n")
    assert project.cli("lanes").code == 2
    assert project.read(WORKFLOW) == "name: mine\n"


def test_a_label_cannot_carry_an_expression(project):
    project.setting("lanes.gpu-runner = ['${{ secrets.TOKEN }}']")
    ran = project.cli("lanes")
    assert (ran.code, "gpu-runner" in ran.err) == (2, True)


@pytest.mark.parametrize(
    "settings",
    [
        "{}",
        "{ gpu-runner = ['self-hosted', 'x64'] }",
        "{ cpu-runner = ['self-hosted'], scan = false }",
    ],
)
def test_workflows_are_valid_and_keep_forks_off_own_runners(project, settings):
    yaml = pytest.importorskip("yaml")
    (project.root.parent / ".git").mkdir()  # The project is in a folder of its repository.
    project.setting(f"lanes = {settings}")
    assert project.cli("lanes").code == 0
    file = project.root.parent / ".github/workflows/pinmatrix-project.yml"
    workflow = yaml.safe_load(file.read_text())
    assert workflow["permissions"] == {"contents": "read"}
    own = [job for job in workflow["jobs"].values() if "self-hosted" in job["runs-on"]]
    assert bool(own) == ("self-hosted" in settings)
    assert all("head.repo.full_name == github.repository" in job["if"] for job in own)
    assert workflow["jobs"]["report"]["if"] == "always()"
    if not shutil.which("actionlint"):
        pytest.skip("actionlint is not installed")
    done = subprocess.run(["actionlint", file], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_this_repository_uses_its_own_lanes():
    ran = Sandbox(REPO).cli("lanes", "--check")
    assert ran.code == 0, ran.err


def test_report_asks_for_every_leg_from_the_present_lock_and_suite(project):
    result = project.run().result

    def report(change, *flags):
        project.write("r.json", json.dumps(result | change))
        return project.cli("report", "r.json", *flags)

    first, *rest = result["legs"]
    assert report({}).code == 0
    for change, said in [
        ({"legs": rest}, "no result file has this leg"),
        ({"legs": [first | {"lock": "0"}, *rest]}, "another lock"),
        ({"legs": [first | {"suite": "0"}, *rest]}, "another version"),
        ({"legs": [first | {"lock": None}, *rest]}, "no result file has this leg"),
        ({"selection": {"features": ["demo.*"]}}, "it ran only demo.*"),
    ]:
        ran = report(change)
        assert (ran.code, said in ran.text) == (3, True)
        assert report(change, "--partial").code == 0


@pytest.mark.pins
def test_a_lane_with_nothing_accepted_fails_and_says_how_to_accept(real):
    (real.root / "constraints/ort-cpu.verdicts.json").unlink()
    lane = ["run", "ort-cpu", "--feature", "onnxruntime.optimiser.*", "--require-accepted"]
    ran = real.cli(*lane, "--json", "ort-cpu-cpu.json")
    assert ran.code == 1
    assert "pinmatrix accept ort-cpu-cpu.json" in ran.text
    assert real.cli("accept", "ort-cpu-cpu.json").code == 0
    assert real.cli(*lane).code == 0
