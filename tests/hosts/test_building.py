"""A host that has no repository builds the project, and gives it the version that git would."""

import subprocess

import pytest

PYPROJECT = """
    [build-system]
    requires = ["hatchling", "hatch-vcs"]
    build-backend = "hatchling.build"

    [project]
    name = "far"
    dynamic = ["version"]
    readme = "README.md"
    scripts = { far-version = "far:main" }

    [tool.hatch]
    version = { source = "vcs", raw-options = { root = "..", local_scheme = "no-local-version" } }
    build.hooks.vcs.version-file = "far/_version.py"

    [tool.pinmatrix]
    install = true

    [tool.pinmatrix.groups.old]
    [dependency-groups]
    old = ["pinmatrix-demo==1.0"]
"""


@pytest.mark.parametrize("way", ["ssh+srun"], indirect=True)
def test_a_folder_of_a_repository_is_built_there_once(project, hosts, way):
    top = project.root
    project.write("README.md", "Behind a link.")
    project.write("python/pyproject.toml", PYPROJECT)
    project.write("python/far/__init__.py", "from ._version import *\ndef main(): print(version)")
    project.root = top / "python"
    (project.root / "README.md").symlink_to("../README.md")
    assert project.cli("lock").code == 0
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org"]
    for command in ("init", "add .", "commit -m one", "tag v1.4", "commit --allow-empty -m two"):
        subprocess.run([*git, *command.split()], cwd=top, check=True, capture_output=True)
    hosts(far=way)

    first, second = (project.cli("exec", "--on", "far", "--", "far-version") for _ in range(2))
    assert (first.out, second.out) == ("1.5.dev1\n", "1.5.dev1\n"), first.text
    assert ("building" in first.err, "building" in second.err) == (True, False)
