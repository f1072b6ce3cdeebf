"""The pytest plugin: the markers and fixtures, under the matrix and under plain pytest alike."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pinmatrix_suite.hardware import gpus
from pinmatrix_suite.leg.rounds import ROUND_VARIABLE
from pinmatrix_suite.plugin import markers, recording
from pinmatrix_suite.ranks import Ranks

if TYPE_CHECKING:
    from pinmatrix_suite.ranks.launcher import Launcher

VALUE = pytest.StashKey[tuple[object, float]]()
SUPERVISED = pytest.StashKey[bool]()
REFUSED = pytest.StashKey[list[markers.Refusal]]()

_visible_gpus = cache(gpus.probe)


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    # This is the first hook of all, early enough to watch the first conftest being imported.
    if path := os.environ.get(ROUND_VARIABLE):
        from pinmatrix_suite.plugin.observer import Observer

        pluginmanager.register(Observer(Path(path)), "pinmatrix-observer")


def pytest_configure(config: pytest.Config) -> None:
    for line in markers.HELP:
        config.addinivalue_line("markers", line)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if SUPERVISED in item.config.stash or not item.get_closest_marker("cuda"):
        return
    need = markers.need_of(item, {})
    if need and len(need.fitting(_visible_gpus().gpus)) < need.gpus:
        pytest.skip(f"needs {need}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Makes a declared refusal an expected failure."""
    report = yield
    if not report.failed or call.excinfo is None or call.when == "teardown":
        return report
    try:
        feature = markers.feature_of(item)
    except markers.MarkerError:
        return report  # Outside the matrix, `feature` may be some other plugin's marker.
    for refusal in feature.refusals if feature else ():
        if refusal.covers(call.excinfo.value):
            item.stash.setdefault(REFUSED, []).append(refusal)
            report.outcome = "skipped"
            report.wasxfail = f"unsupported: {refusal}"
            break
    return report


@pytest.fixture
def record_value(request: pytest.FixtureRequest) -> recording.RecordValue:
    """Records a value that has no right answer, so that a change in it is noticed."""

    def record(value: object, *, tolerance: float = recording.DEFAULT_TOLERANCE) -> None:
        if VALUE in request.node.stash:
            raise ValueError("a check records one value; put several in a dict")
        if not (hasattr(tolerance, "__float__") and 0 <= float(tolerance) < float("inf")):
            raise ValueError(f"tolerance takes a number from 0 up, not {tolerance!r}")
        request.node.stash[VALUE] = (recording.plain(value), float(tolerance))

    return record


@pytest.fixture(scope="module")
def _rank_launcher(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Launcher]:
    from pinmatrix_suite.ranks.launcher import Launcher

    launcher = Launcher(partial(tmp_path_factory.mktemp, "ranks"))
    yield launcher
    launcher.close()


@pytest.fixture
def ranks(request: pytest.FixtureRequest, _rank_launcher: Launcher) -> Ranks:
    """`ranks(function, count, *args)` calls `function(rank, *args)` in a process group."""
    observer = request.config.pluginmanager.get_plugin("pinmatrix-observer")
    mapped = observer.round.job.markers if observer else {}
    return partial(_rank_launcher.run, markers.need_of(request.node, mapped))
