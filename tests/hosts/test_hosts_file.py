import pytest

from pinmatrix.base.errors import PinmatrixError
from pinmatrix.hosts import hosts_file


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[hosts.a]\nssh = "x"\nssh_options = []', "hosts.toml:3: unknown key `ssh_options`"),
        ('[hosts.a]\nslurm = "-p gpu"', "hosts.toml:2: hosts.a.slurm: expected"),
        ("[hosts.a]", "hosts.toml:1: host `a` has no `ssh`"),
        ('[hosts.local]\nssh = "x"', "needs another name"),
        ('[hosts.a]\nssh = "-p 22 x"', "hosts.toml:2: host `a` needs one destination"),
        ('[hosts.a]\nslurm = ["--pty"]', "cannot use --pty"),
        ('[hosts.a]\nslurm = []\nenv.CUDA_VISIBLE_DEVICES = "0"', "cannot set CUDA_VISIBLE"),
        ('[hosts.a]\nssh = "x"\npass-env = ["TOKEN=hunter2"]', "in `pass-env`: `TOKEN`"),
        ('[host.a]\nssh = "x"', "unknown key `host`"),
        ("version = 2\nnew = 1", "has format version 2"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, text, said):
    (tmp_path / "hosts.toml").write_text(text)
    with pytest.raises(PinmatrixError) as raised:
        hosts_file.read(tmp_path / "hosts.toml")
    assert said in str(raised.value)


def test_a_file_from_windows_and_a_name_that_is_not_in_it(project, tmp_path):
    file = tmp_path / "hosts.toml"
    file.write_bytes(b'\xef\xbb\xbf# mine\r\n[hosts.lab]\r\nssh = "box"\r\n')
    ran = project.cli("run", "--hosts", file, "--on", "lap")
    assert ran.code == 2
    assert "has no such host hint: did you mean `lab`?" in ran.text
