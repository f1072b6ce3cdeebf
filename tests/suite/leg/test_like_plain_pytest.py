"""A project's tests run as its own pytest would run them."""

import pytest

IN_ORDER = "import os\nseen = []\n" + "".join(
    f"def test_{9 - number}(record_value):\n"
    "    record_value(os.getenv('PYTEST_XDIST_WORKER', 'none'))\n"
    f"    seen.append({number})\n"
    f"    assert seen == list(range({number + 1}))\n"
    for number in range(10)
)


@pytest.mark.parametrize(
    ("addopts", "has_workers"),
    [("", False), ("--dist=loadfile", False), ("-n2 --dist=loadfile", True)],
)
def test_tests_that_depend_on_their_order_pass(project, addopts, has_workers):
    project.write("pytest.ini", f"[pytest]\naddopts = {addopts}\n")
    project.write("checks/test_demo.py", IN_ORDER)
    project.write("checks/test_other.py", IN_ORDER)
    done = project.run("new")
    assert done.code == 0, done.text
    workers = {cell["value"] for cell in done.cells("new").values()}
    assert workers == ({"gw0", "gw1"} if has_workers else {"none"})


def test_a_crash_among_the_projects_own_workers_costs_one_test(project):
    project.write("pytest.ini", "[pytest]\naddopts = -n2 --dist=loadgroup\n")
    source = "import os, pytest\npytestmark = pytest.mark.xdist_group('g')\n"
    project.write("checks/test_demo.py", source + "def test_a(): os.abort()\ndef test_b(): pass\n")
    assert project.run("new", "checks").verdicts("new") == {
        "checks/test_demo.py::test_a": "broken",
        "checks/test_demo.py::test_b": "supported",
    }


def test_legs_that_share_a_port_get_a_hint_and_pass_in_turn(project):
    project.write(
        "checks/test_demo.py",
        """\
        import os, pathlib, socket, sys, time

        def test_serve():
            mark = pathlib.Path("bound")
            with socket.socket(socket.AF_UNIX) as server:
                try:
                    server.bind("\\0" + os.getcwd()[-90:])
                except OSError:
                    mark.touch()
                    raise
                # Where legs may overlap, wait until they have.
                while "TOGETHER" in os.environ and not mark.exists():
                    time.sleep(0.05)
                time.sleep(0.5)
        """,
    )
    done = project.run("--jobs", "2", env={"TOGETHER": "1"})
    assert done.code == 1
    assert "pass `--jobs 1`" in done.text
    done = project.run("--jobs", "1")
    assert done.code == 0
    assert done.err.index("old/cpu: done") < done.err.index("new/cpu: starting")


def test_a_shared_fixture_that_hangs_is_waited_for_once(project):
    project.write(
        "checks/test_demo.py",
        """\
        import time, pytest

        @pytest.fixture(scope="session")
        def slow():
            with open("tries", "a") as log:
                log.write("x")
            time.sleep(600)

        def test_a(slow): pass
        def test_b(slow): pass
        def test_free(): pass
        @pytest.mark.xfail
        def test_c(slow): pass
        """,
    )
    done = project.run("new", "--timeout", "2")
    cells = {name.rpartition("_")[2]: cell for name, cell in done.cells("new").items()}
    assert (done.code, project.read("tries")) == (1, "x")
    assert cells.pop("free")["verdict"] == "supported"
    assert [cell["cause"] for cell in cells.values()] == ["hang"] * 3


def test_a_conftest_that_cannot_be_imported_is_tried_once(project):
    project.write("checks/conftest.py", "open('tries', 'a').write('x')\nimport nothing\n")
    assert (project.run("new").code, project.read("tries")) == (1, "x")


def test_ids_that_hold_addresses_make_the_same_cells_in_every_process(project):
    project.write(
        "checks/test_demo.py",
        """\
        import os, pytest
        from unittest.mock import Mock

        @pytest.mark.parametrize("it", [object(), object(), Mock(), 0xFFFFFFFFFFFF], ids=repr)
        def test_it(it):
            if "CRASH" in os.environ and isinstance(it, Mock):
                os.abort()

        @pytest.mark.parametrize("it", [object()], ids=str)
        def test_later(it): pass
        """,
    )
    assert project.cli("diff", "old", "new").code == 0
    verdicts = project.run("new", "checks", env={"CRASH": "1"}).verdicts("new")
    assert {name.partition("::test_")[2]: verdict for name, verdict in verdicts.items()} == {
        "it[<object object at ADDRESS>]": "supported",
        "it[<object object at ADDRESS>]#2": "supported",
        "it[<Mock id='ADDRESS'>]": "broken",
        "it[281474976710655]": "supported",
        "later[<object object at ADDRESS>]": "supported",
    }
