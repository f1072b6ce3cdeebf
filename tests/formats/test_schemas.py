"""The published schemas equal their Structs, and the commands' output follows them."""

import json
import subprocess
import sys

import jsonschema
import pytest

from formats.published import FOLDER, STRUCTS, derived, schema
from support import Sandbox, build_wheel


@pytest.mark.parametrize("name", STRUCTS)
def test_a_schema_equals_its_struct(name):
    assert schema(name) == derived(name), "run tests/formats/published.py"


def test_no_schema_is_left_out():
    assert {file.stem for file in FOLDER.iterdir()} == set(STRUCTS)


def test_real_output_follows_its_schema(project):
    for command in (["lock"], ["run", "old"], ["lanes"], ["envs"], ["doctor", "old"]):
        jsonschema.validate(project.json(*command).result, schema(command[0]))
    assert project.cli("accept").code == 0
    verdicts = json.loads(project.read("constraints/old.verdicts.json"))
    jsonschema.validate(verdicts, schema("verdicts"))
    verdicts["cpu"]["demo.scale"]["verdict"] = "not-run"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(verdicts, schema("verdicts"))


def test_a_proposal_and_a_diagnosis_follow_theirs(project, tmp_path):
    build_wheel(tmp_path, "onnxruntime", "0.0.1", {"onnxruntime.py": "raise OSError('no')"})
    box = Sandbox(tmp_path / "fresh", project.env | {"UV_FIND_LINKS": str(tmp_path)})
    box.write("requirements.txt", "onnxruntime==0.0.1\n")
    proposal = box.json("init").result
    jsonschema.validate(proposal, schema("init"))
    assert box.cli("lock").code == 0
    diagnosis = box.json("doctor", proposal["groups"][0]["name"]).result
    assert [problem["library"] for problem in diagnosis["problems"]] == ["onnxruntime"]
    jsonschema.validate(diagnosis, schema("doctor"))


def test_the_standalone_suite_writes_a_result_of_a_run(tmp_path):
    source = "import pytest\ndef test_a(): ...\n@pytest.mark.cuda\ndef test_b(): ...\n"
    (tmp_path / "test_it.py").write_text(source)
    command = [sys.executable, "-m", "pinmatrix_suite", "--no-suite", "test_it.py"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    result = json.loads((tmp_path / "pinmatrix-result.json").read_bytes())
    assert [leg["hardware"] for leg in result["legs"]] == ["cpu", "cuda"]
    jsonschema.validate(result, schema("run"))
