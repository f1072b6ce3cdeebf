"""Links, clients and jobs that fail leave no process, no job and no false verdict."""

import os
import signal
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hosts import servers
from hosts.stalling import STALLED, stalled
from support import wait_for

QUICK = {"timeout": 4}


def assert_evidence_is_missing(ran, why):
    assert ran.code == 3, ran.text
    expected = {"demo.scale": "supported", "demo.factor": "unsupported", STALLED: "not-run"}
    assert ran.verdicts("old") == expected
    assert why in ran.leg("old")["reason"]


@pytest.mark.parametrize(("fault", "tries"), [("cut", 3), ("frozen", 2)])
def test_a_link_that_fails_for_good(project, hosts, sshd, cable, fault, tries):
    hosts(lab=[sshd.settings(cable.port), QUICK if fault == "frozen" else {}])
    with stalled(project, "--on=lab") as ran:
        cable.state = fault
    assert_evidence_is_missing(ran, "lab: the link closed")
    assert len(ran.leg("old")["environment"]["earlier_tries"]) == tries - 1


def test_a_link_that_comes_back(project, hosts, sshd, cable):
    hosts(certificate=sshd.settings(cable.port))  # A word that, from ssh, rules out another try.
    first = str(project.root.with_name("first"))
    project.write("checks/test_once.py", f"import os\ndef test_passes_once(): os.mkdir({first!r})")
    with stalled(project, "--on=certificate") as ran:
        cable.state = "blip"
    assert (ran.code, ran.leg("old")["status"]) == (0, "ran"), ran.text
    assert ran.verdicts("old")[STALLED] == "supported"
    assert ran.verdicts("old")["checks/test_once.py::test_passes_once"] == "supported"


@pytest.mark.parametrize(
    ("way", "number"),
    [("ssh", signal.SIGKILL), ("srun", signal.SIGKILL), ("ssh+srun", signal.SIGINT)],
    indirect=["way"],
)
def test_a_client_that_is_stopped(project, hosts, way, number, request):
    hosts(lab=way)
    with stalled(project, "--on=lab") as ran:
        ran.client.send_signal(number)
    assert ran.result is None
    if "slurm" in way[-1]:
        wait_for(lambda: not request.getfixturevalue("slurm").jobs(), 30)


def test_a_client_killed_behind_a_frozen_link(project, hosts, sshd, slurm, cable):
    hosts(lab=[sshd.settings(cable.port), slurm.settings(), QUICK])
    with stalled(project, "--on=lab") as ran:
        cable.state = "frozen"
        ran.client.kill()
    wait_for(lambda: not slurm.jobs(), 30)


@pytest.mark.parametrize("way", ["srun", "ssh+srun"], indirect=True)
def test_a_client_killed_while_its_job_is_pending(project, hosts, way, slurm):
    hosts(lab=[*way, slurm.settings("--partition=closed")])
    with project.start("run", "old", "--on=lab") as client:
        wait_for(slurm.jobs)
        client.kill()
    wait_for(lambda: not slurm.jobs(), 30)


def test_a_cancelled_job(project, hosts, slurm):
    hosts(lab=slurm.settings())
    with stalled(project, "--on=lab") as ran:
        slurm.ask("scancel", *slurm.jobs())
    assert_evidence_is_missing(ran, "CANCELLED")
    assert "earlier_tries" not in ran.leg("old")["environment"]


def test_a_slurm_node_that_freezes(project, hosts, slurm):
    hosts(lab=[slurm.settings(), QUICK])
    with stalled(project, "--on=lab") as ran:
        os.kill(ran.agent, signal.SIGSTOP)
    assert ran.code == 0, ran.text
    (first,) = ran.leg("old")["environment"]["earlier_tries"]
    assert first["problems"] == ["lab: the link was silent for 4 s"]
    wait_for(lambda: not slurm.jobs(), 30)


def test_a_check_that_dies_just_before_its_host_is_not_broken(project, hosts, sshd, cable):
    hosts(lab=sshd.settings(cable.port))
    with stalled(project, "--on=lab") as ran:
        os.kill(ran.check, signal.SIGTERM)
        time.sleep(0.5)
        os.kill(ran.agent, signal.SIGTERM)
    assert (ran.code, ran.verdicts("old")[STALLED]) == (0, "supported"), ran.text


def test_a_queue_that_never_starts(project, hosts, slurm):
    hosts(lab=[slurm.settings("-p", "closed"), {"queue-timeout": 1}])
    ran = project.run("old", "--on=lab")
    assert (ran.code, set(ran.verdicts("old").values())) == (3, {"not-run"})
    assert "did not start in 1 s (PartitionDown)" in ran.text
    assert [each["code"] for each in ran.leg("old")["problems"]] == ["queue timeout"]
    assert not slurm.jobs()


def test_each_unreachable_host_says_what_to_do(project, hosts, sshd, slurm):
    def ssh(*options):
        return {"ssh": "box", "ssh-options": [*options, *sshd.settings()["ssh-options"]]}

    stranger = sshd.folder / "stranger_config"
    stranger.write_text((sshd.folder / "ssh_config").read_text().replace("/user\n", "/stranger\n"))
    hosts(
        off=sshd.settings(servers.free_port()),
        new=ssh("-oUserKnownHostsFile=/dev/null"),
        locked={"ssh": "box", "ssh-options": ["-F", str(stranger)]},
        bare=[ssh(), {"python": "no-python"}],
        full=[ssh(), {"cache": "/dev/null/cache"}],
        greedy=slurm.settings("--mem=99T"),
        typo=slurm.settings("--partition=gpus"),
    )
    ran = project.json("hosts")
    told = {each["name"]: f"{each['reason']} {each['hint']}" for each in ran.result["hosts"]}
    assert ran.code == 3
    assert "Connection refused" in told["off"]
    assert "check the key's fingerprint" in told["new"]
    assert "ssh-add" in told["locked"]
    assert "set `python`" in told["bare"]
    assert "set `cache`" in told["full"]
    assert "did not start: srun: error: Memory" in told["greedy"]
    assert "no partition gpus set --partition to one of closed, gpu" in told["typo"]
    for command in (["run", "--python=python3"], ["envs"]):
        ran = project.cli(*command, "--on=new")
        assert ran.code == 3
        assert "--on new: the link closed (exit status 255): Host key verification" in ran.text


class Wheels(BaseHTTPRequestHandler):
    """Serves one wheel with a `tail` added, after being down for some visits."""

    def do_GET(self):
        name = "pinmatrix_demo-1.0-py3-none-any.whl"
        body = (self.server.wheels / name).read_bytes() + self.server.tail
        body = body if self.path.endswith(".whl") else f'<a href="/{name}">{name}</a>'.encode()
        self.server.visits += self.path == "/"
        self.send_response(503 if self.server.visits <= self.server.down_for else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(
    ("down_for", "tail", "code", "visits"), [(1, b"", 0, 2), (0, b"\0", 3, 1)], ids=["503", "hash"]
)
def test_only_an_install_that_may_pass_is_retried(
    project, wheels, tmp_path, down_for, tail, code, visits
):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Wheels)
    vars(server).update(wheels=wheels, visits=0, down_for=down_for, tail=tail)
    with servers.serving(server) as address:
        env = {"UV_FIND_LINKS": f"http://{address}/", "UV_HTTP_RETRIES": "0"}
        ran = project.run("old", env=env | {"PINMATRIX_CACHE_DIR": str(tmp_path / "cache")})
    assert (ran.code, server.visits) == (code, visits), ran.text
    assert ("Hash mismatch" in ran.text) == bool(tail)
    assert [each["code"] for each in ran.leg("old")["problems"]] == ["hash mismatch"] * len(tail)
