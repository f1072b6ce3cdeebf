"""A few of the seeds. For more, run differential.py."""

import pytest

from pins import differential


@pytest.mark.parametrize("seed", [0, 2, 5, 17, 81])
def test_a_lock_installs_what_pip_or_uv_would(tmp_path, seed):
    assert differential.compare(tmp_path, seed) == "same"
