"""Coverage from another host."""

import json


def test_the_data_comes_back_with_this_checkouts_paths(project, hosts, sshd):
    hosts(far=sshd.settings())
    project.replace("pyproject.toml", '1.0"]', '1.0", "pytest-cov"]')
    project.write("app.py", "def used():\n    return 1\n\ndef unused():\n    return 2\n")
    project.write("checks/test_app.py", "import app\n\ndef test_app():\n    assert app.used()\n")
    project.write("pytest.ini", "[pytest]\naddopts = --cov=app --cov-report=json\n")
    assert project.cli("lock", "old").code == 0
    ran = project.run("old", "--on", "far")
    assert (ran.code, ran.result["coverage"]["legs"]) == (0, {"old/cpu": 75}), ran.text
    assert json.loads(project.read("coverage.json"))["files"]["app.py"]["missing_lines"] == [5]
    assert str(project.root / "app.py").encode() in (project.root / ".coverage").read_bytes()
