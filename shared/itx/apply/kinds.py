"""The kinds of thing that a set-up holds, and how each is read and written through the API."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import TypeAlias

from itx.agents.settings import DailyBudget, Preset
from itx.api.access import BindSecret
from itx.api.caps import PutCapability
from itx.api.people import PutPerson
from itx.api.settings import SetBudget
from itx.approvals.rules import Rule
from itx.client.json_client import JsonClient
from itx.platform.ids import digest
from itx.platform.jsontext import Json
from itx.platform.records import Record

Fields: TypeAlias = dict[str, Json]
"""A record as the API takes it, less its defaults, so that two compare equal if they act alike."""

_LABELLED_CHARS = 80


class Stage(IntEnum):
    """Things are made in this order and removed in reverse."""

    PEOPLE = auto()
    LIMITS = auto()
    ACCESS = auto()
    PRESETS = auto()
    BUDGETS = auto()
    CAPABILITIES = auto()
    TRIGGERS = auto()
    """Schedules and webhooks start work, so they are applied after all that they need."""
    REMOVALS = auto()
    """Old data goes only once the schedules and webhooks that keep a thread are in place."""


@dataclass(frozen=True, eq=False)
class Kind:
    noun: str
    group: str
    """The start of its procedures' names: `presets` for `presets.put`."""
    record: type[Record]
    key: str | None
    """The field that names a thing, or None if a project has only one."""
    stage: Stage
    checked_as: str | None = None
    """The argument under which `applied.check` validates it, if that can."""
    is_pruned: bool = True
    """Whether `--prune` deletes a thing of this kind that the files no longer declare."""

    @property
    def is_single(self) -> bool:
        return self.key is None

    @property
    def is_guarded(self) -> bool:
        """Scripts can change such things, unless they are marked as managed."""
        return "managed" in self.record.model_fields

    def label(self, fields: Fields) -> str:
        """The thing's name in diffs and in the ledger, the server's list of what a set-up owns."""
        return f"{self.noun} {fields[self.key]}" if self.key else self.noun

    def fields_of(self, record: Record) -> Fields:
        return self._normalised({**record.to_json(), "managed": True})

    def existing(self, client: JsonClient) -> dict[str, Fields]:
        return {self.label(each): each for each in map(self._normalised, self._list(client))}

    def to_check(self, fields: Fields, secrets: set[str]) -> Fields:
        """What `applied.check` is sent, given the keys of the project's secrets."""
        return {name: value for name, value in fields.items() if name != "managed"}

    def compared(self, fields: Fields) -> Fields:
        """The part of an entry that the server would list once it was applied."""
        return fields

    def in_diff(self, fields: Fields) -> Fields:
        return fields

    def put(self, client: JsonClient, fields: Fields) -> Json:
        return client.call(f"{self.group}.put", **fields)

    def delete(self, client: JsonClient, fields: Fields) -> None:
        names = {self.key: fields[self.key]} if self.key else {}
        client.call(f"{self.group}.delete", **names)

    def _list(self, client: JsonClient) -> Iterable[Json]:
        return client.items(f"{self.group}.list")

    def _normalised(self, value: Json) -> Fields:
        record = self.record.model_validate(value, extra="ignore")
        return record.model_dump(mode="json", exclude_defaults=True)


class _Capabilities(Kind):
    def compared(self, fields: Fields) -> Fields:
        """A file's document is known by its digest, and one that is fetched by its URL."""
        if api := fields.get("openapi"):
            left_out = ("document", "digest") if "url" in api else ("document",) * ("digest" in api)
            return fields | {"openapi": {k: v for k, v in api.items() if k not in left_out}}
        return fields

    def in_diff(self, fields: Fields) -> Fields:
        return self.compared(fields)

    def put(self, client: JsonClient, fields: Fields) -> Json:
        return client.call("caps.define", **{"private": False, **fields})

    def delete(self, client: JsonClient, fields: Fields) -> None:
        client.call("caps.revoke", name=fields["name"], managed=True)

    def _list(self, client: JsonClient) -> Iterable[Json]:
        defined = (each for each in client.items("caps.list") if each["definition"])
        return ({**each["definition"], "managed": each["managed"]} for each in defined)


class _Rules(Kind):
    """A rule is known by what it matches. The API replaces them all at once, in order."""

    def label(self, fields: Fields) -> str:
        condition = " ".join(fields.get("if", "").split())
        if len(condition) > _LABELLED_CHARS:
            condition = f"{condition[:_LABELLED_CHARS]}… ({digest(condition)[:8]})"
        return self.calls(fields) + (f" if {condition}" if condition else "")

    def calls(self, fields: Fields) -> str:
        """The rule's label without its condition."""
        methods = sorted(method.upper() for method in fields.get("methods", []))
        return " ".join([super().label(fields), *methods, *sorted(fields.get("hosts", []))])

    def existing(self, client: JsonClient) -> dict[str, Fields]:
        found: dict[str, Fields] = {}
        for rule in self.in_order(client):
            found.setdefault(self.label(rule), rule)
        return found

    def in_order(self, client: JsonClient) -> list[Fields]:
        return [self._normalised(each) for each in client.call("approvalRules.get")["rules"]]

    def delete(self, client: JsonClient, fields: Fields) -> None:
        client.call("approvalRules.set", rules=[r for r in self.in_order(client) if r != fields])


class _Budget(Kind):
    def put(self, client: JsonClient, fields: Fields) -> Json:
        return client.call("budget.set", **fields)

    def delete(self, client: JsonClient, fields: Fields) -> None:
        client.call("budget.set", daily_tokens=None)

    def _list(self, client: JsonClient) -> Iterable[Json]:
        return [client.call("budget.get")]


class _Bindings(Kind):
    def put(self, client: JsonClient, fields: Fields) -> Json:
        """Every field is sent, since the API would keep one that was removed from the files."""
        return client.call("secrets.bind", **BindSecret.model_validate(fields).to_json())

    def _list(self, client: JsonClient) -> Iterable[Json]:
        return (each for each in super()._list(client) if each["capabilities"] or each["agents"])


class _People(Kind):
    def _list(self, client: JsonClient) -> Iterable[Json]:
        return (each for each in super()._list(client) if each["role"])


PERSON = _People("person", "people", PutPerson, "id", Stage.PEOPLE)
# Pruning a binding would leave the secret in place for anyone to use.
BINDING = _Bindings(
    "binding of secret", "secrets", BindSecret, "key", Stage.LIMITS, is_pruned=False
)
RULE = _Rules("approval rule", "approvalRules", Rule, "path", Stage.LIMITS)
BUDGET = _Budget("budget", "budget", SetBudget, None, Stage.LIMITS)
PRESET = Kind("preset", "presets", Preset, "name", Stage.PRESETS, "preset")
HOLDERS_BUDGET = Kind("budget of", "budgets", DailyBudget, "key", Stage.BUDGETS)
CAPABILITY = _Capabilities(
    "capability", "caps", PutCapability, "name", Stage.CAPABILITIES, "capability"
)


def arranged(
    current: list[Fields], declared: list[Fields], replaced: Sequence[str]
) -> list[Fields]:
    """Put a set-up's rules among the project's, in the places that they have and after those.

    If none has a place yet, they go at the end, so that older rules still match first. The
    rules with the `replaced` labels give up their places.
    """
    labels = [RULE.label(rule) for rule in current]
    own = [*map(RULE.label, declared), *replaced]
    slots = sorted(labels.index(label) for label in own if label in labels)
    rules = list(current)
    for slot, rule in zip(slots, declared, strict=False):
        rules[slot] = rule
    end = slots[-1] + 1 if slots else len(rules)
    kept = (rule for slot, rule in enumerate(rules[:end]) if slot not in slots[len(declared) :])
    return [*kept, *declared[len(slots) :], *rules[end:]]


def overruled_by(rule: Fields, rules: list[Fields]) -> Fields | None:
    """An earlier rule that matches every call that this one does."""
    later, earlier = Rule.parse(rule), rules[: rules.index(rule)]
    return next((each for each in earlier if Rule.parse(each).covers(later)), None)
