"""A plugin for the oracle's plain pytest. It writes down each step as it begins and ends.

A test is named by its file, function and parameters, since two tests can share a node id. Each
line is written at once, so that a crash loses none.
"""

import json
import os
from pathlib import Path

import pytest

LOG = Path(os.environ["RECORDER_LOG"])
# The tests and files that an earlier process got to, before it crashed.
DONE = json.loads(os.environ["RECORDER_DONE"])
running = []


def write(event, name=""):
    with LOG.open("a") as log:
        log.write(json.dumps([event, name]) + "\n")


def name_of(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return f"{item.path.name}::{item.originalname}{sorted(parameters.items()) or ''}"


def pytest_ignore_collect(collection_path):
    return True if collection_path.name in DONE else None


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    write("begin", collector.path.name)
    report = yield
    if report.failed:
        write("failed", collector.path.name)
    write("end", collector.path.name)
    return report


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if name_of(item) not in DONE]
    for item in items:
        write("collected", name_of(item))
        if item.get_closest_marker("feature"):
            write("has a feature", name_of(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    running[:] = [name_of(item)]
    write("begin", name_of(item))
    # A test that calls pytest.exit never ends, as if it had crashed, whatever status it asks for.
    result = yield
    write("end", name_of(item))
    return result


def pytest_runtest_logreport(report):
    (name,) = running
    if isinstance(report, pytest.SubtestReport):
        write("has subtests", name)
        name = f"{name} / {dict(report.context.kwargs)}"
    if report.failed:
        write("failed", name)
    elif report.passed and report.when == "call":
        write("passed", name)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_sessionfinish():
    result = yield
    write("finished")
    return result
