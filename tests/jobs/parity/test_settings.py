"""The outer half: settings, the files that travel, the cells and the reports."""

import json
import tomllib

import msgspec
import pytest

from pinmatrix.base import config
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.formats.parity_results import CaseResult, ParityResult
from pinmatrix.jobs.parity import cases, job, parity_settings
from pinmatrix.pins.records import Target
from pinmatrix.report import output
from pinmatrix_suite.judge.findings import exit_code
from pinmatrix_suite.protocol.events import Problem
from support import REPO


def project_with(folder, models):
    text = f"[tool.pinmatrix.groups.a]\n[tool.pinmatrix.parity.models]\n{models}\n"
    (folder / "pyproject.toml").write_text(text)
    return config.parse(tomllib.loads(text), folder)


def case_of(status, **fields):
    return CaseResult(**{"model": "m", "provider": "p", "status": status, "detail": ""} | fields)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("atoll = 1", "pyproject.toml:3: unknown key `atoll`"),
        ("atol = inf", "must be finite"),
        ("atol = nan", "atol"),
        ("rtol.float32 = -1", "rtol.float32"),
        ('gaps = [{provider = "cuda", error = "FAIL"}]', "at least 12 characters"),
        ('gaps = [{error = "no provider is named"}]', "provider"),
        ("inputs.x.range = [2, 1]", "[lowest, highest]"),
        ("inputs.x = {range = [1, 2], value = 1}", "not both"),
        ('groups = ["b"]', "no group `b`"),
        ("providers = []", "providers"),
    ],
)
def test_bad_settings(tmp_path, fields, message):
    with pytest.raises(PinmatrixError) as raised:
        parity_settings.read(project_with(tmp_path, f'm = {{path = "m.onnx", {fields}}}'))
    assert message in str(raised.value)


def test_a_cuda_cell_needs_a_cuda_build(tmp_path):
    project = project_with(tmp_path, 'm = {path = "m.onnx"}')

    def cells(package):
        checks = cases.extra_checks(project, Target("a", {package: "1"})).checks
        return {check.cell: check.hardware for check in checks}

    assert cells("onnxruntime-gpu") == {"parity.m.cpu": "cpu", "parity.m.cuda": "cuda"}
    assert cells("onnxruntime") == {"parity.m.cpu": "cpu"}
    assert cells("torch") == {}


def test_external_data_travels_with_its_model(runtimes):
    (runtimes.root / "x.npz").touch()
    model = parity_settings.Model("external.onnx", npz="x.npz")
    case = cases.of(runtimes.root, parity_settings.Parity(), None, model, "cuda")
    assert case.files() == ["external.onnx", "external.bin", "x.npz"]


@pytest.mark.parametrize(
    ("statuses", "complete", "code"),
    [
        (["OK", "PROVIDER_GAP", "GAP_CLOSED", "MISSING_PROVIDER"], True, 0),
        (["OK"], False, 3),
        (["PROVIDER_UNBOUND", "FAIL"], False, 1),
        (["ERROR", "BAD_FIXTURE"], True, 2),
    ],
)
def test_the_gravest_status_decides(statuses, complete, code):
    found = [case_of(status) for status in statuses]
    about = {"created": "", "group": "g", "hardware": "cpu", "host": None, "environment": {}}
    problem = None if complete else Problem("host", "the link closed")
    result = ParityResult(**about, problem=problem, exit_code=0, cases=found)
    assert exit_code(job.findings(result, allow_missing=True)) == code


def test_a_models_words_stay_text_in_markdown():
    case = case_of("ERROR", model="a|b`.onnx", detail="<img src=x> [link](y)\n# heading")
    about = {"created": "", "group": "g", "hardware": "cpu", "host": "local", "environment": {}}
    result = ParityResult(**about, problem=None, exit_code=1, cases=[case])
    text = output.render(result, "markdown").decode()
    assert "| `` a\\|b`.onnx `` |" in text
    assert "&lt;img src=x&gt; \\[link\\](y) # heading" in text


def test_the_published_schema_is_current():
    published = json.loads((REPO / "compat/pinmatrix/schemas/parity.json").read_bytes())
    assert published["$defs"] == msgspec.json.schema(ParityResult)["$defs"]
