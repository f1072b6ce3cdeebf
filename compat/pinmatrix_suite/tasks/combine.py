"""The task that combines the legs' coverage in the checkout, and writes the project's reports.

Its request has the `legs`, each with its `coverage` events (see leg/coverage_data.py), the file
to `keep` each one's data in, and whether the run `failed`. It answers with a `combined` event.
"""

import io
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import coverage
import coverage.files
import coverage.results

from pinmatrix_suite.leg import coverage_data
from pinmatrix_suite.protocol.events import Emit, Event
from pinmatrix_suite.tasks import serving


class Combiner:
    """`options` are pytest-cov's."""

    def __init__(self, options: dict[str, Any], scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.settings = coverage.Coverage(config_file=options["cov_config"]).config
        self.precision = self._chosen("precision")
        self.fail_under = float(self._chosen("fail_under"))

    def _chosen(self, name: str) -> Any:
        given = self.options[f"cov_{name}"]
        return getattr(self.settings, name) if given is None else given

    def of_leg(self, name: str, events: list[Event]) -> coverage.Coverage:
        """A leg that was tried more than once has an event from each try."""
        stem, parts = self.scratch / name.replace("/", "-"), []
        for number, event in enumerate(events):
            if data := coverage_data.unpacked(event["data"]):
                sent, here = Path(f"{stem}-sent"), coverage.CoverageData(f"{stem}-{number}")
                sent.write_bytes(data)
                coverage_data.add(here, sent, self._name_here)
                parts.append(here.data_filename())
        combined = self.combined(parts, stem)
        self._drop_strangers(combined.get_data())
        return self._loaded(stem)

    def _name_here(self, name: str) -> str:
        return name if self.settings.relative_files else str(Path(name).absolute())

    def combined(self, parts: list[str], file: Path) -> coverage.Coverage:
        combined = self._loaded(file)
        if parts:
            combined.combine(parts, keep=True)
        combined.save()
        return combined

    def _loaded(self, file: Path) -> coverage.Coverage:
        config_file = self.options["cov_config"]
        loaded = coverage.Coverage(str(file), data_suffix=False, config_file=config_file)
        loaded.load()
        return loaded

    def _drop_strangers(self, data: coverage.CoverageData) -> None:
        """A file that only a build or a host has would stop `coverage report`.

        The project's `omit` is applied again, since it could not match the files of a build.
        """
        patterns = coverage.files.prep_patterns(self.settings.run_omit or [])
        omitted = coverage.files.GlobMatcher(patterns)
        strangers = []
        for name in data.measured_files():
            if not Path(name).is_file() or omitted.match(str(Path(name).absolute())):
                strangers.append((name,))
        if not strangers:
            return
        # The API can empty a file's entry, and not remove it. The tables are documented.
        with closing(sqlite3.connect(data.data_filename())) as database, database:
            for table in ("line_bits", "arc", "tracer"):
                rows = "file_id in (select id from file where path = ?)"
                database.executemany(f"delete from {table} where {rows}", strangers)
            database.executemany("delete from file where path = ?", strangers)

    def percent(self, measured: coverage.Coverage) -> tuple[float, bool]:
        """The total as `coverage report` prints it, and whether it is below the project's bar."""
        printed = io.StringIO()
        total = measured.report(
            file=printed, output_format="total", precision=self.precision, ignore_errors=True
        )
        is_below = coverage.results.should_fail_under(total, self.fail_under, self.precision)
        return float(printed.getvalue()), is_below

    def write_report(self, measured: coverage.Coverage, kind: str, place: str | None) -> None:
        if kind == "html":
            measured.html_report(directory=place, ignore_errors=True)
        elif kind == "annotate":
            measured.annotate(directory=place, ignore_errors=True)
        elif kind in ("xml", "json", "lcov"):
            getattr(measured, f"{kind}_report")(outfile=place, ignore_errors=True)
        elif kind.startswith("markdown") and place:
            with Path(place).open("a" if kind.endswith("append") else "w") as file:
                measured.report(file=file, output_format="markdown", ignore_errors=True)


def combine(request: dict[str, Any], scratch: Path) -> dict[str, Any]:
    """The fields of a result's `coverage`."""
    sys.path.append(str(Path.cwd()))  # For a plugin of coverage.py that the project holds.
    answer: dict[str, Any] = {"legs": {}, "problems": []}
    if coverage.version_info < (7,):
        return answer | {"problems": ["coverage.py 7 or later is needed"]}
    try:
        _combine(request, scratch, answer)
    except (coverage.CoverageException, ImportError, OSError) as error:
        answer["problems"].append(str(error))
    return answer


def _task(request: dict[str, Any], scratch: Path, emit: Emit) -> None:
    emit({"event": "combined", **combine(request, scratch)})


def _combine(request: dict[str, Any], scratch: Path, answer: dict[str, Any]) -> None:
    """Fills in the answer as it goes, so that a late fault does not cost what is known."""
    options = [events[0]["options"] for events in request["legs"].values()]
    combiner, parts = Combiner(options[0], scratch), []
    for name, events in request["legs"].items():
        answer["problems"] += [f"{name}: {each['error']}" for each in events if each["error"]]
        measured = combiner.of_leg(name, events)
        try:
            answer["legs"][name] = combiner.percent(measured)[0]
        except coverage.CoverageException as error:
            answer["problems"].append(f"{name}: {error}")
            continue
        parts.append(measured.get_data().data_filename())
        if name in request["keep"]:
            _copy(parts[-1], Path(request["keep"][name]))
    if not parts:
        return
    data_file = Path(combiner.settings.data_file)
    if options[0]["cov_append"] and data_file.is_file():
        parts.append(shutil.copyfile(data_file, str(scratch / "earlier")))
    whole = combiner.combined(parts, scratch / "combined")
    answer["percent"], is_below = combiner.percent(whole)
    if is_below:
        answer["below"] = combiner.fail_under
    _copy(whole.get_data().data_filename(), data_file)
    answer["file"] = str(data_file)
    if not (request["failed"] and options[0]["no_cov_on_fail"]):
        reports = dict.fromkeys(pair for each in options for pair in each["cov_report"].items())
        for kind, place in reports:
            combiner.write_report(whole, kind, place)


def _copy(source: str, file: Path) -> None:
    """In one step, and in place of any link that came with the checkout."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{file.name}.{os.urandom(4).hex()}.{os.getpid()}.pinmatrix.tmp")
    try:
        shutil.copyfile(source, draft)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


if __name__ == "__main__":
    serving.serve(_task)
