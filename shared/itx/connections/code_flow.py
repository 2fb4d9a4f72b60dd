"""Connecting an account: the link, the return from the service, and the code that confirms it.

Whoever holds a link can follow it, so following it connects nothing. It ends in a code, which
counts only from the person who was invited.
"""

import hmac
import re
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from itx.connections.connections import Connections
from itx.connections.grants import Grants
from itx.connections.invitations import Invitation, Invitations, Returned
from itx.connections.records import OAuthClient, Slot
from itx.platform.actors import Actor
from itx.platform.clock import Clock, iso_time
from itx.platform.errors import ItxError
from itx.platform.ids import new_id
from itx.platform.jsontext import Json
from itx.platform.table import Action
from itx.streams.audit import AuditEntry

MAX_WRONG_CODES = 5
COMMAND_LINE = "itx:cli"
"""In place of a key, this names the client that signs in on loopback, with any port."""

_ALPHABET = "ABCDEFGHJKMNPQRSTVWXYZ23456789"
_NEW_LINK = "Ask again, or run `itx connections connect`, for a new one."


@dataclass(frozen=True)
class CodeFlow:
    clock: Clock
    connections: Connections
    grants: Grants
    invitations: Invitations

    def start(self, project: str, key: str, ticket: str) -> str:
        """The service's page for a link. It changes nothing, since previews follow links too."""
        invitation, slot = self._of_ticket(project, key, ticket, "link")
        state, verifier = self._secrets(invitation)
        server = self.connections.server_for(project, slot.connection.client, None)
        return server.authorization_url(self.redirect_uri(project, key), state, verifier)

    def come_back(self, project: str, key: str, answer: Mapping[str, str]) -> tuple[Slot, str]:
        """Redeem the service's answer, and give the code that confirms it."""
        invitation, slot = self._of_ticket(project, key, answer.get("state", ""), "state")
        _check_answer(slot.connection.client, answer)
        server = self.connections.server(project, slot.connection)
        verifier = self._secrets(invitation)[1]
        tokens = server.redeem(answer["code"], self.redirect_uri(project, key), verifier)
        groups = ("".join(secrets.choice(_ALPHABET) for _ in range(4)) for _ in range(2))
        code = "-".join(["ITX", *groups])
        returned = Returned(
            sealed=self.grants.seal(slot, tokens), code_digest=self._digest(invitation, code)
        )

        def change(now: Invitation | None) -> Invitation:
            if not (now and now.status == "open" and self._secrets(now)[1] == verifier):
                raise _not_valid()
            return now.replace(returned=returned, visits=now.visits + 1, wrong_codes=0)

        self.invitations.update(project, invitation.name, change)
        return slot, code

    def confirm(self, candidates: Iterable[Invitation], code: str, actor: Actor) -> Slot:
        """Connect the account that a code stands for. The caller says who may give the code."""
        returned = [each for each in candidates if each.returned and each.is_open(self.clock.now())]
        for each in returned:
            if slot := self._try_code(each, code, actor):
                return slot
        if not returned:
            raise ItxError(
                "NOT_FOUND",
                "No link of yours is waiting for a code. Open your link first. If it has expired, "
                "ask again for a new one.",
            )
        raise ItxError(
            "FORBIDDEN",
            f"That is not the code. After {MAX_WRONG_CODES} wrong ones, open the link again.",
        )

    def redirect_uri(self, project: str, key: str) -> str:
        return self.invitations.url(project, key, "callback")

    def client_document(self, project: str, key: str) -> dict[str, Json]:
        """A Client ID Metadata Document, whose URL is a client's id. It reveals nothing."""
        uris = [self.redirect_uri(project, key)]
        if key == COMMAND_LINE:
            uris = ["http://127.0.0.1/cimd/callback"]
        return {
            "client_id": self.client_document_url(project, key),
            "client_name": "itx",
            "application_type": "native" if key == COMMAND_LINE else "web",
            "redirect_uris": uris,
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": "none",
        }

    def client_document_url(self, project: str, key: str) -> str:
        return self.invitations.url(project, key, "client.json")

    def _try_code(self, invitation: Invitation, code: str, actor: Actor) -> Slot | None:
        """One write both judges and counts a try, so parallel tries cannot exceed the limit."""
        slot, given, is_right = self._slot(invitation), self._digest(invitation, code), False

        def change(now: Invitation | None) -> Invitation | None:
            nonlocal is_right
            is_right = False
            if not (now and now.id == invitation.id and now.returned):
                return now
            if is_right := hmac.compare_digest(now.returned.code_digest, given):
                return now.replace(status="connected", returned=None)
            is_last = now.wrong_codes + 1 >= MAX_WRONG_CODES
            kept = None if is_last else now.returned
            return now.replace(wrong_codes=now.wrong_codes + 1, returned=kept)

        def connected(was: Invitation) -> list[Action]:
            if not (is_right and was.returned):
                return []
            audit = AuditEntry(
                id=new_id("aud"),
                at=iso_time(self.clock.now()),
                actor=actor,
                person=slot.person,
                action="connections.confirm",
                subject=slot.key,
            )
            return [*self.grants.given(slot, was.returned.sealed), *audit.rows(slot.project)]

        self.invitations.update(slot.project, invitation.name, change, connected)
        return slot if is_right else None

    def _of_ticket(
        self, project: str, key: str, ticket: str, purpose: str
    ) -> tuple[Invitation, Slot]:
        holder, _, proof = ticket.partition(".")
        invitation = self.invitations.get(project, holder, key)
        if invitation is None:
            raise _not_valid()
        visit = [str(invitation.visits)] if purpose == "state" else []
        expected = self.invitations.derived(invitation, purpose, *visit)
        if not (proof.isascii() and hmac.compare_digest(proof, expected)):
            raise _not_valid()
        if invitation.status != "open":
            raise ItxError("NOT_FOUND", f"This link has been used or cancelled. {_NEW_LINK}")
        if not invitation.is_open(self.clock.now()):
            raise ItxError("NOT_FOUND", f"This link has expired. {_NEW_LINK}")
        return invitation, self._slot(invitation)

    def _slot(self, invitation: Invitation) -> Slot:
        connection = self.connections.get(invitation.project, invitation.key)
        if connection is None or connection.generation != invitation.generation:
            raise ItxError("NOT_FOUND", f"The link's connection has been changed. {_NEW_LINK}")
        return self.grants.slot(invitation.project, connection, invitation.person)

    def _secrets(self, invitation: Invitation) -> tuple[str, str]:
        """The `state` and the PKCE verifier of the present visit."""
        state, verifier = (
            self.invitations.derived(invitation, purpose, str(invitation.visits))
            for purpose in ("state", "verifier")
        )
        return f"{invitation.holder}.{state}", verifier

    def _digest(self, invitation: Invitation, code: str) -> str:
        typed = re.sub(r"[^A-Z0-9]", "", code.upper()).removeprefix("ITX")
        return self.invitations.derived(invitation, "code", typed)


def _check_answer(client: OAuthClient, answer: Mapping[str, str]) -> None:
    """The issuer is checked first, since another's answer must not be believed even in an error."""
    issuer = answer.get("iss")
    if client.issuer and issuer != client.issuer and (issuer is not None or client.requires_iss):
        message = f"The answer did not come from {client.issuer} (`iss`), so it was not used."
        raise ItxError("FORBIDDEN", message)
    if "error" in answer or not answer.get("code"):
        reason = re.sub(r"[^\w.-]", "", answer.get("error", "no_code"), flags=re.ASCII)[:60]
        raise ItxError(
            "DENIED", f"The service gave no access ({reason}). Open the link again to try anew."
        )


def _not_valid() -> ItxError:
    return ItxError("NOT_FOUND", f"This link is not valid, or has been used. {_NEW_LINK}")
