import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import tomlkit

from hosts import servers
from pinmatrix.base import process
from support import absent_gpus


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    with servers.sshd(tmp_path_factory.mktemp("sshd")) as server:
        yield server


@pytest.fixture(scope="session")
def slurm():
    # Not under pytest's folder: a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="slurm-") as name, servers.slurm(Path(name)) as cluster:
        yield cluster


@pytest.fixture
def cable(sshd):
    with servers.Cable(sshd.port) as cable:
        yield cable


@pytest.fixture(scope="session")
def host_defaults(tmp_path_factory):
    """A host's settings for its Python, its cache, and the index that this machine uses."""
    uv_cache = subprocess.check_output([process.uv(), "cache", "dir"], text=True).strip()
    signs = ("UV_", "SSL_CERT_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
    return {
        "python": os.path.realpath(sys.executable),
        "cache": str(tmp_path_factory.mktemp("far") / 'the host\'s "cache"'),
        "env": {"UV_CACHE_DIR": uv_cache},
        "pass-env": ["UV_FIND_LINKS", *(n for n in os.environ if n.upper().startswith(signs))],
    }


@pytest.fixture
def hosts(project, host_defaults, tmp_path):
    """Writes the user's own hosts file. A host is a table, or a list of tables to merge."""
    project.env["XDG_CONFIG_HOME"] = str(tmp_path / "config")
    file = tmp_path / "config" / "pinmatrix" / "hosts.toml"
    file.parent.mkdir(parents=True)

    def write(**named):
        tables = {}
        for name, parts in named.items():
            table = tables[name] = dict(host_defaults)
            for part in parts if isinstance(parts, list) else [parts]:
                table |= part | {"env": table["env"] | part.get("env", {})}
        file.write_text(tomlkit.dumps({"hosts": tables}), encoding="utf-8")
        return file

    return write


@pytest.fixture
def way(request):
    """The settings of a host that is reached as the test's parameter says."""
    get = request.getfixturevalue
    parts = [get("sshd").settings()] if "ssh" in request.param else []
    return parts + ([get("slurm").settings()] if "srun" in request.param else [])


@pytest.fixture
def gpus(tmp_path):
    """A host's settings for hardware that is not there."""
    if not shutil.which("cc"):
        pytest.skip("cc not installed: run ci/install-hosts.sh")
    return lambda *cards, **more: {
        "env": absent_gpus(tempfile.mkdtemp(dir=tmp_path), *cards, **more)
    }
