"""Access tokens: each is renewed when it is needed, by one process at a time."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from itx.access.people import People
from itx.access.secrets import Requester, Revocable
from itx.access.vault import Vault
from itx.connections.connections import Connections
from itx.connections.records import (
    Grant,
    NotConnected,
    OAuthConnection,
    Slot,
    TokenRefusal,
    Tokens,
    grant_key,
)
from itx.platform.actors import PersonRef
from itx.platform.backend import Backend
from itx.platform.errors import ItxError, unless_gone
from itx.platform.ids import new_id
from itx.platform.jsontext import dump_json
from itx.platform.rider import preparing
from itx.platform.store import Stored, put, retry_on_conflict, unchanged
from itx.platform.table import Action, ConditionFailed, Delete, Put
from itx.streams.leases import Lease

_LEASE_SECONDS = 30
"""This is longer than the two requests that a renewal can take."""
_LOOKS_WHILE_LEASED = 200
"""These take about 40 s, and so outlast the lease of a process that has died."""
_SAVING_ATTEMPTS = 10
_BENEFIT_OF_THE_DOUBT_SECONDS = 300


@dataclass(frozen=True)
class Grants:
    backend: Backend
    vault: Vault
    people: People
    connections: Connections

    def slot(self, project: str, connection: OAuthConnection, person: PersonRef | None) -> Slot:
        """The slot that serves what acts for a person. Nothing ever borrows another's."""
        if connection.per == "project":
            return Slot(project, connection, None)
        if person is None or self.people.of_account(project, person.account) is None:
            why = f"{person.id} has been deleted" if person else "this acts for no person"
            raise ItxError(
                "FORBIDDEN",
                f"{connection.key} is each person's own connection, and {why}. Nothing was sent.",
            )
        return Slot(project, connection, person)

    def for_secret(self, requester: Requester, key: str, generation: str) -> Revocable:
        """The value of `getSecret(key)`, whose hosts were checked under that generation."""
        connection = self.connections.require(requester.project, key)
        if connection.generation != generation:
            raise ItxError("CONFLICT", f"The connection {key} has just been changed. Try again.")
        return self.access(self.slot_for(requester, connection))

    def slot_for(self, requester: Requester, connection: OAuthConnection) -> Slot:
        """The slot that a request may use. A person's own needs whatever consent is due."""
        slot = self.slot(requester.project, connection, requester.person)
        if slot.person:
            requester.check_lent(connection.key)
        return slot

    def access(self, slot: Slot) -> Revocable:
        token = self._token(slot)
        return Revocable(token, partial(self._note_refusal, slot, token))

    def get(self, slot: Slot) -> Grant | None:
        stored = self.backend.store.read(slot.row, Grant)
        return stored if stored and stored.generation == slot.connection.generation else None

    def tokens(self, slot: Slot) -> Tokens | None:
        grant = self.get(slot)
        return self._open(slot, grant) if grant else None

    def seal(self, slot: Slot, tokens: Tokens) -> str:
        return self.vault.seal(slot.project, slot.label, dump_json(tokens.to_json()))

    def given(self, slot: Slot, sealed: str) -> list[Action]:
        """The write that makes these tokens the slot's grant, in place of any other."""
        old = self.get(slot)
        grant = self._new(slot, sealed).replace(follows_an_ended=bool(old and old.has_ended))
        return [put(slot.row, grant), self.connections.still_there(slot)]

    def imported(self, project: str, connection: OAuthConnection, tokens: Tokens) -> Put:
        """The write that gives the project a grant which was obtained elsewhere."""
        slot = Slot(project, connection, None)
        return put(slot.row, self._new(slot, self.seal(slot, tokens)))

    def disconnect(self, slot: Slot) -> None:
        missing = ItxError("NOT_FOUND", f"For {slot.key}, {slot.whose} is not connected.")
        self.backend.store.delete_existing(slot.row, missing)

    def forget_person(self, project: str, person: PersonRef) -> None:
        for each in self.connections.all(project):
            if each.per == "person":
                self.backend.store.write(Delete(grant_key(project, each.key, person.account)))

    def hand_over(self, project: str, former: PersonRef, heir: PersonRef) -> None:
        for each in self.connections.all(project):
            if each.per == "person":
                with unless_gone():
                    self._move(Slot(project, each, former), Slot(project, each, heir))

    def _move(self, source: Slot, target: Slot) -> None:
        """The tokens are moved and not copied, since a refresh token may work only once."""
        store = self.backend.store
        for _ in retry_on_conflict(f"the tokens of {source.key}", _LOOKS_WHILE_LEASED):
            stored, replaced = store.get(source.row, Grant), store.get(target.row, Grant)
            if stored is None:
                return
            grant = stored.value
            if grant.lease and grant.lease.is_live(self.backend):
                continue  # The renewal under way would have nowhere to store its tokens.
            actions: list[Action] = [Delete(stored.key, stored.tag)]
            if _works(source, stored) and not _works(target, replaced):
                sealed = self.seal(target, self._open(source, grant))
                moved = grant.replace(person=target.person, sealed=sealed, lease=None)
                actions.append(put(target.row, moved, unchanged(replaced)))
                actions.append(self.connections.still_there(target))
            with suppress(ConditionFailed):
                store.write(*actions)
                return

    @preparing()
    def _token(self, slot: Slot) -> str:
        store, clock = self.backend.store, self.backend.clock
        for _ in retry_on_conflict(f"the tokens of {slot.key}", _LOOKS_WHILE_LEASED):
            stored = store.get(slot.row, Grant)
            grant = self._usable(slot, stored)
            tokens, now = self._open(slot, grant), clock.now()
            can_renew = bool(tokens.refresh_token) or slot.connection.is_client_credentials
            is_leased = grant.lease is not None and grant.lease.is_live(self.backend)
            if tokens.is_fresh(now) or (tokens.is_valid(now) and not can_renew):
                return tokens.access_token
            if is_leased:
                continue
            lease = Lease(
                holder="", process=self.backend.process_id, expires_at=now + _LEASE_SECONDS
            )
            claimed = grant.replace(lease=lease) if can_renew else grant.replace(has_ended=True)
            is_new = stored is None or stored.value.id != grant.id
            checks = [self.connections.still_there(slot)] if is_new else []
            try:
                store.write(put(slot.row, claimed, unchanged(stored)), *checks)
            except ConditionFailed:
                continue
            if can_renew and (token := self._renew(slot, claimed, tokens)):
                return token
        raise AssertionError("retry_on_conflict() raises when it runs out")

    def _usable(self, slot: Slot, stored: Stored[Grant] | None) -> Grant:
        grant = stored.value if stored else None
        if grant and grant.generation == slot.connection.generation:
            if grant.has_ended and not slot.connection.is_client_credentials:
                raise NotConnected(slot, has_ended=True)
            return grant
        if slot.connection.is_client_credentials:
            return self._new(slot, self.seal(slot, Tokens()))
        raise NotConnected(slot, has_ended=False)

    def _renew(self, slot: Slot, grant: Grant, old: Tokens) -> str | None:
        """None if the grant has ended, or was replaced or deleted meanwhile."""

        def release(now: Grant, has_ended: bool = False) -> Grant | None:
            is_mine = now.lease == grant.lease
            return now.replace(lease=None, has_ended=has_ended) if is_mine else None

        try:
            tokens = self.connections.server(slot.project, slot.connection).renew(old.refresh_token)
        except ItxError as error:
            # Refused client credentials are shown as ended too, but each call tries them again.
            is_client = slot.connection.is_client_credentials
            has_ended = isinstance(error, TokenRefusal) and (error.is_of_grant or is_client)
            self._change(slot, grant.id, partial(release, has_ended=has_ended))
            if has_ended and not is_client:
                return None
            if old.is_valid(self.backend.clock.now()):
                return old.access_token
            raise
        # The old refresh token may be spent, so the new one is stored before anything uses it, and
        # even if another process has taken the lease and been refused with the old one.
        changes = {"sealed": self.seal(slot, tokens), "lease": None, "has_ended": False}
        is_saved = self._change_despite_faults(slot, grant.id, lambda now: now.replace(**changes))
        return tokens.access_token if is_saved else None

    def _note_refusal(self, slot: Slot, token: str) -> bool:
        """The service answered 401 to a token. True if it is worth asking for another."""
        grant = self.get(slot)
        if grant is None or (tokens := self._open(slot, grant)).access_token != token:
            return True
        # If an account was connected again and is still refused, the fault is in the request.
        is_new = self.backend.clock.now() < grant.connected_at + _BENEFIT_OF_THE_DOUBT_SECONDS
        if grant.follows_an_ended and is_new and not tokens.refresh_token:
            return False
        spent = self.seal(slot, tokens.replace(access_token=""))
        self._change(
            slot,
            grant.id,
            lambda now: now.replace(sealed=spent) if now.sealed == grant.sealed else None,
        )
        return True

    def _change_despite_faults(
        self, slot: Slot, grant_id: str, change: Callable[[Grant], Grant]
    ) -> bool:
        for _ in range(_SAVING_ATTEMPTS - 1):
            with suppress(Exception):  # The last attempt raises whatever storage does.
                return self._change(slot, grant_id, change)
            self.backend.clock.sleep(0.5)
        return self._change(slot, grant_id, change)

    def _change(self, slot: Slot, grant_id: str, change: Callable[[Grant], Grant | None]) -> bool:
        """It never creates a grant, so a renewal that is in flight cannot undo a disconnection."""
        for _ in retry_on_conflict(f"the tokens of {slot.key}"):
            stored = self.backend.store.get(slot.row, Grant)
            changed = change(stored.value) if stored and stored.value.id == grant_id else None
            if changed is None:
                break
            with suppress(ConditionFailed):
                self.backend.store.write(put(slot.row, changed, unchanged(stored)))
                return True
        return False

    def _new(self, slot: Slot, sealed: str) -> Grant:
        return Grant(
            id=new_id("grant"),
            generation=slot.connection.generation,
            person=slot.person,
            sealed=sealed,
            connected_at=self.backend.clock.now(),
        )

    def _open(self, slot: Slot, grant: Grant) -> Tokens:
        return Tokens.model_validate_json(self.vault.open(slot.project, slot.label, grant.sealed))


def _works(slot: Slot, stored: Stored[Grant] | None) -> bool:
    if stored is None:
        return False
    return stored.value.generation == slot.connection.generation and not stored.value.has_ended
