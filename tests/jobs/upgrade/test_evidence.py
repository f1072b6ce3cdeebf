"""An upgrade passes only on what was compared."""

import os

import pytest

ONCE = """
import os, pathlib, time
import lib

def test_slow_once():
    mark = pathlib.Path(os.environ["MARK"])
    if "factor" in lib.scale.__code__.co_varnames and not mark.exists():
        mark.touch()
        time.sleep(600)
"""
AFTER_ANOTHER = """
import lib

seen = []

def test_first():
    seen.append(lib.scale.__code__.co_argcount)

def test_second():
    assert 2 not in seen
"""


def upgrade(shop, *arguments, **options):
    ran = shop.json("upgrade", "main", "pinmatrix-lib==1.3", *arguments, **options)
    (found,) = ran.result["comparisons"]
    return ran, {each["feature"]: (each["kind"], each["fails"]) for each in found["features"]}


@pytest.mark.parametrize(
    "line", ["pytestmark = pytest.mark.skip", "import absent", "def setup_function(): 1 / 0"]
)
def test_a_comparison_of_nothing_exits_3(shop, line):
    shop.replace("checks/test_lib.py", "import pytest\n", f"import pytest\n{line}\n")
    ran, _ = upgrade(shop)
    assert ran.code == 3
    assert "no check or test has a verdict on both sides" in ran.text


def test_one_file_that_neither_side_can_import_exits_3(shop):
    shop.write("checks/test_more.py", "import absent\n\ndef test_more(): pass\n")
    ran, _ = upgrade(shop)
    assert ran.code == 3
    assert "cannot be imported on either side" in ran.text


def test_a_test_that_the_new_pins_skip_exits_3(shop):
    skip = "@pytest.mark.skipif(lib.scale.__defaults__ == (2,), reason='new')\n"
    shop.replace("checks/test_lib.py", "def test_doubles", skip + "def test_doubles")
    ran, changes = upgrade(shop)
    assert ran.code == 3
    assert changes["checks/test_lib.py::test_doubles"] == ("no longer runs", False)


def test_a_typo_in_require_exits_2(shop):
    shop.setting('require = ["lib.factr"]')
    ran, _ = upgrade(shop)
    assert ran.code == 2
    assert "lib.factr" in ran.text
    assert "lib.factor" in ran.text


def test_a_check_that_times_out_once_is_flaky_and_no_regression(shop, tmp_path):
    shop.write("checks/test_once.py", ONCE)
    ran, changes = upgrade(shop, "--timeout", 8, env={"MARK": str(tmp_path / "mark")})
    assert changes["checks/test_once.py::test_slow_once"] == ("flaky", False)
    assert ran.code == 0
    assert "Regressions" not in ran.out


def test_a_test_that_fails_only_after_another_is_a_regression(shop):
    shop.write("checks/test_order.py", AFTER_ANOTHER)
    # One core, so that the leg has one worker.
    with shop.start("upgrade", "main", "pinmatrix-lib==1.3", preexec_fn=_one_core) as process:
        out, _ = process.communicate()
    assert process.returncode == 1
    assert "test_second" in out


def _one_core():

    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def test_bisect_judges_the_checks_that_ran(shop):
    skip = "@pytest.mark.parametrize('n', [1, pytest.param(2, marks=pytest.mark.skip)])\n"
    check = "@pytest.mark.feature('lib.two')\ndef test_two(n): assert lib.scale(1) == 2\n"
    shop.write("checks/test_two.py", f"import lib, pytest\n{skip}{check}")
    span = ["--package", "pinmatrix-lib", "--from", "1.5", "--to", "2.0"]
    ran = shop.cli("bisect", "lib.two", "--group", "other", *span)
    assert "pinmatrix-lib 2.0: supported → broken" in ran.out


def test_apply_leaves_a_range_that_the_groups_share(shop):
    own = '[project]\nname = "app"\nversion = "1"\ndependencies = ["pinmatrix-lib>=1"]\n'
    shop.write("pyproject.toml", own + shop.read("pyproject.toml"))
    shop.cli("lock")
    assert shop.cli("upgrade", "other", "pinmatrix-lib==1.3", "--apply").code == 0
    assert shop.read("pyproject.toml").startswith(own)
    assert 'other = ["pinmatrix-lib==1.3"]' in shop.read("pyproject.toml")
