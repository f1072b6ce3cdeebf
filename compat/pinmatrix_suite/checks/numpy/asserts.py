"""Compares results with plain Python values, since NumPy cannot be its own judge."""

from typing import Any

import pytest


def seen(result: Any) -> tuple[Any, str]:
    """Its values and the name of its dtype."""
    return result.tolist(), result.dtype.name


def assert_same(result: Any, values: Any, dtype: str) -> None:
    assert seen(result) == (values, dtype), f"it is {seen(result)}, not {(values, dtype)}"


def assert_close(result: Any, values: list[Any], tolerance: float = 1e-6) -> None:
    """For a result of one dimension."""
    found = result.tolist()
    assert found == pytest.approx(values, abs=tolerance), f"it is {found}, not {values}"


def one_of(found: Any, *designs: Any) -> Any:
    """For what releases differ in by design. Any other answer is wrong."""
    assert found in designs, f"it is {found}, not {' or '.join(map(str, designs))}"
    return found
