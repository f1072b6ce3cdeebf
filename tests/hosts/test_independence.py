"""Jobs in one process share nothing."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pinmatrix.base import config, files
from pinmatrix.hosts import hosts_file
from pinmatrix.hosts.remote import RemoteHost
from pinmatrix.hosts.routing import Fleet
from pinmatrix.legs.plan import Planner
from pinmatrix.legs.scheduler import Scheduler
from pinmatrix.pins import lockfile
from pinmatrix.pins.records import Target
from support import wait_for

WAITS = """
    import os, time
    def test_waits():
        while not os.path.exists({!r}):
            time.sleep(0.05)
"""


@pytest.mark.parametrize("on", ["local", "lab"])
def test_a_listener_that_raises_ends_its_own_job_alone(
    project, hosts, sshd, tmp_path, monkeypatch, on
):
    file, gate, under_way = hosts(lab=sshd.settings()), tmp_path / "gate", threading.Event()
    project.write("checks/test_waits.py", WAITS.format(str(gate)))
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    loaded = config.parse(files.read_toml(project.root / "pyproject.toml"), project.root)
    # One object, given to every job.
    host = RemoteHost("lab", hosts_file.read(file)["lab"], file.parent) if on == "lab" else None

    def run(listener):
        scheduler = Scheduler(Planner(loaded), Fleet(project.root, on=host), tmp_path, listener)
        (leg,) = scheduler.run([Target.locked(lockfile.load(loaded, "new"))]).legs
        return leg.host, leg.status, [cell.verdict for cell in leg.features.values()]

    def notes(_, event):
        if event["event"] == "check":
            under_way.set()

    def raises(_, event):
        if event["event"] == "check":
            raise ZeroDivisionError

    with ThreadPoolExecutor() as pool:
        try:
            beside = pool.submit(run, notes)
            wait_for(under_way.is_set)
            with pytest.raises(ZeroDivisionError):
                run(raises)
        finally:
            gate.touch()
    assert beside.result() == run(notes) == (on, "ran", ["supported"] * 3)


def test_threads_that_write_one_file_each_write_it_whole(tmp_path):
    contents = [bytes([number]) * 100_000 for number in range(40)]

    def write(content):
        files.write(tmp_path / "file", content)
        return (tmp_path / "file").read_bytes()

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(write, contents)) <= set(contents)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
