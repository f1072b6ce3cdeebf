"""Requirements files, links and indexes, as pip and Poetry read them."""

import hashlib
import tarfile
import tomllib

import pytest

from pins.generated import publish, publish_ours
from support import build_wheel

FROM_FILE = '[tool.pinmatrix.groups.g]\nrequirements = ["g.txt"]\n'
POETRY = """
[project]
name = "app"
version = "1"
dependencies = ["pm-a", "pm-b"]
[tool.pinmatrix.groups.g]
extras = []
[[tool.poetry.source]]
name = "builds"
"""


@pytest.fixture
def extra(offline, tmp_path):
    """An index with builds of both packages that the default index has."""
    offline.write("pyproject.toml", FROM_FILE)
    for name in ("pm-a", "pm-b"):
        offline.publish(name, "1")
        publish(tmp_path / "extra", name, "1+cu")
    return (tmp_path / "extra").as_uri()


@pytest.mark.parametrize("served", [False, True])
def test_links_with_no_hashes_serve_every_python(offline, index, served):
    folder = index.root / "pyg" if served else offline.root / "wheels"
    folder.mkdir()
    wheels = []
    for python in ("cp310", "cp311", "cp312", "cp313", "cp314"):
        wheel = build_wheel(folder, "pm-scatter", "1", {"pm_scatter.py": f"TAG = {python!r}"})
        wheels.append(wheel.rename(folder / wheel.name.replace("py3", python)))
    (folder / "page.html").write_text("".join(f'<a href="{e.name}">x</a>' for e in wheels))
    offline.write(
        "pyproject.toml", '[project]\nname = "app"\nrequires-python = ">=3.10"\n' + FROM_FILE
    )
    offline.write("g.txt", f"-f {index.url('pyg/page.html') if served else 'wheels'}\npm-scatter")
    offline.lock()
    for wheel in wheels:
        assert hashlib.sha256(wheel.read_bytes()).hexdigest() in offline.read("constraints/g.txt")
    assert not served or offline.installed()["pm-scatter"] == "1"


@pytest.mark.parametrize(
    "line",
    [
        "--prefer-binary --extra-index-url URL",
        "--pre --extra-index-url URL",
        "--no-index --find-links URL/pm-a",
        "--extra-index=\\\nURL",
        "--trusted-host 127.0.0.1 -i 'URL'",
    ],
)
def test_several_options_on_a_line(offline, extra, line):
    offline.write("g.txt", f"{line.replace('URL', extra)}\npm-a")
    offline.lock()
    packages = offline.installed() if line.startswith("--pre ") else offline.packages("g")
    assert packages["pm-a"] == "1+cu"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("pm-a==1 --index-url URL", "g.txt:1: `--index-url URL` has no effect here, nor for pip"),
        ("-r a.txt --extra-index-url URL", "g.txt:1: `--extra-index-url URL` has no effect"),
        ("-f . -f URL/pm-a\npm-a", "g.txt:1: `--find-links URL/pm-a` has no effect"),
        (
            "--extra-index-url URL\n-i URL/../default\npm-a",
            "g.txt:2: --index-url drops the earlier",
        ),
        ("pm-a==1 --hash=sha256:00", "no file of pm-a on its index has a --hash that g.txt gives"),
    ],
)
def test_what_has_no_effect_is_named(offline, extra, text, said):
    offline.write("a.txt", "pm-a")
    offline.write("g.txt", text.replace("URL", extra))
    for arguments in ([], ["--check"]):
        assert offline.lock(*arguments).err.count(said.replace("URL", extra)) == 1
    assert offline.packages("g")["pm-a"] == "1"


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("--extra-index-url", "g.txt:1: option --extra-index-url requires argument"),
        ("--pre six", "g.txt:1: `six` belongs to no option"),
        ("-f 'wheels", "g.txt:1: a quotation mark is not closed"),
        ("six --config-settings=a=b", "set `config-settings-package` under [tool.uv]"),
        ("-c http://127.0.0.1/c.txt", "save that file in the project"),
    ],
)
def test_an_option_that_cannot_be_followed(offline, extra, line, said):
    offline.write("g.txt", line)
    ran = offline.quick("lock")
    assert (ran.code, said in ran.text) == (2, True), ran.text


def test_the_best_version_of_all_indexes(offline, extra):
    offline.publish("pm-a", "2")
    offline.write("g.txt", f"--extra-index-url {extra}\npm-a")
    offline.lock()
    assert offline.packages("g")["pm-a"] == "2"
    offline.write("uv.toml", 'index-strategy = "first-index"')
    offline.lock("--upgrade")
    assert offline.packages("g")["pm-a"] == "1+cu"


def add_sdist(box, name, version, files):
    """To the folder `wheels`. Its back end is in it, so that nothing is fetched."""
    stem = f"{name.replace('-', '_')}-{version}"
    system = 'build-system = { requires = [], build-backend = "back", backend-path = ["."] }'
    for path, text in {"pyproject.toml": system, **files}.items():
        box.write(f"{stem}/{path}", text)
    (box.root / "wheels").mkdir(exist_ok=True)
    with tarfile.open(box.root / f"wheels/{stem}.tar.gz", "w:gz") as archive:
        archive.add(box.root / stem, stem)


def test_prefer_binary(offline, extra):
    add_sdist(offline, "pm-a", "2", {"PKG-INFO": "Metadata-Version: 2.2\nName: pm-a\nVersion: 2"})
    for option, version in [("", "2"), ("--prefer-binary", "1")]:
        offline.write("g.txt", f"-f wheels {option}\npm-a")
        offline.lock()
        assert offline.packages("g")["pm-a"] == version


def test_an_sdist_that_imports_torch(offline, extra):
    deep = "def call(n):\n    return again(n - 1) if n else __import__('torch')\n"
    deep += "def again(n):\n    return call(n)\ncall(9)"
    add_sdist(offline, "pm-flash", "1", {"back.py": deep})
    offline.write("g.txt", "-f wheels\npm-flash")
    ran = offline.quick("lock")
    assert ran.code == 2
    assert "ModuleNotFoundError: No module named 'torch' hint:" in ran.text
    assert '[tool.uv.extra-build-dependencies] pm-flash = ["torch"]' in ran.text


@pytest.mark.parametrize("way", ["file", "variable"])
def test_pips_own_index_is_named_and_changes_no_lock(offline, extra, tmp_path, way):
    offline.write("g.txt", "pm-a")
    assert "warning" not in offline.lock().err
    before = offline.read("constraints/g.txt")
    file = offline.write(tmp_path / "pip.conf", f"[install]\nindex_url = {extra}/")
    env = {"PIP_CONFIG_FILE": str(file)} if way == "file" else {"PIP_INDEX_URL": extra}
    where = file if way == "file" else "PIP_INDEX_URL"
    said = f"{where} has pip use {extra}, which no lock reads: set UV_DEFAULT_INDEX"
    assert said in offline.lock("--upgrade", env=env).err
    assert offline.read("constraints/g.txt") == before
    offline.write("g.txt", "pm-a==1+cu")
    ran = offline.quick("lock", env=env)
    assert (ran.code, said in ran.err) == (2, True)
    publish_ours(tmp_path / "extra")
    assert extra not in offline.lock(env=env | {"UV_DEFAULT_INDEX": extra}).err


@pytest.mark.parametrize(
    ("priority", "versions"),
    [("explicit", ["1+cu", "1"]), ("supplemental", ["1+cu", "1"]), ("primary", ["1+cu", "1+cu"])],
)
def test_poetrys_sources(offline, extra, priority, versions):
    source = f'url = "{extra}"\npriority = "{priority}"\n'
    bound = '[tool.poetry.dependencies]\npm-a = { source = "builds" }'
    offline.write("pyproject.toml", POETRY + source + bound)
    said = offline.lock().err
    assert ('add `source = "builds"`' in said) == (priority == "supplemental")
    packages = offline.installed() if priority == "primary" else offline.packages("g")
    assert [packages["pm-a"], packages["pm-b"]] == versions


def test_poetrys_own_table_with_a_build_for_each_extra(offline, extra):
    offline.write(
        "pyproject.toml",
        f"""
        [tool.poetry]
        name = "app"
        version = "1"
        extras = {{ cpu = ["pm-a"], cuda = ["pm-a"] }}
        source = [{{ name = "builds", url = "{extra}", priority = "explicit" }}]
        dependencies.pm-a = [
            {{ version = "^1", optional = true, markers = "extra == 'cuda'", source = "builds" }},
            {{ version = "^1", optional = true, markers = "extra == 'cpu'" }},
        ]
        [tool.pinmatrix.groups]
        cpu = {{}}
        cuda = {{}}
        """,
    )
    assert offline.group("cpu").sources == {}
    assert offline.group("cuda").sources == {"pm-a": [{"index": "builds"}]}
    assert offline.group("cuda").pins == ("pm-a<2,>=1",)


def test_ours_come_from_the_default_index_if_the_groups_lacks_them(offline, extra):
    offline.publish("pm-a", "2")
    offline.write("g.txt", f"--index-url {extra}\npm-a")
    assert "which comes from the default index" in offline.lock().err
    assert offline.installed() == offline.packages("g")
    assert offline.packages("g")["pm-a"] == "1+cu"
    exported = tomllib.loads(offline.quick("export", "g", "--format", "pylock").out)
    assert {each["name"]: each["version"] for each in exported["packages"]} == offline.packages("g")
    # The group's own never do.
    offline.publish("pm-c", "1")
    offline.write("g.txt", f"--index-url {extra}\npm-c")
    assert "pm-c was not found" in offline.quick("lock").err
