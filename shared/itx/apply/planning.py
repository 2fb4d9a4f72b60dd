"""What a project has, what a set-up declares, and the changes from the one to the other."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import unified_diff
from typing import Literal, Self

from itx.access.placeholders import secret_keys
from itx.api.applied import Applied
from itx.apply.documents import Problem
from itx.apply.kinds import RULE, Fields, Kind, arranged
from itx.apply.reading import SHARED_NAME, Setup, is_unnamed
from itx.client.json_client import JsonClient
from itx.platform.jsontext import Json, dump_json

Action = Literal["create", "update", "adopt", "delete"]


@dataclass(frozen=True)
class ProjectState:
    things: dict[Kind, dict[str, Fields]]
    rules: list[Fields]
    secrets: dict[str, list[str]]
    """The fields that each may fill, by key."""
    applied: Applied
    people: set[str]
    """Everyone's id. `things` leaves out those with no role, whom no set-up can hold."""

    @classmethod
    def read(cls, client: JsonClient, kinds: list[Kind]) -> Self:
        return cls(
            applied=Applied.model_validate(client.call("applied.get")),
            things={kind: kind.existing(client) for kind in kinds},
            rules=RULE.in_order(client),
            people={each["id"] for each in client.items("people.list")},
            secrets={
                each["key"]: each.get("fields") or [] for each in client.items("secrets.list")
            },
        )

    def ledger_of(self, setup: str) -> set[str]:
        return {label for each in self.applied.ledgers if each.name == setup for label in each.owns}

    def inherited_by(self, setup: Setup) -> dict[str, set[str]]:
        """What moves to the set-up's ledger from the ledgers of names that it had before."""
        taken = {setup.folder_name: self.ledger_of(setup.folder_name)}
        if is_unnamed(setup.name):
            # The rest of that ledger may be another folder's.
            taken[SHARED_NAME] = self.ledger_of(SHARED_NAME) & setup.entries.keys()
        return {name: labels for name, labels in taken.items() if labels and name != setup.name}

    def held_by_others(self, setup: Setup) -> dict[str, set[str]]:
        inherited = self.inherited_by(setup)
        return {
            ledger.name: {*ledger.owns} - inherited.get(ledger.name, set())
            for ledger in self.applied.ledgers
            if ledger.name != setup.name
        }

    def owned_by(self, setup: Setup) -> set[str]:
        return self.as_applied(self.ledger_of(setup.name).union(*self.inherited_by(setup).values()))

    def as_applied(self, labels: set[str]) -> set[str]:
        """Drop the labels of things since deleted, or made again by hand without `managed`."""
        return labels & {
            label
            for kind, things in self.things.items()
            for label, fields in things.items()
            if fields.get("managed") or not kind.is_guarded
        }


@dataclass(frozen=True)
class Change:
    action: Action
    """`adopt` takes over a thing that no apply made, and updates it if need be."""
    kind: Kind
    label: str
    before: Fields
    after: Fields


@dataclass(frozen=True)
class ChangePlan:
    changes: list[Change]
    """The changes, in the order in which they are made."""
    kept: list[str]
    """Applied once and no longer in the files: what `--prune` would delete."""
    recorded: set[str]
    """What the set-up's ledger says now."""
    former: dict[str, set[str]]
    """What is to stay in the ledgers of the set-up's former names."""
    rules: list[Fields]
    """All the project's approval rules, afterwards."""
    replaced: list[str]
    """The rules whose `if` was edited, by their old labels."""

    def labels(self, *actions: Action) -> set[str]:
        return {change.label for change in self.changes if change.action in actions}


def plan_changes(setup: Setup, project: ProjectState, prune: bool) -> ChangePlan:
    owned = project.owned_by(setup)
    changes = []
    for kind in setup.format.kinds:
        for entry in setup.of_kind(kind):
            before = project.things[kind].get(entry.label)
            is_own = entry.label in owned
            if (before and kind.compared(before)) != kind.compared(entry.fields) or not is_own:
                action: Action = "update" if is_own else "adopt" if before else "create"
                changes.append(Change(action, kind, entry.label, before or {}, entry.fields))
    left = [
        Change("delete", kind, label, fields, {})
        for kind in reversed(setup.format.kinds)
        for label, fields in project.things[kind].items()
        if kind.is_pruned and label in owned and label not in setup.entries
    ]
    others = project.held_by_others(setup)
    shared = {label for labels in others.values() for label in labels}
    # A rule whose `if` was edited has a new label. Left in place, its old form would still decide.
    ruled = {RULE.calls(each.after) for each in changes if each.kind is RULE and not each.before}
    edited = [each for each in left if each.kind is RULE and RULE.calls(each.before) in ruled]
    deletions = [each for each in (left if prune else edited) if each.label not in shared]
    replaced = [each.label for each in edited if each in deletions]
    rules = arranged(project.rules, [entry.fields for entry in setup.of_kind(RULE)], replaced)
    rules = [rule for rule in rules if all(rule != each.before for each in deletions)]
    return ChangePlan(
        changes=[*_reordering(project.rules, rules), *changes, *deletions],
        kept=[] if prune else [each.label for each in left if each not in deletions],
        recorded=project.ledger_of(setup.name),
        former={name: others[name] for name in project.inherited_by(setup)},
        rules=rules,
        replaced=replaced,
    )


def unpruned(setup: Setup, project: ProjectState) -> Iterator[Problem]:
    """Warnings about things that `--prune` keeps because another folder may own them."""
    owned = project.owned_by(setup)
    for name, labels in project.held_by_others(setup).items():
        left = project.as_applied(labels) - setup.entries.keys()
        for label in left & owned:
            yield Problem(setup.place, f"The {label} stays, since the set-up {name} has it too.")
        may_be_this = name == SHARED_NAME or labels & setup.entries.keys()
        if is_unnamed(setup.name) and may_be_this and (doubtful := sorted(left - owned)):
            yield Problem(
                setup.place,
                f"A folder with no name applied these, and they stay: {', '.join(doubtful)}. If "
                f"that was this folder, add `name: {name}` to prune them.",
            )


def _reordering(before: list[Fields], after: list[Fields]) -> list[Change]:
    old, new = ([RULE.label(rule) for rule in rules] for rules in (before, after))
    if [each for each in old if each in new] == [each for each in new if each in old]:
        return []
    orders = ({"order": "\n".join(labels)} for labels in (old, new))
    return [Change("update", RULE, "order of the approval rules", *orders)]


_HIDDEN = "(hidden)"
_ONLY_A_PLACEHOLDER = re.compile(r"(\w+ )?getSecret\([^()]*\)")


def diff_lines(change: Change) -> Iterator[str]:
    """A change as lines that start with `+`, `-` or a space, with any credential hidden."""
    before, after = (_flat(change.kind.in_diff(it)) for it in (change.before, change.after))
    if not after:
        return
    for name in after | before:
        old, new = before.get(name), after.get(name)
        if old == new or name == "managed":
            continue
        if old and {*secret_keys(new or "")} - {*secret_keys(old)}:
            old = _HIDDEN  # It may hold the value that the new secret takes the place of.
        if "\n" in f"{old}{new}":
            yield f"  {name}:"
            hunks = unified_diff((old or "").splitlines(), (new or "").splitlines(), n=2)
            for line in list(hunks)[3:]:
                yield "    …" if line.startswith("@@") else f"{line[0]}   {line[1:]}".rstrip()
            continue
        for sign, text in (("-", old), ("+", new)):
            if text is not None:
                yield f"{sign} {name}: {_shown(name, text)}"


def _flat(fields: Fields, prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, value in fields.items():
        if value and isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = _text(value)
    return flat


def _text(value: Json) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    return value if isinstance(value, str) else dump_json(value)


def _shown(name: str, text: str) -> str:
    if "headers." in name and not _ONLY_A_PLACEHOLDER.fullmatch(text):
        return _HIDDEN
    if name.endswith("url"):
        return re.sub(r"(?<=\?).+|(?<=//)[^/]*(?=@)", _HIDDEN, text)
    return text
