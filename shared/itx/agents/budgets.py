"""Counting model requests and tokens against the allowance of an input and the daily budgets."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from itx.agents.events import UsageRecorded
from itx.agents.seeding import Ready
from itx.agents.settings import EACH, DailyBudget, ProjectSettings
from itx.agents.thread import Thread
from itx.agents.usage import HOLDERS, DailyUsage, Holder, Holders, Item, itemised, read_items
from itx.models.model import Usage
from itx.platform.actors import PersonRef
from itx.platform.backend import Backend
from itx.platform.clock import iso_time
from itx.platform.errors import ItxError, unless_gone
from itx.platform.records import Record
from itx.platform.table import Action, Increment, Key, Row
from itx.streams.heads import StreamId
from itx.streams.streams import Streams

logger = logging.getLogger(__name__)

_DAY = 24 * 3600
# Longer than a script can sleep, since it may cause more work when it wakes.
_ALLOWANCE_KEPT_SECONDS = 90 * _DAY


@dataclass(frozen=True)
class Payer:
    project: str
    settings: ProjectSettings
    cause: str
    holders: Holders
    agent: str | None = None
    family: str | None = None
    """The root of the agent's family, whose budget its sub-agents share."""
    family_daily_tokens: int | None = None

    @classmethod
    def of_agent(cls, ready: Ready, cause: str, person: PersonRef | None) -> "Payer":
        scope, holders = ready.scope, Holders.of(person, ready.channel, ready.preset)
        holders = holders.replace(context=scope.context.id)
        limit = ready.settings.limits.daily_tokens
        return cls(
            scope.project, ready.project, cause, holders, scope.agent, scope.root_agent, limit
        )

    @property
    def budgets(self) -> list[DailyBudget]:
        found = (self.settings.budget(each, self.holders.name(each)) for each in HOLDERS)
        return [each for each in found if each]


class _Counts(Record):
    tokens: int = 0
    requests: int = 0


class Budgets:
    def __init__(self, backend: Backend, streams: Streams) -> None:
        self._backend = backend
        self._streams = streams
        self._table = backend.table

    def likely_keys(self, thread: Thread) -> list[Key]:
        """The rows that `refusal` needs for an agent's next request, unless other budgets apply."""
        project, state = thread.project, thread.state
        return [
            self._day(project, None),
            self._day(project, state.created.root or thread.name),
            _allowance_key(project, state.cause or thread.head.incarnation),
        ]

    def refusal(self, payer: Payer, just_read: Mapping[Key, Row | None]) -> str | None:
        """Why no further request may be made, in words for the agent's user, or None."""
        limits = self._backend.limits
        keys = [
            self._day(payer.project, None),
            self._day(payer.project, payer.family),
            _allowance_key(payer.project, payer.cause),
            *self._days_of_budgets(payer),
        ]
        project, family, allowance, *held = (
            _Counts(**row.counts) if row else _Counts()
            for row in self._backend.store.rows(keys, just_read)
        )
        daily = payer.settings.daily_tokens or limits.max_daily_tokens
        if project.tokens >= daily:
            where = "its budget" if payer.settings.daily_tokens else "ITX_MAX_DAILY_TOKENS"
            return (
                f"The project has used its daily budget of {daily:,} tokens. It starts again at "
                f"00:00 UTC, or an operator can raise {where}."
            )
        if payer.family_daily_tokens and family.tokens >= payer.family_daily_tokens:
            return (
                f"This agent has used its daily budget of {payer.family_daily_tokens:,} tokens. It "
                "starts again at 00:00 UTC, or an operator can raise limits.dailyTokens."
            )
        for budget, used in zip(payer.budgets, held, strict=True):
            if used.tokens >= budget.daily_tokens:
                return _used_up(budget, payer.holders)
        return self._overdrawn(allowance.requests + 1)

    def draw(self, payer: Payer, requests: int = 1) -> Increment:
        """Takes one request from the allowance, in the transaction that starts the request."""
        expires_at = self._backend.clock.now() + _ALLOWANCE_KEPT_SECONDS
        key = _allowance_key(payer.project, payer.cause)
        return Increment(key, {"requests": requests}, expires_at)

    def draw_now(self, payer: Payer) -> None:
        """Take one request outside a transaction, exactly, or raise LIMIT_EXCEEDED."""
        reason = self.refusal(payer, {})
        reason = reason or self._overdrawn(self._table.increment(self.draw(payer))["requests"])
        if reason:
            raise ItxError("LIMIT_EXCEEDED", reason)

    def spend(self, payer: Payer, usage: Usage) -> None:
        """Count against the shared budgets. In a transaction, these would make agents conflict."""
        for key in (self._day(payer.project, None), *self._days_of_budgets(payer)):
            self._table.increment(self._tokens(key, usage.total_tokens))

    def itemise(self, payer: Payer, model: str, usage: Usage, cost: int | None) -> list[Action]:
        """The actions that count a request for its agent's family, and for the usage report."""
        used = DailyUsage(
            day=self._today(),
            agent=payer.agent,
            model=model,
            requests=1,
            cost_micros=cost,
            **usage.model_dump(),
        )
        family = self._tokens(self._day(payer.project, payer.family), usage.total_tokens)
        return [itemised(payer.project, used, payer.holders), *([family] if payer.family else [])]

    def record(self, payer: Payer, used: UsageRecorded, idempotency_key: str | None = None) -> None:
        """Count a request that has no other event to carry its usage."""
        self.spend(payer, used.usage)
        items = self.itemise(payer, used.model or "", used.usage, used.cost_micros)
        if payer.agent:
            stream = StreamId.of_agent(payer.project, payer.agent)
            self._streams.append(stream, [used.draft(idempotency_key)], items)
        else:
            self._backend.store.write(*items)

    def write_off(self, payer: Payer, used: UsageRecorded) -> None:
        """Count a reply that broke off. The agent's deletion may be what ended it."""
        with counting(payer), unless_gone():
            self.record(payer, used)

    def used_today(self, project: str) -> int:
        (row,) = self._table.get([self._day(project, None)])
        return row.counts.get("tokens", 0) if row else 0

    def used_by(self, project: str, holders: Sequence[tuple[Holder, Holders]]) -> list[int]:
        """Today's tokens of people, channels and presets that have budgets."""
        keys = [self._holders_day(project, *each) for each in holders]
        return [row.counts.get("tokens", 0) if row else 0 for row in self._table.get(keys)]

    def catch_up(self, project: str, budget: DailyBudget) -> None:
        """Bring in what was used today before a budget was set.

        To save writes, a person, channel or preset has a counter only while it has a budget.
        """
        holder, used = budget.holder, Counter[Key]()
        for item, holders in self.items(project, self._today()):
            if (name := holders.name(holder)) and budget.name in (name, EACH):
                used[self._holders_day(project, holder, holders)] += item.total_tokens
        for key, row in zip(used, self._table.get(list(used)), strict=True):
            if (missing := used[key] - (row.counts.get("tokens", 0) if row else 0)) > 0:
                self._table.increment(self._tokens(key, missing))

    def items(self, project: str, after: str) -> Iterator[Item]:
        return read_items(self._table, project, after)

    def _overdrawn(self, requests: int) -> str | None:
        limit = self._backend.limits.max_requests_per_input
        if requests <= limit:
            return None
        return (
            f"One input has caused {limit} model requests, sub-agents and ctx.ai included, which "
            "is the limit (ITX_MAX_REQUESTS_PER_INPUT)."
        )

    def _tokens(self, key: Key, tokens: int) -> Increment:
        return Increment(key, {"tokens": tokens}, self._backend.clock.now() + 2 * _DAY)

    def _days_of_budgets(self, payer: Payer) -> list[Key]:
        return [self._holders_day(payer.project, it.holder, payer.holders) for it in payer.budgets]

    def _holders_day(self, project: str, holder: Holder, holders: Holders) -> Key:
        """No agent's name has a colon, so this is never a family's row."""
        return self._day(project, f"{holder}:{holders.counted_as(holder)}")

    def _day(self, project: str, family: str | None) -> Key:
        return Key(f"budget#{project}#{family or ''}", self._today())

    def _today(self) -> str:
        return iso_time(self._backend.clock.now())[:10]


def _allowance_key(project: str, cause: str) -> Key:
    return Key(f"allowance#{project}#{cause}", "requests")


def _used_up(budget: DailyBudget, holders: Holders) -> str:
    """A channel is not named, since the reason can reach an agent that lives somewhere else."""
    who = {
        "person": f"The person `{holders.person}` has used their",
        "channel": "This channel has used its",
        "preset": f"The agents of the preset `{holders.preset}` have used their",
    }[budget.holder]
    which = "it" if budget.holder == "channel" and budget.name != EACH else f"`{budget.key}`"
    return (
        f"{who} daily budget of {budget.daily_tokens:,} tokens. It starts again at 00:00 UTC, or "
        f"an admin can raise {which} with `itx budgets set`."
    )


@contextmanager
def counting(payer: Payer) -> Iterator[None]:
    """A failure to count tokens is only logged. Failing the request would waste those tokens."""
    try:
        yield
    except Exception:
        logger.exception("Could not count a request against the budget of %s", payer.project)
