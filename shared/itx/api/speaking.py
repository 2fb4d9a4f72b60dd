"""Whose words a caller's message or answer holds, and whether they are trusted."""

from pydantic import Field

from itx.access.people import People
from itx.agents.events import InputAdded
from itx.api.caller import Caller
from itx.approvals.deciders import Decider
from itx.contexts.threads import urls_in
from itx.platform.actors import PersonRef
from itx.platform.errors import ItxError
from itx.platform.records import Input
from itx.platform.taint import Taint


class Speech(Input):
    untrusted: bool = Field(False, description="The text is passed on from outside the project.")
    person: str | None = Field(
        None, description="The id of the person who wrote it. Only a project's token may say."
    )


def message_of(caller: Caller, people: People, speech: Speech, text: str, now: float) -> InputAdded:
    is_typed = not (speech.untrusted or caller.scope or caller.source == "mcp")
    return InputAdded(
        content=text,
        actor=caller.actor,
        person=_author(caller, people, speech.person),
        turn=caller.call.turn if caller.call else None,
        origin="agent" if caller.scope else "person",
        cause=caller.cause,
        taint=Taint.of("message", caller.actor, now) if speech.untrusted else caller.taint,
        typed_urls=urls_in(text) if is_typed else [],
    )


def sender_of(people: People, caller: Caller, author: PersonRef | None) -> Decider:
    """The author with all the names that they go by."""
    holder = caller.principal.person if caller.principal else None
    person = holder or (people.of_account(caller.project, author.account) if author else None)
    return Decider(caller.actor, person)


def _author(caller: Caller, people: People, named: str | None) -> PersonRef | None:
    """An app with its own sign-in vouches for its user. No model and no person may."""
    if named is None:
        return caller.call.turn.person if caller.call else caller.person
    if caller.guarded or caller.scope or caller.person:
        raise ItxError(
            "FORBIDDEN",
            "person: only a project's token that is no person's may say who wrote a message, "
            "and not over MCP. Leave it out.",
        )
    person = people.require(caller.project, named)
    if person.role == "viewer":
        raise ItxError("FORBIDDEN", f"{person.id} is a viewer, and may not talk to agents.")
    return person.ref
