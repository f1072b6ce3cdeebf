"""Examines pins one after another, in a child process, until one of them fails."""

import importlib
import os
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from importlib.machinery import PathFinder
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from pinmatrix_suite import wording
from pinmatrix_suite.isolation import Step
from pinmatrix_suite.libraries import diagnosis, installed, loading, native, registry
from pinmatrix_suite.libraries.installed import Package
from pinmatrix_suite.library import Failure, Library
from pinmatrix_suite.protocol.events import Problem
from pinmatrix_suite.protocol.job import Pins


@dataclass(frozen=True)
class Subject:
    """A distribution to load. `name` is that of its library, if it has a folder, or its own."""

    name: str
    package: str
    # The package that has its library.py, if any.
    folder: str = ""
    # Distributions to import first, since it is linked to them and does not import them itself.
    after: tuple[str, ...] = ()


@dataclass(frozen=True)
class Examined:
    subject: Subject
    facts: dict[str, Any] = field(default_factory=dict)
    problem: Problem | None = None
    failure: Failure | None = None
    # Why it was not proven, where that is no fault of the pin's.
    excuse: str = ""
    warnings: tuple[str, ...] = ()

    @property
    def has_loaded(self) -> bool:
        return not (self.problem or self.excuse)


@dataclass(frozen=True)
class Examination:
    subjects: Sequence[Subject]
    # Those of check packages, which may explain the failure of any of the subjects.
    folders: Sequence[str]
    # Where the project's own code is.
    sources: Sequence[str]
    scratch: Path
    has_gpu: bool
    starts_cuda: bool = False

    @classmethod
    def of(
        cls, pins: Pins, own: Sequence[Library], scratch: Path, *, has_gpu: bool
    ) -> "Examination":
        """With no subject yet. `own` are the libraries of check packages."""
        sources = [str(Path.cwd() / each) for each in pins.sources]
        return cls((), [each.folder for each in own], sources, scratch, has_gpu)

    def __call__(self, parent: Connection) -> None:
        os.chdir(self.scratch)  # For what an import writes.
        tried = native.watch()
        for subject in self.subjects:
            parent.send(Step(subject.name))
            parent.send(examined := self._examine(subject, tried))
            if not examined.has_loaded:
                return  # Half an import may spoil any other.

    def _examine(self, subject: Subject, tried: Collection[str]) -> Examined:
        package = installed.everything()[subject.package]
        library = registry.read(subject.folder) if subject.folder else None
        if library and (problem := loading.conflict(library)):
            return Examined(subject, problem=problem)
        search = list(sys.path)
        try:
            facts = self._load(subject, package, library)
        except BaseException as error:
            return self._failed(subject, error, tried)
        finally:
            sys.path += [each for each in search if each not in sys.path]
        examined = self._with_native_code(Examined(subject, facts), package, tried)
        if library and self.starts_cuda and examined.has_loaded:
            problem = loading.start_cuda(library, facts, lambda e: facts.update(e["facts"]))
            return replace(examined, problem=problem)
        return examined

    def _load(self, subject: Subject, package: Package, library: Library | None) -> dict[str, Any]:
        with loading.without_garbage_collection():
            for name in subject.after:
                importlib.import_module(installed.everything()[name].module)
            if name := library.name if library else package.module:
                module = importlib.import_module(name)
                # What is left of a package's folder imports as an empty namespace.
                if not getattr(module, "__file__", None) and installed.missing_files(package):
                    raise ImportError(f"`{name}` is an empty folder")
            for other in registry.present(installed.versions()):
                for name in other.modules_of(list(package.record)):
                    importlib.import_module(name)
        return loading.facts_of(library) if library else {}

    def _failed(self, subject: Subject, error: BaseException, tried: Collection[str]) -> Examined:
        if isinstance(error, ModuleNotFoundError):
            name = (error.name or "").partition(".")[0]
            if name not in sys.modules and PathFinder.find_spec(name, list(self.sources)):
                return Examined(subject, excuse=f"it imports the project's own `{name}`")
        failure = diagnosis.of_error(subject.package, error, tried)
        return self._judged(subject, "did not load", failure, wording.trace(error))

    def _judged(self, subject: Subject, what: str, failure: Failure, log: str = "") -> Examined:
        # The checks of a library need it on every leg.
        if diagnosis.needs_a_gpu(failure) and not (self.has_gpu or subject.folder):
            return Examined(subject, excuse=f"it needs a GPU ({failure.said})")
        libraries = list(map(registry.read, self.folders))
        problem = diagnosis.problem(f"{subject.name} {what}", failure, libraries, log)
        if not (problem.hint or subject.folder):
            hint = f"if that is as it should be, add {subject.package} to `need-not-load`"
            problem = replace(problem, hint=hint)
        return Examined(subject, problem=problem, failure=failure)

    def _with_native_code(
        self, examined: Examined, package: Package, tried: Collection[str]
    ) -> Examined:
        subject, packages = examined.subject, installed.versions()
        refusals, has_other_code = native.refusals(package, tried)
        lost = [each for each in refusals if each.is_a_loss(has_other_code=has_other_code)]
        if refusal := native.most_telling(lost):
            what = "imports without its native code"
            return self._judged(subject, what, diagnosis.of_refusal(refusal))
        others = [
            e for e in registry.present(packages) if package.name not in e.provided_by(packages)
        ]
        for file in native.loaded(package):
            for library in others:
                if found := library.object_to(package.name, file, packages):
                    text = f"{subject.name} imports, and cannot work: {found.cause} ({file.name})"
                    return Examined(subject, problem=Problem("load", text, found.hint))
        warnings = [
            f"{package.name} and {other} install the same files, and only one can hold them"
            for other in installed.sharing_files_with(package)
        ]
        lacks = {each.missing for each in refusals if native.is_of_cuda(each.missing)}
        if lacks := {name for name in lacks if not native.is_of_the_driver(name)}:
            warnings.append(
                f"a part of {package.name} that is for GPUs needs {', '.join(sorted(lacks))}, "
                "which neither the pins nor this host have"
            )
        return replace(examined, warnings=tuple(warnings))
