"""`itx skills`."""

from typing import Annotated

import typer

from itx.cli import arguments as a
from itx.cli.connection import connect
from itx.cli.groups import listing_group
from itx.cli.output import confirm_done, table
from itx.platform.errors import ItxError

skills = listing_group("The project's skills. `itx apply` adds them.")


@skills.command("list")
def list_skills(as_json: a.AsJson = False) -> None:
    """Each skill, with what agents are told about it."""
    table(connect().items("skills.list"), as_json, "name description", "No skills.")


@skills.command("show")
def show_skill(
    name: str,
    file: Annotated[str, typer.Argument(help="A path in the skill.")] = "SKILL.md",
    as_json: a.AsJson = False,
) -> None:
    """One of a skill's text files, or with --json all its files."""
    skill = connect().call("skills.get", name=name)
    if file not in skill["files"]:
        paths = ", ".join(skill["files"])
        raise ItxError("NOT_FOUND", f"The skill {name} has no text file {file}. It has: {paths}.")
    confirm_done(skill, as_json, skill["files"][file].rstrip("\n"))


@skills.command("delete")
def delete_skill(name: str, as_json: a.AsJson = False) -> None:
    """Delete a skill."""
    confirm_done(connect().call("skills.delete", name=name), as_json, f"Deleted {name}.")
