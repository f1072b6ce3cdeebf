"""pytest's paths and node ids, and the patterns that select them and feature ids."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

# As in the default repr of an object, or that of a mock.
_ADDRESS = re.compile(r"(?<= at )0x[0-9a-f]+|\b0x[57][0-9a-f]{11}\b|(?<= id=')\d{12,}")


def file_of(node_id: str) -> str:
    """The file or folder that a path or a node id names."""
    return node_id.partition("::")[0]


def stable(node_id: str) -> str:
    """Without the memory addresses in its parameters, which differ in every process."""
    test, bracket, parameters = node_id.partition("[")
    return test + bracket + _ADDRESS.sub("ADDRESS", parameters)


def is_within(node_id: str, outer: str) -> bool:
    """Whether it is that path or node id, something inside it, or one of its variants."""
    starts = (f"{outer}[", f"{outer}#", f"{outer}::", f"{outer.removesuffix('/')}/")
    return outer in (node_id, ".") or node_id.startswith(starts)


def common(asked: str, tests: Sequence[str]) -> list[str]:
    """The paths and node ids that are both within `asked` and within one of `tests`."""
    if any(is_within(asked, each) for each in tests):
        return [asked]
    return [each for each in tests if is_within(each, asked)]


def matches(cell: str, patterns: Iterable[str]) -> bool:
    """Glob matching in which a path or a node id, brackets and all, names all that is within it."""
    return any(is_within(cell, pattern) or fnmatchcase(cell, pattern) for pattern in patterns)


def could_match(cell: str, patterns: Iterable[str]) -> bool:
    """Whether a cell, or one that pytest will make from it, may match."""
    if "*" not in cell:
        return any(matches(cell, [each]) or each.startswith(cell + "[") for each in patterns)
    known = cell.partition("*")[0]
    stems = (re.split(r"[*?\[]", pattern)[0] for pattern in patterns)
    return any(stem.startswith(known) or known.startswith(stem) for stem in stems)
