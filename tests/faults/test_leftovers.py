"""What a kill or a full disk leaves behind is cleared by the next command."""

import os
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from pinmatrix_suite.protocol.scratch import scratch_folder

KILLED_AT_RENAME = """
import os, sys
from pathlib import Path
from pinmatrix.base import files
from pinmatrix.jobs.upgrade import journal
sys.addaudithook(lambda e, a: e == "os.rename" and str(a[1]).endswith("{}") and os._exit(9))
{}
"""


def killed(project, name, code):
    command = [sys.executable, "-c", KILLED_AT_RENAME.format(name, code)]
    assert subprocess.run(command, cwd=project.root, env=os.environ | project.env).returncode == 9


def test_a_killed_writers_draft_goes_and_a_live_ones_stays(project):
    killed(project, "other.txt", "files.write(Path('constraints/other.txt'), 'x')")
    live = project.write(f"constraints/.new.txt.{os.getpid()}.pinmatrix.tmp", "")
    assert len(list(live.parent.glob(".*"))) == 2
    (live.parent / "old.txt").unlink()
    assert project.cli("lock").code == 0
    assert list(live.parent.glob(".*")) == [live]


def test_any_command_finishes_an_upgrade_that_was_cut_short(project):
    contents = "{Path.cwd() / 'constraints' / name: b'new' for name in 'ab'}"
    killed(project, "/b", f"journal.write_all(Path.cwd(), {contents})")
    ran = project.cli("lock", "--check")
    assert "finished an `upgrade --apply` that was cut short" in ran.err
    assert (ran.code, project.read("constraints/a"), project.read("constraints/b")) == (
        0,
        "new",
        "new",
    )


def test_only_abandoned_scratch_folders_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    code = f"import os, {scratch_folder.__module__} as s\nwith s.scratch_folder(): os._exit(0)"
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"TMPDIR": str(tmp_path)})
    (abandoned,) = tmp_path.iterdir()
    (tmp_path / "pinmatrix-tmp-mine").mkdir()

    def use(_):
        with scratch_folder() as folder, scratch_folder():
            Path(folder, "file").touch()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(use, range(200)))
    assert not abandoned.exists()
    assert [path.name for path in tmp_path.iterdir()] == ["pinmatrix-tmp-mine"]


@pytest.mark.parametrize("pattern", ["envs/*/bytecode/**/_pytest/main.*", "suites/**/launch.*.pyc"])
def test_bytecode_that_a_full_disk_cut_short_is_not_used(project, pattern):
    assert project.run("old").code == 0
    torn = list(Path(project.env["PINMATRIX_CACHE_DIR"]).glob(pattern))
    assert torn
    for file in torn:
        os.truncate(file, 4096)
    assert project.run("old").code == 0


def test_a_full_disk_is_missing_evidence_and_spoils_no_file(project):
    before = project.read("constraints/old.txt")
    full = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (100, 100))
    arguments = ("lock", "--check", "--json", "constraints/old.txt")
    with project.start(*arguments, preexec_fn=full, env={"PYTHONDONTWRITEBYTECODE": "1"}) as client:
        assert "cannot write constraints/old.txt" in client.communicate()[1]
    assert (client.returncode, project.read("constraints/old.txt")) == (3, before)
