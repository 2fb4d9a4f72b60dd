"""`itx memory`."""

from typing import Annotated

import typer

from itx.cli import arguments as a
from itx.cli.connection import connect
from itx.cli.groups import listing_group
from itx.cli.output import confirm_done, note, show, table

memory = listing_group("The notes that agents remember.")

NoteId = Annotated[str, typer.Argument(metavar="ID", help="The note's id.")]
Seen = Annotated[
    str | None,
    typer.Option("--seen", help="The version that you have read. Without it, you are asked."),
]


@memory.command("list")
def list_notes(
    agent: Annotated[str | None, typer.Option(help="Only what this thread can read.")] = None,
    words: Annotated[str | None, typer.Option(help="Only notes with all of these.")] = None,
    unconfirmed: Annotated[bool, typer.Option("--unconfirmed", help="Only those.")] = False,
    limit: Annotated[int, typer.Option(min=1)] = 100,
    as_json: a.AsJson = False,
) -> None:
    """The notes that you may see, newest first."""
    wanted = a.given(agent=agent, words=words) | ({"confirmed": False} if unconfirmed else {})
    notes = connect().items("memory.list", **wanted)
    table(notes, as_json, "id place by confirmed text", "No notes.", limit)


@memory.command("show")
def show_note(note_id: NoteId, as_json: a.AsJson = False) -> None:
    """A note in full, with where it came from."""
    show(connect().call("memory.get", id=note_id), as_json)


@memory.command("add")
def add_note(agent: str, text: str, as_json: a.AsJson = False) -> None:
    """Save a note in the place where a thread lives."""
    saved = connect().call("memory.add", agent=agent, text=text)
    confirm_done(saved, as_json, f"Saved {saved['id']} in {saved['place']}.")


@memory.command("edit")
def edit_note(note_id: NoteId, text: str, as_json: a.AsJson = False) -> None:
    """Replace a note's text."""
    saved = connect().call("memory.update", id=note_id, text=text)
    confirm_done(saved, as_json, f"Saved {note_id}.")


@memory.command("confirm")
def confirm_note(note_id: NoteId, seen: Seen = None, as_json: a.AsJson = False) -> None:
    """Let a note from a tainted thread into prompts."""
    version = seen or _agreed_version(note_id, "Confirm this note?")
    done = connect().call("memory.confirm", id=note_id, version=version)
    confirm_done(done, as_json, f"Confirmed {note_id}.")


@memory.command("share")
def share_note(note_id: NoteId, seen: Seen = None, as_json: a.AsJson = False) -> None:
    """Give a note to all the project's agents and people."""
    version = seen or _agreed_version(note_id, "Share this note with the whole project?")
    done = connect().call("memory.share", id=note_id, version=version)
    confirm_done(done, as_json, f"Shared {note_id}.")


@memory.command("delete")
def delete_note(note_id: NoteId, as_json: a.AsJson = False) -> None:
    """Delete a note."""
    confirm_done(connect().call("memory.delete", id=note_id), as_json, f"Deleted {note_id}.")


def _agreed_version(note_id: str, question: str) -> str:
    shown = connect().call("memory.get", id=note_id)
    note(shown["text"], None)
    typer.confirm(question, abort=True, err=True)
    return str(shown["version"])
