"""Whatever pytest would show, a cell shows: no outcome is lost, replaced or passed over."""

import pytest

WORKERS = pytest.mark.parametrize("workers", [1, 2])

TWINS = """
import os, pytest

def test_crashes_first():
    os.abort()

@pytest.mark.parametrize("size", ["base-cased", "cased"])
@pytest.mark.parametrize("model", ["bert", "bert-base"])
def test_model(model, size):
    assert (model, size) != {failing}
"""
TWIN = "checks/test_twins.py::test_model[bert-base-cased]"


@WORKERS
@pytest.mark.parametrize(
    ("failing", "verdicts"),
    [
        (("bert", "base-cased"), {TWIN: "broken", f"{TWIN}#2": "supported"}),
        (("bert-base", "cased"), {TWIN: "supported", f"{TWIN}#2": "broken"}),
    ],
)
def test_tests_that_share_an_id_keep_their_own_outcomes(project, workers, failing, verdicts):
    project.write("checks/test_twins.py", TWINS.format(failing=failing))
    project.write(
        "checks/conftest.py", "def pytest_collection_modifyitems(items): items.sort(key=id)"
    )
    ran = project.run("new", "--workers", workers)
    assert {name: v for name, v in ran.verdicts("new").items() if TWIN in name} == verdicts
    assert not any(cell["flaky"] for cell in ran.cells("new").values())
    if workers == 1:
        assert project.run("new", "--feature", TWIN).verdicts("new") == verdicts
        second = project.run("new", "--feature", f"{TWIN}#2")
        assert second.verdicts("new") == {f"{TWIN}#2": verdicts[f"{TWIN}#2"]}


def test_an_item_that_is_run_twice_keeps_its_failure(project):
    project.write("checks/conftest.py", "def pytest_collection_modifyitems(items): items *= 2")
    project.write(
        "checks/test_demo.py", "runs = []\ndef test_it(): runs.append(1); assert runs[1:]"
    )
    assert project.run("new").verdicts("new") == {"checks/test_demo.py::test_it": "broken"}


SECOND = """\
import pytest
{}
@pytest.mark.slow
@pytest.mark.feature("demo.scale")
@pytest.mark.parametrize("n", [1, 2])
def test_second(n):
    assert not globals().get("FAILS")
"""
CONFTEST, INI, MODULE = "checks/conftest.py", "pytest.ini", "checks/more/test_second.py"
# The file to write, its text, and whether pytest still collects the test.
WAYS_OUT = {
    "ignore": (
        CONFTEST,
        "try: import gone\nexcept ImportError: collect_ignore = ['more/test_second.py']",
        False,
    ),
    "glob": (CONFTEST, "collect_ignore_glob = ['mo*']", False),
    "hook": (
        CONFTEST,
        "def pytest_ignore_collect(collection_path): return collection_path.name == 'more'",
        False,
    ),
    "filter": (
        CONFTEST,
        "def pytest_collection_modifyitems(items):\n"
        "    items[:] = [item for item in items if 'second' not in item.name]",
        True,
    ),
    "-m": (INI, "[pytest]\naddopts = -m 'not slow'", True),
    "-k": (INI, "[pytest]\naddopts = -k 'not second'", True),
    "--deselect": (INI, f"[pytest]\naddopts = --deselect {MODULE}", True),
    "--ignore": (INI, "[pytest]\naddopts = --ignore checks/more", False),
    "folder skip": ("checks/more/conftest.py", "import pytest; pytest.importorskip('gone')", False),
    "importorskip": (MODULE, SECOND.format("pytest.importorskip('gone')"), False),
    "skip": (MODULE, SECOND.format("pytest.skip('no', allow_module_level=True)"), False),
    "xfail": (MODULE, SECOND.format("FAILS = pytestmark = pytest.mark.xfail"), True),
    "deleted": (MODULE, SECOND.format("def test_other(): ...") + "del test_second", False),
}


@pytest.mark.parametrize("way", WAYS_OUT)
def test_a_check_that_is_left_out_is_not_run_and_counts_if_accepted_or_required(project, way):
    file, text, is_collected = WAYS_OUT[way]
    project.write(MODULE, SECOND.format(""))
    assert project.run("new").code == project.cli("accept").code == 0
    project.write(file, text)
    ran = project.run("new", "--workers", 2 if way in ("ignore", "filter") else 1)
    assert (ran.code, ran.findings()) == (3, {("no longer runs", "new", "demo.scale")})
    cell = ran.cells("new")["demo.scale"]
    assert (cell["verdict"], cell["collected"]) == ("not-run", is_collected)
    idle = [check for check in cell["checks"] if check["verdict"] == "not-run"]
    assert {check["name"].partition("[")[0] for check in idle} == {f"{MODULE}::test_second"}
    assert all(check["detail"] for check in idle)

    (project.root / "constraints/new.verdicts.json").unlink()
    project.setting("require = ['demo.scale']")
    ran = project.run("new")
    assert (ran.code, ran.findings()) == (3, {("required", "new", "demo.scale")})


def test_what_pytest_would_never_look_at_gets_no_cell(project):
    test = "def test_it(): assert False\n"
    project.write(INI, "[pytest]\npython_files = test_* check_*\nnorecursedirs = samples")
    project.write(CONFTEST, "collect_ignore = ['old', 'setup.py']")
    for name in "samples/test_a", "old/samples/test_b", "old/helper", "c_test", "setup":
        project.write(f"checks/{name}.py", test)
    project.write("checks/old/test_data.json", "{}")
    project.write("checks/env/pyvenv.cfg", "")
    project.write("checks/env/test_d.py", test)
    project.write("checks/old/check_ignored.py", test)
    project.write("checks/test_tools.py", "import pytest\n@pytest.fixture\ndef test_data(): ...")
    project.write(
        "checks/test_base.py",
        """
        import pytest

        class TestBase:
            __test__ = False

            @pytest.mark.feature("demo.inherited")
            def test_it(self): ...
        """,
    )
    project.write(
        "checks/test_child.py",
        """
        import test_base

        class TestChild(test_base.TestBase):
            __test__ = True

        def test_helper(argument): ...
        test_helper.__test__ = False
        """,
    )
    ran = project.run("new")
    assert ran.code == 0
    assert ran.verdicts("new") == {
        "checks/old/check_ignored.py::test_it": "not-run",
        **dict.fromkeys(["demo.factor", "demo.inherited", "demo.scale"], "supported"),
    }


LAST_WORDS = {
    "abort": ("atexit.register(os.abort)", "killed by SIGABRT"),
    "slow handler": ("atexit.register(lambda: (time.sleep(4), os.abort()))", "killed by SIGABRT"),
    "thread": (
        "def pytest_unconfigure():\n"
        "    threading.Thread(target=lambda: (time.sleep(4), os.abort()), daemon=False).start()",
        "killed by SIGABRT",
    ),
    "exit code": ("atexit.register(os._exit, 5)", "exited with status 5"),
    "status": ("def pytest_sessionfinish(session): session.exitstatus = 7", "status 7"),
    "hook": ("def pytest_sessionfinish(): raise OSError", "exited with status 1"),
}


@WORKERS
@pytest.mark.parametrize("way", LAST_WORDS)
def test_a_bad_end_of_pytest_is_broken_beside_an_accepted_failure(project, way, workers):
    project.replace("checks/test_demo.py", "== 4", "== 5")
    project.run("new")
    assert project.cli("accept").code == 0
    source, said = LAST_WORDS[way]
    # Under xdist, only the workers import a conftest this deep.
    project.write("checks/deep/conftest.py", f"import atexit, os, threading, time\n{source}")
    ran = project.run("new", "--workers", workers)
    assert (ran.code, ran.findings()) == (1, {("test failed", "new", "pytest::session")})
    assert said in ran.cells("new")["pytest::session"]["detail"]


def test_a_session_that_a_hook_fails_halfway_is_broken_and_the_rest_still_run(project):
    project.write(
        CONFTEST,
        """
        import pytest

        @pytest.fixture(autouse=True)
        def stop(request):
            request.session.shouldfail = request.node.name == "test_scale" and "over budget"
        """,
    )
    ran = project.run("new", "--workers", 1)
    assert (ran.code, ran.findings()) == (1, {("test failed", "new", "pytest::session")})
    assert ran.verdicts("new")["demo.factor"] == "supported"


SUBTESTS = """
import unittest, pytest

def act(step):
    if step == "skip":
        raise unittest.SkipTest("not here")
    if step != "pass":
        raise {"key": KeyError, "os": OSError, "refuse": TypeError}[step](step)

@pytest.mark.feature("sub.fixture", unsupported=(TypeError, "refuse"))
def test_fixture(subtests):
    for step in STEPS:
        with subtests.test(step):
            act(step)

class TestCase(unittest.TestCase):
    @pytest.mark.feature("sub.unittest", unsupported=(TypeError, "refuse"))
    def test_it(self):
        for step in STEPS:
            with self.subTest(step):
                act(step)
"""
OF_STEP = {"pass": "supported", "skip": "not-run", "refuse": "unsupported"}


@pytest.mark.parametrize(
    ("steps", "verdict"),
    [
        (["pass", "skip", "pass"], "supported"),
        (["skip", "skip"], "not-run"),
        (["skip", "refuse", "pass"], "unsupported"),
        (["skip", "key", "pass", "os"], "broken"),
    ],
)
def test_each_subtest_counts(project, steps, verdict):
    project.write("checks/test_sub.py", f"STEPS = {steps}{SUBTESTS}")
    cells = project.run("new").cells("new")
    for cell in cells["sub.fixture"], cells["sub.unittest"]:
        whole, *subtests = cell["checks"]
        assert cell["verdict"] == whole["verdict"] == verdict
        assert [each["verdict"] for each in subtests] == [OF_STEP.get(s, "broken") for s in steps]
        if verdict == "broken":
            assert [each["detail"] for each in subtests[1::2]] == ["KeyError: 'key'", "OSError: os"]
            assert "OSError: os" in subtests[3]["log"]
            assert "OSError: os" in cell["log"]
            assert "KeyError: 'key'" in cell["log"]


def test_an_accepted_subtest_that_starts_to_skip_no_longer_runs(project):
    project.write("checks/test_sub.py", f"STEPS = ['pass', 'pass', 'skip']{SUBTESTS}")
    assert project.run("new").code == project.cli("accept").code == project.run("new").code == 0
    project.replace("checks/test_sub.py", "['pass', 'pass'", "['pass', 'skip'")
    ran = project.run("new")
    assert ran.code == 3
    assert ran.findings() == {
        ("no longer runs", "new", f"sub.{n}") for n in ("fixture", "unittest")
    }


def test_each_failing_check_of_a_feature_keeps_its_traceback(project):
    project.write(
        "checks/test_three.py",
        """
        import pytest

        pytestmark = pytest.mark.feature("demo.three")

        def test_a(): raise KeyError("first")
        def test_b(): ...
        def test_c(): raise OSError("second")
        """,
    )
    checks = project.run("new").cells("new")["demo.three"]["checks"]
    logs = {check["name"].rpartition("::")[2]: check["log"] for check in checks}
    assert "KeyError: 'first'" in logs["test_a"]
    assert "OSError: second" in logs["test_c"]
    assert not logs["test_b"]
