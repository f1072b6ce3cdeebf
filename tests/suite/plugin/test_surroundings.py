"""A project's folder, files and mocks change neither what is tested nor what is reported."""

import pytest

from support import Sandbox, build_wheel

FAKE = "def scale(x, factor=2):\n    return x * factor\n"


@pytest.mark.parametrize("file", ["demo.py", "demo/__init__.py", "src/demo.py", "checks/demo.py"])
def test_a_shadowed_pin_is_named_and_supports_nothing(project, file):
    project.write(file, FAKE)
    ran = project.run("old", "--workers", 2 if file == "demo.py" else 1)
    assert ran.code == 3
    assert f"the pin pinmatrix-demo 1.0 is shadowed: `import demo` loads {file}" in ran.text
    assert set(ran.verdicts("old").values()) == {"not-run"}
    assert project.cli("accept").code == 3


def test_a_pin_that_is_first_imported_inside_a_test_can_be_shadowed_too(project):
    project.write("demo.py", FAKE)
    project.write("checks/test_demo.py", "def test_it(): import demo")
    ran = project.run("old")
    assert (ran.code, ran.verdicts("old")) == (3, {"checks/test_demo.py::test_it": "not-run"})


def test_what_hides_no_pin_raises_no_alarm(project, wheels, tmp_path):
    shared = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)"
    modules = ["space/theirs.py", "old_space/theirs.py", "tests/__init__.py", "idle.py"]
    files = dict.fromkeys(modules, "") | {"old_space/__init__.py": shared}
    build_wheel(tmp_path, "pinmatrix-plugin", "1", files, ["pinmatrix-my-app"])
    build_wheel(tmp_path, "pinmatrix-my-app", "1", {"my_app.py": ""})
    project.env["UV_FIND_LINKS"] = f"{wheels},{tmp_path}"
    project.replace("pyproject.toml", 'demo==2.0"', 'demo==2.0", "pinmatrix-plugin==1"')
    assert project.cli("lock", "new").code == 0
    project.write("setup.cfg", "[metadata]\nname = Pinmatrix_My.App\n")
    project.write("old_space/__init__.py", shared)
    own = ["space/ours", "old_space/ours", "tests/__init__", "my_app", "demo/notes", "idle"]
    for name in own:
        project.write(f"{name}.py", "")
    project.write(
        "checks/test_imports.py",
        "def test_it():\n"
        "    import space.ours, space.theirs, old_space.ours, old_space.theirs, tests, my_app",
    )
    ran = project.run("new")
    assert (ran.code, set(ran.verdicts("new").values())) == (0, {"supported"})

    project.write("space/theirs.py", "")
    ran = project.run("new")
    assert ran.code == 3
    assert "pinmatrix-plugin 1 is shadowed: `import space.theirs`" in ran.text


@pytest.mark.parametrize("name", ["at 12:30", "a::b [c]"])
def test_any_folder_can_hold_a_project(project, name):
    project = Sandbox(project.root.rename(project.root.with_name(name)), project.env)
    project.write("src/app.py", "")
    project.write(
        "checks/test_app.py",
        """
        import app, os, subprocess, sys

        def test_it(tmp_path):
            assert os.path.samefile(app.__file__, "src/app.py")
            subprocess.run([sys.executable, "-c", "import app"], cwd=tmp_path, check=True)
        """,
    )
    ran = project.run("new", "--workers", 2)
    assert (ran.code, list(ran.verdicts("new").values())) == (0, ["supported"] * 3)


def test_mocks_and_a_frozen_clock_reach_only_the_tests(project):
    project.replace("pyproject.toml", 'demo==2.0"', 'demo==2.0", "freezegun==1.5.5"')
    assert project.cli("lock", "new").code == 0
    project.write(
        "checks/test_demo.py",
        """
        import os, time, freezegun, pytest
        from unittest import mock

        @pytest.fixture(scope="module", autouse=True)
        def pretend():
            with mock.patch("os.getpid", return_value=1), mock.patch("os.write"):
                with freezegun.freeze_time("2020-09-13"):
                    yield

        @pytest.mark.parametrize("n", range(3))
        def test_it(n):
            time.sleep(0.1)
            assert (os.getpid(), time.time()) == (1, 1599955200)
        """,
    )
    ran = project.run("new", "--workers", 1)
    assert (ran.code, list(ran.verdicts("new").values())) == (0, ["supported"] * 3)
    assert all(0.1 <= cell["seconds"] < 60 for cell in ran.cells("new").values())
