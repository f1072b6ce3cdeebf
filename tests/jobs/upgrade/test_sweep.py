"""The sweep's tables, its survival of crashes, and what counts as a change."""

import ast
import json
import subprocess
import sys

import pytest

from pinmatrix.jobs.upgrade import numerics
from pinmatrix.jobs.upgrade.numerics import Answer, Output
from pinmatrix_suite.tasks.sweep.__main__ import TABLES, all_calls


def answer(values, dtype="float32", shape=None, strides=(1,), **fields):
    output = Output(dtype, shape or [len(values)], list(strides), values)
    return Answer("op", "call", outputs=[output], **{"is_exact": True, **fields})


def failure(*classes):
    return Answer("op", "call", error=[*classes, "Exception"])


DIED = Answer("op", "call", died="was killed by SIGFPE")


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        (answer([1.0, "nan"]), answer([1.0000002, "nan"]), None),
        (answer([1.0], "bfloat16"), answer([1.0078125], "bfloat16"), None),
        (answer([1.0], "float64"), answer([1.0000002], "float64"), "value"),
        (answer([1e-30]), answer([0.0]), "value"),
        (answer([0.0]), answer([-0.0]), "value"),
        (answer([0.0, 3.0], is_exact=False), answer([-2e-7, 3.0], is_exact=False), None),
        (answer(["inf"]), answer([3e38]), "value"),
        (answer([2**62], "int64"), answer([2**62 + 1], "int64"), "value"),
        (answer([1.0], is_gradient=True), answer([0.0], is_gradient=True), "gradient"),
        (answer([1.0]), answer([1.0], "float64"), "dtype"),
        (answer([1.0]), answer([1.0, 1.0]), "shape"),
        (answer([1.0, 1.0]), answer([1.0, 1.0], strides=[0]), "strides"),
        (answer([1.0]), answer([1.0], strides=[7]), None),
        (answer([1.0]), failure("TypeError"), "raises"),
        (failure("TypeError"), answer([1.0]), "no longer raises"),
        (failure("RuntimeError"), failure("NotImplementedError", "RuntimeError"), None),
        (failure("NotImplementedError", "RuntimeError"), failure("RuntimeError"), "error type"),
        (failure("TypeError"), DIED, "crashes"),
        (DIED, failure("TypeError"), "no longer crashes"),
        (DIED, DIED, None),
    ],
)
def test_what_counts_as_a_change(old, new, kind):
    assert numerics.difference(old, new) == kind


def test_the_example_shows_the_value_that_differs():
    (change,) = numerics.changes([(answer([0.0] * 11 + [1.0]), answer([0.0] * 12))] * 2)
    assert (change.calls, change.before, change.after) == (
        2,
        "[..., 0, 0, 0, 1]",
        "[..., 0, 0, 0, 0]",
    )


def test_each_call_is_an_expression_that_needs_only_torch():
    calls = all_calls()
    assert len(calls) >= 3000
    assert all(TABLES)
    for call in calls[::7]:
        nodes = ast.walk(ast.parse(call.text, mode="eval"))
        assert {node.id for node in nodes if isinstance(node, ast.Name)} <= {"torch", "x"}


FORKS = """
import json, os, time
from pinmatrix_suite.tasks.sweep import observe

damage = []
calls = ["1", "os.abort()", "damage.append(1)", "os.abort() if damage else 2", "os._exit(0)"]
calls += ["time.sleep(600)", "os.getpid()", "3"]
print(json.dumps(observe.observe_all(calls, lambda text: {"outputs": eval(text)}, timeout=2)))
"""


def test_the_sweep_tells_how_far_it_has_come():
    script = """
from pinmatrix.report import progress
from pinmatrix_suite.tasks.sweep import observe

progress._LOG_EVERY_SECONDS = -1
listener = progress.Progress()
calls = [str(number) for number in range(500)]
observe.observe_all(calls, lambda text: {}, 60, lambda event: listener("new sweep", event))
"""
    said = subprocess.check_output([sys.executable, "-c", script], stderr=subprocess.STDOUT)
    assert said == b"new sweep: 250/500 calls\nnew sweep: 500/500 calls\n"


def test_a_call_that_kills_the_process_is_a_finding_and_the_rest_go_on():
    assert json.loads(subprocess.check_output([sys.executable, "-c", FORKS])) == [
        {"outputs": 1},
        {"died": "was killed by SIGABRT"},
        {"outputs": None},
        {"outputs": 2},
        {"died": "exited with status 0"},
        {"died": "hung"},
        {"unsteady": True},
        {"outputs": 3},
    ]


@pytest.mark.pins
def test_the_real_pins_differ_as_measured(runner, in_group):
    old, new = (numerics.sweep(runner(name)) for name in ("cu128", "cu130"))
    pairs = numerics.comparable(old.calls, new.calls)
    found = {(each.operator, each.kind): each for each in numerics.changes(pairs)}
    assert len(pairs) == len(old.calls)
    assert {each.operator for each in new.calls} == {e.operator for e in new.calls if e.outputs}
    assert found["arange", "no longer crashes"].before == "the process was killed by SIGFPE"
    assert ("clamp", "gradient") not in found
    assert len(found) < 40
    assert "sm_70" in set(old.facts["cuda_architectures"]) - set(new.facts["cuda_architectures"])
    ldexp = found["ldexp", "gradient"]
    shown = in_group("cu130", "-c", f"import torch; print({ldexp.reproducer}.flatten().tolist())")
    assert json.loads(shown.stdout) == json.loads(ldexp.after) != json.loads(ldexp.before)
