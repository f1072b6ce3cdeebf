"""Lets a fixture that many tests share hang or crash once, and not once for each of them."""

from collections.abc import Generator
from typing import Any

import pytest

from pinmatrix_suite.protocol.events import Emit


class FailedBeforeError(Exception):
    """The fixture of this name ended an earlier round of the leg."""


class SharedFixtures:
    """Says which one is being set up, and does not call those in `failed` again."""

    def __init__(self, failed: set[str], emit: Emit) -> None:
        self.failed, self.emit = failed, emit
        self.under_way = [""]

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: Any, request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        if request.scope == "function":
            return (yield)
        # Where it is defined, whom it serves, and which of its parameters this is.
        parts = fixturedef.baseid, fixturedef.argname, request.node.nodeid
        name = f"{' '.join(parts)} {getattr(request, 'param_index', 0)}"
        function = fixturedef.func

        def refuse(*_: object, **__: object) -> None:
            raise FailedBeforeError(name)

        # In place of the function, so that pytest keeps the error as it would any other.
        fixturedef.func = refuse if name in self.failed else function
        self.under_way.append(name)
        self.emit({"event": "fixture", "name": name})
        try:
            return (yield)
        finally:
            fixturedef.func = function
            self.under_way.pop()
            self.emit({"event": "fixture", "name": self.under_way[-1]})
