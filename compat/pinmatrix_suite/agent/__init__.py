"""What a host does for pinmatrix: keep environments, and run tasks in them.

It runs in the host's own Python, with the standard library alone. This machine is one more host.
"""

from pinmatrix_suite.protocol.events import Problem


class CannotError(Exception):
    """The host cannot do what was asked."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.text)
        self.problem = problem
