"""`itx secrets`, `itx tokens`, `itx projects` and `itx whoami`."""

from typing import TYPE_CHECKING, Annotated

import typer

from itx.cli import arguments as a
from itx.cli.caps import unknown_capabilities
from itx.cli.connection import connect
from itx.cli.groups import listing_group
from itx.cli.output import confirm_done, note, show, table
from itx.platform.jsontext import Json

if TYPE_CHECKING:
    from itx.client.json_client import JsonClient

secrets = listing_group("Values that scripts can send but never read.")
tokens = listing_group("Tokens for a project, a person or one agent.")
projects = listing_group("Projects. These need the admin's token.")

Owner = Annotated[str | None, typer.Option(help="This person's own, and not the project's.")]


@secrets.command("list")
def list_secrets(person: Owner = None, as_json: a.AsJson = False) -> None:
    """The secrets' names, and where each may be sent."""
    columns = "key per hosts fields capabilities agents updatedAt"
    table(
        connect().items("secrets.list", **a.given(person=person)), as_json, columns, "No secrets."
    )


@secrets.command("set")
def set_secret(
    key: str,
    host: Annotated[
        list[str] | None, typer.Option(help="Where it may be sent. Repeatable.")
    ] = None,
    capability: Annotated[list[str] | None, typer.Option(help="Only for this capability.")] = None,
    agent: Annotated[list[str] | None, typer.Option(help="Only for names that start so.")] = None,
    field: Annotated[
        list[str] | None, typer.Option(help="A query, form or JSON field that it may fill.")
    ] = None,
    person: Owner = None,
    unset: a.Unset = None,
    as_json: a.AsJson = False,
) -> None:
    """Store a secret, whose value comes from a prompt or from stdin. A new one needs --host."""
    scope = a.given(hosts=host, capabilities=capability, agents=agent, fields=field)
    scope = a.changes(scope, unset, "capabilities agents fields") | a.given(person=person)
    client = connect()
    answer = client.call("secrets.put", key=key, value=a.secret_input(f"Value of {key}"), **scope)
    limits, place = _limits(answer), "a header or such a field" if answer["fields"] else "a header"
    confirm_done(answer, as_json, f'Stored ({limits}). In {place}, write getSecret("{key}").')
    _warn_of_unknown(client, capability)


@secrets.command("bind")
def bind_secret(
    key: str,
    capability: Annotated[list[str] | None, typer.Option(help="Only for this capability.")] = None,
    agent: Annotated[list[str] | None, typer.Option(help="Only for names that start so.")] = None,
    person: Owner = None,
    unset: a.Unset = None,
    as_json: a.AsJson = False,
) -> None:
    """Change which capabilities and agents may use a secret. Its value and hosts stay."""
    binding = a.changes(
        a.given(capabilities=capability, agents=agent), unset, "capabilities agents"
    )
    if not binding:
        raise typer.BadParameter("Give --capability, --agent or --unset.")
    client = connect()
    answer = client.call("secrets.bind", key=key, **binding, **a.given(person=person))
    confirm_done(answer, as_json, f"Changed {key} ({_limits(answer)}).")
    _warn_of_unknown(client, capability)


def _warn_of_unknown(client: "JsonClient", capabilities: list[str] | None) -> None:
    """This is no error, since a secret is often stored before the capability that uses it."""
    for problem in unknown_capabilities(client, capabilities):
        note(f"Warning: {problem}", "yellow")


def _limits(secret: Json) -> str:
    names = ("hosts", "fields", "capabilities", "agents")
    return "; ".join(f"{name}: {', '.join(secret[name])}" for name in names if secret[name])


@secrets.command("delete")
def delete_secret(key: str, person: Owner = None, as_json: a.AsJson = False) -> None:
    """Delete a secret."""
    answer = connect().call("secrets.delete", key=key, **a.given(person=person))
    confirm_done(answer, as_json, f"Deleted {key}.")


@tokens.command("list")
def list_tokens(as_json: a.AsJson = False) -> None:
    """The tokens that still work."""
    columns = "tokenId label person.id agent capabilities expiresAt"
    table(connect().items("tokens.list"), as_json, columns, "No tokens.")


@tokens.command("create")
def create_token(
    agent: Annotated[str | None, typer.Option(help="Reach only this agent.")] = None,
    capability: Annotated[
        list[str] | None, typer.Option(help="A group, such as scripts, or an MCP tool. Repeatable.")
    ] = None,
    ttl: Annotated[str | None, typer.Option(help="Such as 30m or 7d. 90d by default.")] = None,
    label: str | None = None,
    person: Annotated[str | None, typer.Option(help="It is this person, with their role.")] = None,
    as_json: a.AsJson = False,
) -> None:
    """Mint a token and print it, this once."""
    options = a.given(agent=agent, capabilities=capability, label=label, person=person)
    minted = connect().call("tokens.create", **options, ttl_seconds=ttl and a.ttl_seconds(ttl))
    note(f"{minted['tokenId']} works until {minted['expiresAt']}.")
    confirm_done(minted, as_json, minted["token"])


@tokens.command("revoke")
def revoke_token(token_id: str, as_json: a.AsJson = False) -> None:
    """Revoke a token, at once."""
    answer = connect().call("tokens.revoke", token_id=token_id)
    confirm_done(answer, as_json, f"Revoked {token_id}.")


@projects.command("list")
def list_projects(as_json: a.AsJson = False) -> None:
    """The projects."""
    table(connect().items("projects.list"), as_json, "id createdAt", "No projects.")


@projects.command("create")
def create_project(name: str, as_json: a.AsJson = False) -> None:
    """Create a project."""
    answer = connect().call("projects.create", id=name)
    confirm_done(answer, as_json, f"Created {name}. Use it with --project {name}.")


def whoami(as_json: a.AsJson = False) -> None:
    """Which server this talks to, and what its token is for."""
    client = connect()
    show({"url": client.url, **client.call("whoami"), "project": client.project}, as_json)
