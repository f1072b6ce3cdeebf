"""Real children, forked and spawned, that end in every way."""

import os
import sys
import time

import pytest

from pinmatrix_suite import isolation
from pinmatrix_suite.isolation import Died, Hung
from support import is_alive, wait_for

# Under xdist, pytest has a second thread.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

PATIENCE = 60
ENDINGS = {
    "os.abort()": "was killed by SIGABRT",
    "ctypes.string_at(0)": "was killed by SIGSEGV",
    "os.kill(os.getpid(), signal.SIGKILL)": "was killed by SIGKILL",
    "os._exit(0)": "exited with status 0",
    "os._exit(7)": "exited with status 7",
    "sys.exit(0)": "exited with status 1",
    "1 / 0": "exited with status 1",
}


PRELUDE = """
import ctypes, os, signal, subprocess, sys, threading, time
from pinmatrix_suite.isolation import Step
"""


class Script:
    """Work given as source. It travels as a lambda, since no child can import this file."""

    def __init__(self, source):
        self.function = f"lambda parent: exec({PRELUDE + source!r}, dict(parent=parent))"

    def __reduce__(self):
        return eval, (self.function, {})


def spawned(source, **variables):
    return isolation.spawn(Script(source), os.environ | variables, capture=True)


def forked(source):
    return isolation.fork(eval(Script(source).function))


def death_of(child, timeout=PATIENCE):
    with pytest.raises(Died) as death:
        list(child.messages(timeout))
    return death.value


@pytest.fixture(params=[spawned, forked])
def start(request):
    return request.param


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_death_is_told_after_all_that_was_sent(start, ending):
    with start(f"parent.send(Step('late')); parent.send([1]); {ending}") as child:
        messages = child.messages(PATIENCE)
        assert next(messages) == [1]
        with pytest.raises(Died) as death:
            next(messages)
    assert (death.type, str(death.value), child.step) == (Died, ENDINGS[ending], "late")


@pytest.mark.parametrize(
    "hang",
    [
        "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals()); time.sleep(600)",
        "ctypes.PyDLL(None).sleep(600)",  # With the GIL held.
        "parent.close(); time.sleep(600)",
        "os.kill(os.getpid(), signal.SIGSTOP)",
    ],
)
def test_a_hang_is_ended(start, hang):
    with start(f"parent.send(os.getpid()); {hang}") as child:
        pid = next(child.messages(PATIENCE))
        with pytest.raises(Hung, match=r"^hung for more than 0\.2 s$"):
            list(child.messages(0.2))
    assert not is_alive(pid)


def test_a_step_gets_the_time_anew_and_another_message_does_not():
    with forked("for _ in range(30): parent.send(Step()); time.sleep(0.1)") as child:
        assert list(child.messages(2)) == []
    with forked("for _ in range(30): parent.send(0); time.sleep(0.1)") as child:
        assert isinstance(death_of(child, 2), Hung)


def test_work_that_returns_is_not_held_up_by_its_threads(start):
    with start("threading.Thread(target=time.sleep, args=[600]).start()") as child:
        assert list(child.messages(PATIENCE)) == []


def test_a_huge_result_arrives_whole(start):
    with start("parent.send(b'x' * 50_000_000)") as child:
        assert [len(each) for each in child.messages(PATIENCE)] == [50_000_000]


def test_of_huge_output_the_end_is_kept_with_the_stack():
    flood = "for _ in range(50): os.write(1, b'\\xff' * 1_000_000)\nprint('last words')\nos.abort()"
    with spawned(flood) as child:
        death_of(child)
        tail = child.tail()
    assert len(tail) <= 8000
    assert "\ufffdlast words\nFatal Python error: Aborted" in tail
    assert "in <lambda>" in tail


def test_a_spawned_child_has_its_own_variables_and_no_input_or_arguments():
    source = "parent.send((os.environ['SETTING'], sys.stdin.read(), sys.argv[1:]))"
    with spawned(source, SETTING="new") as child:
        assert list(child.messages(PATIENCE)) == [("new", "", [])]


def test_a_python_that_cannot_start_is_a_death(tmp_path):
    with spawned("pass", PYTHONHOME=str(tmp_path)) as child:
        assert "exited with status 1" in str(death_of(child))
        assert "Fatal Python error" in child.tail()


def test_a_fork_of_the_work_cannot_pass_for_it(start):
    with start("if os.fork(): os.wait(); os.abort()") as child:
        assert "SIGABRT" in str(death_of(child))


def test_what_a_spawned_child_started_hides_no_death_and_ends_with_it():
    helper = "subprocess.Popen(['sleep', '600'], pass_fds=[parent.fileno()])"
    with spawned(f"parent.send({helper}.pid); os.abort()") as child:
        pid = next(child.messages(PATIENCE))
        assert "SIGABRT" in str(death_of(child))
    wait_for(lambda: not is_alive(pid))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux signals a parent's death")
def test_a_child_ends_with_a_killed_parent():
    def parent_of_a_sleeper(test):
        with spawned("parent.send(os.getpid()); time.sleep(600)") as sleeper:
            test.send(next(sleeper.messages()))
            time.sleep(600)

    with isolation.fork(parent_of_a_sleeper) as parent:
        pid = next(parent.messages(PATIENCE))
    wait_for(lambda: not is_alive(pid))


def test_for_each_blames_only_the_item_that_kills_a_fresh_fork():
    damage = []
    items = [
        lambda: 1,
        os.abort,
        lambda: damage.append(1),
        lambda: os.abort() if damage else 2,
        lambda: time.sleep(600),
        lambda: 3,
    ]
    assert list(map(repr, isolation.for_each(lambda item: item(), items, timeout=2))) == [
        "1",
        "Died('was killed by SIGABRT')",
        "None",
        "2",
        "Hung('hung for more than 2 s')",
        "3",
    ]
