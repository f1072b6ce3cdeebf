"""What a result is evidence of."""

import subprocess
from pathlib import Path


def commit_of(folder: Path) -> tuple[str | None, bool | None]:
    """The commit that is checked out, and whether the tree differs from it. Nones outside git."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch"]
    try:
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return None, None
    lines = done.stdout.decode(errors="replace").splitlines()
    commit = lines[0].removeprefix("# branch.oid ") if lines else ""
    if not commit.isalnum():  # No repository, or `(initial)`.
        return None, None
    return commit, any(not line.startswith("#") for line in lines)
