"""`itx people`."""

from typing import Annotated

import typer

from itx.cli import arguments as a
from itx.cli.connection import connect
from itx.cli.groups import listing_group
from itx.cli.output import confirm_done, table

people = listing_group("The project's people, and their roles.")

PersonId = Annotated[str, typer.Argument(metavar="ID", help="The person's id.")]


@people.command("list")
def list_people(as_json: a.AsJson = False) -> None:
    """Everyone who has a role, or has spoken to an agent in a chat."""
    table(connect().items("people.list"), as_json, "id name role email slack", "No people.")


@people.command("set")
def set_person(
    person_id: PersonId,
    name: str | None = None,
    role: Annotated[str | None, typer.Option(help="viewer, member or admin.")] = None,
    email: Annotated[str | None, typer.Option(help="Single sign-on knows them by it.")] = None,
    slack: Annotated[str | None, typer.Option(help="Their member id, such as U012AB3CD.")] = None,
    unset: a.Unset = None,
    as_json: a.AsJson = False,
) -> None:
    """Add a person, or change one. A new one needs --name and --role."""
    fields = a.changes(
        a.given(name=name, role=role, email=email, slack=slack), unset, "email slack"
    )
    person = connect().call("people.update", id=person_id, **fields)
    confirm_done(person, as_json, f"Saved {person_id} ({person['role'] or 'no role'}).")


@people.command("delete")
def delete_person(person_id: PersonId, as_json: a.AsJson = False) -> None:
    """Delete a person, with their tokens, sessions, connections, secrets and schedules."""
    confirm_done(connect().call("people.delete", id=person_id), as_json, f"Deleted {person_id}.")
