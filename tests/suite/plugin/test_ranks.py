import json
import pickle
import subprocess
import sys
import textwrap
import threading
import traceback
from xml.etree import ElementTree

import pytest

from pinmatrix_suite.protocol.events import Need
from pinmatrix_suite.ranks import launcher, pickling, reports, unwinding
from support import is_alive, wait_for

# Whether an exception will escape, judged while its clean-up (`stuck`) is still running.

ESCAPING = {
    "finally": "try: fail()\nfinally: stuck()",
    "raised again": "try: fail()\nexcept Exception:\n stuck()\n raise",
    "raised again by name": "try: fail()\nexcept KeyError as e:\n stuck()\n raise e",
    "wrapped": "try: fail()\nexcept KeyError as e:\n stuck()\n raise OSError from e",
    "exit": "try: fail()\nexcept KeyError:\n stuck()\n sys.exit(1)",
    "another type is caught": "try:\n try: fail()\n finally: stuck()\nexcept OSError: pass",
    "generator manager": "with cleaning(stuck): fail()",
    "class manager": "with Manager(stuck): fail()",
    "exit stack": "with contextlib.ExitStack() as s:\n s.callback(stuck)\n fail()",
    "clean-up retries": (
        "try: fail()\nfinally:\n for _ in 'ab':\n  try: 1 / 0\n"
        "  except ZeroDivisionError:\n   stuck()\n   break"
    ),
}
HANDLED = {
    "except": "try: fail()\nexcept KeyError: stuck()",
    "base class": "try: fail()\nexcept (OSError, LookupError): stuck()",
    "caught further out": "try:\n try: fail()\n finally: stuck()\nexcept KeyError: pass",
    "caught by a caller": (
        "def inner():\n try: fail()\n finally: stuck()\ntry: inner()\nexcept KeyError: pass"
    ),
    "wrapped and caught": (
        "try:\n try: fail()\n except KeyError:\n  stuck()\n  raise OSError\nexcept OSError: pass"
    ),
    "retry": "try: fail()\nexcept KeyError:\n stuck()\n if not stuck: raise",
    "early return": "try: fail()\nexcept KeyError:\n stuck()\n if stuck: return\n raise",
    "suppress": "with contextlib.suppress(KeyError), cleaning(stuck): fail()",
    "pytest.raises": "with pytest.raises(KeyError):\n try: fail()\n finally: stuck()",
    "swallowing generator": "with recovering(stuck): fail()",
    "swallowing class": "with Swallower(stuck): fail()",
}
HELPERS = """
import contextlib, sys, pytest

def fail():
    raise KeyError("own")

@contextlib.contextmanager
def cleaning(stuck):
    try:
        yield
    finally:
        stuck()

@contextlib.contextmanager
def recovering(stuck):
    try:
        yield
    except KeyError:
        stuck()

class Manager:
    def __init__(self, stuck):
        self.stuck = stuck
    def __enter__(self):
        pass
    def __exit__(self, *info):
        self.stuck()
        return False

class Swallower(Manager):
    def __exit__(self, kind, *info):
        self.stuck()
        return kind is KeyError

def function(stuck):
"""


@pytest.mark.parametrize("name", [*ESCAPING, *HANDLED])
def test_an_exception_in_flight_is_reported_only_if_it_will_escape(name, tmp_path):
    file, namespace = tmp_path / "case.py", {}
    file.write_text(HELPERS + textwrap.indent((ESCAPING | HANDLED)[name], " "))
    exec(compile(file.read_text(), file, "exec"), namespace)
    reached, released, escaped = threading.Event(), threading.Event(), []

    def boundary():
        try:
            namespace["function"](lambda: (reached.set(), released.wait()))
        except BaseException as error:
            escaped.append(error)

    thread = threading.Thread(target=boundary, daemon=True)
    thread.start()
    assert reached.wait(10)
    predicted = unwinding.escaping(thread.ident, boundary.__code__)
    released.set()
    thread.join()
    assert bool(escaped) == (name in ESCAPING)
    assert repr(predicted) == ("KeyError('own')" if escaped else "None")


def test_an_inner_function_travels_with_its_closure_and_defaults():
    base = 10

    def count(steps, by=2, *, module=json):
        return count(steps - 1) + by if steps else module.loads(str(base))

    assert pickle.loads(pickling.dumps(count))(3) == 16


def test_a_ranks_own_error_outranks_the_earlier_ones_that_it_caused():
    lost = RuntimeError("[/pytorch/third_party/gloo/gloo/pair.cc:547] Connection closed by peer")
    wrapped = ValueError("step 3 failed")
    wrapped.__context__ = lost
    heard = [
        reports.of_error(0, lost),
        reports.of_error(1, wrapped),
        reports.of_death(2, -6, ""),
        reports.of_error(4, ConnectionResetError("Connection reset by the data store")),
        reports.of_error(3, ConnectionResetError("Connection reset by the data store")),
    ]
    assert reports.by_blame(heard)[0].rank == 3
    assert reports.by_blame(heard[:3])[0].rank == 2


@pytest.mark.parametrize(
    ("need", "call", "said"),
    [
        (None, (4, print), "a function and a count"),
        (None, (print, 0), "a function and a count"),
        (Need(gpus=2), (print, 4), r"mark the test `cuda\(gpus=4\)`"),
        (None, (print, 2, threading.Lock()), "cannot be sent to a rank .*_thread.lock"),
    ],
)
def test_a_bad_call_is_refused_before_any_process_starts(need, call, said, tmp_path):
    subject = launcher.Launcher(lambda: tmp_path)
    with pytest.raises(ValueError, match=said):
        subject.run(need, *call)
    assert subject.server is None


@pytest.mark.parametrize(
    ("raised", "base"),
    [
        (SystemExit(3), Exception),
        (KeyboardInterrupt("stop"), Exception),
        (FileNotFoundError(2, "No such file"), FileNotFoundError),
        (UnicodeDecodeError("utf-8", b"x", 0, 1, "bad"), UnicodeDecodeError),
        (SyntaxError("bad"), SyntaxError),
        (ExceptionGroup("two", [KeyError()]), Exception),
        (type("Local", (KeyError,), {})("key"), KeyError),
    ],
)
def test_any_exception_comes_back_as_its_kind_and_cannot_end_pytest(raised, base):
    error = launcher._error(reports.of_error(1, raised), [], 2)
    assert isinstance(error, base)
    first_line = traceback.format_exception_only(error)[0].strip()
    assert first_line == f"{type(raised).__name__}: rank 1 of 2: {raised}"


def test_the_plugin_loads_neither_torch_nor_the_launcher():
    code = "import sys, pinmatrix_suite.plugin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "pinmatrix_suite.ranks.launcher"} & set(loaded)


# The real thing, on gloo.

USER_TESTS = """
import json, os, subprocess, time
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from pinmatrix_suite.processes import descendants


class Odd(ValueError):
    def __init__(self, left, right):
        super().__init__(f"{left} against {right}")


def fail():
    raise TypeError("bad keyword\\nsecond line")


def barrier():
    try:
        fail()
    finally:
        dist.barrier(dist.group.WORLD)


def destroy():
    try:
        raise Odd(1, 2)
    finally:
        dist.destroy_process_group()
        time.sleep(600)


def crash():
    import ctypes
    ctypes.string_at(0)


def compare():
    try:
        assert dist.get_rank() == 7
    except AssertionError as error:
        return str(error).splitlines()[0]


FAULTS = {
    "raise": fail, "barrier": barrier, "destroy": destroy, "crash": crash,
    "vanish": lambda: os._exit(0), "return": lambda: None, "skip": lambda: pytest.skip("no data"),
}


def train(rank, culprit, fault, folder):
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    (folder / f"{rank}.pids").write_text(f"{os.getppid()} {os.getpid()} {child.pid}")
    dist.all_reduce(torch.ones(4))
    if rank == culprit:
        (folder / "raised").write_text(str(time.time()))
        return FAULTS[fault]()
    dist.all_reduce(torch.ones(4))


def test_results(ranks):
    scale = torch.tensor([1.0, 10.0])

    def total(rank, offset):
        mine = scale * (rank + offset)
        dist.all_reduce(mine)
        return rank, dist.get_backend(), mine.tolist(), Odd

    assert ranks(total, 3, 1) == [(rank, "gloo", [6, 60], Odd) for rank in range(3)]
    assert len({each.item() for each in ranks(lambda rank: torch.rand(()), 3)}) == 3
    assert ranks(lambda rank: compare(), 1) == ["assert 0 == 7"]


def test_handled(ranks):
    def recover(rank):
        try:
            fail()
        except TypeError:
            time.sleep(3 * rank)
            dist.barrier()
        return "recovered"

    assert ranks(recover, 2) == ["recovered"] * 2


def test_surroundings(ranks):
    os.environ["SETTING"] = "new"
    assert ranks(lambda rank: os.environ["SETTING"], 1) == ["new"]


@pytest.mark.parametrize("case", json.loads(os.environ["CASES"]))
def test_fault(ranks, case):
    fault, culprit = case.split("-")
    (folder := Path(case)).mkdir()
    try:
        ranks(train, 4, int(culprit), fault, folder)
    finally:
        pids = [pid for file in folder.glob("*.pids") for pid in file.read_text().split()]
        facts = {
            "seconds": time.time() - float((folder / "raised").read_text()),
            "started": len(set(pids)),
            "left": descendants(os.getpid()) + [p for p in pids if Path("/proc", p).exists()],
        }
        (folder / "facts").write_text(json.dumps(facts))
"""

FIRST_LINES = {
    **{f"raise-{rank}": f"TypeError: rank {rank} of 4: bad keyword" for rank in range(4)},
    "barrier-1": "TypeError: rank 1 of 4: bad keyword",
    "destroy-2": "Odd: rank 2 of 4: 1 against 2",
    "crash-3": "pinmatrix_suite.ranks.RankDiedError: rank 3 of 4 was killed by SIGSEGV",
    "vanish-1": "pinmatrix_suite.ranks.RankDiedError: rank 1 of 4 exited with status 0",
}
PYTEST = ("-m", "pytest", "-p", "pinmatrix_suite.plugin")


@pytest.fixture(scope="module")
def session(in_group, tmp_path_factory):
    """One plain pytest run of a user's file, in a folder that cannot be imported by name."""
    root = tmp_path_factory.mktemp("user")
    (root / "my-tests").mkdir()
    (root / "my-tests/test_user.py").write_text(USER_TESTS)
    env = {"CASES": json.dumps([*FIRST_LINES, "return-0", "skip-1"])}
    options = ("--import-mode=importlib", "--junitxml=junit.xml")
    done = in_group("cu130", *PYTEST, *options, cwd=root, env=env, timeout=600)
    assert done.returncode == 1, done.stdout + done.stderr
    cases = ElementTree.parse(root / "junit.xml").iter("testcase")
    return root, {case.get("name"): case.find("*") for case in cases}


@pytest.mark.pins
@pytest.mark.parametrize("case", FIRST_LINES)
def test_a_failing_rank_is_named_first_and_at_once_and_nothing_is_left(session, case):
    root, results = session
    failure = results[f"test_fault[{case}]"]
    assert failure.get("message").splitlines()[0] == FIRST_LINES[case]
    facts = json.loads((root / case / "facts").read_text())
    assert facts["seconds"] < 5
    assert (facts["started"], facts["left"]) == (9, [])


@pytest.mark.pins
def test_the_log_holds_the_ranks_stack_and_what_became_of_the_others(session):
    _, results = session
    assert "in fail" in results["test_fault[barrier-1]"].text
    assert "rank 1 was stopped in its clean-up" in results["test_fault[barrier-1]"].text
    assert "in crash" in results["test_fault[crash-3]"].text
    assert "rank 0 had returned" in results["test_fault[return-0]"].text


@pytest.mark.pins
def test_a_skip_on_one_rank_skips_the_test(session):
    skipped = session[1]["test_fault[skip-1]"]
    assert (skipped.tag, skipped.get("message")) == ("skipped", "no data")


@pytest.mark.pins
@pytest.mark.parametrize("name", ["test_results", "test_handled", "test_surroundings"])
def test_healthy_ranks_pass(session, name):
    assert session[1][name] is None, session[1][name].text


@pytest.mark.pins
def test_no_process_outlives_a_killed_pytest(in_group, tmp_path):
    (tmp_path / "test_killed.py").write_text(
        textwrap.dedent("""
        import os, subprocess, time

        def test_killed(ranks):
            pytest_pid = os.getpid()

            def wait(rank):
                import torch.distributed as dist
                quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                child = subprocess.Popen(["sleep", "60"], start_new_session=True, **quiet)
                with open("pids", "a") as file:
                    file.write(f"{os.getppid()} {os.getpid()} {child.pid} ")
                dist.barrier()
                if rank == 0:
                    os.kill(pytest_pid, 9)
                time.sleep(60)

            ranks(wait, 2)
        """)
    )
    assert in_group("cu128", *PYTEST, cwd=tmp_path).returncode == -9
    pids = set((tmp_path / "pids").read_text().split())
    assert len(pids) == 5
    wait_for(lambda: not any(map(is_alive, pids)), seconds=5)


@pytest.mark.pins
def test_under_the_matrix_a_refusal_is_unsupported_and_a_crash_is_broken(in_group, tmp_path):
    (tmp_path / "test_app.py").write_text(
        textwrap.dedent("""
        import os, pytest

        @pytest.mark.feature("app.refused", unsupported=(TypeError, "'fused'"))
        def test_refused(ranks):
            ranks(lambda rank: rank and sorted([], fused=True), 2)

        @pytest.mark.feature("app.crashed", unsupported=(Exception, "rank"))
        def test_crashed(ranks):
            ranks(lambda rank: rank and os.kill(os.getpid(), 9), 2)
        """)
    )
    arguments = ("test_app.py", "--feature", "app.*", "--json", "result.json")
    in_group("cu128", "-m", "pinmatrix_suite", *arguments, cwd=tmp_path)
    cells = json.loads((tmp_path / "result.json").read_text())["legs"][0]["features"]
    assert cells["app.refused"]["verdict"] == "unsupported"
    assert cells["app.crashed"]["verdict"] == "broken"
    assert cells["app.crashed"]["detail"] == "RankDiedError: rank 1 of 2 was killed by SIGKILL"
