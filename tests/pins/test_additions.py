"""The NumPy and pytest that pinmatrix adds give way to a group's own pins."""

import pytest

GROUP = "[tool.pinmatrix]\n[tool.pinmatrix.groups.g]\n[dependency-groups]\ng = {}\n"
TESTS = """
import os, pytest

@pytest.mark.parametrize("x", [1, 2])
def test_passes(x, tmp_path): ...
def test_fails(): assert 1 == 2
def test_crashes(): os.abort()
def test_skips(): pytest.skip("no")
@pytest.mark.feature("app.refuses", unsupported=(TypeError, "keyword"))
def test_refuses(): int(nothing=1)
"""


def pin(box, *pins):
    box.write("pyproject.toml", GROUP.format(list(pins)))


@pytest.mark.parametrize(
    "pins", [["pytest==7.4.4"], ["pytest==7.0.0", "pytest-xdist==3.2.0", "pluggy==1.2.0"]]
)
def test_an_old_pytest_gives_the_same_verdicts(box, pins):
    pin(box, *pins)
    box.setting('tests = ["test_it.py"]')
    box.write("test_it.py", TESTS)
    box.write("pytest.ini", "[pytest]\naddopts = " + "-n2" * (len(pins) > 1))
    box.lock()
    ran = box.run()
    assert f"pytest=={ran.leg('g')['environment']['packages']['pytest']}" == pins[0]
    assert {name.rpartition("_")[2]: verdict for name, verdict in ran.verdicts("g").items()} == {
        "passes[1]": "supported",
        "passes[2]": "supported",
        "fails": "broken",
        "crashes": "broken",
        "skips": "not-run",
        "app.refuses": "unsupported",
    }


@pytest.mark.parametrize("lowest", [False, True])
@pytest.mark.parametrize("needs", ["pytest==6.2.5", "pm-plugin>=1"])
def test_a_pytest_that_is_too_old(offline, needs, lowest):
    offline.publish("pytest", "6.2.5")
    offline.publish("pm-plugin", "1", ["pytest<7"])
    pin(offline, needs)
    offline.replace("pyproject.toml", "g]\n", "g]\n" + 'resolution = "lowest"\n' * lowest)
    ran = offline.quick("lock")
    assert ran.code == 2
    assert "pinmatrix needs pytest 7 or later, and the pins allow only up to 6.2.5" in ran.text
    assert ("for pm-plugin" in ran.text) == (needs != "pytest==6.2.5")


def test_our_numpy_takes_no_package_back_to_an_old_release(offline):
    offline.publish("pm-audio", "1", ["pm-jit"])
    offline.publish("pm-jit", "1", ["numpy"])
    offline.publish("pm-jit", "2", ["numpy<2"])
    pin(offline, "pm-audio")
    offline.lock()
    assert [offline.packages("g")[name] for name in ("pm-jit", "numpy")] == ["2", "1.26.4"]


@pytest.fixture
def torch(offline):
    offline.publish("torch", "2.2.2")
    offline.publish("torch", "2.3.0")
    offline.publish("torchvision", "0.17.2", ["numpy", "torch==2.2.2"])
    offline.publish("pm-new", "1", ["numpy>=2"])
    offline.publish("pm-types", "1", ["numpy>=2 ; python_version >= '3.13'"])
    offline.publish("onnxruntime", "1.15.0", ["numpy>=1.21"])
    offline.publish("onnxruntime", "1.19.0", ["numpy>=1.21"])
    return offline


@pytest.mark.parametrize(
    ("pins", "numpy", "said"),
    [
        (["torch==2.2.2", "torchvision==0.17.2"], "1.26.4", "since torch 2.2.2 is built for"),
        (["torch==2.2.2", "pm-types"], "1.26.4", "NumPy is held below 2"),
        (["torch==2.2.2", "numpy>=2"], "2.3", "and the pins demand NumPy 2"),
        (["torch==2.2.2", "pm-new"], "2.3", "and the pins demand NumPy 2"),
        (["torch==2.3.0"], "2.3", ""),
    ],
)
def test_a_pin_that_needs_numpy_1_and_does_not_say_so(torch, pins, numpy, said):
    pin(torch, *pins)
    ran = torch.lock()
    assert torch.packages("g")["numpy"] == numpy
    assert (ran.err.count("warning"), said in ran.err) == (bool(said), True)
    assert ("demand" in torch.lock("--check").err) == ("demand" in said)


def test_numpy_1_at_the_lowest_resolution(torch):
    pin(torch, "onnxruntime>=1.14")
    torch.replace("pyproject.toml", "g]\n", 'g]\nresolution = "lowest"\n')
    torch.lock()
    assert [torch.packages("g")[name] for name in ("onnxruntime", "numpy")] == ["1.15.0", "1.26.4"]


def test_the_last_releases_lock_with_the_wrong_numpy_is_stale(torch, monkeypatch):
    pin(torch, "torch==2.2.2")
    with monkeypatch.context() as patch:
        patch.setattr("pinmatrix.pins.numpy_1.at_odds", lambda *_: {})
        torch.lock()
    torch.replace("constraints/g.txt", "# setting: none\n", "")
    assert "torch 2.2.2 is built for NumPy 1" in torch.quick("lock", "--check").text
    torch.lock()
    assert torch.packages("g")["numpy"] == "1.26.4"


@pytest.mark.parametrize(("version", "major"), [("1.3.7", "1"), ("1.4.0", "2")])
def test_a_real_wheel_shows_which_numpy_it_is_built_for(box, version, major):
    """Both releases are of 2024 or earlier, and neither declares a limit."""
    pin(box, f"bottleneck=={version}")
    box.replace("pyproject.toml", "g]\n", 'g]\npython = "3.11"\n')
    box.lock()
    assert box.packages("g")["numpy"].startswith(f"{major}.")
