"""`pinmatrix run`, from the command line, on small real wheels."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from pinmatrix_suite.protocol import catalogue
from support import REPO

NO_NETWORK = {"UV_DEFAULT_INDEX": "http://127.0.0.1:9/simple", "UV_FIND_LINKS": ""}


def group_python(project, group):
    wanted = group, project.run(group).leg(group)["lock"]
    listed = project.json("envs").result["environments"]
    (entry,) = [each for each in listed if (each["group"], each["lock"]) == wanted]
    return Path(entry["path"], "bin", "python")


def test_each_group_gets_its_own_verdicts_and_a_warm_run_needs_no_network(project):
    ran = project.run()
    assert ran.code == 0
    assert ran.verdicts("old") == {"demo.factor": "unsupported", "demo.scale": "supported"}
    assert ran.verdicts("new") == {"demo.factor": "supported", "demo.scale": "supported"}
    assert "unexpected keyword argument 'factor'" in ran.cells("old")["demo.factor"]["detail"]
    assert ran.cells("old")["demo.scale"]["title"] == "Double a number."
    assert ran.leg("old")["environment"]["packages"]["pinmatrix-demo"] == "1.0"
    assert "pinmatrix" not in ran.leg("old")["environment"]["packages"]
    assert ran.out.index("demo.factor") < ran.out.index("demo.scale")
    assert "No accepted verdicts yet" in ran.text
    assert not list(project.root.rglob("__pycache__"))

    warm = project.run(env=NO_NETWORK)
    assert (warm.code, warm.verdicts("old")) == (0, ran.verdicts("old"))
    assert "installing" not in warm.err


def test_a_failure_shows_its_cause_its_log_and_a_command_that_reruns_only_it(project):
    project.write(
        "checks/test_more.py",
        """
        import pytest

        @pytest.mark.parametrize("case", ["a b", "c*"])
        def test_case(case):
            assert case == "c*", "the real cause"

        def test_skipped():
            pytest.skip("no such device")

        @pytest.mark.xfail(reason="known")
        def test_expected():
            assert False
        """,
    )
    ran = project.run("old")
    name = "checks/test_more.py::test_case[a b]"
    assert ran.code == 1
    assert ran.findings() == {("test failed", "old", name)}
    assert ran.cells("old")[name]["detail"] == "AssertionError: the real cause"
    assert "the real cause" in project.read(ran.leg("old")["log"])
    skipped = ran.cells("old")["checks/test_more.py::test_skipped"]
    assert (skipped["verdict"], skipped["detail"]) == ("not-run", "no such device")
    assert ran.verdicts("old")["checks/test_more.py::test_expected"] == "not-run"
    assert f"rerun: pinmatrix run old --hardware cpu --feature '{name}'" in ran.out
    again = project.run("old", "--hardware", "cpu", "--feature", name)
    assert again.verdicts("old") == {name: "broken"}


def test_only_the_declared_refusal_is_unsupported(project):
    project.write(
        "checks/test_demo.py",
        """
        import pytest

        def declared(name, kind=TypeError):
            return pytest.mark.feature(name, unsupported=[(kind, "'fps'"), ("KeyError", "rate")])

        @declared("demo.by_name")
        def test_by_name():
            raise KeyError("rate")

        @declared("demo.other_text")
        def test_other_text():
            raise TypeError("'size'")

        @declared("demo.other_type")
        def test_other_type():
            raise ValueError("'fps'")

        @declared("demo.wrong_result", Exception)
        def test_wrong_result():
            assert "fps" == "rate"

        @pytest.fixture
        def bad_teardown():
            yield
            raise TypeError("'fps'")

        @declared("demo.teardown")
        def test_teardown(bad_teardown):
            assert True

        @pytest.mark.feature("demo.subtests")
        def test_subtests(subtests):
            with subtests.test():
                assert 1 == 2

        @pytest.mark.feature("demo.partly")
        @pytest.mark.parametrize("runs", [True, False])
        def test_partly(runs):
            runs or pytest.skip("no compiler")
        """,
    )
    assert project.run("old").verdicts("old") == {
        "demo.by_name": "unsupported",
        "demo.other_text": "broken",
        "demo.other_type": "broken",
        "demo.wrong_result": "broken",
        "demo.teardown": "broken",
        "demo.subtests": "broken",
        "demo.partly": "not-run",
    }


def test_the_projects_pytest_settings_apply_but_cannot_hide_a_test(project):
    project.write(
        "pytest.ini", "[pytest]\naddopts = -x -n 2 --dist loadfile -m 'not slow'\nmarkers = slow\n"
    )
    project.write("conftest.py", "import pytest\n\n@pytest.fixture\ndef four():\n    return 4\n")
    project.write("checks/helper.py", "def check():\n    assert False\n")
    project.write(
        "checks/test_a.py",
        """
        import helper, pytest

        def test_first():
            helper.check()

        def test_second(four):
            assert four == 4

        @pytest.mark.slow
        def test_slow():
            assert False
        """,
    )
    ran = project.run("old", env={"PYTHONOPTIMIZE": "1", "PYTEST_ADDOPTS": "--collect-only"})
    verdicts = [
        ran.verdicts("old")[f"checks/test_a.py::test_{n}"] for n in ("first", "second", "slow")
    ]
    assert verdicts == ["broken", "supported", "not-run"]


def test_an_option_that_pytest_rejects_is_missing_evidence(project):
    project.write("pytest.ini", "[pytest]\naddopts = --cov=app\n")
    ran = project.run("old")
    assert ran.code == 3
    assert "unrecognized arguments: --cov=app" in ran.leg("old")["reason"]
    assert set(ran.verdicts("old").values()) == {"not-run"}


@pytest.mark.parametrize("source", ["", "import pytest\ndef test_it():\n    pytest.skip('no')\n"])
def test_a_run_in_which_nothing_ran_exits_3(project, source):
    project.write("checks/test_demo.py", source)
    ran = project.run("old")
    assert ran.code == 3
    assert "nothing ran" in ran.text


@pytest.mark.parametrize(
    ("marker", "said"),
    [
        ("feature('demo.x', unsuported=(TypeError, 'x'))", "did you mean `unsupported`"),
        ("feature('demo.x', unsupported=TypeError)", "takes (ErrorType, 'text')"),
        ("cuda(memory='40GB')", "`cuda` takes numbers"),
    ],
)
def test_a_malformed_marker_is_a_usage_error_with_its_place(project, marker, said):
    project.write("checks/test_x.py", f"import pytest\n@pytest.mark.{marker}\ndef test_x(): ...\n")
    ran = project.run("old")
    assert ran.code == 2
    assert "checks/test_x.py:2" in ran.text
    assert said in ran.text


@pytest.mark.parametrize(
    ("setting", "arguments", "said"),
    [
        ("", ["run", "olld"], "did you mean `old`?"),
        ("", ["rnu"], "did you mean `run`?"),
        ("", ["run", "--hardwear", "cpu"], "did you mean `--hardware`?"),
        ("", ["run", "--timeout", "0"], "must be a number above 0"),
        ("", ["run", "--python", "nowhere/python"], "not a program that can be run"),
        ("", ["run", "old", "--feature", "demo.scael"], "matches no feature"),
        ("requires = []", ["run"], "pyproject.toml:6: unknown key `requires`"),
        ("suite = ['torchcodex.*']", ["run"], "matches no feature"),
        ("require = ['demo.factr']", ["run"], "did you mean `demo.factor`?"),
    ],
)
def test_a_typo_exits_2(project, setting, arguments, said):
    project.setting(setting)
    ran = project.cli(*arguments)
    assert ran.code == 2
    assert said in ran.text


def test_a_stale_lock_is_refused(project):
    project.replace("pyproject.toml", "demo==1.0", "demo==2.0")
    ran = project.run()
    assert (ran.code, ran.result) == (2, None)
    assert "constraints/old.txt was locked for pinmatrix-demo==1.0" in ran.err
    assert "pinmatrix lock old" in ran.err


def test_an_existing_interpreter_is_used_as_it_is_and_never_accepted(project):
    ran = project.run("--python", group_python(project, "old"), env=NO_NETWORK)
    assert ran.code == 0
    assert ran.verdicts("python")["demo.factor"] == "unsupported"
    assert "python (unlocked)" in ran.out
    refused = project.cli("accept")
    assert refused.code == 2
    assert "unlocked" in refused.err


def test_the_suite_runs_where_only_pytest_is_installed(project, tmp_path):
    venv = tmp_path / "bare"
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, venv], check=True)
    subprocess.run([*uv, "pip", "install", "--python", venv, "pytest"], check=True)
    project.write(
        "alone/test_alone.py",
        """
        import os, pytest

        def test_dies():
            os.abort()

        def test_lives():
            assert 1 + 1 == 2

        @pytest.mark.cuda
        def test_on_gpu():
            assert False
        """,
    )
    command = [
        venv / "bin/python",
        "-m",
        "pinmatrix_suite",
        "alone",
        "--workers=2",
        "--json=r.json",
    ]
    env = {**os.environ, **project.env, "PYTHONPATH": str(REPO / "compat")}
    done = subprocess.run(command, cwd=project.root, env=env, capture_output=True, check=False)
    assert done.returncode == 1, done.stderr
    assert json.loads(project.read("r.json"))["schema_version"] == 1
    ran = project.json("report", "r.json", "--partial")
    assert ran.code == 1
    assert list(ran.verdicts("python").values()) == ["broken", "supported"]
    assert list(ran.verdicts("python", "cuda").values()) == ["not-run"]


def test_the_same_tests_pass_under_plain_pytest(project):
    project.write("checks/demo.py", "def scale(x):\n    return x * 2\n")
    project.write(
        "checks/test_plain.py",
        """
        import pytest

        def test_value(record_value):
            record_value(1.5)

        @pytest.mark.cuda(gpus=64)
        def test_on_gpus():
            assert False
        """,
    )
    command = [sys.executable, "-m", "pytest", "--strict-markers", "-q", "checks"]
    done = subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=False)
    assert "2 passed, 1 skipped, 1 xfailed" in done.stdout
    assert done.returncode == 0


def test_a_test_file_too_large_to_list_is_left_to_pytest(project):
    project.write("checks/test_large.py", f"def test_it(): ...\n#{'x' * 10_000_000}\n")
    listed = catalogue.of_project(project.root, ["checks/test_large.py"], {})
    assert [check.cell for check in listed] == ["checks/test_large.py*"]
    assert project.run("old").verdicts("old")["checks/test_large.py::test_it"] == "supported"
