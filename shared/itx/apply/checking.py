"""Finding all that can go wrong with a plan, before any of it is carried out."""

import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field

from itx.agents.settings import EACH, DailyBudget, capabilities_among
from itx.api.approvals import MAX_RULES, RuleFindings, SetRules
from itx.api.definitions import Define
from itx.api.rule_checks import PlannedCapability
from itx.apply.documents import Problem
from itx.apply.kinds import (
    BINDING,
    CAPABILITY,
    HOLDERS_BUDGET,
    PERSON,
    PRESET,
    RULE,
    Fields,
    Kind,
    overruled_by,
)
from itx.apply.planning import ChangePlan, ProjectState
from itx.apply.reading import Setup, is_unnamed
from itx.apply.sections import SetupEntry
from itx.client.json_client import JsonClient
from itx.contexts.capability import Declaration
from itx.platform.errors import ItxError
from itx.platform.settings import Limits
from itx.platform.spelling import suggestion
from itx.sandbox.pool import SandboxPool

_REFUSALS = ("BAD_REQUEST", "TOO_LARGE", "LIMIT_EXCEEDED")


Outlines = dict[str, list[Declaration]]
"""The calls that each changed script offers, by its entry's label."""

Names = Iterator[tuple[str, list[str | int]]]
"""Each capability that an entry names, and where."""


@dataclass
class CheckResult:
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)

    def add(self, problem: Problem, *, is_new: bool) -> None:
        (self.problems if is_new else self.warnings).append(problem)


def check_plan(
    client: JsonClient, setup: Setup, project: ProjectState, plan: ChangePlan
) -> CheckResult:
    new = plan.labels("create", "update", "adopt")
    changed = [entry for entry in setup.entries.values() if entry.label in new]
    outlines: Outlines = {}
    problems = [
        *_owned_by_others(setup, project),
        *_missing_secrets(setup, project),
        *_dropped_limits(setup, plan),
        *_missing_presets(setup, project, plan),
        *_budgets_of_nobody(setup, project, changed),
        *_too_many(setup, project, plan),
        *_refused_by_server(client, changed, project),
        *_broken_scripts(changed, outlines),
    ]
    found = References(setup, project, plan).check(client, outlines)
    for section in (*setup.format.sections.values(), *setup.format.folders):
        found.warnings += section.warnings(setup.entries.values())
    return CheckResult(problems + found.problems, found.warnings)


def _owned_by_others(setup: Setup, project: ProjectState) -> Iterator[Problem]:
    for name, labels in project.held_by_others(setup).items():
        # Two folders with no name may be one that was moved, so they can share a thing.
        if is_unnamed(name) and is_unnamed(setup.name):
            continue
        for label in setup.entries.keys() & labels:
            yield setup.entries[label].problem(
                f"It belongs to the set-up {name}, and this is {setup.name}. Keep it in "
                "one: remove it here, or prune it there."
            )


def _missing_secrets(setup: Setup, project: ProjectState) -> Iterator[Problem]:
    required = dict(setup.secrets)
    for kind in reversed(setup.format.kinds):
        for entry in setup.of_kind(kind):
            for key, place in entry.section.secrets(entry):
                required.setdefault(key, place)
    given = {each.fields["key"] for each in setup.entries.values() if each.section.gives_secret}
    for key, place in required.items():
        if key not in project.secrets.keys() | given and key not in setup.own_secrets:
            how = f"Store it with `itx secrets set {key} --host HOST`."
            yield Problem(place, f"The project has no secret {key}. {how}")
    for key, name, place in setup.secret_fields:
        if name not in (allowed := project.secrets.get(key, [name])):
            options = " ".join(f"--field {shlex.quote(each)}" for each in [*allowed, name])
            how = f"Store its value again with `itx secrets set {key} {options}`."
            yield Problem(place, f"The secret {key} may not fill the field {name}. {how}")


def _dropped_limits(setup: Setup, plan: ChangePlan) -> Iterator[Problem]:
    """Taking over a secret's binding must not lift a limit that the files' author never saw."""
    for change in plan.changes:
        if change.kind is BINDING and change.action == "adopt":
            for name in change.before.keys() - change.after.keys():
                yield setup.entries[change.label].problem(
                    f"It is limited to the {name} {', '.join(change.before[name])}. List them "
                    f"here, or first run `itx secrets bind {change.after['key']} --unset {name}`."
                )


def _missing_presets(setup: Setup, project: ProjectState, plan: ChangePlan) -> Iterator[Problem]:
    if PRESET in setup.incomplete:
        return
    pruned = plan.labels("delete")
    presets = project.things[PRESET] | {each.label: each.fields for each in setup.of_kind(PRESET)}
    names = [fields["name"] for label, fields in presets.items() if label not in pruned]
    gone = {fields["name"] for fields in presets.values()} - {*names}
    for kind in setup.format.kinds:
        for entry in setup.of_kind(kind):
            name = entry.fields.get("preset")
            if name is not None and name not in names:
                why = "--prune would delete the" if name in gone else "There is no"
                yield entry.problem(f"{why} preset {name}.{suggestion(name, names)}", "preset")
        for label, fields in project.things[kind].items():
            if fields.get("preset") in gone and label not in {*pruned, *setup.entries}:
                yield Problem(
                    setup.place,
                    f"--prune would delete the preset {fields['preset']}, which the {label} still "
                    "uses. Change that first, or keep the preset.",
                )


def _budgets_of_nobody(
    setup: Setup, project: ProjectState, changed: list[SetupEntry]
) -> Iterator[Problem]:
    """The server would refuse these only once the people and presets had been applied."""
    for entry in (each for each in changed if each.kind is HOLDERS_BUDGET):
        budget = DailyBudget.parse(entry.fields)
        kind = next((each for each in setup.format.kinds if each.noun == budget.holder), None)
        if kind is None or budget.name == EACH or kind in setup.incomplete:
            continue
        label = f"{kind.noun} {budget.name}"
        is_person = budget.holder == "person" and budget.name in project.people
        if not (is_person or label in setup.entries or label in project.things[kind]):
            yield entry.problem(f"There is no {label}.", "key")


def _too_many(setup: Setup, project: ProjectState, plan: ChangePlan) -> Iterator[Problem]:
    """Deletions come last, so they make no room."""
    created = plan.labels("create")
    for kind, things in project.things.items():
        limit = project.applied.limits.get(kind.noun)
        new = [entry for entry in setup.of_kind(kind) if entry.label in created]
        if new and limit is not None and len(things) + len(new) > limit:
            yield new[-1].problem(f"The project would have more than its limit of {limit:,}.")
    if rules := setup.of_kind(RULE):
        try:
            SetRules.parse({"rules": plan.rules})
        except ItxError as error:
            yield rules[-1].problem(error.message)


def _refused_by_server(
    client: JsonClient, entries: list[SetupEntry], project: ProjectState
) -> Iterator[Problem]:
    for entry in entries:
        if entry.kind.checked_as is None:
            continue
        fields = entry.kind.to_check(entry.fields, {*project.secrets})
        try:
            client.call("applied.check", request_key=None, **{entry.kind.checked_as: fields})
        except ItxError as error:
            if error.code not in _REFUSALS:
                raise
            yield entry.problem(error.message, *_field_named_in(error.message, entry))


def _field_named_in(message: str, entry: SetupEntry) -> list[str]:
    """The server names no line, but its first sentence names the field."""
    words = re.findall("[a-z]+", message.partition(". ")[0].lower())
    written = entry.node.value if isinstance(entry.node.value, dict) else {}
    return [word for word in words if word in written][:1]


def _broken_scripts(entries: list[SetupEntry], outlines: Outlines) -> Iterator[Problem]:
    """Check in a sandbox on this machine, since the server's would leave an execution behind.

    The calls that each valid script offers are added to `outlines`.
    """
    with closing(SandboxPool(Limits(), ahead=0)) as sandboxes:
        for entry in entries:
            if entry.script_start is None:
                continue
            try:
                outlines[entry.label] = entry.section.check_script(sandboxes, entry.fields)
            except ItxError as error:
                if error.code not in _REFUSALS:
                    raise
                line = error.details.get("line", 1) if isinstance(error.details, dict) else 1
                message = error.message.replace(f" (line {line})", "")
                yield Problem(entry.script_start.below(line - 1), f"{entry.label}: {message}")


class References:
    """Finds the rules and presets that would name nothing once the set-up is applied.

    That is a problem if this run brings it about. If the project has it already, it is a warning,
    so that it blocks no other change.
    """

    def __init__(self, setup: Setup, project: ProjectState, plan: ChangePlan) -> None:
        self._setup, self._project, self._plan = setup, project, plan
        self._findings = CheckResult()
        changes = [each for each in plan.changes if each.kind is CAPABILITY]
        self._defining = [each.after for each in changes if each.after]
        self._revoking = [each.before["name"] for each in changes if not each.after]

    def check(self, client: JsonClient, outlines: Outlines) -> CheckResult:
        # A capability that could not be read may be the one that they name.
        if CAPABILITY not in self._setup.incomplete:
            self._check_names(PRESET, _named_in)
            self._check_names(BINDING, _listed_in)
            self._check_bound_to_builtins()
            self._check_rules(client, outlines)
        self._check_order()
        return self._findings

    def _check_names(self, kind: Kind, named_in: Callable[[Fields], Names]) -> None:
        project = self._project
        today = {*project.applied.builtins, *project.applied.defined}
        known = (today | {each["name"] for each in self._defining}) - {*self._revoking}
        later = {path.partition(".")[0] for path in self._setup.later}
        for entry in self._setup.of_kind(kind):
            stored = {name for name, _ in named_in(project.things[kind].get(entry.label, {}))}
            for name, where in named_in(entry.fields):
                if name not in known | later:
                    message = f"There is no capability {name}.{suggestion(name, known)}"
                    problem = entry.problem(message + _advice(name), *where)
                    self._findings.add(problem, is_new=name in today or name not in stored)

    def _check_bound_to_builtins(self) -> None:
        applied = self._project.applied
        defined = {*applied.defined, *(each["name"] for each in self._defining)}
        for entry in self._setup.of_kind(BINDING):
            for name, where in _listed_in(entry.fields):
                if name in applied.builtins and name not in defined:
                    message = f"{name} is built in. Name a capability that the project defines."
                    self._findings.problems.append(entry.problem(message, *where))

    def _check_rules(self, client: JsonClient, outlines: Outlines) -> None:
        rules = self._plan.rules
        if not 0 < len(rules) <= MAX_RULES:  # Too many are a problem of their own.
            return
        defining = [
            PlannedCapability(
                definition=Define.model_validate(each, extra="ignore"),
                declarations=outlines.get(CAPABILITY.label(each), []),
            ).to_json()
            for each in self._defining
        ]
        answer = client.call(
            "approvalRules.check",
            rules=rules,
            defining=defining,
            revoking=self._revoking,
            later=self._setup.later,
            people=[each.fields["id"] for each in self._setup.of_kind(PERSON)],
        )
        for found in RuleFindings.model_validate(answer).findings:
            rule = rules[found.index]
            message = f"{found.field}: {found.problem}"
            if entry := self._entry_of(rule):
                message += _advice(rule["path"].removesuffix(".*")) if found.may_come_later else ""
                self._findings.add(entry.problem(message, found.field), is_new=found.is_new)
            else:
                message = f"{RULE.label(rule)}, which is not in the files: {message}"
                self._findings.warnings.append(Problem(self._setup.place, message))

    def _check_order(self) -> None:
        """An overruled rule does harm if it lets through a call that it was meant to hold."""
        before, after = self._project.rules, self._plan.rules
        for entry in self._setup.of_kind(RULE):
            if earlier := overruled_by(entry.fields, after):
                message = f"It has no effect, since the {RULE.label(earlier)} comes first."
                lets_through = entry.fields.get("hold", True) and not earlier.get("hold", True)
                is_old = entry.fields in before and overruled_by(entry.fields, before) == earlier
                self._findings.add(entry.problem(message), is_new=lets_through and not is_old)

    def _entry_of(self, rule: Fields) -> SetupEntry | None:
        entry = self._setup.entries.get(RULE.label(rule))
        return entry if entry and entry.fields == rule else None


def _listed_in(fields: Fields) -> Names:
    for index, name in enumerate(fields.get("capabilities", [])):
        yield name, ["capabilities", index]


def _named_in(preset: Fields) -> Names:
    yield from _listed_in(preset)
    for index, name in enumerate(preset.get("grants", {}).get("capabilities", [])):
        if name != "*":
            yield name, ["grants", "capabilities", index]
    trusted = preset.get("trusted", [])
    for name in capabilities_among(trusted):
        yield name, ["trusted", trusted.index(name)]


def _advice(path: str) -> str:
    return f" If it is defined later, or by an agent, say so with `later: [{path}]`."
