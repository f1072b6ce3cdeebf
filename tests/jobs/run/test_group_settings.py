"""A group's `env`, `tests` and `known-failures`."""

import pytest

FACTOR = "checks/test_plain.py::test_factor"
PLAIN = """\
import demo
import pytest

@pytest.mark.parametrize("factor", [2, 3])
def test_factor(factor):
    assert demo.scale(1, factor=factor) == factor

def test_scale():
    assert demo.scale(1) == 2
"""


def set_for(project, group, line):
    table = f"[tool.pinmatrix.groups.{group}]\n"
    project.replace("pyproject.toml", table, f"{table}{line}\n")


def test_env_reaches_the_tests_as_text_and_what_the_shell_loses_is_named(project):
    project.setting('env = { A = "all", B = "all", API_TOKEN = "s3cr3t-Value-123" }')
    own = 'B = "$HOME `id`", PYTHONPATH = "lib", PYTHONWARNINGS = "error", PYTEST_ADDOPTS = "-m a"'
    set_for(project, "new", f"env = {{ {own} }}")
    project.write("lib/helper.py", "")
    project.write("pytest.ini", "[pytest]\nmarkers = a\n")
    project.write(
        "checks/test_demo.py",
        """\
        import importlib.util, os, sys, pytest

        @pytest.mark.a
        def test_env(record_value):
            has_helper = bool(importlib.util.find_spec("helper"))
            record_value([*map(os.getenv, ["A", "B", "API_TOKEN"]), sys.warnoptions, has_helper])

        def test_other(): pass
        """,
    )
    done = project.run(env={"PYTHONWARNINGS": "ignore", "PYTEST_ADDOPTS": "-x", "PYTHONPATH": "x"})
    values = [
        done.cells(group)["checks/test_demo.py::test_env"]["value"] for group in ("old", "new")
    ]
    assert values == [
        ["all", "all", "${API_TOKEN}", [], False],
        ["all", "$HOME `id`", "${API_TOKEN}", ["error"], True],
    ]
    assert done.verdicts("new")["checks/test_demo.py::test_other"] == "not-run"
    assert "this shell's PYTEST_ADDOPTS, PYTHONPATH, PYTHONWARNINGS; set `env`" in done.text
    assert "this shell's" not in project.run("new", env={"PYTHONWARNINGS": "ignore"}).text


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("env = { DEBUG = 1 }", "`DEBUG` must be text"),
        ('env = { CUDA_VISIBLE_DEVICES = "0" }', "is set by pinmatrix for each leg"),
        ('known-failures = { "checks/*" = " " }', "`checks/*` has no reason"),
        ('known-failures = ["checks/*"]', "expected a table"),
        ('known-failures = { "demo.scal" = "a typo" }', "did you mean `demo.scale`?"),
        ('tests = ["check"]', "did you mean `checks`?"),
    ],
)
def test_a_bad_setting_is_named_with_its_line(project, line, said):
    set_for(project, "old", line)
    done = project.cli("run", "old")
    assert done.code == 2
    assert said in done.text
    assert "pyproject.toml:9" in done.text


def test_a_group_runs_its_own_tests_and_loses_nothing_by_it_in_a_diff(project):
    project.write("checks/test_plain.py", PLAIN)
    set_for(project, "old", 'tests = ["checks/test_plain.py::test_scale"]')
    done = project.run()
    assert done.code == 0
    assert list(done.cells("old")) == ["checks/test_plain.py::test_scale"]
    assert len(done.cells("new")) == 5
    assert list(project.run("old", "checks").cells("old")) == ["checks/test_plain.py::test_scale"]
    assert [leg["group"] for leg in project.run(FACTOR).result["legs"]] == ["new"]
    # The scan reads every file, whichever group runs it.
    project.setting('scan = { exclude = ["checks"] }')
    compared = project.cli("diff", "new", "old")
    assert compared.code == 0
    assert "not all among the `tests` of old" in compared.text.replace("\\", "")


def test_a_known_failure_passes_the_run_until_it_passes_itself(project):
    project.write("checks/test_plain.py", PLAIN)
    set_for(project, "old", f'known-failures = {{ "{FACTOR}" = "1.0 has no factor" }}')
    done = project.run("old")
    known = [each for each in done.result["findings"] if each["kind"] == "known failure"]
    assert done.code == 0
    assert [each["text"] for each in known] == ["1.0 has no factor"] * 2
    assert done.verdicts("old")[f"{FACTOR}[2]"] == "broken"
    assert "again" not in done.err
    assert project.cli("report", ".pinmatrix/last-run.json", "--partial").code == 0

    project.replace(
        "checks/test_plain.py", "assert demo.scale(1, f", "assert factor == 2 or demo.scale(1, f"
    )
    done = project.run("old")
    assert (done.code, done.findings()) == (1, {("known failure passes", "old", f"{FACTOR}[2]")})


def test_a_known_failure_excuses_one_check_of_a_feature_and_no_other_group(project):
    project.write("checks/test_plain.py", PLAIN + 'pytestmark = pytest.mark.feature("app.all")\n')
    set_for(project, "old", 'known-failures = { "*::test_factor*" = "1.0 has no factor" }')
    assert project.run("old").code == 0
    project.replace("checks/test_plain.py", "== 2\n", "== 3\n")
    assert project.run().findings() == {("test failed", each, "app.all") for each in ("old", "new")}
