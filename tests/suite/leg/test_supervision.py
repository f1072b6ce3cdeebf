"""A check that takes its process down costs that check alone."""

import signal

import pytest

from support import is_alive, wait_for

FAULTS = """
import ctypes, os, signal, subprocess, sys, threading, time, pytest

def note(pid):
    with open("pids", "a") as file:
        print(pid, file=file)

def test_before():
    assert True

def test_segfault():
    ctypes.string_at(0)

def test_exit_zero():
    os._exit(0)

def test_sigkill():
    os.kill(os.getpid(), signal.SIGKILL)

def test_holds_the_gil():
    ctypes.PyDLL(None).sleep(600)

def test_crash_with_a_forked_child():
    if (pid := os.fork()) == 0:
        os.setsid()
        time.sleep(600)
    note(pid)
    os.abort()

def test_stops_pytest():
    pytest.exit("enough", returncode=0)

def test_interrupts():
    raise KeyboardInterrupt

@pytest.fixture
def stuck():
    yield
    time.sleep(600)

def test_hangs_in_teardown_after_failing(stuck):
    assert False

def test_leaves_a_daemon_and_a_thread():
    note(subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
    threading.Thread(target=time.sleep, args=(600,)).start()

def test_child_returns_into_pytest():
    if pid := os.fork():
        os.waitpid(pid, 0)
    else:
        assert False

def test_after():
    assert True
"""

CAUSES = {
    "test_segfault": "killed by SIGSEGV",
    "test_exit_zero": "exited with status 0",
    "test_sigkill": "killed by SIGKILL",
    "test_holds_the_gil": "hung for more than 3 s, in test_holds_the_gil (test_faults.py:21)",
    "test_crash_with_a_forked_child": "killed by SIGABRT",
    "test_stops_pytest": "stopped pytest with Exit: enough",
    "test_interrupts": "KeyboardInterrupt",
    "test_hangs_in_teardown_after_failing": "hung",
}


@pytest.mark.parametrize("workers", [1, 2])
def test_each_fault_is_broken_with_its_cause_and_all_others_report(project, workers):
    project.write("checks/test_faults.py", FAULTS)
    ran = project.run("old", "--timeout", 3, "--workers", workers)
    assert ran.code == 1
    assert ran.leg("old")["status"] == "ran"
    cells = {name.rpartition("::")[2]: cell for name, cell in ran.cells("old").items()}
    assert {name for name, cell in cells.items() if cell["verdict"] == "broken"} == set(CAUSES)
    assert sum(cell["verdict"] == "supported" for cell in cells.values()) == 5
    for name, cause in CAUSES.items():
        assert cause in cells[name]["detail"]
        assert not cells[name]["flaky"]
    assert "in test_segfault" in cells["test_segfault"]["log"]
    assert not any(map(is_alive, project.read("pids").split()))


@pytest.mark.parametrize("workers", [1, 2])
def test_a_file_that_cannot_be_imported_costs_its_own_checks(project, workers):
    def file(first_line, feature):
        return (
            f"import pytest\n{first_line}\n@pytest.mark.feature('{feature}')\ndef test_it(): ...\n"
        )

    project.write("checks/test_a.py", file("import ctypes; ctypes.string_at(0)", "at.crash"))
    project.write("checks/test_b.py", file("import nothing_of_this_name", "at.error"))
    project.write("checks/test_c.py", file("raise SystemExit(0)", "at.exit"))
    project.write("checks/test_d.py", file("pytest.importorskip('no_such_helper')", "at.skip"))
    project.write("checks/test_e.py", "def test_it(:\n")
    project.write("checks/sub/conftest.py", "import os; os._exit(0)")
    project.write("checks/sub/test_f.py", file("", "at.conftest"))
    ran = project.run("new", "--workers", workers)
    assert ran.code == 1
    assert ran.verdicts("new") == {
        **dict.fromkeys(["at.crash", "at.error", "at.exit", "at.conftest"], "broken"),
        "checks/test_e.py": "broken",
        "at.skip": "not-run",
        "demo.factor": "supported",
        "demo.scale": "supported",
    }
    assert "at import, the process was killed by SIGSEGV" in ran.cells("new")["at.crash"]["detail"]
    assert "No module named 'nothing_of_this_name'" in ran.cells("new")["at.error"]["detail"]


@pytest.mark.parametrize("source", ["import os; os.abort()", "import nothing_of_this_name"])
def test_a_first_conftest_that_fails_breaks_only_the_tests_under_it(project, source):
    project.write("checks/conftest.py", source)
    project.write("more/test_apart.py", "def test_it(): ...")
    project.replace("pyproject.toml", '["checks"]', '["checks/test_demo.py", "more"]')
    ran = project.run("old")
    assert ran.code == 1
    assert ran.verdicts("old") == {
        "demo.factor": "broken",
        "demo.scale": "broken",
        "more/test_apart.py::test_it": "supported",
    }


def test_workers_that_collect_different_tests_lose_none(project):
    source = (
        "import os, pytest\n@pytest.mark.parametrize('n', [os.getpid()])\ndef test_it(n): ...\n"
    )
    project.write("checks/test_random.py", source)
    ran = project.run("new", "--workers", 2)
    assert ran.code == 0
    assert list(ran.verdicts("new").values()) == ["supported"] * 3


def test_checks_run_on_several_workers(project):
    project.write(
        "checks/test_demo.py",
        """
        import os, pytest

        @pytest.mark.parametrize("n", range(8))
        def test_where(n, record_value):
            record_value(os.environ["PYTEST_XDIST_WORKER"])
        """,
    )
    cells = project.run("old", "--workers", 2).cells("old")
    assert {cell["value"] for cell in cells.values()} == {"gw0", "gw1"}


def test_a_flood_of_output_is_cut_short(project):
    project.write(
        "checks/test_flood.py",
        """
        import os

        def test_flood():
            for _ in range(50):
                os.write(1, b"x" * 1_000_000)
            assert False
        """,
    )
    ran = project.run("old")
    assert ran.code == 1
    assert len(ran.cells("old")["checks/test_flood.py::test_flood"]["log"]) < 30_000
    assert (project.root / ran.leg("old")["log"]).stat().st_size < 3_000_000


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_the_client_leaves_no_process_and_nothing_to_accept(project, number):
    assert project.run("old").code == 0
    project.write(
        "checks/test_slow.py",
        """
        import os, pathlib, subprocess, time

        def test_slow():
            daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
            pathlib.Path("draft").write_text(f"{os.getpid()} {daemon.pid}")
            os.rename("draft", "pids")
            time.sleep(600)
        """,
    )
    with project.start("run", "old") as client:
        wait_for((project.root / "pids").exists)
        client.send_signal(number)
        _, err = client.communicate(timeout=30)
    assert client.returncode == (-9 if number == signal.SIGKILL else 130)
    assert "Traceback" not in err
    wait_for(lambda: not any(map(is_alive, project.read("pids").split())), 15)
    assert "no finished run" in project.cli("accept").err
