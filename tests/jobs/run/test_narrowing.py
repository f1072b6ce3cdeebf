"""The edit-and-run loop: paths, -k and arguments for pytest."""

import json
import os
import pty
import select
import subprocess
import sys
import time

import pytest

from support import Sandbox

TESTS = """\
import os

import demo
import pytest


def ran(name):
    with open("ran.txt", "a") as log:
        print(name, file=log)


def test_first():
    ran("first")
    print("said by the test")


@pytest.mark.parametrize("factor", [2, 3])
def test_factor(factor):
    ran(f"factor{factor}")
    assert demo.scale(1, factor=factor) == factor


class TestLast:
    def test_last(self):
        ran("last")
"""
FIRST, LAST = "checks/test_loop.py::test_first", "checks/test_loop.py::TestLast::test_last"
FACTORS = [f"checks/test_loop.py::test_factor[{each}]" for each in (2, 3)]


@pytest.fixture
def loop(project):
    """`test_factor` fails in `old`, and passes in `new`."""
    project.write("checks/test_loop.py", TESTS)
    return project


def ran(project):
    """The tests that were called since the last look."""
    file = project.root / "ran.txt"
    names = file.read_text().split() if file.exists() else []
    file.unlink(missing_ok=True)
    return names


@pytest.mark.parametrize(
    ("words", "cells"),
    [
        (["-k", "first or last"], [LAST, FIRST]),
        (["-k", "demo.scale"], ["demo.scale"]),
        ([FACTORS[1], "checks/test_loop.py::TestLast"], [LAST, FACTORS[1]]),
        (["--", "checks/test_demo.py", "-k", "not factor"], ["demo.scale"]),
        (["--", "--ignore", "checks/test_loop.py"], ["demo.factor", "demo.scale"]),
    ],
)
def test_only_what_is_selected_runs_and_has_a_cell(loop, words, cells):
    file = loop.root / "result.json"
    done = loop.cli("run", "--json", file, "new", *words)
    result = json.loads(file.read_bytes())
    assert done.code == 0, done.text
    assert [list(leg["features"]) for leg in result["legs"]] == [cells]
    assert len(ran(loop)) == sum("::" in cell for cell in cells)
    assert result["selection"]["narrowed"] == [word for word in words if word != "--"]


def test_a_path_starts_where_the_user_stands_and_a_group_may_follow_the_dashes(loop):
    below = Sandbox(loop.root / "checks", loop.env)
    assert list(below.run("new", "test_loop.py::test_first").cells("new")) == [FIRST]
    assert loop.cli("run", "--", "new").code == 0
    assert loop.cli("accept").code == 0


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["-k", "nothing_at_all"], 3, "no check or test is selected by -k nothing_at_all"),
        (["-k", "a and"], 2, "Wrong expression passed to '-k'"),
        (["checks/test_lop.py"], 2, "did you mean `test_loop.py`?"),
        (["checks/test_loop.py::test_frist"], 2, "not found"),
        (["--", "--no-such-option"], 2, "unrecognized arguments: --no-such-option"),
        (["--", "--collect-only"], 3, "<Function test_first>"),
        (["-v"], 2, "put it after `--`"),
    ],
)
def test_a_selection_of_nothing_is_no_pass(loop, words, code, said):
    done = loop.cli("run", "new", *words)
    assert (done.code, ran(loop)) == (code, [])
    assert said in done.text


def test_a_narrowed_run_never_counts_as_a_whole_one(loop):
    subprocess.run(["git", "init", "-q"], cwd=loop.root, check=True)
    loop.write(".gitignore", "ran.txt\n")
    loop.write("checks/test_more.py", loop.read("checks/test_demo.py").replace("4", "2 + 2"))
    results = [loop.root.with_name(name) for name in ("whole.json", "narrow.json")]
    loop.replace("pyproject.toml", "[tool.pinmatrix.groups.old]\n", "")
    assert loop.cli("run", "--json", results[1], "checks/test_demo.py").code == 0
    refused, merged = loop.cli("accept"), loop.cli("report", results[1])
    assert (refused.code, merged.code) == (2, 3)
    assert "narrowed by checks/test_demo.py" in refused.text
    assert "narrowed by checks/test_demo.py" in merged.text
    assert not loop.run("--reuse").leg("new")["reused"]
    assert loop.cli("run", "--json", results[0]).code == loop.cli("accept").code == 0
    # Half of each feature's checks: the other half is neither missed, nor reused.
    assert not loop.run("--reuse", "checks/test_demo.py").findings()
    assert "checks/test_more.py" not in loop.read(".pinmatrix/last-run.json")
    assert loop.cli("report", *results).code == 0

    loop.replace("checks/test_demo.py", "== 4", "== 5")
    failed = loop.run("checks/test_demo.py")
    assert failed.findings() == {("regression", "new", "demo.scale")}
    assert loop.cli("report", results[0], ".pinmatrix/last-run.json").code == 1


def test_x_stops_at_the_first_failure_that_is_news_even_a_crash(loop):
    done = loop.run("old", "-x", "checks/test_loop.py")
    assert (done.code, ran(loop)) == (1, ["first", "factor2"])
    assert done.findings() == {("test failed", "old", FACTORS[0])}
    assert done.verdicts("old")[LAST] == "not-run"

    known = f'[tool.pinmatrix.groups.old]\nknown-failures = {{ "{FACTORS[0]}" = "no factor" }}\n'
    loop.replace("pyproject.toml", "[tool.pinmatrix.groups.old]\n", known)
    loop.replace(
        "checks/test_loop.py", "    assert demo", "    factor < 3 or os.abort()\n    assert demo"
    )
    done = loop.run("old", "-x", "checks/test_loop.py")
    assert (done.code, ran(loop)) == (1, ["first", "factor2", "factor3"])


def test_lf_runs_what_failed_in_each_group_until_it_passes(loop):
    loop.replace("checks/test_loop.py", 'ran("last")', 'ran("last")\n        os.abort()')
    loop.write("checks/test_typo.py", "import nothing\ndef test_typo(): pass\n")
    assert loop.cli("run", "old").code == 1
    ran(loop)
    loop.write("checks/test_typo.py", "def test_typo(): pass\n")
    done = loop.run("--lf")
    assert [leg["group"] for leg in done.result["legs"]] == ["old"]
    assert ran(loop) == ["factor2", "factor3", "last"]
    assert done.verdicts("old")["checks/test_typo.py::test_typo"] == "supported"

    loop.replace("checks/test_loop.py", "os.abort()", "pass")
    assert loop.cli("run", "--lf", "-k", "last").code == 0
    assert list(loop.run("--lf").cells("old")) == FACTORS


def test_s_shows_the_output_and_without_it_none_is_shown(loop):
    assert "said by the test" not in loop.cli("run", "new", FIRST).text
    assert loop.cli("run", "-s", FIRST).out.count("said by the test") == 2


def test_pdb_waits_for_a_person_past_the_time_limit_and_quitting_ends_the_leg(loop):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-P", "-m", "pinmatrix", "run", "old", "checks/test_loop.py"]
    command += ["--pdb", "--timeout", "2", "--json", "result.json"]
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    shown = ""

    def read_until(text):
        nonlocal shown
        while text not in shown:
            assert select.select([screen], [], [], 120)[0], shown
            shown += os.read(screen, 4096).decode(errors="replace")

    with subprocess.Popen(command, cwd=loop.root, env=os.environ | loop.env, **streams) as process:
        try:
            read_until("(Pdb)")
            time.sleep(2.5)
            os.write(screen, b"p factor * 1111\n")
            read_until("2222")
            os.write(screen, b"q\n")
            read_until("exit 1")
            assert process.wait(60) == 1
        finally:
            process.kill()
            os.close(terminal)
            os.close(screen)
    cells = json.loads(loop.read("result.json"))["legs"][0]["features"]
    assert "unexpected keyword argument 'factor'" in cells[FACTORS[0]]["detail"]
    assert ran(loop) == ["first", "factor2"]


def test_feature_takes_a_path_and_the_whole_of_the_features_in_it(loop):
    assert list(loop.run("new", "--feature", "checks/test_demo.py::test_scale").cells("new")) == [
        "demo.scale"
    ]
    done = loop.run("new", "--feature", "./checks/test_loop.py")
    assert (done.code, set(done.cells("new"))) == (0, {FIRST, LAST, *FACTORS})
