"""Resolves a candidate as `lock` would, and repairs it until it locks. Nothing is written."""

import sys
from dataclasses import replace
from typing import Any

from msgspec import structs

from pinmatrix.base import config
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.jobs.init import repairs
from pinmatrix.jobs.init.candidates import Candidate
from pinmatrix.jobs.init.pin_sources import Sources, homeless, is_library
from pinmatrix.jobs.init.tables import Tables
from pinmatrix.pins import groups, resolve
from pinmatrix.pins.additions import TooOldError
from pinmatrix.pins.compiler import Compiler, NoSolutionError
from pinmatrix.pins.flatten import spelt_out
from pinmatrix.pins.records import Group, Lock
from pinmatrix_suite.judge.findings import Exit
from pinmatrix_suite.protocol.events import Listener

_MOST_REPAIRS = 8
# A stack that needs more pins left out than this is not the one that the project tests.
_MOST_PINS_LEFT_OUT = 3


class OfflineError(PinmatrixError):
    """Not even the default index answers, so nothing can be resolved."""


class Prover:
    def __init__(self, sources: Sources, shared: dict[str, Any], listener: Listener) -> None:
        self.sources, self.shared, self.listener = sources, shared, listener
        self._resolved: dict[str, Lock | PinmatrixError] = {}
        self._unreachable: list[str] = []
        # Whether a group has pins that only the project's build back end can list.
        self.met_back_end = False

    def prove(self, candidate: Candidate) -> tuple[Candidate, Lock]:
        """The candidate as it locks. Raises the error that no repair got past."""
        self.listener(candidate.name, {"event": "stage", "text": "resolving"})
        candidate = repairs.without_disputes(candidate, self.sources)
        for host in self._unreachable:  # uv would wait for each of them again.
            group = self._read(candidate)[1]
            candidate = repairs.without_host(candidate, group, host, self.sources) or candidate
        errors: list[PinmatrixError] = []
        for _ in range(_MOST_REPAIRS):
            project, group = self._read(candidate)
            try:
                lock = self._resolve(project, group)
            except PinmatrixError as error:
                errors.append(error)
                better = self._repaired(candidate, group, errors)
                if not better:
                    raise
            else:
                better = self._on_its_python(candidate, lock)
                if not better:
                    return candidate, lock
            candidate = better
        raise errors[-1]

    def _read(self, candidate: Candidate) -> tuple[config.Project, Group]:
        tables = Tables(self.sources, self.shared)
        name = tables.add(candidate)
        project = config.parse(tables.document(), self.sources.project.root)
        group = spelt_out(project, groups.read(project, name))
        if group.asks_back_end and not group.lowest and group.uv_export is None:
            # To ask it would run the project's code, which may write into the checkout.
            self.met_back_end = True
            addresses = tuple(each for each in group.unnamed if not each.startswith("./"))
            group = structs.replace(group, unnamed=addresses)
        return project, group

    def _resolve(self, project: config.Project, group: Group) -> Lock:
        key = repr(structs.replace(group, name=""))
        if key not in self._resolved:
            try:
                self._resolved[key] = resolve.resolve(project, group)
            except PinmatrixError as error:
                self._resolved[key] = error
        found = self._resolved[key]
        if isinstance(found, PinmatrixError):
            raise found
        return found

    def _repaired(
        self, candidate: Candidate, group: Group, errors: list[PinmatrixError]
    ) -> Candidate | None:
        said = reason(errors[-1])
        if errors[-1].code == Exit.NO_EVIDENCE:
            host = repairs.host_in(said)
            if host and (repaired := repairs.without_host(candidate, group, host, self.sources)):
                self._unreachable.append(host)
                return repaired
            try:
                only_ours = Group("pytest", "pinmatrix", (), uv_settings=group.uv_settings)
                self._resolve(self.sources.project, only_ours)
            except PinmatrixError as error:
                raise OfflineError(reason(error), hint=error.hint) from None
            return None
        if candidate.uv_lock:
            return repairs.noted(candidate, f"does not follow uv.lock: {said[:300]}")
        if repaired := repairs.without_machine(candidate, said):
            return repaired
        too_old = errors[-1] if isinstance(errors[-1], TooOldError) else None
        if sum(each.code != Exit.NO_EVIDENCE for each in errors) <= _MOST_PINS_LEFT_OUT:
            repaired = repairs.without_blamed(candidate, said, too_old, self.sources)
        if candidate.lowest and not (repaired and too_old):
            return self._lowest_libraries(candidate, group) or repaired
        return repaired

    def _lowest_libraries(self, candidate: Candidate, group: Group) -> Candidate | None:
        """Pins the libraries at their lowest versions, and lets all else be as new as it can."""
        own = [*candidate.pins, *self.sources.own.pins]
        ranges = {pin.name: str(pin) for pin in own if is_library(pin.name) and pin.specifier}
        alone = structs.replace(group, pins=tuple(ranges.values()), unnamed=())
        try:
            versions = self._resolve(self.sources.project, alone).packages if ranges else {}
        except PinmatrixError:
            return None
        if not (pins := [f"{name}=={versions[name]}" for name in ranges if name in versions]):
            return None
        stack = (*candidate.stack, homeless("lowest", "the project's ranges", pins))
        repair = "takes only the libraries to their lowest versions"
        return repairs.noted(replace(candidate, stack=stack, lowest=False), repair)

    def _on_its_python(self, candidate: Candidate, lock: Lock) -> Candidate | None:
        """An old release may have no wheel for this Python. Then it takes the one that CI uses."""
        ours = candidate.python or f"3.{sys.version_info.minor}"
        allowed = groups.pythons(self.sources.tree)
        older = [e for e in candidate.ci_pythons if int(e[2:]) in allowed and e < ours]
        held = {pin.name for pin in candidate.pins} & lock.packages.keys()
        if ours in candidate.ci_pythons or not older or not held:
            return None
        pins = [
            f"{name}=={lock.packages[name]}" for name in held if "://" not in lock.packages[name]
        ]
        try:
            compiler = Compiler(self.sources.project, lock.group, ours)
            compiler.run(pins, "--no-deps", "--only-binary=:all:")
        except NoSolutionError:
            return replace(candidate, python=older[-1])
        return None


def reason(error: PinmatrixError) -> str:
    """uv's words, without ours before them."""
    text = str(error)
    return text.partition(": ")[2] if text.startswith("cannot lock ") else text
