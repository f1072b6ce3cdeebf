"""Applies a narrowed run's paths and `-k` inside pytest, which alone knows its own options."""

import os

import pytest

from pinmatrix_suite.leg.rounds import Round
from pinmatrix_suite.protocol.events import Check
from pinmatrix_suite.protocol.node_ids import common, file_of, is_within


def targets(given: list[str], round_: Round) -> list[str]:
    """The user's paths, if pytest found any among the arguments, take the place of `tests`."""
    narrowing, ours = round_.job.narrowing, round_.targets
    if not narrowing or round_.origin != "project":
        return given
    asked = list(given)
    for target in filter(asked.__contains__, ours):
        asked.remove(target)
    found = []
    for target in (each for each in asked if each in narrowing.arguments):
        file = file_of(target)
        name = os.path.normpath(file) + target.removeprefix(file)
        found += common(name, round_.job.tests) or ([] if narrowing.is_confined else [name])
    if not any(each in narrowing.arguments for each in asked):
        return given
    # pytest stops if it is told to run a test of a file that it must not import again.
    left = [each for each in found if not any(is_within(each, done) for done in round_.settled)]
    return [f"./{each}" for each in left]


def whole_features(kept: list[pytest.Item], checks: dict[pytest.Item, Check]) -> list[pytest.Item]:
    """A built-in feature is accepted as a whole, so `-k` takes all of its checks or none."""
    features = {checks[item].cell for item in kept}
    return [item for item, check in checks.items() if check.cell in features]
