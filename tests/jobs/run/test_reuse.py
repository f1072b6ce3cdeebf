"""`--reuse` skips a group only while nothing that could change a verdict has changed."""

from support import absent_gpus

COUNTED = """
import os

def test_counts():
    with open(os.environ["COUNTER"], "a") as file:
        file.write("x")
"""


def test_only_an_unchanged_group_is_reused(project, tmp_path):
    counter = tmp_path / "counter"
    project.env |= absent_gpus(tmp_path / "gpu", ("One", 9.0, 1000)) | {"COUNTER": str(counter)}
    project.write("checks/test_counted.py", COUNTED)
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked/app.py").touch()
    (project.root / "app").symlink_to(tmp_path / "linked")

    def is_reused(*arguments, env=None):
        before = counter.read_text()
        ran = project.run("old", "--reuse", *arguments, env=env)
        assert ran.code == 0
        assert ran.verdicts("old")["demo.factor"] == "unsupported"
        assert bool(ran.leg("old")["reused"]) == ("reused" in ran.out)
        assert bool(ran.leg("old")["reused"]) == (counter.read_text() == before)
        return bool(ran.leg("old")["reused"])

    project.run("old")
    assert is_reused()
    project.cli("accept")
    assert is_reused()
    (tmp_path / "linked/app.py").write_text("changed = True")
    assert not is_reused()
    project.env["CUDA_VISIBLE_DEVICES"] = "0"
    assert not is_reused()
    absent_gpus(tmp_path / "gpu", ("One", 9.0, 1000), driver="590.1")
    assert not is_reused()
    assert not is_reused("--timeout", 99)
    assert is_reused("--timeout", 99)


def test_a_reused_leg_is_judged_afresh_and_a_failed_one_is_not_kept(project):
    project.run("old")
    project.cli("accept")
    project.replace("constraints/old.verdicts.json", '"supported"', '"unsupported"')
    ran = project.run("old", "--reuse")
    assert ran.leg("old")["reused"]
    assert ran.findings() == {("improvement", "old", "demo.scale")}
    assert not project.run("old", "--reuse").leg("old")["reused"]
