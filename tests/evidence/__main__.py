"""Holds pinmatrix's exit codes against plain pytest, on projects that are made from seeds.

usage: PYTHONPATH=tests python -m evidence [--projects 1000] [--jobs 2] [--journal FILE]

It needs Linux, git, sshd and the `test` dependency group. Exits 1 if there is a violation.
"""

import argparse
import json
import multiprocessing
import os
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from evidence import oracle, projects, routes

OUTCOMES = ("must fail", "must pass", "open")


def main():
    parser = argparse.ArgumentParser(prog="python -m evidence", description=__doc__.split("\n")[0])
    add = parser.add_argument
    add("--projects", type=int, default=1000, metavar="N", help="the seeds from 0 to N - 1")
    add("--only", type=int, nargs="+", metavar="SEED", help="these seeds instead")
    add("--jobs", type=int, default=2)
    add("--journal", type=Path, metavar="FILE", help="note each result; skip the seeds it has")
    add("--show", action="store_true", help="print every project, and not only a violating one")
    args = parser.parse_args()
    seeds = args.only or range(args.projects)
    results = {}
    if args.journal and args.journal.exists():
        noted = map(json.loads, args.journal.read_text().splitlines())
        results = {each["seed"]: each for each in noted if each["seed"] in seeds}
    left = [seed for seed in seeds if seed not in results]
    for result in attempts(left, args.jobs):
        results[result["seed"]] = result
        details = result.pop("details")
        if args.journal:
            with args.journal.open("a") as journal:
                journal.write(json.dumps(result) + "\n")
        violating = sum(bool(each["violations"]) for each in results.values())
        print(f"[{len(results)}/{len(seeds)}, {violating} violating] {line(result)}", flush=True)
        if result["violations"] or args.show:
            print(details, flush=True)
    summarise([results[seed] for seed in sorted(results)])
    print(f"{len(left)} of them ran now, in {sum(os.times()[:4]):.0f} CPU seconds")
    return int(any(each["violations"] for each in results.values()))


def attempts(seeds, jobs):
    if not seeds:
        return
    batches = defaultdict(list)
    for seed in seeds:
        batches[seed // len(projects.ROUTES)].append(seed)
    routes.import_pinmatrix()
    with tempfile.TemporaryDirectory(prefix="evidence-") as name, routes.lab(Path(name)) as lab:
        pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"))
        try:
            futures = [pool.submit(attempt_batch, lab, batch) for batch in batches.values()]
            for future in as_completed(futures):
                yield from future.result()
        finally:
            pool.shutdown(cancel_futures=True)


def attempt_batch(lab, seeds):
    baselines = {}
    with oracle.plain_pytest() as server:
        return [
            attempt(routes.Trial(lab, projects.generate(seed), server, baselines)) for seed in seeds
        ]


def attempt(trial):
    project = trial.project
    code = trial.take_route()
    replay = f"To replay: PYTHONPATH=tests python -m evidence --only {project.seed}\n"
    return {
        "seed": project.seed,
        "route": project.route,
        "kind": project.kind,
        "changes": project.changes,
        "shape": project.shape,
        "expected": trial.expected.outcome,
        "code": code,
        "violations": trial.violations,
        "details": "\n".join([project.listing(), *trial.transcript, replay]),
    }


def line(result):
    what = ", ".join([result["route"], result["kind"], *result["changes"]])
    if result["shape"]:
        what += f"; in {result['shape']}"
    said = f"seed {result['seed']} ({what}): {result['expected']}, exit {result['code']}"
    return said + "".join(f"\n  VIOLATION: {each}" for each in result["violations"])


def summarise(results):
    table("Route", results, lambda result: result["route"])
    table("Project", results, lambda result: result["kind"])
    single = [result for result in results if result["kind"] == "one fault"]
    table("The one fault", single, lambda result: result["changes"][0])
    in_a_case = [result for result in single if result["shape"]]
    table("The test that has it", in_a_case, lambda result: result["shape"])
    violating = [result for result in results if result["violations"]]
    print("", *map(line, violating), sep="\n")
    counts = Counter(result["expected"] for result in results)
    expected = ", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES)
    print(f"{len(results)} projects ({expected}), {len(violating)} with a violation")


def table(title, results, key):
    print(f"\n| {title} | Projects | Must fail | Must pass | Open | Violations |\n{'|---' * 6}|")
    for name in sorted(set(map(key, results))):
        own = [result for result in results if key(result) == name]
        counts = Counter(result["expected"] for result in own)
        violating = sum(bool(result["violations"]) for result in own)
        row = [name, len(own), *(counts[outcome] for outcome in OUTCOMES), violating]
        print(f"| {' | '.join(map(str, row))} |")


if __name__ == "__main__":
    sys.exit(main())
