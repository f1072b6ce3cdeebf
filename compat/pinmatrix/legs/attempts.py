"""Takes one leg from host to host, and from try to try, until it has run or nothing is left."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import msgspec

from pinmatrix.hosts import machines, retry, tasks
from pinmatrix.hosts.local import Host, LocalHost
from pinmatrix.hosts.machines import Build, Fit, Machine
from pinmatrix.hosts.routing import Fleet, Survey
from pinmatrix.legs.plan import PlannedLeg
from pinmatrix_suite.protocol.cells import Cell, Leg
from pinmatrix_suite.protocol.events import Check, Emit, Event, Need, event_of
from pinmatrix_suite.protocol.node_ids import file_of
from pinmatrix_suite.protocol.tally import Tally

_MOST_WORKERS = 8
# Each worker pays for its own import of torch, so a few checks do not earn one.
_CHECKS_PER_WORKER = 4


@dataclass
class Attempts:
    """`made` holds each try's host and what it saw there, in order."""

    planned: PlannedLeg
    needs: Sequence[Need]
    fleet: Fleet
    log: Path
    emit: Emit
    workers: int | None
    # How many legs share the cores of a host.
    rivals: int
    secret_names: Sequence[str]
    # pytest gets the user's terminal.
    is_attached: bool = False
    made: list[tuple[str, Tally]] = field(default_factory=list)
    survey: Survey = field(default_factory=lambda: Survey([]))
    seconds: float = 0.0

    def run(self) -> "Attempts":
        hardware = self.planned.job.hardware
        self.survey = self.fleet.survey(self.planned.target, hardware, self.needs)
        left = [fit for fit in self.survey.fits if fit.met]
        tries: Counter[str] = Counter()
        if left:
            for problem in self.survey.dead:
                self._tell(f"passing over {problem.text}")
            self._tell("waiting")
        while left and not self.fleet.stopping.is_set():
            # The hosts that meet the most needs and, of those, the ones tried least.
            most = max(fit.met for fit in left)
            best = [fit.host for fit in left if fit.met == most]
            fewest = min(tries[host.name] for host in best)
            equals = [host for host in best if tries[host.name] == fewest]
            if fewest and not retry.back_off(fewest, self.fleet.stopping):
                break
            with self.fleet.first_free(equals, hardware) as host:
                tally = self._try(host)
            tries[host.name] += 1
            problems = tally.problems if tally else []
            if tally and not any(map(retry.is_of_the_host, problems)):
                break
            if tries[host.name] == retry.TRIES or not any(map(retry.may_pass, problems)):
                left = [fit for fit in left if fit.host.name != host.name]
            if left and problems and not self.fleet.stopping.is_set():
                self._tell(f"trying again: {problems[-1].text}")
        if tries:
            self.emit({"event": "done", "seconds": self.seconds})
        return self

    def _try(self, host: Host) -> Tally | None:
        """None if the host turned out not to fit."""
        if self.fleet.stopping.is_set():
            return None
        tally, started = Tally(self.planned.job.hardware), time.monotonic()
        is_local, lack = isinstance(host, LocalHost), ""
        if self.is_attached:
            self.emit({"event": "attached"})
        self._tell("starting" if is_local else f"starting on {host.name}")
        with closing(tasks.stream(self._task(host), self.fleet.root, host, self.log)) as events:
            for event in events:
                if lack := self._lack(host, event, tally):
                    break
                if event["event"] == "problem" and (event["kind"] == "host" or not is_local):
                    event["text"] = f"{host.name}: {event['text']}"
                tally.add(event)
                self.emit(event)
        self.seconds = round(self.seconds + time.monotonic() - started, 1)
        if lack:
            others = [fit for fit in self.survey.fits if fit.host.name != host.name]
            self.survey = replace(self.survey, fits=[*others, Fit(host, lack=lack)])
            return None
        self.made.append((host.name, tally))
        return tally

    def _tell(self, stage: str) -> None:
        self.emit({"event": "stage", "text": stage})

    def _task(self, host: Host) -> tasks.Task:
        earned = len(self.planned.listed.checks) // _CHECKS_PER_WORKER
        workers = min(self.fleet.cores_of(host, self.rivals), earned, _MOST_WORKERS)
        workers = self.workers or max(1, workers)
        job = replace(self.planned.job, workers=workers, project_workers=self.workers)
        module = "pinmatrix_suite.leg.supervisor"
        target, files = self.planned.target, self.planned.files
        tests = list(map(file_of, job.tests))
        task = tasks.Task(
            target, module, asdict(job), files, tests, self.secret_names, job.env, self.is_attached
        )
        return replace(task, needs_project=bool(job.pins.check_packages))

    def _lack(self, host: Host, event: Event, tally: Tally) -> str:
        """Only a job sees a Slurm node's GPUs, and only a loaded torch tells its architectures."""
        built_for = event.get("facts", {}).get("cuda_architectures") or ()
        if event["event"] != "machine" and not built_for:
            return ""
        told = {"gpus": tally.environment.get("gpus", [])} if built_for else event
        machine = msgspec.convert(told, Machine)
        build = replace(Build.of(self.planned.target.packages), architectures=built_for)
        # A host that promised a GPU and shows none is a failure, which the leg itself reports.
        return machines.fit(host, machine, build, self.needs).lack if machine.gpus else ""

    @property
    def elsewhere(self) -> list[Check]:
        """The checks that were collected here, and belong to the group's other leg."""
        return [check for _, tally in self.made for check in tally.elsewhere.values()]

    def leg(self, collected: list[Check]) -> Leg:
        """The measured part of the leg. `collected` is what the group's other leg saw of it."""
        host, last = self.made[-1] if self.made else (None, Tally(self.planned.job.hardware))
        earlier = [tally for _, tally in self.made[:-1]]
        if last.problems or not last.ended:
            declared = [check for tally in earlier for check in tally.checks.values()]
            last.expect(declared, collected, self.planned.listed.named)
        if not self.made and not self.survey.dead:
            return last.leg(self.planned.target.name, absent=self.survey.reason)
        if not self.made or any(map(retry.is_of_the_host, last.problems)):
            others = {name: tally for name, tally in self.made if name != host}.values()
            for problem in [*(p for each in others for p in each.problems), *self.survey.dead]:
                last.add(event_of(problem))
        leg = replace(last.leg(self.planned.target.name), host=host)
        if not self.made:
            leg.reason, leg.features = self.survey.reason, last.cells(self.survey.reason)
        for tally in reversed(earlier):
            if not leg.environment["packages"]:
                leg.environment |= tally.environment
            leg.features |= _finished(tally, leg.features)
        if earlier:
            leg.environment["earlier_tries"] = [
                {"host": name, "problems": [problem.text for problem in tally.problems]}
                for name, tally in self.made[:-1]
            ]
        return leg


def _finished(tally: Tally, later: dict[str, Cell]) -> dict[str, Cell]:
    """The cells of an earlier try that stand: a later one must not turn a failure into a pass."""
    cut_short = {check.cell for check in tally.checks.values() if check.id not in tally.outcomes}
    cells = tally.cells("")
    for name in cut_short & later.keys():
        if later[name].verdict in ("broken", cells[name].verdict):
            del cells[name]  # A whole try says more.
    return {name: cell for name, cell in cells.items() if cell.verdict != "not-run"}
