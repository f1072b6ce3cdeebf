"""Each published schema, and the Struct that it is made from. Run this file to write them again."""

import json
from pathlib import Path

import msgspec

import pinmatrix
from pinmatrix.cli import cmd_doctor, cmd_envs
from pinmatrix.formats import verdict_files
from pinmatrix.formats.comparisons import BisectResult, UpgradeResult
from pinmatrix.formats.lock_results import LockResult
from pinmatrix.formats.parity_results import ParityResult
from pinmatrix.formats.runs import Result
from pinmatrix.formats.scans import Scan
from pinmatrix.jobs.init.proposal import Proposal
from pinmatrix.jobs.lanes.workflow import Listing

FOLDER = Path(pinmatrix.__file__).with_name("schemas")
STRUCTS = {
    "bisect": BisectResult,
    "doctor": cmd_doctor.Diagnosis,
    "envs": cmd_envs.Inventory,
    "init": Proposal,
    "lanes": Listing,
    "lock": LockResult,
    "parity": ParityResult,
    "run": Result,
    "scan": Scan,
    "upgrade": UpgradeResult,
    "verdicts": verdict_files.Verdicts,
}


def schema(name):
    return json.loads((FOLDER / f"{name}.json").read_bytes())


def derived(name):
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.loads(json.dumps(dialect | msgspec.json.schema(STRUCTS[name])))


if __name__ == "__main__":
    for each in STRUCTS:
        if not (FOLDER / f"{each}.json").exists() or schema(each) != derived(each):
            (FOLDER / f"{each}.json").write_text(json.dumps(derived(each), indent=1) + "\n")
