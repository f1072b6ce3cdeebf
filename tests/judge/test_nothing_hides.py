"""Ways in which a failure, or the lack of a result, could pass unseen."""

import json

import pytest

COMPUTED = """
import demo, pytest

if demo.scale.__defaults__ is None and {skips}:
    pytest.skip("no helper", allow_module_level=True)

@pytest.mark.parametrize(
    "bits", [pytest.param(n, marks=pytest.mark.feature(f"demo.f{{n}}")) for n in (16, 32)]
)
def test_bits(bits): ...
"""


def test_what_folds_into_one_cell_hides_nothing(project):
    project.write(
        "checks/test_demo.py",
        """
        import os, pytest

        LATER = "LATER" in os.environ

        @pytest.mark.feature("demo.values")
        class TestA:
            def test_v(self, record_value):
                record_value(1.4 if LATER else 1.0, tolerance=1e-9)

        @pytest.mark.feature("demo.values")
        class TestB:
            def test_v(self, record_value):
                record_value(1.0, tolerance=0.5)

        @pytest.mark.feature("demo.halves")
        @pytest.mark.parametrize("fails", [True, LATER], ids=["one", "other"])
        def test_halves(fails):
            assert not fails

        @pytest.mark.feature("demo.subtest", unsupported=(TypeError, "no"))
        def test_subtest(subtests):
            with subtests.test():
                if LATER:
                    raise TypeError("no")
        """,
    )
    project.run("old")
    project.cli("accept")
    assert project.run("old", env={"LATER": "1"}).findings() == {
        ("changed value", "old", "demo.values"),
        ("changed cause", "old", "demo.halves"),
        ("regression", "old", "demo.subtest"),
    }


def test_faults_of_collection_and_recording_cost_their_own_cells(project):
    project.write("pytest.ini", "[pytest]\naddopts = -p no:xdist\n")
    project.write(
        "checks/test_a.py", "import gone, pytest\n@pytest.mark.cuda\ndef test_it(): ...\n"
    )
    project.write(
        "checks/test_demo.py",
        """
        import pytest

        class TestBad:
            @pytest.mark.parametrize("absent", [1])
            def test_it(self): ...

        def test_good(): ...

        def test_twice(record_value):
            record_value(1)
            record_value(2)

        def test_tolerance(record_value):
            record_value(1.0, tolerance=-1)
        """,
    )
    verdicts = project.run("old", "--workers", 2).verdicts("old")
    assert verdicts.pop("checks/test_demo.py::test_good") == "supported"
    assert {name.partition("/")[2]: verdict for name, verdict in verdicts.items()} == {
        "test_a.py": "broken",
        "test_demo.py::TestBad::test_it": "broken",
        "test_demo.py::test_twice": "broken",
        "test_demo.py::test_tolerance": "broken",
    }


def test_computed_ids_in_a_skipped_file_are_not_run_and_stay_accepted(project):
    project.write("checks/test_bits.py", COMPUTED.format(skips=False))
    project.run("old")
    project.cli("accept")
    project.write("checks/test_bits.py", COMPUTED.format(skips=True))
    lost = {("no longer runs", "old", "demo.f16"), ("no longer runs", "old", "demo.f32")}
    assert project.run("old").findings() == lost
    project.cli("accept")
    assert "demo.f16" in project.read("constraints/old.verdicts.json")
    project.setting("require = ['demo.f16']")
    ran = project.run()
    assert (ran.code, ran.findings()) == (3, {("required", "old", "demo.f*"), *lost})


@pytest.mark.parametrize(
    "conftest",
    [
        "def pytest_sessionfinish():\n    raise OSError\n",
        "import atexit, os\natexit.register(os.abort)\n",
    ],
)
def test_a_failure_after_the_last_test(project, conftest):
    project.write("checks/conftest.py", conftest)
    ran = project.run("old")
    assert (ran.code, ran.findings()) == (1, {("test failed", "old", "pytest::session")})
    assert ran.verdicts("old")["demo.scale"] == "supported"


def test_a_group_in_which_nothing_ran(project):
    project.write("checks/test_demo.py", COMPUTED.format(skips=True))
    ran = project.run()
    assert (ran.code, ran.findings()) == (3, {("no evidence", "old", None)})


def test_the_projects_plugins_neither_hide_a_flake_nor_fail_a_part(project):
    project.replace("pyproject.toml", '==1.0"', '==1.0", "pytest-rerunfailures", "pytest-cov"')
    project.cli("lock", "old")
    project.write("pytest.ini", "[pytest]\naddopts = --reruns=1 --cov=demo --cov-fail-under=100\n")
    source = (
        "import demo\ntries = []\ndef test_luck():\n    tries.append(1)\n    assert tries[1:]\n"
    )
    project.write("checks/test_demo.py", source + "def test_fine(): ...\n")
    assert project.run("old").findings() == {("flaky", "old", "checks/test_demo.py::test_luck")}
    assert project.run("old", "--feature", "*test_fine").code == 0


def test_results_that_disagree_are_not_accepted(project):
    result = project.run("old").result
    project.write("ok.json", json.dumps(result))
    result["legs"][0]["features"]["demo.scale"]["verdict"] = "broken"
    project.write("bad.json", json.dumps(result))
    assert project.cli("accept", "bad.json", "ok.json").code == 0
    assert "demo.scale" not in project.read("constraints/old.verdicts.json")


def test_cuda_tests_that_the_source_does_not_show_still_need_a_lane(project):
    source = "import pytest\ngpu = pytest.mark.cuda\n@gpu\ndef test_it(): ...\n"
    project.write("checks/test_gpu.py", source)
    project.cli("run", "--hardware", "cpu", "--json", "cpu.json")
    ran = project.cli("report", "cpu.json")
    assert (ran.code, 'cuda-groups = ["old"]' in ran.text) == (3, True)

    project.setting("lanes.cuda-groups = ['old']")
    assert "old-cuda" in [lane["name"] for lane in project.json("lanes").result["lanes"]]
    assert project.cli("run", "--hardware", "cuda", "--json", "cuda.json").code == 3
    assert project.cli("report", "cpu.json", "cuda.json").code == 0


def test_a_feature_glob_finds_cpu_checks_that_the_source_does_not_show(project):
    project.write(
        "checks/test_app.py",
        """
        import pytest

        aliased = pytest.mark.feature("app.aliased")

        @aliased
        def test_aliased():
            assert False

        @pytest.mark.cuda
        @pytest.mark.feature("app.literal")
        def test_literal(): ...
        """,
    )
    ran = project.run("old", "--feature", "app.*")
    assert ran.findings() == {("test failed", "old", "app.aliased")}
