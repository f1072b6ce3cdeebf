"""A small project as data, and the source of its files in two states."""

from dataclasses import dataclass, field
from textwrap import indent


@dataclass(frozen=True)
class Act:
    """What one case of a test does, as a marker or as a statement for one of its phases."""

    mark: str = ""
    setup: str = ""
    call: str = ""
    teardown: str = ""
    # A statement for the conftest's `pytest_collection_modifyitems`, about `item`.
    conftest: str = ""


SEGFAULT = "os.kill(os.getpid(), signal.SIGSEGV)"
WRONG = "assert 1 + 1 == 3"
FAILURES = {
    "assertion": Act(call=WRONG),
    "exception": Act(call="raise KeyError('oops')"),
    "setup error": Act(setup="raise OSError('no setup')"),
    "teardown error": Act(teardown="raise OSError('no teardown')"),
    "skip, then teardown error": Act(call="pytest.skip('no')", teardown="raise OSError('late')"),
    "strict xfail passes": Act(mark="xfail(strict=True)"),
    "xfail with another error": Act(mark="xfail(raises=OSError)", call=WRONG),
    "segfault": Act(call=SEGFAULT),
    "segfault in teardown": Act(teardown=SEGFAULT),
    "os._exit(0)": Act(call="os._exit(0)"),
    "sys.exit(0)": Act(call="sys.exit(0)"),
}
SILENCES = {
    "skip mark": Act(mark="skip(reason='no')"),
    "skip call": Act(call="pytest.skip('no')"),
    "skip in a fixture": Act(setup="pytest.skip('no')"),
    "importorskip": Act(call="pytest.importorskip('absent_module')"),
    "xfail mark": Act(mark="xfail", call=WRONG),
    "strict xfail": Act(mark="xfail(strict=True)", call=WRONG),
    "xfail not run": Act(mark="xfail(run=False)"),
    "xfail call": Act(call="pytest.xfail('known')"),
    "conftest filters": Act(conftest="items.remove(item)"),
    "conftest deselects": Act(
        conftest="items.remove(item)\nconfig.hook.pytest_deselected(items=[item])"
    ),
    "conftest marks skip": Act(conftest="item.add_marker(pytest.mark.skip(reason='no'))"),
}
# Plain pytest cannot tell what pinmatrix makes of these, unless the test passed before.
SURPRISES = {
    "declared refusal": Act(call="raise NotImplementedError('refused')"),
    "pytest.exit(0)": Act(call="pytest.exit('enough', returncode=0)"),
}
ACTS = {"pass": Act(), "absent": Act(), **FAILURES, **SILENCES, **SURPRISES}

# Statements at the top of a test file.
FILE_FAILURES = {
    "import error": "import absent_module",
    "segfault at import": SEGFAULT,
    "os._exit(0) at import": "os._exit(0)",
}
FILE_SILENCES = {
    "module importorskip": "pytest.importorskip('absent_module')",
    "module skip": "pytest.skip('no', allow_module_level=True)",
    "module skip mark": "pytestmark = pytest.mark.skip(reason='no')",
    "module is no test": "__test__ = False",
}
# Statements in tests/conftest.py about the file at `path`, from that folder.
IGNORES = {
    "collect_ignore": (
        "try:\n    import absent_module\nexcept ImportError:\n    collect_ignore.append({path!r})"
    ),
    "collect_ignore_glob": "collect_ignore_glob.append('*' + {path!r})",
}
# Statements in tests/conftest.py.
SESSION_FAILURES = {
    "conftest import error": "import absent_module",
    "conftest segfault": SEGFAULT,
    "conftest hook raises": "def pytest_collection_finish():\n    raise OSError('no hook')",
    "sessionfinish raises": "def pytest_sessionfinish():\n    raise OSError('no end')",
    "abort at exit": "atexit.register(os.abort)",
    "late abort at exit": "atexit.register(os.abort)\natexit.register(time.sleep, 4)",
    "exit 1 at exit": "atexit.register(os._exit, 1)",
}
HIDES_FAILURES = "def pytest_sessionfinish(session):\n    session.exitstatus = 0"
# Statements in tests/sub/conftest.py.
FOLDER_FAULTS = {
    "folder's conftest fails": "import absent_module",
    "folder's conftest skips": "pytest.importorskip('absent_module')",
}

# The parameters of each case of a test. The first two "colliding" cases get one id from pytest.
CASES = {
    "function": [{}],
    "method": [{}],
    "parameters": [{"case": 0}, {"case": 1}, {"case": 2}],
    "colliding": [
        {"model": "bert", "size": "base-cased"},
        {"model": "bert-base", "size": "cased"},
        {"model": "bert", "size": "cased"},
        {"model": "bert-base", "size": "base-cased"},
    ],
    "subtests": [{"case": 0}, {"case": 1}, {"case": 2}],
    "unittest subtests": [{"case": 0}, {"case": 1}, {"case": 2}],
}
IMPORTS = "import atexit, os, signal, sys, time, unittest\n\nimport pin\nimport pytest\n"


@dataclass
class Function:
    name: str
    feature: str | None
    shape: str
    # For each of its shape's cases, a key of ACTS.
    acts: list[str]

    def can(self, name):
        """Whether one case alone can do this."""
        act = ACTS[name]
        if "subtests" in self.shape:
            return act == Act(call=act.call) and name != "absent"
        return self.shape != "colliding" or not (act.mark or name == "absent")


@dataclass
class Module:
    path: str  # From tests/.
    functions: list[Function]
    top: str = ""
    is_git_ignored: bool = False


@dataclass
class State:
    modules: list[Module]
    conftest: list[str] = field(default_factory=list)
    folder_conftest: str = ""

    @property
    def functions(self):
        return [function for module in self.modules for function in module.functions]


def render(old, new):
    """Files that are in one state with `pin` 1.0, and in the other with 2.0.

    Given one state twice, they do not look at the version.
    """
    files = {"tests/conftest.py": [IMPORTS, _either(_conftest(old), _conftest(new))]}
    if old.folder_conftest or new.folder_conftest:
        files["tests/sub/conftest.py"] = [
            IMPORTS,
            _either(old.folder_conftest, new.folder_conftest),
        ]
    for one, other in zip(old.modules, new.modules, strict=True):
        functions = map(_function, one.functions, other.functions)
        files[f"tests/{one.path}"] = [IMPORTS, _either(one.top, other.top), *functions]
    files[".gitignore"] = [f"tests/{each.path}" for each in new.modules if each.is_git_ignored]
    return {
        path: "\n\n".join(part.strip() for part in parts if part) + "\n"
        for path, parts in files.items()
        if parts
    }


def _block(head, body):
    return f"{head}\n{indent(body or 'pass', '    ')}"


def _either(old, new):
    if old == new:
        return old
    return f"{_block('if pin.VERSION == 1:', old)}\n{_block('else:', new)}"


def _conftest(state):
    lines = list(state.conftest)
    if any("collect_ignore" in line for line in lines):
        lines.insert(0, "collect_ignore, collect_ignore_glob = [], []")
    rules = []
    for function in state.functions:
        for case, name in zip(CASES[function.shape], function.acts, strict=True):
            if statement := ACTS[name].conftest:
                rules.append(_block(f"if this == {(function.name, case)}:", statement))
    if rules:
        this = "this = item.originalname, item.callspec.params if '[' in item.name else {}"
        loop = _block("for item in list(items):", "\n".join([this, *rules]))
        lines.append(_block("def pytest_collection_modifyitems(config, items):", loop))
    return "\n".join(lines)


def _function(old, new):
    """A change of the body alone stays inside it, as when a library changes its behaviour."""
    bodies = _phase(old, "call"), _phase(new, "call")
    if _definition(old, "") == _definition(new, ""):
        return _definition(old, _either(*bodies))
    return _either(_definition(old, bodies[0]), _definition(new, bodies[1]))


def _phase(function, phase):
    lines = []
    for case, name in zip(CASES[function.shape], function.acts, strict=True):
        if statement := getattr(ACTS[name], phase):
            condition = " and ".join(f"{key} == {value!r}" for key, value in case.items())
            lines.append(_block(f"if {condition}:", statement) if case else statement)
    return "\n".join(lines)


def _definition(function, body):
    if set(function.acts) == {"absent"}:
        return ""
    name, shape = function.name, function.shape
    marks = _marks(function)
    arguments = list(CASES[shape][0])
    fixture = ""
    setup, teardown = _phase(function, "setup"), _phase(function, "teardown")
    if setup or teardown:
        head = f"@pytest.fixture\ndef around_{name}({', '.join(arguments)}):"
        fixture = _block(head, "\n".join(filter(None, [setup, "yield", teardown]))) + "\n"
        marks.append(f"usefixtures('around_{name}')")
    if shape == "subtests":
        body = _block("for case in range(3):", _block("with subtests.test(case=case):", body))
        arguments = ["subtests"]
    elif shape == "unittest subtests":
        body = _block("for case in range(3):", _block("with self.subTest(case=case):", body))
        arguments = ["self"]
    elif shape == "method":
        arguments = ["self"]
    decorators = "".join(f"@pytest.mark.{mark}\n" for mark in marks)
    text = _block(f"{decorators}def {name}({', '.join(arguments)}):", body)
    if arguments == ["self"]:
        base = "" if shape == "method" else "(unittest.TestCase)"
        text = _block(f"class {name.title().replace('_', '')}{base}:", text)
    return fixture + text


def _marks(function):
    marks = []
    if function.feature:
        marks.append(f"feature({function.feature!r}, unsupported=(NotImplementedError, 'refused'))")
    if function.shape == "colliding":
        marks.append("parametrize('size', ['base-cased', 'cased'])")
        marks.append("parametrize('model', ['bert', 'bert-base'])")
    elif function.shape == "parameters":
        values = []
        for case, name in enumerate(function.acts):
            if mark := ACTS[name].mark:
                values.append(f"pytest.param({case}, marks=pytest.mark.{mark})")
            elif name != "absent":
                values.append(str(case))
        marks.append(f"parametrize('case', [{', '.join(values)}])")
    elif mark := ACTS[function.acts[0]].mark:
        marks.append(mark)
    return marks
