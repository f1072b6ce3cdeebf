"""Reads the `feature` and `cuda` markers of a pytest item."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import pytest

from pinmatrix_suite.protocol.catalogue import Markers
from pinmatrix_suite.protocol.events import Need

HELP = (
    "feature(id, unsupported=(ErrorType, 'text')): the feature that this test checks, and the "
    "refusal (or a list of them) that means the pin does not support it",
    "cuda(gpus=1, capability=0, memory_gb=0): runs on the CUDA leg, on GPUs that meet these",
)


class MarkerError(Exception):
    def __init__(self, item: pytest.Item, text: str) -> None:
        super().__init__(f"{item.location[0]}:{(item.location[1] or 0) + 1}: {text}")


@dataclass(frozen=True)
class Refusal:
    """An error that means `unsupported`. The type may be given by name, to save an import."""

    type: type[BaseException] | str
    text: str

    def covers(self, error: BaseException) -> bool:
        name = self.type if isinstance(self.type, str) else self.type.__name__
        # A failed comparison quotes the check's source, which may well hold the text.
        if isinstance(error, AssertionError) and name != "AssertionError":
            return False
        if isinstance(self.type, str):
            is_type = any(base.__name__ == name for base in type(error).__mro__)
        else:
            is_type = isinstance(error, self.type)
        return is_type and self.text in str(error)

    def __str__(self) -> str:
        return f"{getattr(self.type, '__name__', self.type)}: {self.text}"


@dataclass(frozen=True)
class Feature:
    id: str
    refusals: tuple[Refusal, ...]


def feature_of(item: pytest.Item) -> Feature | None:
    mark = item.get_closest_marker("feature")
    if mark is None:
        return None
    if len(mark.args) != 1 or not re.fullmatch(r"[\w-]+(\.[\w-]+)*", str(mark.args[0])):
        raise MarkerError(item, "`feature` takes one dotted id, such as 'app.video.decode'")
    if unknown := set(mark.kwargs) - {"unsupported"}:
        raise MarkerError(item, f"`feature` has no `{min(unknown)}`; did you mean `unsupported`?")
    declared = mark.kwargs.get("unsupported", [])
    pairs = [declared] if _is_refusal(declared) else declared
    if not isinstance(pairs, list | tuple) or not all(map(_is_refusal, pairs)):
        raise MarkerError(item, "`unsupported` takes (ErrorType, 'text'), or a list of such pairs")
    return Feature(str(mark.args[0]), tuple(Refusal(*pair) for pair in pairs))


def _is_refusal(pair: Any) -> bool:
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        return False
    kind, text = pair
    named = isinstance(kind, str) or (isinstance(kind, type) and issubclass(kind, BaseException))
    return named and isinstance(text, str) and bool(text.strip())


def need_of(item: pytest.Item, mapped: Markers) -> Need | None:
    """The largest need among the item's `cuda` markers and those mapped to it."""
    needs = []
    for mark in item.iter_markers():
        if mark.name == "cuda":
            fields = dict(zip(("gpus",), mark.args, strict=False)) | dict(mark.kwargs)
            if len(mark.args) > 1 or not all(_is_limit(*pair) for pair in fields.items()):
                text = "`cuda` takes numbers, as in cuda(gpus=2, capability=8.0, memory_gb=40)"
                raise MarkerError(item, text)
            needs.append(Need(**fields))
        elif mark.name in mapped:
            given = dict(zip(("gpus",), mark.args, strict=False)) | dict(mark.kwargs)
            usable = {key: value for key, value in given.items() if _is_limit(key, value)}
            if given.get("gpus") != 0:
                needs.append(Need(**{**mapped[mark.name], **usable}))
    if not needs:
        return None
    return Need(**{key: max(vars(need)[key] for need in needs) for key in vars(needs[0])})


def _is_limit(key: str, value: Any) -> bool:
    if key == "gpus":
        return type(value) is int and value >= 1
    return key in vars(Need()) and type(value) in (int, float) and value >= 0
