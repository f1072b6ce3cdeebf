"""The reference: a model on the CPU provider with no graph rewrites, since those can be wrong."""

import re
from pathlib import Path

import onnxruntime as ort

from pinmatrix_suite.tasks.parity import casts, inputs, model_files, sessions
from pinmatrix_suite.tasks.parity.case import BadFixture, Case, Stop, error_text
from pinmatrix_suite.tasks.parity.comparison import Comparison, Outputs, compare

_CANNOT = re.compile(r"(?i)not[ _]implemented|is not supported with|is not a registered function")


class Reference:
    """Chooses a case's inputs and computes the expected outputs, or raises Stop."""

    def __init__(self, case: Case) -> None:
        self.case = case
        model_files.check_file(case.model)
        for name in case.data_files:
            model_files.check_file(name, "the model's external data file ")
        try:
            self.session = sessions.create(Path(case.model), optimise=False)
        except Exception as error:
            bad_file = model_files.not_loaded(case, error, ort.__version__)
            raise _no_reference(error) or bad_file from None
        self.inputs = inputs.fit(inputs.plan(self.session.raw.get_inputs(), case), self._accepts)
        self.draws = inputs.draws(self.inputs, case.seed)
        self.expected = self._run()
        if not self.compare(self.expected).has_evidence:
            raise self._bad_inputs("every output is NaN or empty, which proves nothing")

    def run_on(self, session: sessions.Session) -> Outputs:
        return {draw: casts.run(session, feeds) for draw, feeds in self.draws.items()}

    def compare(self, actual: Outputs) -> Comparison:
        return compare(self.session.raw.get_outputs(), actual, self.expected, self.case)

    def require_repeatable(self, times: int) -> None:
        """On one session: a new one in the same process would draw the same random numbers."""
        for _ in range(times):
            if fault := self.compare(self._run()).fault:
                raise Stop("NOT_REPEATABLE", f"a second run on the CPU differs: {fault}")

    def _run(self) -> Outputs:
        try:
            return self.run_on(self.session)
        except Stop:
            raise
        except Exception as error:
            raise _no_reference(error) or self._bad_inputs(error_text(error)) from None

    def _accepts(self, trial: list[inputs.Input]) -> bool:
        try:
            for feeds in inputs.draws(trial, self.case.seed).values():
                casts.run(self.session, feeds)
        except Exception:
            return False
        return True

    def _bad_inputs(self, why: str) -> BadFixture:
        fed = "; ".join(f"{each.name}: {each}" for each in self.inputs[:8])
        return BadFixture(
            f"the model does not work on the CPU with these inputs ({fed}): {why.rstrip('.')}. "
            "Set its `dims`, `inputs` or `npz`"
        )


def _no_reference(error: Exception) -> Stop | None:
    if not _CANNOT.search(str(error)):
        return None
    text = error_text(error)
    return Stop("ERROR", f"the reference (the CPU provider) cannot run the model: {text}")
