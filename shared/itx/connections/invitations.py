"""Invitations: the one open link with which someone can connect an account, and who waits for it.

Every change is written with a timer, by which the notifier tells the person or wakes the scripts.
"""

import hmac
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote

from itx.connections.records import Slot, holder_of
from itx.platform.actors import PersonRef
from itx.platform.backend import Backend
from itx.platform.ids import new_id
from itx.platform.keys import believed_roots, derive, key_id
from itx.platform.records import Record
from itx.platform.settings import Address
from itx.platform.store import Stored, put, retry_on_conflict, unchanged
from itx.platform.table import Action, ConditionFailed, Key
from itx.streams.timers import move_timer
from itx.streams.wakes import GRACE_SECONDS, Wake, send_wake

WAKE_KIND = "invitation"
PATH_PREFIX = "/connections/"

KEPT_SECONDS = 3600
"""A row outlives its link by this long, so that a late visitor is told that it has expired."""


class Returned(Record):
    """The tokens of whoever followed the link. They serve nobody until the code is entered."""

    sealed: str
    code_digest: str


class Invitation(Record):
    id: str
    project: str
    key: str
    generation: str
    person: PersonRef | None
    """None asks the operators, for the project's account."""
    expires_at: float
    status: Literal["open", "connected", "declined", "withdrawn"] = "open"
    visits: int = 0
    """Each return from the service spends its `state`, and the next visit gets another."""
    returned: Returned | None = None
    wrong_codes: int = 0
    is_awaited: bool = False
    thread: str | None = None
    """The agent whose script first waited for it."""
    is_told: bool = False
    due_at: float | None = None
    root_key_id: str | None = None
    """The key that its link comes from, so that a rotation does not change the link."""

    @property
    def holder(self) -> str:
        return holder_of(self.person)

    @property
    def name(self) -> str:
        return f"{self.holder}#{self.key}"

    @property
    def wake(self) -> Wake:
        return Wake(kind=WAKE_KIND, project=self.project, target=self.name)

    def is_open(self, now: float) -> bool:
        return self.status == "open" and now < self.expires_at


@dataclass(frozen=True)
class Invitations:
    backend: Backend

    def get(self, project: str, holder: str, key: str) -> Invitation | None:
        stored = self.stored(project, f"{holder}#{key}")
        return stored.value if stored else None

    def stored(self, project: str, name: str) -> Stored[Invitation] | None:
        return self.backend.store.get(Key(_partition(project), name[:300]), Invitation)

    def open_ones(self, project: str, holder: str | None = None) -> Iterator[Invitation]:
        prefix, now = f"{holder}#" if holder else "", self.backend.clock.now()
        rows = self.backend.store.query(_partition(project), Invitation, prefix=prefix)
        return (row.value for row in rows if row.value.is_open(now))

    def invite(
        self, slot: Slot, *, is_awaited: bool = False, thread: str | None = None
    ) -> Invitation:
        """The slot's open invitation, which is made if there is none."""

        def change(old: Invitation | None) -> Invitation:
            now, generation = self.backend.clock.now(), slot.connection.generation
            if not (old and old.is_open(now) and old.generation == generation):
                old = Invitation(
                    id=new_id("inv"),
                    project=slot.project,
                    key=slot.key,
                    generation=generation,
                    person=slot.person,
                    root_key_id=self.backend.keys.ring().ids[0],
                    expires_at=now + self.backend.limits.connect_seconds,
                )
            is_news = is_awaited and not old.is_awaited
            return old.replace(is_awaited=True, thread=thread) if is_news else old

        invitation = self.update(slot.project, f"{slot.holder}#{slot.key}", change)
        assert invitation, "`change` always gives one"
        return invitation

    def close(self, invitation: Invitation, status: Literal["declined", "withdrawn"]) -> None:
        def change(now: Invitation | None) -> Invitation | None:
            is_same = now and now.id == invitation.id and now.status == "open"
            return now.replace(status=status, returned=None) if now and is_same else now

        self.update(invitation.project, invitation.name, change)

    def withdraw_all(self, project: str, key: str, but_for: str | None = None) -> None:
        """Close the links to a connection, but for one generation's. Their scripts look again."""
        for each in list(self.open_ones(project)):
            if each.key == key and each.generation != but_for:
                self.close(each, "withdrawn")

    def forget_person(self, project: str, person: PersonRef) -> None:
        for each in list(self.open_ones(project, person.account)):
            self.close(each, "withdrawn")

    def hand_over(self, project: str, former: PersonRef, heir: PersonRef) -> None:
        """A link names its account, so it is withdrawn. Its scripts then invite the heir."""
        self.forget_person(project, former)

    def update(
        self,
        project: str,
        name: str,
        change: Callable[[Invitation | None], Invitation | None],
        also: Callable[[Invitation], Sequence[Action]] = lambda _: (),
    ) -> Invitation | None:
        """`also` is given the invitation as it was, and is called again if a condition fails."""
        for _ in retry_on_conflict("the link"):
            stored = self.stored(project, name)
            old = stored.value if stored else None
            new = change(old)
            if new is None or new == old:
                return new
            has_news = new.is_awaited and (new.status != "open" or not new.is_told)
            due_at = self.backend.clock.now() + GRACE_SECONDS if has_news else None
            new = new.replace(due_at=(old and old.due_at) or due_at)
            with suppress(ConditionFailed):
                self.write(stored, new, *(also(old) if old else ()))
                if has_news:
                    send_wake(self.backend, new.wake)
                return new
        raise AssertionError("retry_on_conflict() raises when it runs out")

    def write(self, old: Stored[Invitation] | None, new: Invitation, *also: Action) -> None:
        """A row that has a timer does not expire, since only its owner may delete a timer."""
        key = Key(_partition(new.project), new.name)
        expires_at = None if new.due_at else new.expires_at + KEPT_SECONDS
        was_due = old.value.due_at if old else None
        timer = move_timer(f"{key.partition}#{key.sort}", new.wake, was_due, new.due_at, woken=True)
        self.backend.store.write(put(key, new, unchanged(old), expires_at), *timer, *also)

    def link(self, invitation: Invitation) -> str:
        query = f"for={invitation.holder}.{self.derived(invitation, 'link')}"
        return f"{self.url(invitation.project, invitation.key, 'start')}?{query}"

    def url(self, project: str, key: str, page: str) -> str:
        """Each connection has its own, so that one service cannot pass for another (RFC 9700)."""
        path = f"{PATH_PREFIX}{project}/{quote(key, safe=':')}/{page}"
        return Address.from_env(self.backend.env).link(path)

    def derived(self, invitation: Invitation, *purpose: str) -> str:
        """A link, a `state` and a verifier come from the root key, so none of them is stored."""
        keys = self.backend.keys
        own = (root for root in believed_roots(keys) if key_id(root) == invitation.root_key_id)
        key = derive(next(own, keys.ring().roots[-1]), "invitations")
        return hmac.digest(key, "\0".join([invitation.id, *purpose]).encode(), "sha256").hex()


def _partition(project: str) -> str:
    return f"invitations#{project}"
