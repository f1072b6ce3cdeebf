"""Runs a check that some pin answers by corrupting memory, where it can harm no other check."""

from collections.abc import Callable

import torch

from pinmatrix_suite import isolation


def in_a_fork(check: Callable[[], None]) -> None:
    [error] = isolation.for_each(_error_of, [check])
    if isinstance(error, isolation.Died):
        # Which signal ends a corrupt process is chance, so it stays out of the first line.
        raise RuntimeError(f"decoding crashed the process\nIt {error}.")
    if error:
        raise error


def _error_of(check: Callable[[], None]) -> Exception | None:
    torch.set_num_threads(1)  # The parent's thread pool did not survive the fork.
    try:
        check()
    except Exception as error:
        return error
    return None
