"""What plain pytest shows of a project, and what follows for pinmatrix's exit code.

Nothing here imports pinmatrix, or reads a file that it wrote.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

SESSION = "the session"


@dataclass
class Seen:
    """Names of tests and subtests. A file, a folder or the session can fail too."""

    failed: set[str] = field(default_factory=set)
    passed: set[str] = field(default_factory=set)
    with_feature: set[str] = field(default_factory=set)

    @property
    def ran(self):
        """A skip or an expected failure did not."""
        return {name for name in self.failed | self.passed if "::" in name}

    def baseline(self, is_comparison):
        """In `run`, only a test with a `feature` marker can be accepted."""
        if is_comparison:
            return self.ran
        return {name for name in self.ran if name.partition(" / ")[0] in self.with_feature}


@dataclass(frozen=True)
class Expectation:
    outcome: str  # "must fail", "must pass" or "open"
    why: str

    def is_broken_by(self, code):
        allowed = {"must fail": (1, 3), "must pass": (0,), "open": (0, 1, 3)}
        return code not in allowed[self.outcome]


@contextmanager
def plain_pytest():
    """The `server` that `observe` needs. It loads no installed plugin, so none of pinmatrix."""
    command = [sys.executable, Path(__file__).with_name("fork_server.py")]
    env = {"PATH": os.defpath, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=env, **pipes) as server:
        yield server


def observe(server, files):
    """Runs pytest on these files, and again after each crash for the tests that are left."""
    seen, done, parents = Seen(), set(), set()
    with tempfile.TemporaryDirectory(prefix="oracle-") as folder:
        for path, text in {"pytest.ini": "[pytest]\nmarkers = feature\n", **files}.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_text(text)
        while True:
            code, named, crashed = _pytest(server, folder, done)
            seen.passed |= named["passed"]
            seen.failed |= named["failed"]
            seen.with_feature |= named["has a feature"]
            parents |= named["has subtests"]
            if not crashed:
                is_explained = code in (0, 5) or (code == 1 and named["failed"])
                if not (is_explained and named["finished"]):
                    seen.failed.add(SESSION)
                break
            seen.failed.add(crashed)
            done |= {crashed} | (named["begin"] & named["collected"])
            if named["collected"] and named["collected"] <= done:
                break
    # A test with subtests passes even if they all skip, so only they speak for it.
    seen.passed -= seen.failed | parents
    return seen


def _pytest(server, folder, done):
    """The exit code, the names in each kind of event, and the step that never ended, if any."""
    log = Path(folder, "events")
    log.write_text("")
    env = {"RECORDER_LOG": str(log), "RECORDER_DONE": json.dumps(sorted(done))}
    arguments = ["tests", "-p", "recorder", "-p", "no:cacheprovider"]
    arguments += ["--continue-on-collection-errors", "--tb=no", "--assert=plain"]
    request = {"folder": folder, "env": env, "arguments": arguments}
    print(json.dumps(request), file=server.stdin, flush=True)
    code = int(server.stdout.readline())
    named, under_way = defaultdict(set), []
    for event, name in map(json.loads, log.read_text().splitlines()):
        named[event].add(name)
        if event == "begin":
            under_way.append(name)
        elif event == "end":
            under_way.pop()
    return code, named, under_way[-1] if under_way else None


def expect(before, after, *, is_comparison, is_harmless):
    """`is_harmless` says that the project is unchanged, or that it only gained passing tests."""
    baseline = before.baseline(is_comparison)
    excused = before.failed if is_comparison else before.failed & baseline
    if new := after.failed - excused:
        return Expectation("must fail", f"pytest shows a failure of {', '.join(sorted(new))}")
    if lost := baseline - after.ran:
        return Expectation("must fail", f"it no longer runs {', '.join(sorted(lost))}")
    if not (baseline if is_comparison else after.ran):
        return Expectation("must fail", "nothing ran")
    # pinmatrix may also stop at an improvement, or at an accepted failure that has a new cause.
    if is_harmless and after.failed == before.failed and after.failed <= after.ran:
        return Expectation("must pass", "no new failure, and all that ran still runs")
    return Expectation("open", "a change, but no new failure and no lost check")
