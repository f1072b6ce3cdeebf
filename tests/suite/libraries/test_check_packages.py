"""A library's folder from outside. tests/test_manual.py follows the how-to, with a wheel."""

import pytest

LIBRARY = """\
from pinmatrix_suite.library import Explanation, Library


class Demo(Library):
    name = "demo"
    distributions = ("pinmatrix-demo",)

    def load(self):
        import demo

        return {"doubled": demo.scale(2)}

    def explain(self, failure):
        return Explanation(f"{failure.named()} is too old", "pin 2.0")
"""


@pytest.fixture
def box(project):
    """The two features lie in a check package of the project's, and it has no tests."""
    project.replace("pyproject.toml", 'tests = ["checks"]', 'check-packages = ["acme"]')
    (project.root / "checks").rename(project.root / "acme")
    project.write("acme/__init__.py", "")
    project.write("acme/library.py", LIBRARY)
    return project


def test_its_checks_are_judged_against_what_was_accepted(box):
    ran = box.run()
    assert ran.code == 0
    assert ran.verdicts("old") == {"demo.scale": "supported", "demo.factor": "unsupported"}
    assert ran.leg("new")["environment"]["doubled"] == 4
    assert box.cli("accept").code == 0
    box.replace("acme/test_demo.py", "== 4", "== 5")
    box.replace("acme/test_demo.py", "assert demo.scale(2, factor=3) == 6", "pytest.skip('no')")
    found = box.run("new").findings()
    assert found == {("regression", "new", "demo.scale"), ("no longer runs", "new", "demo.factor")}


def test_it_says_why_its_library_does_not_load(box):
    box.replace("acme/library.py", "demo.scale(2)", "demo.scale(2, factor=2)")
    ran = box.run()
    assert ran.findings() == {("no evidence", "old", None)}
    assert "demo did not load: pinmatrix-demo 1.0 is too old (TypeError" in ran.text
    assert set(ran.verdicts("old").values()) == {"not-run"}
    assert set(ran.verdicts("new").values()) == {"supported"}


def test_a_cuda_check_of_it_is_not_run_without_a_gpu(box):
    box.replace("acme/test_demo.py", "def test_factor", "@pytest.mark.cuda\ndef test_factor")
    ran = box.run("new")
    assert ran.verdicts("new") == {"demo.scale": "supported"}
    assert ran.verdicts("new", "cuda") == {"demo.factor": "not-run"}


@pytest.mark.parametrize(
    ("path", "old", "new", "code", "said"),
    [
        ("pyproject.toml", '["acme"]', '["acme", "acne"]', 2, "`check-packages` has `acne`"),
        ("pyproject.toml", '"acme"', '"acme-checks"', 2, "`acme-checks` is no name of a module"),
        ("acme/library.py", '("pinmatrix-demo",)', '("demo",)', 2, "applies to no group"),
        ("acme/library.py", '("pinmatrix-demo",)', '("Pinmatrix_Demo")', 0, "demo.factor"),
        ("acme/library.py", "class Demo(", "class Demo((", 3, "acme/library.py cannot be used"),
        ("acme/library.py", '    name = "demo"\n', "", 3, "one subclass of Library, which sets"),
        ("acme/library.py", "demo.scale(2)}", "object()}", 3, "JSON"),
        ("acme/test_demo.py", "import demo", "import nothing", 1, "No module named 'nothing'"),
    ],
)
def test_mistakes_in_it(box, path, old, new, code, said):
    box.replace(path, old, new)
    ran = box.run()
    assert ran.code == code
    assert said in ran.text


def test_an_explanation_that_raises_leaves_the_evidence(box):
    box.replace("acme/library.py", "demo.scale(2)", "demo.scale(2, factor=2)")
    box.replace("acme/library.py", 'f"{failure.named()} is too old"', "1 / 0")
    ran = box.run("old")
    assert ran.code == 3
    assert "unexpected keyword argument 'factor'" in ran.text
    assert "ZeroDivisionError" in ran.text
