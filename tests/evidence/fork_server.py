"""Runs pytest once for each line of its input, and answers with the exit code.

Each run is a fork, which saves the time to import pytest. It ends as any Python process does, so
what a conftest gave to `atexit` counts.
"""

import json
import os
import signal
import sys

import pytest

for line in sys.stdin:
    if child := os.fork():
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        continue
    request = json.loads(line)
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    os.chdir(request["folder"])
    sys.path.insert(0, request["folder"])  # As `python -m pytest` does.
    os.environ.update(request["env"])
    signal.alarm(600)
    sys.exit(pytest.main(request["arguments"]))
