"""`exec --on HOST`."""

import pytest

from support import build_wheel, is_alive, wait_for

SECRET = "hunter2-Very-Secret"


def test_output_is_live_and_masked_and_a_change_there_is_noticed(project, hosts, sshd, tmp_path):
    hosts(far=[sshd.settings(), {"env": {"FAR_TOKEN": SECRET}}])
    project.write("deep/note.txt", "sent\n")
    project.root /= "deep"
    script = 'cat note.txt -; echo "$FAR_TOKEN" >&2; printf waiting; '
    script += f'until [ -e {tmp_path}/go ]; do sleep 0.1; done; touch "$VIRTUAL_ENV/x"; exit 5'
    with project.start("exec", "old", "--on", "far", "--", "sh", "-c", script) as client:
        try:
            assert client.stdout.read(12) == "sent\nwaiting"
        finally:
            (tmp_path / "go").touch()
        out, err = client.communicate()
    assert (client.returncode, out) == (5, "")
    assert ("\n${FAR_TOKEN}\n" in err, SECRET in err) == (True, False)
    assert "error: old on far: the command changed the environment: added x\n" in err


@pytest.mark.parametrize(("ending", "status"), [("reader", 141), ("link", 3)])
def test_the_command_ends_with_its_reader_or_its_link(project, hosts, sshd, cable, ending, status):
    hosts(far=sshd.settings(cable.port))
    script = "echo $$; exec yes" if ending == "reader" else "echo $$; exec sleep 600"
    with project.start("exec", "old", "--on", "far", "--", "sh", "-c", script) as client:
        pid = int(client.stdout.readline())
        client.stdout.close()
        cable.state = "cut" if ending == "link" else "up"
        err = client.stderr.read()
    assert (client.returncode, "error" in err) == (status, ending == "link"), err
    wait_for(lambda: not is_alive(pid), 60)


def test_a_slurm_job_asks_for_a_gpu_if_the_group_can_use_one(project, hosts, slurm, tmp_path):
    build_wheel(tmp_path, "nvidia-cuda-runtime", "13.0.0+exec", {})
    project.env["UV_FIND_LINKS"] += f",{tmp_path}"
    project.replace("pyproject.toml", '2.0"]', '2.0", "nvidia-cuda-runtime==13.0.0+exec"]')
    assert project.cli("lock", "new").code == 0
    hosts(far=slurm.settings())
    ran = project.cli("exec", "--on", "far", "--", "sh", "-c", "echo ${SLURM_GPUS_ON_NODE:-none}")
    assert (ran.code, ran.out) == (0, "none\n1\n"), ran.err
    wait_for(lambda: not slurm.jobs(), 60)
