"""Every format shows the same result, and users' text stays text in it."""

import json
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from pinmatrix.formats.runs import RunResult
from pinmatrix.report import output
from pinmatrix_suite.judge.findings import Finding
from pinmatrix_suite.protocol.cells import Cell, Leg

HOSTILE = "<img src=x> a|b `c` **d** [bold red]e[/] \x1b[31m \x00 [f](g) & @user"


def rendered(form, result):
    return output.render(result, form).decode()


def leg(group, **features):
    return Leg(group=group, hardware="cpu", lock="0", environment={}, features=features)


@pytest.fixture
def result():
    name = f"t.py::test[{HOSTILE}]"
    old = leg("old", same=Cell("supported"), gained=Cell("unsupported", "no"), idle=Cell("not-run"))
    new = leg("new", same=Cell("supported"), gained=Cell("supported"), idle=Cell("not-run"))
    old.features[name] = Cell("broken", HOSTILE, log=HOSTILE, origin="project")
    finding = Finding(
        kind="test failed", exit_code=1, text=HOSTILE, group="old", hardware="cpu", feature=name
    )
    return RunResult(legs=[old, new], findings=[finding], exit_code=1)


def test_the_terminal_shows_escapes_and_markup_as_text(result):
    shown = rendered("terminal", result)
    assert "\x1b" not in shown
    assert "[bold red]e[/] \\x1b[31m" in shown
    assert shown.index("gained") < shown.index("same")


def test_many_groups_and_long_names_fit_80_columns():
    cells = {"a.rather.long.feature.id.that.goes.on.and.on": Cell("unsupported", "word " * 90)}
    shown = rendered("terminal", RunResult(legs=[leg(f"group-{n}", **cells) for n in range(9)]))
    assert max(map(len, shown.splitlines())) <= 80
    assert all(f"group-{n}  " in shown or f"group-{n}\n" in shown for n in range(9))


def test_values_that_differ_are_differences():
    legs = [leg(name, sample=Cell("supported", value=v)) for name, v in (("a", 1.0), ("b", 0.5))]
    shown = rendered("terminal", RunResult(legs=legs))
    assert "differences" in shown
    assert "b: 0.5" in shown


def test_markdown_renders_no_markup_of_the_users(result):
    page = MarkdownIt("commonmark").enable("table").render(rendered("markdown", result))
    assert not any(tag in page for tag in ("<img", "<a ", "<strong>d", "\x1b"))
    row = next(each for each in page.split("<tr>") if "t.py::test" in each and "<td>" in each)
    assert row.count("<td>") == 3
    assert "&lt;img src=x&gt; a|b `c` **d**" in row


def test_junit_passes_only_what_is_supported(result):
    root = ElementTree.fromstring(rendered("junit", result))
    assert [root.get(total) for total in ("tests", "failures", "skipped")] == ["7", "1", "3"]
    passed = {(c.get("classname"), c.get("name")) for c in root.iter("testcase") if not len(c)}
    assert passed == {("old.cpu", "same"), ("new.cpu", "same"), ("new.cpu", "gained")}


def test_junit_has_an_error_for_missing_evidence():
    finding = Finding(kind="no evidence", exit_code=3, text="install failed", group="old")
    root = ElementTree.fromstring(rendered("junit", RunResult(legs=[], findings=[finding])))
    assert root.get("errors") == "1"


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('{"schema_version": 1, "legs": [{"gro', "r.json:1: this is not a result"),
        ('{"schema_version": 2, "legs": {}}', "upgrade pinmatrix"),
        ('{"schema_version": 1, "cases": []}', "missing required field `legs`"),
        ('{"schema_version": 1, "x": ' + "[" * 100_000, "100 levels"),
        ("", "not a result"),
    ],
    ids=["truncated", "newer", "another-format", "nested", "empty"],
)
def test_a_file_that_is_no_result_is_named(project, content, said):
    project.write("r.json", content)
    ran = project.cli("report", "r.json")
    assert (ran.code, said in ran.err) == (2, True)


def test_a_result_with_no_legs_is_no_pass(project):
    project.write("r.json", json.dumps({"schema_version": 1, "legs": []}))
    assert project.cli("report", "r.json", "--partial").code == 3
