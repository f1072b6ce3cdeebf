"""Exit 0 is earned: a few projects of `python -m evidence`, and a check on its oracle."""

import itertools
import json
import subprocess
import sys

import pytest

from evidence import oracle, projects, routes, sources
from evidence.sources import Function, Module, State
from hosts import servers
from support import REPO

# The route, the fault and the shape of the test that has it. Each takes the first seed that fits.
FAULTS = [
    ("run", "assertion", "colliding"),
    ("ssh", "conftest filters", "parameters"),
    ("merge", "abort at exit", ""),
    ("upgrade", "skip call", "subtests"),
]
# In each of the routes with `accept`, the run before it must pass too if pytest does.
UNCHANGED = ["ssh", "merge", "upgrade"]


def first_seed(route, kind, changes=(), shape=""):
    for project in map(projects.generate, range(100_000)):
        fits = (project.route, project.kind, project.changes) == (route, kind, list(changes))
        if fits and project.shape == shape and project.workers == 1:
            return project.seed
    raise LookupError(f"no seed gives {route}, {kind}, {changes}, {shape}")


@pytest.mark.skipif(sys.platform != "linux", reason="it forks, and starts an sshd")
def test_pinmatrix_agrees_with_plain_pytest(tmp_path):
    servers.programs("sshd", "ssh-keygen", "ssh")
    faulty = [first_seed(route, "one fault", [fault], shape) for route, fault, shape in FAULTS]
    unchanged = [first_seed(route, "unchanged") for route in UNCHANGED]
    journal = tmp_path / "journal"
    command = [sys.executable, "-m", "evidence", "--journal", journal, "--only"]
    command += map(str, faulty + unchanged)
    ran = subprocess.run(command, cwd=REPO / "tests", capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    results = map(json.loads, journal.read_text().splitlines())
    assert {each["seed"]: each["expected"] for each in results} == {
        **dict.fromkeys(faulty, "must fail"),
        **dict.fromkeys(unchanged, "must pass"),
    }
    resumed = subprocess.check_output(command, cwd=REPO / "tests", text=True)
    assert f"{len(faulty + unchanged)} projects (" in resumed
    assert "\n0 of them ran now" in resumed


@pytest.fixture(scope="module")
def observe():
    with oracle.plain_pytest() as server:

        def of_state(*functions, conftest=()):
            state = State([Module("test_a.py", list(functions))], list(conftest))
            files = sources.render(state, state) | {"pin.py": routes.PIN.format(1)}
            return oracle.observe(server, files)

        yield of_state


def test_the_oracle_sees_each_failure_and_each_silence(observe):
    acts = ["pass", *sources.FAILURES, *sources.SILENCES]
    functions = {act: Function(f"test_{n}", None, "function", [act]) for n, act in enumerate(acts)}
    seen = observe(*functions.values())
    names = {act: f"test_a.py::{function.name}" for act, function in functions.items()}
    assert seen.passed == {names["pass"]}
    assert seen.failed == {names[act] for act in sources.FAILURES}


def test_the_oracle_tells_twins_and_subtests_apart(observe):
    seen = observe(
        Function("test_twins", None, "colliding", ["assertion", "pass", "pass", "pass"]),
        Function("test_subtests", None, "subtests", ["assertion", "skip call", "pass"]),
    )
    assert "test_a.py::test_twins[('model', 'bert'), ('size', 'base-cased')]" in seen.failed
    assert "test_a.py::test_twins[('model', 'bert-base'), ('size', 'cased')]" in seen.passed
    first, skipped, last = (f"test_a.py::test_subtests / {{'case': '{n}'}}" for n in range(3))
    assert first in seen.failed
    assert skipped not in seen.ran
    assert last in seen.passed


@pytest.mark.parametrize("fault", [name for name in sources.SESSION_FAILURES if "late" not in name])
def test_the_oracle_sees_a_session_fail(observe, fault):
    function = Function("test_a", None, "function", ["pass"])
    seen = observe(function, conftest=[sources.SESSION_FAILURES[fault]])
    assert seen.failed == {oracle.SESSION}


def test_the_first_thousand_seeds_have_every_fault_and_their_files_compile():
    drawn = set()
    for project in map(projects.generate, range(1000)):
        drawn.update(project.changes)
        for path, text in itertools.chain(*(files.items() for files in project.files())):
            if path.endswith(".py"):
                compile(text, path, "exec")
    tables = (
        *(sources.FAILURES, sources.SILENCES, sources.SURPRISES, sources.IGNORES),
        *(sources.FILE_FAILURES, sources.FILE_SILENCES),
        *(sources.FOLDER_FAULTS, sources.SESSION_FAILURES),
    )
    assert drawn >= set().union(*tables)
