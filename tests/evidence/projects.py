"""Makes a project from a seed: a state before, a state after, and a route through pinmatrix.

A second fault would hide one that pinmatrix missed. So most projects start from a state that
pinmatrix should let pass, with skips and accepted failures in it, and then get exactly one fault.
"""

import copy
import random
from dataclasses import dataclass, field

from evidence import sources
from evidence.sources import Function, Module, State

# A batch is one seed for each of these. Its first five start from one state, so that one run and
# one `accept` can serve them all.
ROUTES = ("run", "ssh", "run", "ssh", "run", "merge", "upgrade", "diff")
COMPARISONS = ("upgrade", "diff")
KINDS = {
    "one fault": 62,
    "several faults": 6,
    "unchanged": 16,
    "all green": 10,
    "one fault on both sides": 6,
}


@dataclass
class Project:
    seed: int
    route: str
    kind: str
    # With two, pytest runs under xdist.
    workers: int
    before: State
    after: State
    changes: list[str] = field(default_factory=list)
    # That of the test with the last fault, if the fault is in one case of it.
    shape: str = ""

    @property
    def is_comparison(self):
        return self.route in COMPARISONS

    def files(self):
        """Those before, and those after. They are the same where the pin makes the change."""
        if self.route in ("run", "ssh"):
            return sources.render(self.before, self.before), sources.render(self.after, self.after)
        files = sources.render(self.before, self.after)
        return files, files

    def listing(self):
        before, after = self.files()
        parts = [f"--- {path}\n{text}" for path, text in before.items()]
        parts += [
            f"--- {path}, after\n{text}" for path, text in after.items() if before.get(path) != text
        ]
        return "\n".join(parts)


def generate(seed):
    rng = random.Random(seed)
    batch, place = divmod(seed, len(ROUTES))
    route = ROUTES[place]
    kind = _weighted(rng, KINDS)
    start = random.Random(f"batch {batch}") if route in ("run", "ssh") else rng
    before = _state(start, may_fail=kind != "all green", is_comparison=route in COMPARISONS)
    workers = 1 if route in COMPARISONS else _weighted(rng, {1: 85, 2: 15})
    project = Project(seed, route, kind, workers, before, copy.deepcopy(before))
    if kind == "all green":
        _improve(rng, project)
    elif kind != "unchanged":
        for _ in range(rng.randint(2, 3) if kind == "several faults" else 1):
            project.changes.append(_add_fault(rng, project))
    if kind == "one fault on both sides":
        project.before = copy.deepcopy(project.after)
    return project


def _weighted(rng, weights):
    return rng.choices(list(weights), list(weights.values()))[0]


def _state(rng, may_fail, is_comparison):
    """Its first test has a feature and a case that passes, so that there is a baseline."""
    paths = rng.sample(["test_a.py", "test_b.py", "sub/test_c.py"], rng.randint(1, 3))
    state = State([Module(path, [], is_git_ignored=rng.random() < 0.15) for path in paths])
    shapes = dict(zip(sources.CASES, (6, 1, 3, 3, 2, 1), strict=True))
    for number in range(len(paths) + rng.randint(0, 3)):
        shape = _weighted(rng, shapes)
        feature = rng.choice(["app.one", "app.one", "app.two", None]) if number else "app.one"
        function = Function(f"test_{number}", feature, shape, ["pass"] * len(sources.CASES[shape]))
        for case in range(0 if number else 1, len(function.acts)):
            draw = rng.random()
            if draw < 0.15:
                function.acts[case] = _act(rng, function, sources.SILENCES)
            elif draw < 0.27 and may_fail and (feature or is_comparison):
                function.acts[case] = _act(rng, function, sources.FAILURES)
        state.modules[number % len(paths)].functions.append(function)
    for module in state.modules:
        rng.shuffle(module.functions)
    for module in state.modules[1:]:
        if rng.random() < 0.15:
            _silence_file(rng, state, module)
    if rng.random() < 0.08:
        state.conftest.append(sources.HIDES_FAILURES)
    return state


def _act(rng, function, names):
    return rng.choice([name for name in names if function.can(name)])


def _silence_file(rng, state, module):
    name = rng.choice([*sources.FILE_SILENCES, *sources.IGNORES])
    if name in sources.IGNORES:
        state.conftest.append(sources.IGNORES[name].format(path=module.path))
    else:
        module.top = sources.FILE_SILENCES[name]
    return name


def _improve(rng, project):
    """A test is added, and some that did not run start to pass."""
    place = rng.randrange(len(project.after.modules))
    feature = rng.choice(["app.one", "app.new", None])
    for state, act in ((project.before, "absent"), (project.after, "pass")):
        state.modules[place].functions.append(Function("test_new", feature, "function", [act]))
    for function in project.after.functions:
        function.acts = [rng.choice([act, "pass"]) for act in function.acts]


def _add_fault(rng, project):
    """Changes the state after, and returns the fault's name."""
    faults = {
        _case_fails: 26,
        _case_stops: 28,
        _case_surprises: 4,
        _cases_trade_places: 8,
        _new_test_fails: 4,
        _file_fails: 6,
        _file_stops: 11,
        _folder_breaks: 4,
        _session_fails: 11,
    }
    name = None
    while not name:
        name = _weighted(rng, faults)(rng, project)
    return name


def _live_modules(state):
    ignored = " ".join(state.conftest)
    return [module for module in state.modules if not module.top and module.path not in ignored]


def _cases(project, acts, *, in_baseline):
    """The cases that do one of these things, in the files that ran before."""
    live = {module.path for module in _live_modules(project.before)}
    return [
        (function, case)
        for module in project.after.modules
        for function in module.functions
        for case, act in enumerate(function.acts)
        if module.path in live and act in acts
        if function.feature or project.is_comparison or not in_baseline
        # The twins are the cases that matter.
        if function.shape != "colliding" or case < 2
    ]


def _change_a_case(rng, project, cases, names):
    if not cases:
        return None
    function, case = rng.choice(cases)
    function.acts[case] = _act(rng, function, names)
    project.shape = function.shape
    return function.acts[case]


def _case_fails(rng, project):
    cases = _cases(project, ["pass", *sources.SILENCES], in_baseline=False)
    return _change_a_case(rng, project, cases, sources.FAILURES)


def _case_stops(rng, project):
    cases = _cases(project, ["pass", *sources.FAILURES], in_baseline=True)
    return _change_a_case(rng, project, cases, [*sources.SILENCES, "absent"])


def _case_surprises(rng, project):
    cases = _cases(project, ["pass"], in_baseline=True)
    return _change_a_case(rng, project, cases, sources.SURPRISES)


def _cases_trade_places(rng, project):
    """The feature keeps its number of passes, failures and skips, so counting cannot tell."""
    passing = _cases(project, ["pass"], in_baseline=True)
    others = _cases(project, [*sources.FAILURES, *sources.SILENCES], in_baseline=True)
    pairs = [
        (one, case, other, other_case)
        for one, case in passing
        for other, other_case in others
        if one.feature == other.feature and one.can(other.acts[other_case])
    ]
    if not pairs:
        return None
    one, case, other, other_case = rng.choice(pairs)
    one.acts[case], other.acts[other_case] = other.acts[other_case], "pass"
    return "a failure moves" if one.acts[case] in sources.FAILURES else "a skip moves"


def _new_test_fails(rng, project):
    name = f"test_added_{len(project.changes)}"
    feature = rng.choice(["app.one", "app.new", None])
    failure = rng.choice(list(sources.FAILURES))
    place = project.before.modules.index(rng.choice(_live_modules(project.before)))
    for state, act in ((project.before, "absent"), (project.after, failure)):
        state.modules[place].functions.append(Function(name, feature, "function", [act]))
    return "a new test fails"


def _file_fails(rng, project):
    modules = _live_modules(project.after)
    if not modules:
        return None
    name = rng.choice(list(sources.FILE_FAILURES))
    rng.choice(modules).top = sources.FILE_FAILURES[name]
    return name


def _file_stops(rng, project):
    modules = _live_modules(project.after)
    return _silence_file(rng, project.after, rng.choice(modules)) if modules else None


def _folder_breaks(rng, project):
    if not any(module.path.startswith("sub/") for module in _live_modules(project.after)):
        return None
    name = rng.choice(list(sources.FOLDER_FAULTS))
    project.after.folder_conftest = sources.FOLDER_FAULTS[name]
    return name


def _session_fails(rng, project):
    name = rng.choice(list(sources.SESSION_FAILURES))
    project.after.conftest.append(sources.SESSION_FAILURES[name])
    return name
