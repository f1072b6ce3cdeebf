"""What `init` writes, locks."""

import platform
import socket

import pytest

from pinmatrix import Workspace
from support import build_wheel

TEST = {"tests/test_a.py": "def test_it(): ...\n"}
NAMED = '[project]\nname = "app"\nversion = "1"\n'


@pytest.fixture
def closed():
    """The address of a port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def test_ranges_that_setup_py_reads_from_a_file(init, lock, repository):
    setup = """\
    open("ran", "w")
    setup(
        name="app",
        install_requires=read("requirements.txt"),
        extras_require={"more": read("more.txt"), "dev": ["black==23.*", "pytest==6.*", "six"]},
    )
    """
    workflow = "jobs:\n  t:\n    steps:\n      - run: pip install -e .[dev] && pytest -v tests/"
    files = {"setup.py": setup, "requirements.txt": "onnxruntime>=1.14,<2"}
    ran = init(files | TEST | {".github/workflows/ci.yml": workflow})
    assert "leaves out pytest==6.*: pinmatrix needs pytest 7 or later" in ran.text
    locked = lock()
    assert [(each["onnxruntime"], each["numpy"], each["six"]) for each in locked.values()] == [
        ("1.31.1", "2.3.5", "1.16"),
        ("1.15.0", "1.26.4", "1.16"),
    ]
    # The hint names the very setting that `init` wrote.
    repository.replace("pyproject.toml", "project-dependencies = false\nresolution", "resolution")
    (refused,) = Workspace().lock(["lowest"]).groups
    assert "with `project-dependencies = false`" in refused.hint


def test_lowest_falls_back_on_the_libraries_alone(init, lock):
    # The lowest `picky` needs a pillow that the project, which gives no lower bound, refuses.
    pins = 'dependencies = ["torch>=2.8", "picky>=1", "pillow!=1.0"]'
    ran = init({"pyproject.toml": NAMED + pins})
    assert ran.homes == {"ci-lowest": ["torch==2.8.0"]}
    assert [lock()["lowest"][name] for name in ("torch", "picky")] == ["2.8.0", "2.0"]


def test_lowest_reads_the_ranges_in_poetrys_table(init):
    poetry = '[tool.poetry]\nname = "app"\ndependencies = { python = "^3.11", torch = "^2.8" }'
    assert init({"pyproject.toml": poetry}).result["groups"] == {
        "project": {"extras": []},
        "lowest": {"extras": [], "resolution": "lowest"},
    }


def test_a_stack_that_does_not_lock_gives_way_to_the_next(init, lock):
    tox = """\
    [tox]
    envlist = a, b, c
    [testenv]
    deps =
        a: torch==2.7.0
        b: torch==2.8.0
        c: torch==2.10.0
    commands = pytest
    """
    pyproject = NAMED + 'dependencies = ["needs-new-torch"]'
    ran = init({"pyproject.toml": pyproject, "tox.ini": tox} | TEST)
    assert list(lock()) == ["torch-2-8", "torch-2-10"]
    assert list(ran.homes) == ["ci-torch-2-8", "ci-torch-2-10"]
    assert "torch-2-7: it does not lock: No solution found" in ran.text
    assert "torch>=2.8" in ran.text


def test_with_no_group_that_locks_nothing_is_written(init, repository):
    ran = init({"requirements.txt": "torch==99"})
    assert (ran.code, "no version of torch==99" in ran.text) == (2, True)
    assert not (repository.root / "pyproject.toml").exists()


def test_with_no_network_the_tables_are_shown_and_not_written(init, closed, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{closed}/simple")
    ran = init({"requirements.txt": "torch==2.10.0"})
    assert (ran.code, ran.result) == (3, None)
    assert "not known to lock, and were not added" in ran.text
    assert "[tool.pinmatrix.groups.default]" in ran.out
    assert "cannot be reached" in ran.err


def test_an_index_that_cannot_be_reached(init, lock, closed, repository):
    pyproject = f"""\
    [dependency-groups]
    cu126 = ["torch==2.9.1+cu126", "nvidia-cublas==1", "six==1.15"]
    cu128 = ["torch==2.9.1+cu128", "nvidia-cublas==2", "six==1.15"]
    cu130 = ["torch==2.7.0+cu130", "nvidia-cublas==3", "einops"]
    [tool.uv]
    sources = {{ torch = {{ index = "builds" }}, einops = {{ index = "builds" }} }}
    index = [{{ name = "builds", url = "{closed}/whl", explicit = true }}]
    """
    files = {
        "requirements/test.txt": "-r plain.txt\n-r far.txt",
        "requirements/plain.txt": "pytest-cov",
        "requirements/far.txt": f"scipy\nfar @ {closed}/far-1-py3-none-any.whl",
    }
    ran = init({"pyproject.toml": pyproject} | files | TEST)
    assert ran.result["groups"]["torch-2-9"] == {
        "dependency-groups": ["ci-torch-2-9", "ci-test"],
        "requirements": ["requirements/plain.txt"],
        "no-sources-package": ["torch"],
    }
    assert ran.homes["ci-test"] == ["scipy"]
    assert "cu128: as far as it locks, it has the same versions as torch-2-9" in ran.text
    assert "# To lock, it takes its libraries from the" in repository.read("pyproject.toml")
    locked = lock()
    assert [each["torch"] for each in locked.values()] == ["2.9.1", "2.7.0"]
    # The default index has an einops too, which need not be the project's.
    assert "einops" not in locked["torch-2-7"]


def test_a_pin_with_no_wheel_for_a_required_machine(init, lock, repository):
    wheel = build_wheel(repository.root, "jax", "1.0", {})
    wheel.rename(str(wheel).replace("any", f"manylinux_2_17_{platform.machine()}"))
    required = "sys_platform == 'linux' and platform_machine == 's390x'"
    uv = f'[tool.uv]\nfind-links = ["."]\nrequired-environments = ["{required}"]'
    tox = "[testenv]\ndeps = jax==1.0\ncommands = pytest"
    ran = init({"pyproject.toml": NAMED + uv, "tox.ini": tox} | TEST)
    assert ran.homes == {"ci-jax-1-0": ['jax==1.0; platform_machine != "s390x"']}
    assert lock()["jax-1-0"]["jax"] == "1.0"
