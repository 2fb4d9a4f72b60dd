"""A call as a capability sees it, and the plan that a capability makes of it."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal, NamedTuple

from itx.access.loans import Loan
from itx.access.secrets import Requester
from itx.contexts.contexts import Revision
from itx.contexts.reach import Reach
from itx.contexts.scope import Scope
from itx.contexts.turns import Turn
from itx.platform.actors import Actor, PersonRef
from itx.platform.clock import iso_time
from itx.platform.errors import ItxError
from itx.platform.ids import digest
from itx.platform.jsontext import Json
from itx.platform.outcomes import Outcome
from itx.platform.resuming import AskOnce, keeping_answers
from itx.platform.store import Store
from itx.platform.table import ConditionFailed, Expect, Key, Put
from itx.platform.taint import Taint
from itx.streams.audit import AuditEntry


class Effect(Enum):
    READ = "read"
    """The call changes nothing, so it may run again after a crash."""
    KEYED = "keyed"
    """A write that `Call.id` makes idempotent, so it may run again too."""
    UNSAFE = "unsafe"
    """Any other write. Its intent is recorded first, and it never runs twice."""


@dataclass(frozen=True)
class Pending:
    """The call is not done. It is made again at `until`, or when its execution is signalled.

    An unsafe write may return this only if making the call again will repeat nothing.
    """

    until: float


class TryLater(Exception):
    """A service has turned a call away and did nothing, so even an unsafe write is made again.

    The script parks meanwhile. It gets `error` if the call is still refused after `patience`.
    """

    def __init__(self, error: ItxError, seconds: float, patience: float) -> None:
        self.error, self.seconds, self.patience = error, seconds, patience


@dataclass(frozen=True)
class Sleep:
    """The call resolves to nothing at `until`."""

    until: float


@dataclass(frozen=True)
class RunSource:
    """The outcome is that of a definition's own script, whose calls are journalled in turn."""

    source: str
    mode: Literal["members", "path-call"]
    purpose: Literal["call", "serve"] = "call"
    """`serve`: the argument is an HTTP request, and the result is made into a response."""


class HttpTarget(NamedTuple):
    method: str
    url: str


@dataclass(frozen=True)
class Plan:
    """What a call would do. Making a plan changes nothing."""

    effect: Effect
    run: Callable[[], Json | Outcome | Pending | Sleep | RunSource]
    path: list[str] | None = None
    """The call's canonical path, if it can be spelt in several ways."""
    target: HttpTarget | None = None
    """The request that it sends, so that rules on `fetch` hold it too."""
    guarded: bool = False
    """The call is held for approval unless a rule says otherwise."""
    alias_of: list[str] | None = None
    """Another call that has the same effect, so that its rules hold this one too."""
    file_call: list[str] | None = None
    """The call on files that it makes on the way, whose rules hold it as well."""
    inert: bool = False
    """The call touches nothing outside its own arguments, so no rule holds it."""
    runs_script: bool = False
    """Running it only gives a `RunSource`, so a dry run may do that."""
    reach: Reach | None = None
    """With None, its result is untrusted, and it needs approval once its thread is tainted."""
    pinned: dict[str, str] = field(default_factory=dict)
    """Whatever decides what the call does and is not in its arguments, by a label for people.

    An approval shows it, and lapses if it changes.
    """
    own_connection: str | None = None
    """The key of a per-person connection that the call uses without `getSecret`."""
    is_one_request: bool = False
    """A refused access token means that the call did nothing, so it can wait for a new token."""
    give_up: Callable[[], object] | None = None
    """For a call that only waits: what to run if its script returns first. It never settles."""
    alias_shares_args: bool = False
    """Its arguments mean what those of `alias_of` do, so a condition on that call may read them."""


@dataclass(frozen=True)
class Call:
    id: str
    """It is unique, and the same in every attempt, so it serves as an idempotency key."""
    path: list[str]
    args: list[Json]
    scope: Scope
    """The calling context, whose authority the call has."""
    execution_id: str
    actor: Actor
    cause: str
    """The id of the allowance that is charged for any work which this call starts."""
    issued_at: float
    store: Store
    within: Revision | None = None
    """The definition whose script makes this call, if any."""
    abandoned: threading.Event = field(default_factory=threading.Event)
    """This is set once nobody waits for the outcome."""
    check_redirect: Callable[[str, str], None] = lambda method, url: None
    """This raises if following a redirect would get round an approval rule or the guard."""
    saw_page: Callable[[str, list[tuple[str, str]], str], None] = lambda url, headers, text: None
    """This gives the guard a response's URL, headers and text, for the links in them."""
    script_id: str | None = None
    """The run of a script that makes this call: its execution, or a call of a definition."""
    seen_version: str | None = None
    """The `Outcome.version` that its script last saw of the value which this call changes."""
    person: PersonRef | None = None
    """Whom it acts for, and so whose own credentials it uses."""
    turn: Turn = field(default_factory=Turn)
    """Whose input it descends from. Whatever work the call starts must carry this."""
    loan: Loan | None = None
    """The personal credentials that the guard lets the call use. They belong to `person`."""
    fills_secret_fields: bool = True
    """The flag of the same name in `Behaviour`, which pins what an older script observes."""
    guarded: bool = True
    """Its code is not an operator's: a model, an MCP client or a member is behind it."""
    taint: Taint | None = None
    """Its script's taint when it made the call. Whatever the call stores or sends must carry it."""
    take_in: Callable[[Taint | None], None] = lambda taint: None
    """Call this when the outcome, even an error, will hold text that has the given taint."""
    is_dry: bool = False
    """It is planned for a forecast, which can ask no server anything and never runs the plan."""
    was_put_off: bool = False
    """An earlier try of this call raised `TryLater`."""

    @property
    def project(self) -> str:
        return self.scope.project

    @property
    def lexical(self) -> Scope:
        """The scope in which the script's names resolve: its definition's owner, or the caller."""
        return (self.within and self.scope.above(self.within.owner)) or self.scope

    @property
    def requester(self) -> Requester:
        """The identity that egress checks. Only a project's definition can hold a bound secret."""
        within = self.within
        bound = within.definition.name if within and within.owner == self.project else None
        return Requester(
            self.project,
            self.scope.root_agent,
            bound,
            self.cause,
            self.person,
            lent=frozenset(self.loan.keys if self.loan else ()),
            only_lent=self.turn.others_spoke,
        )

    def once(self, write: Callable[[Put], object]) -> None:
        """Make a write idempotent. `write` must add the given receipt to its transaction."""
        key = receipt_key(self.project, self.execution_id, self.id)
        if self.store.table.get([key])[0]:
            return
        try:
            write(Put(key, "{}", when=Expect.ABSENT))
        except ConditionFailed as failure:
            if key not in failure.keys:
                raise

    def resumable(self) -> AbstractContextManager[AskOnce]:
        """Keep the answers to a read's requests while `TryLater` puts the call off.

        The dispatcher deletes them once the call has an outcome.
        """
        key = answers_key(self.project, self.execution_id, self.id)
        return keeping_answers(self.store, key, TryLater, was_put_off=self.was_put_off)

    def audit(self, action: str, subject: str, now: float, details: Json = None) -> list[Put]:
        """The entry for a setting that the call changes. Write it with the call's receipt."""
        entry = AuditEntry(
            id=f"aud_{digest(self.id)}",
            at=iso_time(now),
            actor=self.actor,
            person=self.person,
            action=action,
            subject=subject,
            agent=self.scope.agent,
            details={**(details or {}), "executionId": self.execution_id},
        )
        return entry.rows(self.project)

    def reply(self) -> Outcome | None:
        """The outcome that `Executions.reply` has stored for this pending call, if any."""
        stored = self.store.get(reply_key(self.project, self.execution_id, self.id), Outcome)
        return stored.value if stored else None


def execution_partition(project: str, execution_id: str) -> str:
    return f"execution#{project}#{execution_id}"


def receipt_key(project: str, execution_id: str, call_id: str) -> Key:
    return Key(execution_partition(project, execution_id), f"receipt#{call_id}")


def answers_key(project: str, execution_id: str, call_id: str) -> Key:
    return Key(execution_partition(project, execution_id), f"answers#{call_id}")


def reply_key(project: str, execution_id: str, call_id: str) -> Key:
    return Key(execution_partition(project, execution_id), f"reply#{call_id}")
