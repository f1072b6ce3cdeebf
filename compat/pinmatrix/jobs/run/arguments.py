"""Reads the paths, node ids and arguments for pytest that narrow a run.

Only pytest knows all of its options, so they reach it as they are. This looks at the few that
decide what is started, and how.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pinmatrix.base.config import Project, normal
from pinmatrix.base.errors import PinmatrixError, nearest
from pinmatrix.jobs.run.last_failed import Failure
from pinmatrix.legs.plan import Planner
from pinmatrix.pins.records import Target
from pinmatrix_suite.protocol.job import Job
from pinmatrix_suite.protocol.narrowing import Narrowing
from pinmatrix_suite.protocol.node_ids import common, file_of

LAST_FAILED = ("--lf", "--last-failed")
# What follows one of these is no path, even if a file has that name.
_TAKE_TEXT = ("-k", "-m", "-p", "-o", "-W", "-r", "-n")
# The options that are there for pytest's own output, or that read from the terminal.
_WATCHED = re.compile(
    r"-[qxl]*[svh][qxlsv]*|-r\w*|--(capture|pdb|pdbcls|trace|verbose|co|collect-only|durations"
    r"|fixtures|markers|help|log-cli-level|setup-(only|plan|show))(=.*)?"
)


def split(
    project: Project, folder: Path, names: Sequence[str], pytest_args: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The groups among `names`, and pytest's arguments, with each path starting at the root."""
    known = set(map(normal, [*project.settings.groups, *project.tables.values()]))
    names, given = list(names), list(pytest_args)
    while given and normal(given[0]) in known and not (folder / given[0]).exists():
        names.append(given.pop(0))  # `run -- GROUP`
    groups, words = [], []
    for name in names:
        if normal(name) in known:
            groups.append(name)
        elif path := from_root(project, folder, name):
            words.append(path)
        elif re.search(r"/|::|\.py$", name):
            file = folder / file_of(name)
            hint = nearest(file.name, (each.name for each in file.parent.glob("*")))
            raise PinmatrixError(
                f"{file_of(name)} is not a file or folder in the project", hint=hint
            )
        else:
            groups.append(name)  # Whoever looks it up has the nearest group's name.
    for before, word in zip(["", *given], given, strict=False):
        words.append((before not in _TAKE_TEXT and from_root(project, folder, word)) or word)
    return groups, words


def with_paths(project: Project, folder: Path, features: Sequence[str]) -> tuple[str, ...]:
    """The patterns of `--feature`, where a path or a node id stands for the cells that it holds."""
    patterns = []
    for pattern in features:
        path = from_root(project, folder, pattern)
        patterns += (path and Planner(project).features_in(path)) or [pattern]
    return tuple(dict.fromkeys(patterns))


def from_root(project: Project, folder: Path, word: str) -> str:
    """A path or node id as it is spelt at the root. Empty if it names nothing in the project."""
    file = file_of(word)
    path = Path(os.path.normpath(folder / file))
    if not (file and os.path.exists(path)):  # noqa: PTH110  # Never raises.
        return ""
    path = path if path.is_relative_to(project.root) else path.resolve()
    if not path.is_relative_to(project.root):
        return ""
    return path.relative_to(project.root).as_posix() + word.removeprefix(file)


@dataclass(frozen=True)
class Arguments:
    """`words` are as `split` gives them."""

    project: Project
    words: Sequence[str]
    # Those of earlier runs, in the groups of this one.
    failures: Sequence[Failure]
    # For each leg's name, patterns of the cells that are accepted or known to fail.
    expected_failures: Mapping[str, list[str]]

    @property
    def is_watched(self) -> bool:
        """Whether pytest gets the terminal, one leg after another."""
        return any(map(_WATCHED.fullmatch, self.words))

    def narrow(self, target: Target, job: Job) -> Job:
        name = f"{target.name}/{job.hardware}"
        paths = [word for word in self._others if from_root(self.project, self.project.root, word)]
        narrowing = Narrowing(
            arguments=self._for_pytest,
            suite_arguments=self._keyword,
            expected_failures=self.expected_failures.get(name, []),
            is_confined=self.project.group(target.group).tests is not None,
        )
        if self.failures and self._for_pytest != list(self.words):
            own = [each for each in self.failures if each.leg == name]
            job = replace(job, tests=self._files_of(own, job.tests))
            narrowing = replace(narrowing, failed=[each.cell for each in own])
        elif paths:
            job = replace(job, tests=job.tests or ([] if narrowing.is_confined else paths))
        if paths:
            narrowing = replace(narrowing, suite_words=[])
        elif not self.project.tests(target.group) or job.features != ["*"]:
            narrowing = replace(narrowing, suite_arguments=self._for_pytest)
        elif narrowing.failed is None:
            narrowing = replace(narrowing, suite_words=self._suite_words())
        return replace(job, narrowing=narrowing)

    def _files_of(self, failures: list[Failure], tests: list[str]) -> list[str]:
        """Only the files that hold a failure need be imported."""
        files = sorted({file for each in failures for file in each.files})
        there = [file for file in files if (self.project.root / file).exists()]
        return [each for file in there for each in common(file, tests) or [file]]

    def _suite_words(self) -> list[str] | None:
        """Beside a project's tests, built-in checks run only if `-k` alone may choose them."""
        if self._others:
            return []
        words = re.findall(r"[^\s()]+", " ".join(self._keyword[1:]).lower())
        if not words or "not" in words:
            return None
        return [word for word in words if word not in ("and", "or")]

    @cached_property
    def _for_pytest(self) -> list[str]:
        """pytest's own --lf would not know of a crash, nor of a run on another host."""
        return [word for word in self.words if word not in LAST_FAILED]

    @cached_property
    def _keyword(self) -> list[str]:
        """`-k` and its expression, if given."""
        words = self._for_pytest
        return words[words.index("-k") :][:2] if "-k" in words else []

    @cached_property
    def _others(self) -> list[str]:
        """All but `-k`, and the text that follows it or another option."""
        words = self._for_pytest
        pairs = zip(["", *words], words, strict=False)
        return [word for before, word in pairs if word != "-k" and before not in _TAKE_TEXT]
