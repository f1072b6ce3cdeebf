"""Picks the stacks: the sources that deserve a group. A name alone never makes one."""

import re
from collections.abc import Iterable

from packaging.requirements import Requirement

from pinmatrix.jobs.init.pin_sources import PinSource, exact
from pinmatrix.pins.tool_uv import Choice
from pinmatrix_suite.libraries import registry

# These may pin torch for a type checker or for Sphinx. The tests never run on that pin.
_FOR_NO_TEST = re.compile(r"docs?|lint(ing)?|typ(es|ing)|mypy")


class Stacks:
    """Sorts the sources into `chosen` and `left_out`, each with the reason."""

    def __init__(self, own: PinSource, sources: list[PinSource], conflicts: list[set[Choice]]):
        self.own, self.sources, self.conflicts = own, sources, conflicts
        self.left_out: dict[PinSource, str] = {}
        self.chosen = {each: why for each in sources if (why := self._why_a_stack(each))}
        self._drop_extensions()
        self._drop_those_met()
        if not self.chosen:
            self._choose_among_ranges()
        elif all(each.disputes(self.own) for each in self.chosen):
            # No stack would test what the project itself asks for.
            self.chosen[self.own] = f"has {listed_pins(self.own.libraries or self.own.pins)}"
        for each in self.sources:
            if each not in self.chosen:
                ranges = f"no exact pin of {', '.join(sorted({p.name for p in each.libraries}))}"
                self.left_out.setdefault(each, ranges if each.libraries else "no stack of its own")

    def _why_a_stack(self, source: PinSource) -> str:
        if _FOR_NO_TEST.fullmatch(source.name):
            return ""
        if any(pin.url or exact(pin) for pin in source.libraries):
            return f"pins {listed_pins(source.libraries)}"
        if source.is_tooling:
            return ""
        others = [each for each in self.sources if not each.is_tooling]
        for other in others:
            if pins := source.disputes(other):
                return f"pins {listed_pins(pins)}, unlike {other.label}"
        for other in others:
            if source.libraries and self._conflict(source, other):
                return f"has {listed_pins(source.libraries)}, and conflicts with {other.label}"
        return ""

    def _conflict(self, first: PinSource, second: PinSource) -> bool:
        both = {first.choice, second.choice}
        return len(both) == 2 and any(both <= each for each in self.conflicts)

    def _drop_extensions(self) -> None:
        for base in list(self.chosen):
            larger = [each for each in self.chosen if each.extends(base)]
            for each in larger:
                if not any(each.disputes(sibling) for sibling in larger):
                    self._drop(each, f"adds to {base.label}, with the same libraries")

    def _drop_those_met(self) -> None:
        for each in sorted(self.chosen, key=lambda each: (not each.is_tooling, len(each.pins))):
            for other in self.chosen:
                if other is not each and each.is_met_by(other) and not self._conflict(each, other):
                    self._drop(each, f"{other.label} already has {listed_pins(each.libraries)}")
                    break

    def _drop(self, source: PinSource, why: str) -> None:
        del self.chosen[source]
        self.left_out[source] = why

    def _choose_among_ranges(self) -> None:
        """For each set of libraries that the project itself lacks, the smallest way to get it."""
        have = {pin.name for pin in self.own.libraries}
        adds: dict[PinSource, set[str]] = {}
        for each in sorted(self.sources, key=lambda each: (each.is_tooling, len(each.pins))):
            new = {pin.name for pin in each.libraries} - have
            if _FOR_NO_TEST.fullmatch(each.name):
                continue
            if new and new not in adds.values() and not (each.is_tooling and (have or adds)):
                self.chosen[each] = f"has {listed_pins(each.libraries)}"
                adds[each] = new
        # Beside the project's own torch, one optional runtime is a feature. Two are a choice.
        companions = [library.name for library in registry.built_in() if library.needs]
        optional = [each for each, new in adds.items() if new.difference(companions)]
        if have and len(optional) == 1:
            del self.chosen[optional[0]]
        if self.chosen:
            return
        files = [each for each in self.sources if each.entry == "requirements.txt"]
        for each in [self.own] if self.own.libraries else [*files, self.own]:
            if each.pins or each.group.unnamed:
                held = listed_pins(each.libraries or each.pins) or "what the build back end lists"
                self.chosen[each] = f"has {held}"
                return


def listed_pins(pins: Iterable[Requirement]) -> str:
    texts = list(dict.fromkeys(f"{pin.name}{pin.specifier}" for pin in pins))
    return ", ".join(texts if len(texts) <= 4 else [*texts[:4], "..."])
