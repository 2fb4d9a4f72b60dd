"""The record of what model requests used, by day, agent, model, person, channel and preset."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Literal, get_args

from itx.models.model import Usage
from itx.platform.actors import PersonRef
from itx.platform.records import Record
from itx.platform.table import Increment, Key, Table

Holder = Literal["person", "channel", "preset"]
"""What usage is counted to besides its agent, and what can have a budget."""
HOLDERS: tuple[Holder, ...] = get_args(Holder)

_SEPARATOR = " "
"""No name has it, and it sorts before all that they have, so one model's rows stay together."""


class DailyUsage(Usage):
    day: str
    agent: str | None
    model: str
    person: str | None = None
    """This is the person's id. It, `channel` and `preset` are set only where `by` names them."""
    channel: str | None = None
    preset: str | None = None
    requests: int = 0
    cost_micros: int | None = None

    def plus(self, other: "DailyUsage") -> "DailyUsage":
        costs = [each.cost_micros for each in (self, other) if each.cost_micros is not None]
        return self.replace(
            **(self + other).model_dump(by_alias=False),
            requests=self.requests + other.requests,
            cost_micros=sum(costs) if costs else None,
        )


class Holders(Record):
    """Whom a request is counted to."""

    person: str | None = None
    account: str | None = None
    """The person's, which stays the same if their id changes."""
    channel: str | None = None
    preset: str | None = None
    context: str | None = None
    """The agent's, which tells it from a later agent of the same name."""

    @classmethod
    def of(
        cls, person: PersonRef | None, channel: str | None = None, preset: str | None = None
    ) -> "Holders":
        id, account = (person.id, person.account) if person else (None, None)
        return cls(person=id, account=account, channel=channel, preset=preset)

    def name(self, holder: Holder) -> str | None:
        return {"person": self.person, "channel": self.channel, "preset": self.preset}[holder]

    def counted_as(self, holder: Holder) -> str | None:
        return self.account if holder == "person" else self.name(holder)


Item = tuple[DailyUsage, Holders]


def itemised(project: str, used: DailyUsage, holders: Holders) -> Increment:
    names = (used.model, *(name or "" for name in holders.model_dump().values()))
    sort = f"{used.day}#{used.agent or ''}#{_SEPARATOR.join(names).rstrip()}"
    amounts = used.model_dump(
        include={*Usage.model_fields, "requests", "cost_micros"}, exclude_none=True
    )
    return Increment(Key(_partition(project), sort), amounts)


def read_items(table: Table, project: str, after: str) -> Iterator[Item]:
    """A row of format 1 has no holders."""
    for row in table.query(_partition(project), after=after):
        day, agent, rest = row.key.sort.split("#", 2)
        model, *names = rest.split(_SEPARATOR)
        holders = {
            field: it or None for field, it in zip(Holders.model_fields, names, strict=False)
        }
        yield (
            DailyUsage(day=day, agent=agent or None, model=model, **row.counts),
            Holders(**holders),
        )


def by_agent(items: Iterable[Item]) -> Iterator[tuple[str, DailyUsage]]:
    """A row for each day, agent and model, with the cursor that lies after all of its items."""
    rows = (used for used, _ in items)
    for cursor, group in groupby(rows, lambda it: f"{it.day}#{it.agent or ''}#{it.model}"):
        total, *rest = group
        for each in rest:
            total = total.plus(each)
        yield f"{cursor}!", total


def by_holder(
    items: Iterable[Item], holder: Holder, name_of: Callable[[Holders], str | None]
) -> list[tuple[str, DailyUsage]]:
    """A row for each day, holder and model, with its cursor."""
    totals: dict[str, DailyUsage] = {}
    for used, holders in items:
        name = name_of(holders)
        cursor = f"{used.day}#{name or ''}#{used.model}"
        row = used.replace(agent=None, **{holder: name})
        totals[cursor] = totals[cursor].plus(row) if cursor in totals else row
    return sorted(totals.items())


def _partition(project: str) -> str:
    return f"usage#{project}"
