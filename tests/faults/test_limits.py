"""A file beyond a limit is refused by name, and quickly. One at the limit is read."""

import gzip
import json
import time
import tomllib
import zipfile
from pathlib import Path

import pytest

from pinmatrix import cli
from pinmatrix.base import files
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.jobs import snapshotting
from pinmatrix.jobs.scan import sources
from pinmatrix_suite.plugin import recording

MB = files.MEGABYTE
DEEP = "nested deeper than the limit of 100 levels"
GROUP = '[tool.pinmatrix.groups.a]\nrequirements = ["pins.txt"]\n'


@pytest.fixture
def refusal(project, monkeypatch, capsys):
    """Writes files, and returns a command's error. A number stands for a file of that size."""
    monkeypatch.chdir(project.root)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(written, command):
        for name, content in written.items():
            with project.write(name, "").open("w") as file:
                file.truncate(content) if isinstance(content, int) else file.write(content)
        start = time.process_time()
        assert cli.main(command.split()) == 2
        assert time.process_time() - start < 3
        return capsys.readouterr().err

    return run


@pytest.mark.parametrize(
    ("name", "limit", "command", "others"),
    [
        ("pyproject.toml", 2, "lock", {}),
        ("hosts.toml", 2, "run --hosts hosts.toml", {}),
        ("pins.txt", 10, "lock", {"pyproject.toml": GROUP}),
        ("constraints/old.txt", 10, "run", {}),
        (
            "uv.lock",
            50,
            "lock",
            {
                "pyproject.toml": "[dependency-groups]\na = []\n"
                "[tool.pinmatrix.groups.a]\nuv-lock = true\n"
            },
        ),
        ("constraints/old.verdicts.json", 500, "run", {}),
        ("result.json", 500, "report result.json", {}),
        ("result.json", 500, "accept result.json", {}),
    ],
)
def test_a_file_that_is_too_large(refusal, name, limit, command, others):
    said = refusal({name: limit * MB + 1, **others}, command)
    assert f"{name} is larger than the limit of {limit} MB" in said


def test_a_stream_with_no_end():
    with pytest.raises(PinmatrixError, match="larger than the limit of 2 MB"):
        files.read_toml(Path("/dev/zero"))


NESTED_TOML = {
    "lists": lambda n: "a = " + "[" * n + "]" * n,
    "tables": lambda n: "a = " + "{b = " * n + "1" + "}" * n,
    "key": lambda n: "a." * n + "a = 1",
    "header": lambda n: "[" + '"a" . ' * (n - 1) + "a]",
}


@pytest.mark.parametrize("shape", NESTED_TOML)
def test_toml_that_is_nested_too_deeply(refusal, tmp_path, shape):
    text = NESTED_TOML[shape](99)
    assert files.parse_toml(text, tmp_path) == tomllib.loads(text)
    for levels in (100, 100_000):
        text = NESTED_TOML[shape](levels)
        assert f"hosts.toml is {DEEP}" in refusal({"hosts.toml": text}, "run --hosts hosts.toml")
    assert f"pyproject.toml is {DEEP}" in refusal({"pyproject.toml": text}, "lock")


@pytest.mark.parametrize("name", ["result.json", "constraints/old.verdicts.json"])
@pytest.mark.parametrize(
    "value",
    ["[" * 100 + "]" * 100, '[[],{"a":' * 50 + "1" + "}]" * 50, '{"a":' * 1_000_000],
    ids=["lists", "mixed", "unclosed"],
)
def test_json_that_is_nested_too_deeply(refusal, name, value):
    command = f"report {name}" if name == "result.json" else "run"
    assert f"{name} is {DEEP}" in refusal({name: f'{{"schema_version": 1, "a": {value}}}'}, command)


def test_brackets_in_strings_are_not_nesting(tmp_path):
    value = ["[" * 200, '"{' * 200, "\\", '\\"[' * 200, ""]
    for _ in range(99):
        value = [value, "]"]
    files.check_json_depth(json.dumps(value).encode(), tmp_path)
    with pytest.raises(PinmatrixError, match=DEEP):
        files.check_json_depth(json.dumps([value]).encode(), tmp_path)


def test_a_number_with_too_many_digits(refusal):
    assert "is not valid TOML" in refusal({"pyproject.toml": "a = " + "1" * 5000}, "lock")


@pytest.mark.parametrize(
    ("count", "times", "said"), [(150, 1, DEEP), (30, 2, "the limit of 1000 includes")]
)
def test_includes_that_go_too_far(refusal, count, times, said):
    chain = {f"{n}.txt": f"-r {n + 1}.txt\n" * times for n in range(count)} | {f"{count}.txt": ""}
    assert said in refusal({"pyproject.toml": GROUP, "pins.txt": "-r 0.txt", **chain}, "lock")
    lines = [f"g{n} = [" + f'{{include-group = "g{n + 1}"}},' * times + "]" for n in range(count)]
    table = ["[dependency-groups]", *lines, f'g{count} = ["x"]', "[tool.pinmatrix.groups.g0]"]
    assert said in refusal({"pyproject.toml": "\n".join(table)}, "lock")


def test_a_marker_that_is_nested_too_deeply(refusal):
    pin = "x; " + "(" * 5000 + "os_name == 'nt'" + ")" * 5000
    said = "more than the limit of 100 brackets"
    assert f"pins.txt:1: {said}" in refusal({"pyproject.toml": GROUP, "pins.txt": pin}, "lock")
    table = f'[dependency-groups]\na = ["{pin}"]\n[tool.pinmatrix.groups.a]\n'
    assert said in refusal({"pyproject.toml": table}, "lock")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (lambda: bytes(50 * MB + 1), "larger than the limit of 50 MB"),
        (lambda: gzip.compress(b" " * MB) * 5000, "unpacks to more than the limit of 200 MB"),
        (lambda: gzip.compress(b'{"a":' * 5000), DEEP),
    ],
    ids=["large", "unpacked", "deep"],
)
def test_a_snapshot_beyond_a_limit(tmp_path, content, said):
    (tmp_path / "a.gz").write_bytes(content())
    with pytest.raises(PinmatrixError, match=said):
        snapshotting.read(tmp_path / "a.gz")


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.py", 10 * MB + 1, "larger than the limit of 10 MB"),
        ("a.ipynb", 200 * MB + 1, "larger than the limit of 200 MB"),
        ("a.py", "(" * 201 + ")" * 201, "too many nested parentheses"),
        ("a.py", "-" * 100_000 + "1", "nested too deeply|too complex"),
        ("a.ipynb", "[" * 100_000, "not a notebook"),
    ],
    ids=["source", "notebook", "brackets", "operators", "json"],
)
def test_a_scanned_source_beyond_a_limit(tmp_path, name, content, said):
    with (tmp_path / name).open("w") as file:
        file.truncate(content) if isinstance(content, int) else file.write(content)
    with pytest.raises(sources.UnreadableError, match=said):
        sources.parse(sources.Source(tmp_path / name, name, is_asked_for=True))


def test_a_value_that_no_result_could_hold_is_refused_when_it_is_recorded():
    value = 1
    for _ in range(50):
        value = [value]
    assert recording.plain(value) == value
    with pytest.raises(ValueError, match="no more than 50 levels"):
        recording.plain([value])


def test_an_npz_beyond_the_limit(tmp_path):
    from pinmatrix_suite.tasks.parity import inputs

    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", b"")
        archive.filelist[0].file_size = 4_000_000_001  # Only the directory is read.
    with pytest.raises(inputs.BadFixture, match="more than the limit of 4 GB"):
        inputs._read_npz(str(tmp_path / "a.npz"))
