"""An empty project, and package indexes on loopback."""

import base64
import hashlib
import os
import socket
import threading
from contextlib import chdir
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

import pytest

from pinmatrix import cli
from pinmatrix.base import config
from pinmatrix.pins import groups, lockfile
from pins import generated
from pins.differential import LIST_PACKAGES
from support import Ran, Sandbox, build_wheel


class Index(ThreadingHTTPServer):
    """Serves each folder under `root` as a simple index, and at /FOLDER/flat as a flat one."""

    login = "robot:hunter2-secret"

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = root

    def url(self, folder, login=""):
        return f"http://{login}{'@' * bool(login)}127.0.0.1:{self.server_port}/{folder}"

    def add(self, folder, name, version, requires=()):
        """The module is named as the package, and knows which index it came from."""
        (self.root / folder).mkdir(exist_ok=True)
        module = {f"{name.replace('-', '_')}.py": f"ORIGIN = {folder!r}\n"}
        return build_wheel(self.root / folder, name, version, module, requires)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        folder, _, name = unquote(self.path).partition("?")[0].strip("/").partition("/")
        wanted = f"Basic {base64.b64encode(Index.login.encode()).decode()}"
        if folder == "private" and self.headers["Authorization"] != wanted:
            return self.send_error(401)
        file = self.server.root / folder / name
        pattern = "*" if name == "flat" else f"{name.replace('-', '_')}-*"
        body = "".join(
            f'<a href="/{folder}/{quote(each.name)}#sha256='
            f'{hashlib.sha256(each.read_bytes()).hexdigest()}">{each.name}</a>'
            for each in (self.server.root / folder).glob(pattern)
        ).encode()
        if not (body := file.read_bytes() if file.is_file() else body):
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        return self.wfile.write(body if self.command == "GET" else b"")

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def index(tmp_path):
    (tmp_path / "index").mkdir()
    with Index(tmp_path / "index") as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def closed():
    """An address that refuses every connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


class Box(Sandbox):
    def quick(self, *arguments, env=None):
        """A command in this process, which saves starting a Python."""
        with pytest.MonkeyPatch.context() as patch, chdir(self.root):
            patch.setattr("signal.signal", lambda *_: None)
            for name, value in {**self.env, **(env or {})}.items():
                patch.setenv(name, value)
            code = cli.main(list(map(str, arguments)))
        return Ran(code, *self.capsys.readouterr())

    def lock(self, *arguments, env=None):
        ran = self.quick("lock", *arguments, env=env)
        assert ran.code == 0, ran.text
        return ran

    def publish(self, name, version, requires=()):
        generated.publish(self.default, name, version, requires)

    def installed(self):
        """What the environment of the group `g` holds."""
        ran = self.quick("exec", "g", "--", *LIST_PACKAGES)
        assert ran.code == 0, ran.text
        return dict(line.split("==") for line in self.read("installed.txt").split())

    def group(self, name):
        with chdir(self.root):
            return groups.read(config.load(), name)

    def packages(self, name):
        with chdir(self.root):
            return lockfile.load(config.load(), name).packages


@pytest.fixture
def box(tmp_path, tmp_path_factory, wheels, capsys):
    env = {
        "PINMATRIX_CACHE_DIR": str(tmp_path_factory.getbasetemp() / "pins-cache"),
        "UV_FIND_LINKS": str(wheels),
        "UV_HTTP_RETRIES": "0",
        "UV_PYTHON_DOWNLOADS": "never",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_FIND_LINKS": "",
        "XDG_CONFIG_HOME": str(tmp_path / "config"),
        "CUDA_VISIBLE_DEVICES": "",
    }
    made = Box(tmp_path / "mon projet é", env)
    made.root.mkdir()
    made.capsys = capsys
    return made


@pytest.fixture
def offline(box, tmp_path):
    """A project whose default index is a folder, with empty wheels for what pinmatrix adds."""
    box.default = tmp_path / "default"
    generated.publish_ours(box.default)
    box.write(tmp_path / "config/uv/uv.toml", f'index-url = "{box.default.as_uri()}"')
    box.env["UV_CACHE_DIR"] = str(tmp_path / "uv-cache")
    del box.env["UV_FIND_LINKS"]
    return box
