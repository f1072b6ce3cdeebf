import shutil

import msgspec
import pytest

from pinmatrix.cli import main

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture
def report(tmp_path, monkeypatch):
    """Runs `pinmatrix report` on these results, in an empty project. Returns (code, file)."""
    root = tmp_path / "project"
    root.mkdir(exist_ok=True)
    (root / "pyproject.toml").write_text("[tool.pinmatrix]\n")
    monkeypatch.chdir(root)
    monkeypatch.setattr("signal.signal", lambda *_: None)  # main() would take SIGTERM from pytest.

    def run(*results, form="html", options=()):
        paths = [tmp_path / f"{number}.json" for number in range(len(results))]
        for path, result in zip(paths, results, strict=True):
            path.write_bytes(msgspec.json.encode(result))
        output = tmp_path / f"report.{form}"
        arguments = [*paths, "--format", form, "--output", output, *options]
        return main(["report", *map(str, arguments)]), output

    run.root = root
    return run


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        pytest.skip("no Chromium on PATH: run ci/install-browser.sh")
    sync_api = pytest.importorskip("playwright.sync_api")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails if the page raises, breaks its policy or asks for anything."""
    contexts, complaints = [], []

    def open_page(file, **options):
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", complaints.append)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda sent: sent.url == file.as_uri() or complaints.append(sent.url))
        page.goto(file.as_uri())
        return page

    open_page.complaints = complaints
    yield open_page
    for context in contexts:
        context.close()
    assert complaints == []
