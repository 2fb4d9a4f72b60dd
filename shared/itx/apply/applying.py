"""One run of `itx apply`: read, plan, check and carry out.

Every step can be repeated, so applying again finishes a run that was cut.
"""

from collections.abc import Callable, Iterable, Iterator

from itx.api.rule_preview import RulePreview
from itx.apply.asking import PresetOutline, outlines
from itx.apply.checking import check_plan
from itx.apply.documents import Problem
from itx.apply.kinds import RULE, arranged
from itx.apply.locking import locked
from itx.apply.planning import Action, ChangePlan, ProjectState, diff_lines, plan_changes, unpruned
from itx.apply.reading import Setup
from itx.client.json_client import JsonClient
from itx.platform.errors import ItxError
from itx.platform.records import Record


class ReportedProblem(Record):
    file: str
    line: int | None
    message: str

    def __str__(self) -> str:
        return f"{self.file}{f':{self.line}' if self.line else ''}: {self.message}"


class ReportedChange(Record):
    action: Action
    subject: str
    diff: list[str]
    done: bool = False
    url: str | None = None


class ApplyReport(Record):
    """The account of one run, which `--json` prints as it is."""

    ok: bool
    problems: list[ReportedProblem] = []
    """If there are any, nothing was changed."""
    warnings: list[ReportedProblem] = []
    changes: list[ReportedChange] = []
    prunable: list[str] = []
    presets: list[PresetOutline] = []
    """What each of the project's presets will be asked about afterwards."""
    recent_calls: RulePreview | None = None
    """How the new rules would have treated recent calls. Only a dry run sets this."""
    error: str | None = None
    """The reason why the run stopped, if that was not a problem in the files."""


def apply_setup(
    setup: Setup,
    connect: Callable[[], JsonClient],
    *,
    dry_run: bool = False,
    prune: bool = False,
    show: Callable[[ApplyReport], None] = lambda _: None,
    on_wait: Callable[[str], None] = lambda _: None,
) -> ApplyReport:
    """`show` is given the plan once it has been checked, before any of it is carried out.

    `on_wait` is told if another run has to end first. A run that can change nothing never waits.
    """
    if dry_run or setup.problems:
        return _applied(setup, connect, dry_run, prune, show)
    try:
        client = connect()
        with locked(client, setup.name, on_wait):
            return _applied(setup, lambda: client, dry_run, prune, show)
    except ItxError as error:
        return ApplyReport(ok=False, error=error.message)


def _applied(
    setup: Setup,
    connect: Callable[[], JsonClient],
    dry_run: bool,
    prune: bool,
    show: Callable[[ApplyReport], None],
) -> ApplyReport:
    problems = setup.problems
    if problems and not (setup.entries or setup.secrets or setup.own_secrets):
        return ApplyReport(ok=False, problems=_findings(problems))
    try:
        client = connect()
        project = ProjectState.read(client, setup.format.kinds)
        plan = plan_changes(setup, project, prune and not problems)
        found = check_plan(client, setup, project, plan)
        problems = problems + found.problems
        recent_calls = None
        if dry_run and not problems and plan.rules != project.rules:
            preview = client.call("approvalRules.preview", rules=plan.rules)
            recent_calls = RulePreview.model_validate(preview)
    except ItxError as error:
        return ApplyReport(ok=False, problems=_findings(problems), error=error.message)
    if problems:
        return ApplyReport(ok=False, problems=_findings(problems))
    warnings = [*setup.warnings, *(unpruned(setup, project) if prune else [])]
    planned = ApplyReport(
        ok=True,
        warnings=_findings([*warnings, *found.warnings]),
        changes=[
            ReportedChange(action=c.action, subject=c.label, diff=list(diff_lines(c)))
            for c in plan.changes
        ],
        prunable=plan.kept,
        presets=outlines(setup, project, plan),
        recent_calls=recent_calls,
    )
    show(planned)
    return planned if dry_run else _carried_out(client, setup, plan, planned)


def _carried_out(
    client: JsonClient, setup: Setup, plan: ChangePlan, planned: ApplyReport
) -> ApplyReport:
    steps, failure = list(planned.changes), None
    try:
        for index, url in enumerate(_make_changes(client, setup, plan)):
            steps[index] = steps[index].replace(done=True, url=url)
    except ItxError as error:
        failure = error.message
    return planned.replace(ok=failure is None, changes=steps, error=failure)


def _make_changes(client: JsonClient, setup: Setup, plan: ChangePlan) -> Iterator[str | None]:
    """Yields once each change is made: the URL at which its thing is served, if it has one."""
    owned = {*setup.entries, *plan.kept}
    # The ledger gains a thing before it is made and loses it after it is deleted, so that no
    # interruption leaves one that can never be pruned.
    claimed = owned | plan.labels("delete")
    if claimed != plan.recorded:
        client.call("applied.put", name=setup.name, owns=sorted(claimed))
    for name, labels in plan.former.items():
        client.call("applied.put", name=name, owns=sorted(labels))
    if any(c.kind is RULE and c.after and c.after != c.before for c in plan.changes):
        # Read again, to keep a rule that someone has set since the plan was made.
        declared = [entry.fields for entry in setup.of_kind(RULE)]
        client.call(
            "approvalRules.set", rules=arranged(RULE.in_order(client), declared, plan.replaced)
        )
    for change in plan.changes:
        url = None
        if change.action == "delete":
            change.kind.delete(client, change.before)
        elif change.kind is not RULE:
            url = change.kind.put(client, change.after).get("url")
        yield url
    if owned != claimed:
        client.call("applied.put", name=setup.name, owns=sorted(owned))


def _findings(problems: Iterable[Problem]) -> list[ReportedProblem]:
    return [
        ReportedProblem(file=place.file, line=place.line or None, message=message)
        for place, message in sorted(set(problems))
    ]
