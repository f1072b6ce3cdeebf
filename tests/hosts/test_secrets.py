"""No secret reaches a log or a report, and to hide one changes no verdict."""

import json
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest

from hosts import servers
from pinmatrix.hosts.masking import Mask

# Only the project's and the hosts file's use of the first two says that they are secret.
VARIABLES = {
    "FEED": "Zq7" + "Vx81Lm3Kp0Rt" * 3 + "Wy5Hn2",
    "LICENCE": "J4u'f/8B d\\E6+c@9Gs\"Xa1&Tb7Qe",
    "DEPLOY_TOKEN": "correcthorsebatterystaple",
    "DATABASE": "postgres://me:N5d0Yh3Uw8Ci@db/main",
    "FLAG": "1",
    "MODE": "broken",
}
PIECES = ["Vx81Lm3K", "0RtWy5Hn2", "Zq7Vx81L", "J4u", "Tb7Qe", "horsebat", "N5d0Yh3U"]

LEAKS = """
    import json, os, sys, urllib.parse, pytest

    NAMES = ("FEED", "LICENCE", "DEPLOY_TOKEN", "DATABASE")
    VALUES = [os.environ.get(name, "unset") for name in NAMES]

    def test_prints():
        print(os.environ)
        print(json.dumps(VALUES), *map(urllib.parse.quote_plus, VALUES), file=sys.stderr)
        pytest.fail("1 of 11 is broken")

    @pytest.mark.parametrize("value", VALUES[:1])
    def test_cut_short(value):
        assert value == "other"

    def test_raises():
        raise ValueError(VALUES)

    def test_skips():
        pytest.skip(" ".join(VALUES))

    def test_crashes(capfd):
        with capfd.disabled():
            print(*VALUES, flush=True)
        os.abort()
"""


@pytest.fixture
def feed(project, tmp_path):
    """The group `old` finds its wheels at an address that holds ${FEED}."""
    (tmp_path / "served").mkdir()
    folder = tmp_path / "served" / VARIABLES["FEED"]
    folder.symlink_to(project.env["UV_FIND_LINKS"])
    handler = partial(SimpleHTTPRequestHandler, directory=folder.parent)
    with servers.serving(ThreadingHTTPServer(("127.0.0.1", 0), handler)) as address:
        project.env |= VARIABLES
        project.replace("pyproject.toml", "groups.old]", 'groups.old]\nrequirements = ["old.txt"]')
        project.write("old.txt", f"-f http://{address}/${{FEED}}/\npinmatrix-demo==1.0\n")
        assert project.cli("lock", "old").code == 0
        yield folder


def leaks(project, ran):
    texts = {path.name: path.read_text() for path in project.root.rglob("*") if path.is_file()}
    texts |= {"terminal": ran.text, "json": json.dumps(ran.result)}
    return [(name, piece) for name, text in texts.items() for piece in PIECES if piece in text]


@pytest.mark.parametrize(("group", "on"), [("old", "local"), ("new", "local"), ("old", "lab")])
def test_a_test_that_prints_its_variables(project, feed, hosts, sshd, host_defaults, group, on):
    passed = [*host_defaults["pass-env"], "LICENCE", "FLAG", "MODE"]
    hosts(lab=[sshd.settings(), {"pass-env": passed}])
    project.write("checks/test_leaks.py", LEAKS)
    ran = project.run(group, "--on", on)
    for kind in ("html", "junit", "markdown"):
        report = project.cli(
            "report", ".pinmatrix/last-run.json", "--format", kind, "--output", kind
        )
        assert report.code == ran.code == 1
    assert leaks(project, ran) == []
    cells = {name.partition("::")[2]: cell for name, cell in ran.cells(group).items()}
    assert cells["test_prints"]["verdict"] == cells["test_crashes"]["verdict"] == "broken"
    assert "1 of 11 is broken" in cells["test_prints"]["detail"]
    assert "'LICENCE': '${LICENCE}'" in cells["test_prints"]["log"]
    assert "${LICENCE}" in project.read(ran.leg(group)["log"])


@pytest.mark.parametrize("on", ["local", "lab"])
def test_an_install_that_fails(project, feed, hosts, sshd, tmp_path, on):
    hosts(lab=[sshd.settings(), {"cache": str(tmp_path / "far")}])
    feed.unlink()
    ran = project.run("old", "--on", on, env={"PINMATRIX_CACHE_DIR": str(tmp_path / "near")})
    assert (ran.code, leaks(project, ran)) == (3, [])
    assert "/${FEED}/" in ran.leg("old")["problems"][0]["text"]


@pytest.mark.parametrize("form", [str, repr, quote, json.dumps, str.encode, lambda s: s[3:-9]])
def test_the_forms_of_a_value(form):
    masked = Mask(VARIABLES, ["LICENCE"]).text(str(form(VARIABLES["LICENCE"])))
    assert "${LICENCE}" in masked
    assert "9Gs" not in masked


@pytest.mark.parametrize("value", ["1", "true", "nightly", "2.10.0+cu128", "/usr/bin", ""])
def test_an_ordinary_value_is_hidden_only_beside_its_name(value):
    mask = Mask({"GIVEN": value}, ["GIVEN"])
    assert mask.text(f"got {value} here") == f"got {value} here"
    assert mask.text(repr({"GIVEN": value})) == repr({"GIVEN": value and "${GIVEN}"})


def test_what_the_judge_reads_stays():
    mask = Mask({"A_TOKEN": "unsupported", "B_TOKEN": "no hardware", "C": "test_my_app1"}, ["C"])
    event = {
        "event": "outcome",
        "id": "test_my_app1.py::test_unsupported",
        "verdict": "unsupported",
        "cause": "no hardware",
        "subtests": [["unsupported", "", ""]],
    }
    assert mask.event(event) == event
