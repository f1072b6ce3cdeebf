"""The project's own tests find the project, as if it were installed."""

import os
import subprocess
import sys

import pytest

from pinmatrix_suite.leg import checkouts
from pinmatrix_suite.protocol.job import Checkout

SETTINGS = '\n[tool.pinmatrix]\ntests = ["."]\n[tool.pinmatrix.groups.g]\nextras = []\n'
STATIC = '[project]\nname = "my-app"\nversion = "3.1"\n'
DYNAMIC = '[project]\nname = "my-app"\ndynamic = ["version"]\n'


@pytest.mark.parametrize(
    ("package", "files"),
    [
        ("my_app", {"pyproject.toml": STATIC}),
        ("src/my_app", {"pyproject.toml": DYNAMIC}),
        ("py/my_app", {"pyproject.toml": STATIC + '[tool.maturin]\npython-source = "py"'}),
        (
            "a/b/my_app",
            {"pyproject.toml": STATIC + '[tool.hatch.build]\npackages = ["a/b/my_app"]'},
        ),
        ("lib/my_app", {"pyproject.toml": STATIC + '[tool.uv.build-backend]\nmodule-root = "lib"'}),
        (
            "code",
            {"pyproject.toml": DYNAMIC + '[tool.setuptools]\npackage-dir = {my_app = "code"}'},
        ),
        (
            "lib/my_app",
            {
                "VERSION": "3.1\n",
                "pyproject.toml": DYNAMIC
                + '[tool.setuptools]\npackages.find.where = ["lib"]\n'
                + 'dynamic.version.file = "VERSION"',
            },
        ),
        (
            "lib/my_app",
            {"pyproject.toml": '[tool.poetry]\nname = "my-app"\npackages = [{from = "lib"}]'},
        ),
        ("lib/my_app", {"setup.py": "setup(name='my-app', package_dir={'': 'lib'}, version=v())"}),
        (
            "lib/my_app",
            {
                "setup.cfg": "[metadata]\nname = my-app\nversion = attr: my_app.__version__\n"
                "[options]\npackage_dir =\n  = lib"
            },
        ),
    ],
)
def test_layouts(box, tmp_path, package, files):
    box.write(f"{package}/__init__.py", '__version__ = "3.1"')
    for path, text in files.items():
        box.write(path, text)
    box.write("pyproject.toml", files.get("pyproject.toml", "") + SETTINGS)
    found = [Checkout(**fields) for fields in box.group("g").checkouts]
    env = {"PYTHONPATH": os.pathsep.join(checkouts.stage(found, box.root, tmp_path, {}))}
    code = "import my_app, importlib.metadata as m; print(m.version('my-app'), my_app.__version__)"
    said = subprocess.check_output([sys.executable, "-SP", "-c", code], env=env, text=True)
    assert said == "3.1 3.1\n"


def test_a_workspace_with_plugins_scripts_and_a_configuration_of_its_own(box):
    box.write(
        "pyproject.toml",
        """
        [project]
        name = "my-app"
        version = "3.1"
        dependencies = ["my-core[demo]"]
        scripts.my-app = "my_app:main"
        entry-points.pytest11.mine = "my_app"
        [tool.uv]
        workspace.members = ["packages/*"]
        sources.my-core = { workspace = true }
        [tool.pytest.ini_options]
        python_functions = ["check_*"]
        addopts = ["--strict-markers"]
        markers = ["gpus(n)"]
        [tool.pinmatrix]
        tests = ["tests"]
        markers.gpus = {}
        groups.g.extras = []
        """,
    )
    box.write(
        "packages/core/pyproject.toml",
        """
        [project]
        name = "my-core"
        version = "7"
        optional-dependencies.demo = ["pinmatrix-demo==1.0"]
        """,
    )
    box.write("packages/core/src/my_core.py", "VALUE = 1")
    box.write(
        "src/my_app.py",
        """
        import sys, pytest

        @pytest.fixture
        def from_plugin():
            return 5

        def main():
            print(sys.argv[1:])
            return 4
        """,
    )
    box.write(
        "tests/test_app.py",
        """
        import subprocess
        from importlib.metadata import version
        import demo, my_core, pytest

        def check_installed(from_plugin):
            assert (from_plugin, version("my_app"), version("my-core")) == (5, "3.1", "7")

        def check_script(tmp_path):
            done = subprocess.run(["my-app", "a b"], capture_output=True, cwd=tmp_path)
            assert (done.returncode, done.stdout) == (4, b"['a b']\\n")

        def check_edit():
            assert my_core.VALUE == 1

        def check_skipped():
            pytest.skip("no camera")

        @pytest.mark.gpus(2)
        def check_two_gpus():
            raise AssertionError
        """,
    )
    box.lock()
    before = set(box.root.rglob("*"))
    ran = box.run()
    assert {
        name.partition("check_")[2]: verdict for name, verdict in ran.verdicts("g").items()
    } == {
        "installed": "supported",
        "script": "supported",
        "edit": "supported",
        "skipped": "not-run",
    }
    assert "no camera" in ran.cells("g")["tests/test_app.py::check_skipped"]["detail"]
    assert ran.leg("g")["environment"]["packages"] == box.packages("g")
    assert {p for p in box.root.rglob("*") if ".pinmatrix" not in p.parts} == before
    box.write("packages/core/src/my_core.py", "VALUE = 22")
    assert box.run().verdicts("g")["tests/test_app.py::check_edit"] == "broken"
