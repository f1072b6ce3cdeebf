"""`init` in this process, against an index of small wheels that bear the real names."""

import pytest

from pinmatrix import Workspace, cli
from pinmatrix.base import config
from support import Ran, Sandbox, build_wheel

RELEASES = {
    "torch": "2.1.2 2.7.0 2.8.0 2.9.1 2.10.0 2.10.0+cu128 2.13.0 2.13.0+cu130",
    "torchcodec": "0.10.0+cu128 0.14.0+cu130",
    "onnxruntime": "1.15.0 1.31.1",
    "onnxruntime-gpu": "1.31.1",
    "transformers": "4.0 5.0",
    "numpy": "1.26.4 2.3.5",
    "pytest": "6.2.5 7.4.4 9.0",
    "pytest-xdist": "3.8",
    "pytest-cov": "7.0",
    "einops": "0.7 0.8",
    "six": "1.15 1.16",
    "pillow": "1.0 12.0",
    "scipy": "1.16",
}


@pytest.fixture(scope="session")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")

    def add(name, version, requires=()):
        (folder / name).mkdir(exist_ok=True)
        wheel = build_wheel(folder / name, name, version, {}, requires)
        with (folder / name / "index.html").open("a") as page:
            page.write(f'<a href="{wheel.name}">{wheel.name}</a>\n')

    for name, versions in RELEASES.items():
        for version in versions.split():
            add(name, version)
    add("needs-new-torch", "1.0", ["torch>=2.8"])
    add("picky", "1.0", ["pillow==1.0"])
    add("picky", "2.0")
    return folder


@pytest.fixture
def repository(tmp_path):
    (tmp_path / "mon dépôt/.git").mkdir(parents=True)
    return Sandbox(tmp_path / "mon dépôt")


@pytest.fixture
def init(repository, index, monkeypatch, capsys):
    """Writes the files and runs `init`. The answer's `result` is [tool.pinmatrix]."""

    def contents():
        paths = (each for each in repository.root.rglob("*") if each.name != "pyproject.toml")
        return {path: path.is_file() and path.read_bytes() for path in paths}

    def run(files, *arguments):
        for path, text in files.items():
            repository.write(path, text)
        before = contents()
        code = cli.main(["init", *map(str, arguments)])
        ran = Ran(code, *capsys.readouterr())
        assert contents() == before
        if project := config.find():
            ran.result = project.document["tool"]["pinmatrix"]
            ran.homes = project.document.get("dependency-groups", {})
        return ran

    monkeypatch.chdir(repository.root)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.as_uri())
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    return run


@pytest.fixture
def lock():
    """Runs `lock`, which must succeed, and gives each group's packages."""

    def run():
        result = Workspace().lock()
        assert [each.error for each in result.groups if each.error] == []
        return {each.group: each.packages for each in result.groups}

    return run
