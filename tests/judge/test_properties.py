"""Properties of the parsers, the merge and the judgment. Seeded, so a failure repeats."""

from pathlib import Path

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from pinmatrix.base import config
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.formats import verdict_files
from pinmatrix.formats.runs import RunResult
from pinmatrix.jobs import accept
from pinmatrix.jobs.run.expectations import Expectations
from pinmatrix.legs import merge
from pinmatrix.pins import lockfile
from pinmatrix.pins.records import Group
from pinmatrix_suite.hardware import gpus
from pinmatrix_suite.judge import compare
from pinmatrix_suite.protocol import events
from pinmatrix_suite.protocol.cells import Cell, Leg
from pinmatrix_suite.protocol.tally import Tally

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
PROJECT = config.parse({}, Path("/nowhere"))

verdicts = st.sampled_from(["supported", "unsupported", "broken", "not-run"])
values = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.floats(-9, 9) | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=4,
)
cells = st.builds(
    Cell, verdicts, cause=st.sampled_from(["", "a", "b"]), value=values, origin=st.just("project")
)
features = st.dictionaries(st.sampled_from(["f.a", "f.b", "f.c"]), cells, min_size=1)
statuses = st.sampled_from(["ran", "incomplete"])


def result_of(found, status="ran"):
    leg = Leg(group="g", hardware="cpu", lock="0", status=status, environment={}, features=found)
    return RunResult(legs=[leg])


def exit_code(result, expectations):
    return Expectations(PROJECT, {"g": expectations}).judged(result).exit_code


def accepting(result):
    accepted = verdict_files.Verdicts()
    accept.update(accepted, result.legs, PROJECT, (), forget=False)
    return msgspec.json.decode(verdict_files.render(accepted), type=verdict_files.Verdicts)


@seeded
@given(features, statuses)
def test_an_accepted_run_passes_exactly_if_its_evidence_is_whole(found, status):
    result = result_of(found, status)
    ran = any(cell.verdict != "not-run" for cell in found.values())
    assert exit_code(result, accepting(result)) == (0 if ran and status == "ran" else 3)


@seeded
@given(features, features, statuses)
def test_any_change_of_verdict_exits_1(before, after, status):
    both = [(before[name].verdict, after[name].verdict) for name in before.keys() & after.keys()]
    if any(was != now and "not-run" not in (was, now) for was, now in both):
        assert exit_code(result_of(after, status), accepting(result_of(before))) == 1


@seeded
@given(st.lists(features, min_size=1, max_size=4))
def test_a_merge_passes_a_cell_only_if_every_run_of_it_did(runs):
    for ordered in (runs, runs[::-1]):
        (leg,) = merge.merge([result_of(found) for found in ordered], {"g": "0"}, "").legs
        assert leg.features.keys() == {name for found in runs for name in found}
        for name, cell in leg.features.items():
            seen = {found[name].verdict for found in runs if name in found} - {"not-run"}
            assert cell.verdict in (seen or {"not-run"})
            assert cell.flaky or len(seen) < 2
            assert (cell.verdict == "supported") == (seen == {"supported"})


@seeded
@given(st.lists(verdicts, min_size=1, max_size=5), st.data())
def test_a_stream_cut_anywhere_is_incomplete_and_invents_no_pass(outcomes, data):
    ids = [str(number) for number in range(len(outcomes))]
    stream = [events.event_of(events.Check(each, "f.a", "suite", "t.py")) for each in ids]
    stream += [events.event_of(events.Outcome(*pair)) for pair in zip(ids, outcomes, strict=True)]
    whole = b"".join(map(events.encode, [*stream, {"event": "end"}]))
    tally = Tally("cpu")
    for line in whole[: data.draw(st.integers(0, len(whole) - 2))].splitlines():
        if event := events.decode(line):
            tally.add(event)
    leg = tally.leg("g")
    assert leg.status == "incomplete"
    if "f.a" in leg.features and leg.features["f.a"].verdict == "supported":
        assert set(outcomes) == {"supported"}


@seeded
@given(values, values)
def test_comparing_values_is_symmetric_and_reflexive(one, other):
    assert compare.same_value(one, one, 0)
    assert compare.same_value(one, other, 1e-3) == compare.same_value(other, one, 1e-3)


GROUP = Group(name="g", source="pyproject.toml", pins=("a==1",))
LOCK = lockfile.make(GROUP, "3.11", "a==1 \\\n    --hash=sha256:00\nb==2 ; os_name == 'nt'\n")


@seeded
@given(st.data(), st.text(max_size=3))
def test_a_damaged_lock_is_refused_or_means_the_same(data, inserted):
    text = lockfile.render(LOCK)
    start = data.draw(st.integers(0, len(text)))
    end = data.draw(st.integers(start, len(text)))
    try:
        read = lockfile.parse(text[:start] + inserted + text[end:], GROUP, "g.txt")
    except PinmatrixError:
        return
    assert (read.digest, read.packages) == (LOCK.digest, LOCK.packages)


@seeded
@given(st.dictionaries(st.sampled_from(["suite", "tests", "require", "groups", "markers"]), values))
def test_any_settings_are_read_or_refused_by_name(table):
    try:
        project = config.parse({"tool": {"pinmatrix": table}}, Path("/nowhere"))
    except PinmatrixError as error:
        message = str(error)
    else:
        message = str(project.file)
    assert "pyproject.toml" in message


@seeded
@given(st.text(), st.none() | st.text("012,GPU-"))
def test_any_output_of_nvidia_smi_gives_gpus_or_a_reason(listing, visible):
    machine = gpus.parse(listing, visible)
    assert bool(machine.gpus) != bool(machine.why_none)
