"""`itx sessions`."""

from typing import Annotated

import typer

from itx.cli import arguments as a
from itx.cli.connection import connect
from itx.cli.groups import listing_group
from itx.cli.output import confirm_done, table

sessions = listing_group("Who is signed in, to the console or in an editor.")


@sessions.command("list")
def list_sessions(
    person: Annotated[str | None, typer.Option(help="Only this person's.")] = None,
    as_json: a.AsJson = False,
) -> None:
    """The sessions that still work. Only an admin sees other people's."""
    found = connect().items("sessions.list", **a.given(person=person))
    table(found, as_json, "sessionId person kind client createdAt expiresAt", "No sessions.")


@sessions.command("revoke")
def revoke_session(session_id: str, as_json: a.AsJson = False) -> None:
    """End a session, at once."""
    answer = connect().call("sessions.revoke", session_id=session_id)
    confirm_done(answer, as_json, f"Ended {session_id}.")


@sessions.command("link")
def link(person: str, subject: str, as_json: a.AsJson = False) -> None:
    """Say which account of the OpenID provider a person is. This ends their sessions."""
    answer = connect().call("people.link", id=person, subject=subject)
    confirm_done(answer, as_json, f"That account now signs in as {person}.")


@sessions.command("unlink")
def unlink(person: str, as_json: a.AsJson = False) -> None:
    """End a person's sessions, and let their next sign-in link them by email anew."""
    answer = connect().call("people.unlink", id=person)
    confirm_done(answer, as_json, f"Unlinked {person}, and ended their sessions.")
