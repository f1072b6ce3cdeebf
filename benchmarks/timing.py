"""Times tools that take turns, round after round. All may cache bytecode."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

BIN = Path(sys.executable).parent


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.env = os.environ | {"PINMATRIX_CACHE_DIR": str(folder / "cache")}
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        self.seconds: dict[str, list[float]] = defaultdict(list)

    def rounds(self, count: int) -> Iterator[None]:
        """One more comes first, which builds the environments and is not counted."""
        yield
        self.seconds.clear()
        for _ in range(count):
            yield

    @contextmanager
    def elsewhere(self, folder: Path, **variables: str) -> Iterator[None]:
        """In another project, with a cache of its own."""
        usual = self.folder, self.env
        self.folder = folder
        self.env = self.env | variables | {"PINMATRIX_CACHE_DIR": f"{folder}-cache"}
        yield
        self.folder, self.env = usual

    def time(self, label: str, tool: str, *arguments: str, repeats: int = 1) -> None:
        """Records the wall time under the label."""
        walls = []
        for _ in range(repeats):
            started = time.perf_counter()
            command = [str(BIN / tool), *arguments]
            done = subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True)
            walls.append(time.perf_counter() - started)
            if done.returncode:
                sys.exit(f"{label} failed:\n{(done.stdout + done.stderr).decode()[-3000:]}")
        self.seconds[label].append(statistics.median(walls))
        print(f"  {label}: {self.seconds[label][-1]:.2f} s", file=sys.stderr, flush=True)

    def rival(self, label: str, tool: str, *arguments: str) -> None:
        """As `time`, and makes sure that the tool ran all that pinmatrix last did."""
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        self.time(label, tool, *arguments)
        for leg in json.loads((self.folder / ".pinmatrix/last-run.json").read_bytes())["legs"]:
            if leg["hardware"] == "cpu":
                cases = ElementTree.parse(self.folder / "out" / f"{leg['group']}.xml")
                if sum(1 for _ in cases.iter("testcase")) < len(leg["features"]):
                    sys.exit(f"{label} ran fewer checks of {leg['group']} than pinmatrix did")

    def table(self, comparisons: Sequence[tuple[str, str, float]]) -> str:
        """Each is two labels and a target. A ratio is formed within a round."""
        rows = ["| pinmatrix | Against | Ratio: median (range) | Target |", "|---|---|---|---|"]
        for ours, theirs, target in comparisons:
            ratios = [a / b for a, b in zip(self.seconds[ours], self.seconds[theirs], strict=True)]
            times = [f"{n}, {statistics.median(self.seconds[n]):.2f} s" for n in (ours, theirs)]
            spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
            rows.append(f"| {times[0]} | {times[1]} | {spread} | {target} |")
        return "\n".join(rows)
