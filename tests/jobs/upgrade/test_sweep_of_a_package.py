"""The sweep of a library that the user describes, in one of the `check-packages`."""

import pytest

from pinmatrix.base import config
from pinmatrix.base.errors import PinmatrixError
from pinmatrix.hosts import tasks
from pinmatrix.jobs.upgrade import numerics
from pinmatrix.pins import lockfile
from pinmatrix.pins.records import Target
from pinmatrix_suite.tasks.sweep import outputs

LIBRARY = """
from pinmatrix_suite.library import Library

class Lib(Library):
    name = "lib"
    distributions = ("pinmatrix-lib",)
"""
MOVED = [{"pinmatrix-lib": "1.0"}, {"pinmatrix-lib": "2.0"}]


@pytest.fixture
def described(shop):
    shop.setting('check-packages = ["lib_checks"]')
    shop.write("lib_checks/__init__.py", "")
    shop.write("lib_checks/library.py", LIBRARY)
    return shop


def sweep(box, packages=MOVED):
    project = config.load()
    target = Target.locked(lockfile.load(project, "main"))

    def run(module, arguments):
        return tasks.run(tasks.Task(target, module, arguments), box.root)

    return numerics.sweep(run, "lib_checks", packages, target.pins(project))


def test_an_upgrade_shows_what_its_calls_now_answer(described):
    calls = ["lib.scale(2)", "lib.scale(.25)", "lib.legacy()", "limit: lib.LIMIT > 0"]
    described.write("lib_checks/sweep.py", f"CALLS = {calls}")
    ran = described.json("upgrade", "main", "pinmatrix-lib==2.0", "--feature", "lib.limit")
    (found,) = ran.result["comparisons"]
    fields = "operator", "kind", "calls", "reproducer", "before", "imports"
    assert [tuple(row[field] for field in fields) for row in found["numerics"]] == [
        ("scale", "value", 2, "lib.scale(2)", "4", "import lib"),
        ("legacy", "raises", 1, "lib.legacy()", "1", "import lib"),
    ]
    assert "4 → 5" in ran.out.partition("Operators that it calls")[2].partition("<details>")[0]
    assert "4 calls to lib on the CPU" in ran.out


def test_nothing_is_swept_without_a_sweep_or_if_another_package_moved(described):
    assert sweep(described) is None
    described.write("lib_checks/sweep.py", "IMPORT = 'from lib import scale'\nCALLS = ['scale(2)']")
    assert sweep(described, [MOVED[0], MOVED[0]]) is None
    assert sweep(described).calls[0].outputs[0].values == [4]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("CALLS = 'lib.scale(2)'", "it must set CALLS to a list of expressions"),
        ("import lib\nCALLS = [lib.scale(2)]", "CALLS holds 4, which is not the text"),
        ("CALLS = ['lib.scale(2']", r"lib.scale\(2: SyntaxError"),
        ("CALLS = ['lib.scale(np.nan)']", "NameError: name 'np' is not defined"),
        ("CALLS = ['1']\ndef describe(result): 1 / 0", "the result of 1 cannot be read"),
        ("import os\nos.abort()", "was killed by SIGABRT"),
    ],
)
def test_a_sweep_that_cannot_be_used_is_missing_evidence(described, source, said):
    described.write("lib_checks/sweep.py", source)
    with pytest.raises(PinmatrixError, match=f"lib_checks.*{said}") as raised:
        sweep(described)
    assert raised.value.code == 3


def test_the_nesting_of_a_result_counts():
    assert outputs.describe([[1, 2], [3]]) != outputs.describe([[1], [2, 3]])
    assert outputs.describe({"a": [1]}) != outputs.describe({"a": 1})


def test_a_sweep_needs_the_library_py_beside_it(described):
    (described.root / "lib_checks/library.py").rename(described.root / "lib_checks/sweep.py")
    with pytest.raises(PinmatrixError, match=r"no library\.py beside it"):
        sweep(described)


def test_a_library_py_that_cannot_be_used_is_named(described):
    described.write("lib_checks/library.py", "")
    with pytest.raises(PinmatrixError, match=r"lib_checks/library\.py cannot be used"):
        sweep(described)
