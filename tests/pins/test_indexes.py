import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from pinmatrix.base import process
from pinmatrix_suite.protocol.uv_io import redacted

SECRET = "hunter2-secret"
SOURCED = """
[dependency-groups]
g = ["pinmatrix-demo==1.0"]
[tool.uv.sources]
pinmatrix-demo = {{ index = "my-builds" }}
[[tool.uv.index]]
name = "my-builds"
url = "{}"
explicit = true
[tool.pinmatrix]
tests = ["test_it.py"]
[tool.pinmatrix.groups.g]
"""
FROM_FILE = """
[tool.pinmatrix]
tests = ["test_it.py"]
[tool.pinmatrix.groups.g]
requirements = ["g.txt"]
"""


@pytest.fixture(autouse=True)
def _a_test(box):
    box.write("test_it.py", "def test_it(): pass")


def test_each_package_comes_from_its_own_index(box, index):
    """Both indexes have every package, so only the sources can tell them apart."""
    for folder in ("one", "two"):
        index.add(folder, "pinmatrix-torch", f"2.0+{folder}")
        index.add(folder, "pinmatrix-triton", "3.0")
    index.add("one", "pytest", "99")
    box.write(
        "pyproject.toml",
        f"""
        [dependency-groups]
        base = ["pinmatrix-torch==2.0", "pinmatrix-triton"]
        g = [{{ include-group = "base" }}]
        other = ["pinmatrix-torch==2.0"]
        [tool.uv]
        sources.pinmatrix-torch = [
            {{ index = "one", group = "base" }},
            {{ index = "two", group = "other" }},
        ]
        sources.pinmatrix-triton = [
            {{ index = "two", marker = "os_name == 'posix'" }},
            {{ index = "one", marker = "os_name != 'posix'" }},
        ]
        index = [
            {{ name = "one", url = "{index.url("one")}", explicit = true }},
            {{ name = "two", url = "{index.url("two/flat")}", explicit = true, format = "flat" }},
        ]
        pip.emit-index-url = true
        [tool.pinmatrix]
        tests = ["test_it.py"]
        groups = {{ g = {{}}, other = {{}} }}
        """,
    )
    box.write(
        "test_it.py",
        """
        import pinmatrix_torch, pinmatrix_triton
        def test_it():
            assert (pinmatrix_torch.ORIGIN, pinmatrix_triton.ORIGIN) == ("one", "two")
        """,
    )
    box.lock()
    assert box.packages("other")["pinmatrix-torch"] == "2.0+two"
    assert "://" not in box.read("constraints/g.txt")
    ran = box.run("g")
    assert (ran.code, ran.leg("g")["environment"]["packages"]) == (0, box.packages("g"))


def test_an_extra_index_as_pip_reads_it(box, index):
    """It has an old release of a package that must come from the default index."""
    index.add("cu128", "pinmatrix-torch", "2.0+cu128")
    index.add("cu128", "pytest", "1.0")
    box.write("pyproject.toml", FROM_FILE)
    box.write("g.txt", f"--extra-index-url {index.url('cu128')}\npinmatrix-torch == 2.0")
    box.lock()
    assert box.packages("g")["pinmatrix-torch"] == "2.0+cu128"
    index.add("cu130", "pinmatrix-torch", "2.0+cu130")
    box.replace("g.txt", "cu128", "cu130")
    assert box.quick("lock", "--check").code == 2
    box.lock()
    assert box.packages("g")["pinmatrix-torch"] == "2.0+cu130"


def test_an_index_that_cannot_be_reached_and_the_mirror_that_the_hint_offers(box, index, closed):
    index.add("mirror", "pinmatrix-demo", "1.0+mirrored")
    index.add("mirror", "pytest", "1.0")  # It must stay the index of one package.
    box.write("pyproject.toml", SOURCED.format(f"{closed}/whl"))
    ran = box.quick("lock")
    assert ran.code == 3
    assert f"{closed}/whl" in ran.err
    assert "the index `my-builds` cannot be reached" in ran.err
    assert "UV_INDEX=my-builds=URL" in ran.err
    mirror = {"UV_INDEX": f"my-builds={index.url('mirror')}"}
    box.lock(env=mirror)
    assert box.packages("g")["pinmatrix-demo"] == "1.0+mirrored"
    ran = box.run()
    assert (ran.code, "the index `my-builds` cannot be reached" in ran.text) == (3, True)
    assert box.run(env=mirror).code == 0


def test_an_index_that_wants_a_login(box, index):
    index.add("private", "pinmatrix-demo", "1.0+private")
    box.write("pyproject.toml", SOURCED.format(index.url("private")))
    ran = box.quick("lock")
    assert (ran.code, "UV_INDEX_MY_BUILDS_PASSWORD" in ran.err) == (3, True), ran.err
    box.lock(env={"UV_INDEX_MY_BUILDS_USERNAME": "robot", "UV_INDEX_MY_BUILDS_PASSWORD": SECRET})
    assert box.packages("g")["pinmatrix-demo"] == "1.0+private"


def leaks(box, *runs):
    """All that was said or written, but for the user's own two files."""
    homes = Path(box.env["PINMATRIX_CACHE_DIR"]).glob("envs/*/*")
    written = [
        f for f in (*box.root.rglob("*"), *homes) if f.name not in ("g.txt", "pyproject.toml")
    ]
    written += box.root.glob("constraints/*")
    found = [file for file in written if file.is_file() and SECRET.encode() in file.read_bytes()]
    return found + [ran for ran in runs if SECRET in repr(ran)]


@pytest.mark.parametrize("way", ["source", "variable", "address"])
def test_credentials_serve_and_reach_no_lock_log_or_report(box, index, way):
    wheel = index.add("private", "pinmatrix-demo", f"1.0+{way}")
    url = index.url("private", index.login)
    box.write("pyproject.toml", SOURCED.format(url) if way == "source" else FROM_FILE)
    by_variable = f"--extra-index-url {url.replace(SECRET, '${TOKEN}')}\npinmatrix-demo==1.0+{way}"
    box.write("g.txt", by_variable if way == "variable" else f"{url}/{wheel.name}")
    box.env["TOKEN"] = SECRET
    runs = [
        box.lock(),
        box.quick("export", "g"),
        box.quick("export", "g", "--output", "pylock.toml"),
    ]
    box.lock("--check", env={"TOKEN": "another"})
    hidden = wheel.rename(wheel.with_name("hidden"))
    runs += [box.quick("lock", "--upgrade"), box.run()]
    hidden.rename(wheel)
    runs.append(box.run())
    assert [bool(ran.code) for ran in runs] == [False, False, False, True, True, False], runs
    assert leaks(box, *runs) == []


def test_a_variable_in_the_path_of_an_index(box, closed):
    box.write("pyproject.toml", FROM_FILE)
    box.write("g.txt", f"--index-url {closed}/${{INDEX_TOKEN}}/simple")
    assert "set INDEX_TOKEN, which g.txt uses" in box.quick("lock").err
    ran = box.quick("lock", env={"INDEX_TOKEN": SECRET})
    assert (ran.code, leaks(box, ran)) == (3, [])
    assert f"{closed}/${{INDEX_TOKEN}}/simple" in ran.err


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://me:p@ss@host/simple", "https://host/simple"),
        ("https://me:pa/ss@host/simple", "https://host/simple"),
        ("git+https://token@host/a.git@v1", "git+https://host/a.git@v1"),
        ("git+https://host:8443/a.git@v1", "git+https://host:8443/a.git@v1"),
        ("git+ssh://git@host/a.git", "git+ssh://git@host/a.git"),
        ("https://host/a.whl?sig=abc ; x", "https://host/a.whl?**** ; x"),
    ],
)
def test_redaction(text, shown):
    assert redacted(text) == shown


def test_exports_install_what_the_lock_holds(box, index, tmp_path):
    index.add("cu128", "pinmatrix-demo", "1.0+cu128")
    box.write("pyproject.toml", SOURCED.format(index.url("cu128")))
    box.lock()
    constraints = box.quick("export", "g").out
    assert "pinmatrix-demo==1.0+cu128\n" in constraints
    assert "--hash" not in constraints
    assert box.quick("export", "g", "--output", "constraints/g.txt").code == 2
    assert box.quick("export", "g", "--output", "out/pylock.toml").code == 0
    assert tomllib.loads(box.read("out/pylock.toml"))["lock-version"] == "1.0"
    install = [
        process.uv(),
        "pip",
        "install",
        "-q",
        "--python",
        sys.executable,
        "--target",
        tmp_path / "t",
    ]
    subprocess.run([*install, "-r", box.root / "out/pylock.toml"], check=True, cwd=tmp_path)
    installed = [
        each.stem.replace("_", "-").rpartition("-")[::2] for each in tmp_path.glob("t/*-info")
    ]
    assert dict(installed) == box.packages("g")


def test_a_file_that_was_replaced_on_its_index_is_refused(box, index):
    index.add("i", "pinmatrix-demo", "1.0+replaced")
    box.write("pyproject.toml", SOURCED.format(index.url("i")))
    box.lock()
    index.add("i", "pinmatrix-demo", "1.0+replaced", ["six"])
    assert "has a hash that the lock holds" in box.quick("export", "g", "--format", "pylock").err
    ran = box.run()
    assert (ran.code, "Hash mismatch" in ran.text) == (3, True)
