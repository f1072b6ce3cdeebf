"""The onnx package's operator cases on the CPU provider, with one cell for each operator."""

import re
from importlib.util import find_spec

import pytest

from pinmatrix_suite.checks.marks import feature
from pinmatrix_suite.checks.onnxruntime.models import onnx_package
from pinmatrix_suite.plugin.recording import RecordValue

if find_spec("onnx"):
    from pinmatrix_suite.checks.onnxruntime import conformance

    OPERATORS = sorted(conformance.by_operator())
else:
    OPERATORS = ["all"]  # One cell, to say why there are no others.

REFUSAL = re.compile(
    r"NOT_IMPLEMENTED|is not a registered function|official support for domain"
    r"|\b(is|are) not supported|Unsupported (model IR version|pooling size)"
)


class Refused(Exception):
    """The runtime says that it lacks the operator."""


class Failed(Exception):
    """A valid case raised something else. The runtime's text names its build, so it goes below."""


@pytest.mark.parametrize(
    "operator",
    [
        pytest.param(
            operator,
            marks=feature(
                f"onnxruntime.conformance.{operator}", unsupported=(Refused, "refuses every case")
            ),
        )
        for operator in OPERATORS
    ],
)
def test_operator(operator: str, record_value: RecordValue) -> None:
    """Give ONNX's own answers for this operator; the value lists any cases that are refused."""
    onnx_package()
    cases = conformance.by_operator()[operator]
    refused = {}
    for case in cases:
        try:
            conformance.check(case)
        except AssertionError as error:
            raise AssertionError(f"case {case.name}: {' '.join(str(error).split())}") from error
        except Exception as error:
            if not REFUSAL.search(str(error)):
                raise Failed(f"case {case.name} raised {type(error).__name__}\n{error}") from error
            refused[case.name] = error
    if len(refused) == len(cases):
        raise Refused(f"the runtime refuses every case: {refused[cases[0].name]}")
    if refused:
        record_value({"refused": sorted(refused)})
