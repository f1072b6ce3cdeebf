"""Compares pins with others: a candidate's, a git revision's or another group's."""

from collections.abc import Sequence

from pinmatrix.base.config import Project
from pinmatrix.base.errors import PinmatrixError, shown
from pinmatrix.formats.comparisons import UpgradeResult
from pinmatrix.formats.runs import now
from pinmatrix.jobs.context import Context
from pinmatrix.jobs.upgrade import apply, candidate, rewrite, since
from pinmatrix.jobs.upgrade.candidate import Candidate
from pinmatrix.jobs.upgrade.evidence import Evidence, Question
from pinmatrix.jobs.upgrade.sides import Pins, Sides
from pinmatrix_suite.judge.findings import gravest
from pinmatrix_suite.protocol.commit import commit_of


def upgrade(
    context: Context, groups: list[str], requirements: list[str], base: str | None, applying: bool
) -> UpgradeResult:
    project, result = context.project, _new_result(context.project)
    if base and not requirements:
        questions = _since(project, groups, base, applying, result)
    elif groups and requirements and not base:
        questions = [_bumped(context, name, requirements) for name in project.group_names(groups)]
    else:
        hint = "for example `cu130 torch==2.16.0`, or `--base origin/main`"
        raise PinmatrixError("name a group and what to upgrade in it, or else a base", hint=hint)
    if applying:
        rewrite.edited_files(project, [each.candidate for each in questions])  # Refuse at once.
    if questions:
        gathered = _gather(context, questions, result)
        if applying:
            _apply(project, gathered, result)
    return _finished(result)


def diff(context: Context, before: str, after: str) -> UpgradeResult:
    old, new, result = context.lock(before), context.lock(after), _new_result(context.project)
    question = Question(Pins(old.group.name, old), new.group.name, Candidate(new))
    _gather(context, [question], result)
    return _finished(result)


def _new_result(project: Project) -> UpgradeResult:
    commit, dirty = commit_of(project.root)
    return UpgradeResult(created=now(), commit=commit, dirty=dirty, comparisons=[])


def _finished(result: UpgradeResult) -> UpgradeResult:
    result.exit_code = gravest([result.exit_code, *(c.exit_code for c in result.comparisons)])
    return result


def _bumped(context: Context, name: str, requirements: Sequence[str]) -> Question:
    lock = context.lock(name)
    found = candidate.bump(context.project, lock, candidate.requests(lock, requirements))
    return Question(Pins(name, lock), f"{name}@new", found)


def _since(
    project: Project, groups: Sequence[str], base: str, applying: bool, result: UpgradeResult
) -> list[Question]:
    """A group that cannot be locked is noted, and does not keep the others from being tried."""
    names, earlier = project.group_names(groups), since.files_at(project, base)
    questions: list[Question] = []
    for name in names:
        try:
            if question := since.question(project, earlier, name, mend=applying):
                questions.append(question)
        except PinmatrixError as error:
            result.notes.append(f"{error} ({error.hint})" if error.hint else str(error))
            result.exit_code = gravest([result.exit_code, error.code])
    if not (questions or result.notes):
        result.notes.append(f"No pin and no lock has changed since {base}.")
    return questions


def _gather(context: Context, questions: list[Question], result: UpgradeResult) -> list[Evidence]:
    targets = [side.target for each in questions for side in (each.before, each.after)]
    expectations = context.expectations(targets)
    sides = Sides(context.scheduler())
    gathered = [Evidence(sides, question, expectations) for question in questions]
    result.comparisons += [evidence.gather() for evidence in gathered]
    return gathered


def _apply(project: Project, gathered: list[Evidence], result: UpgradeResult) -> None:
    """The page is written even if this fails, since it took minutes to make."""
    try:
        if result.exit_code:
            raise PinmatrixError("a group could not be locked")
        changed = apply.apply(project, gathered)
    except PinmatrixError as error:
        result.notes.append(f"Nothing was applied: {error}.")
        result.exit_code = gravest([result.exit_code, error.code])
        return
    result.notes.append(f"Applied: {', '.join(map(shown, changed)) or 'no file had to change'}.")
    if project.file in changed and (project.root / "uv.lock").exists():
        result.notes.append("uv.lock is not pinmatrix's to change: run `uv lock`.")
