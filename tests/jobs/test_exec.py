"""`exec` on this machine. tests/hosts/test_exec_there.py has the other hosts."""

import json
import os
import pty
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from pinmatrix import Workspace
from support import build_wheel, is_alive, wait_for

PINMATRIX = [sys.executable, "-P", "-m", "pinmatrix"]
SEES = """
    import json, os, sys, demo, mine, top, extra

    names = ["GIVEN", "PYTHONWARNINGS", "CUDA_VISIBLE_DEVICES", "PINMATRIX_STREAMS"]
    seen = {name: os.environ.get(name) for name in names}
    seen |= {"words": sys.argv[1:], "folder": os.getcwd(), "path": os.environ["PATH"]}
    print(json.dumps(seen | {"python": sys.executable}), file=sys.stderr)
    sys.stdout.buffer.write(sys.stdin.buffer.read())
"""


def test_the_command_gets_its_words_its_streams_and_the_group(project):
    project.setting('env = { GIVEN = "a b", PYTHONWARNINGS = "error", PYTHONPATH = "more" }')
    for module in ("src/mine.py", "top.py", "more/extra.py"):
        project.write(module, "")
    folder = project.write("deep/down/sees.py", SEES).parent
    words = ["--", "", "a  b", "$HOME", "*", "--on", "-h", "é\udcff"]
    data = bytes(range(256)) * 1000
    done = subprocess.run(
        [*PINMATRIX, "exec", "OLD", "--", "python", "sees.py", *words],
        cwd=folder,
        env=os.environ | project.env | {"CUDA_VISIBLE_DEVICES": "0,1"},
        input=data,
        capture_output=True,
    )
    assert (done.returncode, done.stdout) == (0, data), done.stderr
    assert done.stderr.startswith(b"old: python sees.py")
    seen = json.loads(done.stderr.splitlines()[-1])
    assert (seen["words"], seen["folder"]) == (words, str(folder))
    assert (seen["GIVEN"], seen["PYTHONWARNINGS"]) == ("a b", "error")
    assert (seen["CUDA_VISIBLE_DEVICES"], seen["PINMATRIX_STREAMS"]) == ("0,1", None)
    assert "/envs/old-" in seen["python"]
    assert seen["path"].startswith(f"{Path(seen['python']).parent}:")


def test_each_way_to_end_has_the_status_that_a_shell_gives(project, monkeypatch, capfd):
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    workspace = Workspace(project.root)
    for command, status, error in [
        (["sh", "-c", "sleep 600 & echo $!; kill -SEGV $$"], 139, ""),
        (["no such program"], 127, "`no such program` was not found"),
        ([project.root / "pyproject.toml"], 126, "cannot be run: Permission denied"),
    ]:
        result = workspace.exec("old", command=command)
        assert (result.exit_code, result.groups[0].status) == (status, status)
        assert result.groups[0].error.endswith(error)
    assert not is_alive(int(capfd.readouterr().out))


def test_all_groups_run_and_the_first_failure_counts(project):
    script = "import demo, sys; print('ran'); sys.exit(6 + demo.scale.__code__.co_argcount)"
    ran = project.cli("exec", "--", "python", "-c", script)
    assert (ran.code, ran.out) == (7, "ran\nran\n")
    assert ran.err.endswith("old  exit 7\nnew  exit 8\n")
    for words in (["old"], ["old", "--"], ["old", "python", "-V"]):
        ran = project.cli("exec", *words)
        assert (ran.code, "after `--`" in ran.err) == (2, True)


def test_an_environment_that_fails_is_never_a_pass(project, tmp_path):
    build_wheel(tmp_path, "pinmatrix-demo", "1.0", {"demo/__init__.py": "swapped = True\n"})
    env = {"UV_FIND_LINKS": str(tmp_path), "PINMATRIX_CACHE_DIR": str(tmp_path / "cache")}
    ran = project.cli("exec", "old", "--", "echo", "ran", env=env)
    assert (ran.code, ran.out, "Hash mismatch" in ran.err) == (3, "", True)


def test_a_change_to_the_environment_is_named_and_undone(project, tmp_path):
    # A wheel of this test's own, since the edit spoils its entry in uv's cache for good.
    modules = {"demo/__init__.py": f"# {tmp_path}\nn = 1\n", "demo/deep/a.py": "", "gone/b.py": ""}
    build_wheel(tmp_path, "pinmatrix-demo", "1.5", modules)
    project.env |= {"UV_FIND_LINKS": str(tmp_path), "PINMATRIX_CACHE_DIR": str(tmp_path / "cache")}
    project.replace("pyproject.toml", "demo==1.0", "demo==1.5")
    project.cli("lock", "old")
    enter = 'cd "$VIRTUAL_ENV"/lib/*/site-packages; '
    spoil = 'touch demo/deep/new.py ../../../bin/tool; rm -r gone; echo "n = 2" >> demo/__init__.py'
    ran = project.cli("exec", "old", "--", "sh", "-c", enter + spoil)
    site = f"lib/python3.{sys.version_info.minor}/site-packages"
    changes = f"changed {site}/demo/__init__.py, added {site}/demo/deep/new.py, removed {site}/gone"
    assert (ran.code, f"environment: added bin/tool, {changes}\n" in ran.err) == (3, True), ran.err

    # Bytecode that never looks at its source, and a file that is gone again, harm no later run.
    look = "ls demo/deep gone; touch demo/x; rm demo/x; python -I -c 'import demo; print(demo.n)'; "
    look += "python -m compileall -q --invalidation-mode unchecked-hash demo"
    ran = project.cli("exec", "old", "--", "sh", "-c", enter + look)
    assert (ran.code, "damaged; installing again" in ran.err) == (0, True), ran.err
    assert ran.out.split() == ["demo/deep:", "a.py", "gone:", "b.py", "1"]
    assert not list(tmp_path.glob("cache/envs/*/bytecode/**/demo"))


def test_a_reader_that_leaves_ends_it_quietly(project):
    with project.start("exec", "--", "yes") as client:
        assert client.stdout.readline() == "y\n"
        client.stdout.close()
        said = [line for line in client.stderr if "installing" not in line]
    assert (client.returncode, said) == (141, ["old: yes\n", "new: yes\n"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_the_client(project, number):
    script = "trap 'touch cleared; exit' TERM; setsid sleep 600 & echo $$ $!; wait"
    with project.start("exec", "--", "sh", "-c", script, start_new_session=True) as client:
        started = client.stdout.readline().split()
        client.send_signal(number)
        assert "new:" not in client.communicate()[1]
    assert client.returncode == (130 if number == signal.SIGINT else -number)
    wait_for(lambda: not any(map(is_alive, started)), 20)
    assert (project.root / "cleared").exists()


def test_the_terminal_and_its_ctrl_c_are_the_commands(project):
    near, far = pty.openpty()
    env = os.environ | project.env | {"TERM": "dumb"}
    command = ["setsid", "--ctty", *PINMATRIX, "exec", "--", "python", "-qi"]
    screen = bytearray()

    def answer(prompt, keys):
        while prompt not in screen:
            assert select.select([near], [], [], 120)[0], screen
            screen.extend(os.read(near, 1000))
        del screen[: screen.index(prompt) + len(prompt)]
        os.write(near, keys)

    streams = dict.fromkeys(["stdin", "stdout", "stderr"], far)
    with subprocess.Popen(command, cwd=project.root, env=env, **streams) as client:
        try:
            answer(b">>> ", b"import os, time; print(*map(os.isatty, (0, 1, 2)))\n")
            answer(b"True True True", b"print(open('/dev/tty').isatty() + 41); time.sleep(600)\n")
            answer(b"42", b"\x03")
            answer(b"KeyboardInterrupt", b"exit(0)\n")
            answer(b"new: python", b"")
            answer(b">>> ", b"exit(9)\n")
            assert client.wait(120) == 9
        finally:
            client.kill()
            os.close(near)
            os.close(far)


def test_it_runs_from_nox(project):
    project.write("noxfile.py", "from pinmatrix.nox import add_sessions\n\nadd_sessions()\n")
    words = ["-s", "pinmatrix", "--", "exec", "old", "--", "echo", "--", "hello"]
    nox, env = [sys.executable, "-m", "nox", *words], os.environ | project.env
    done = subprocess.run(nox, cwd=project.root, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "-- hello\n"), done.stderr
