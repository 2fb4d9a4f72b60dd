"""`itx connections`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from itx.cli import arguments as a
from itx.cli.connection import connect
from itx.cli.groups import listing_group
from itx.cli.output import confirm_done, note, say, table
from itx.platform.errors import ItxError

if TYPE_CHECKING:
    from itx.client.json_client import JsonClient

connections = listing_group("OAuth credentials, the project's or each person's.")

Person = Annotated[str | None, typer.Option(help="Whose account, if it is not this token's.")]


@connections.command("list")
def list_connections(as_json: a.AsJson = False) -> None:
    """The connections, and whether your account is connected to each."""
    columns = "key per status hosts capabilities agents"
    table(connect().items("connections.list"), as_json, columns, "No connections.")


@connections.command("set")
def set_connection(
    key: str,
    client_id: Annotated[str, typer.Option(help="Its secret comes from a prompt or from stdin.")],
    provider: Annotated[
        str | None, typer.Option(help="github, google, linear, microsoft or notion.")
    ] = None,
    per: Annotated[str | None, typer.Option(help="Whose account: person or project.")] = None,
    host: Annotated[list[str] | None, typer.Option(help="Where tokens go. Repeatable.")] = None,
    token_url: str | None = None,
    authorize_url: Annotated[
        str | None, typer.Option(help="Leave it out for client credentials.")
    ] = None,
    scope: Annotated[list[str] | None, typer.Option(help="Repeatable.")] = None,
    capability: Annotated[list[str] | None, typer.Option(help="Only for this capability.")] = None,
    agent: Annotated[list[str] | None, typer.Option(help="Only for names that start so.")] = None,
    as_json: a.AsJson = False,
) -> None:
    """Set up a connection, or replace its settings. Only its binding is kept if left out."""
    client = connect()
    oauth = a.given(
        clientId=client_id,
        clientSecret=a.secret_input(f"Client secret of {key}") or None,
        tokenUrl=token_url,
        authorizeUrl=authorize_url,
        scopes=scope,
    )
    fields = a.given(provider=provider, per=per, hosts=host, capabilities=capability, agents=agent)
    answer = client.call("connections.put", key=key, oauth=oauth, **fields)
    confirm_done(answer, as_json, f'Stored. In a header, write Bearer getSecret("{key}").')
    if answer["redirectUri"]:
        note(f"Register this redirect URI with the service: {answer['redirectUri']}")


@connections.command("delete")
def delete_connection(key: str, as_json: a.AsJson = False) -> None:
    """Delete a connection, with every account's tokens."""
    confirm_done(connect().call("connections.delete", key=key), as_json, f"Deleted {key}.")


@connections.command("accounts")
def list_accounts(key: str, as_json: a.AsJson = False) -> None:
    """Who has connected an account."""
    found = connect().items("connections.accounts", key=key)
    table(found, as_json, "person name status connectedAt", "Nobody has connected one.")


@connections.command("connect")
def connect_account(
    key: str,
    code: Annotated[str | None, typer.Option(help="Finish with the code from the link.")] = None,
    person: Person = None,
) -> None:
    """Connect your account: print a link, and ask for the code that it ends in."""
    client, account = connect(), a.given(key=key, person=person)
    if code is None:
        link = client.call("connections.connect", **account)
        if link["url"]:
            note(f"Open this link, and give it to nobody. It works until {link['expiresAt']}.")
            say(link["url"])
            if not sys.stdin.isatty():
                note(f"Then run: {_command(key, person)} --code CODE")
                return
            code = typer.prompt("The code that it ends in", err=True)
    if code is not None:
        client.call("connections.confirm", **account, code=code)
    say(f"Connected {key}.")


@connections.command("decline")
def decline(key: str, person: Person = None, as_json: a.AsJson = False) -> None:
    """Cancel your link, which fails the calls that wait for it."""
    answer = connect().call("connections.decline", **a.given(key=key, person=person))
    confirm_done(answer, as_json, f"Cancelled the link for {key}.")


@connections.command("disconnect")
def disconnect(key: str, person: Person = None, as_json: a.AsJson = False) -> None:
    """Delete your account's tokens."""
    answer = connect().call("connections.disconnect", **a.given(key=key, person=person))
    confirm_done(answer, as_json, "Deleted the tokens. You can also revoke them at the service.")


def offer_link(client: "JsonClient", key: str, person: str | None, may_ask: bool) -> None:
    """Say that a script waits for a connection. If the link is this token's own, offer it."""
    note(f"Waiting for {person or 'an operator'} to connect an account to {key}.", "yellow")
    try:
        found = (each for each in client.items("connections.list") if each["key"] == key)
        link = next((each["link"] for each in found), None)
    except ItxError:  # An agent's token, or a viewer's, has no links.
        return
    if not (link and may_ask):  # Standard error may be a log that others read.
        note(f"  {_command(key, None)}")
        return
    note(f"  Open this link, and give it to nobody: {link['url']}", None)
    while code := typer.prompt("  Its code, or Enter to skip", "", show_default=False, err=True):
        try:
            client.call("connections.confirm", key=key, code=code)
            return
        except ItxError as error:
            note(f"  {error.message}", "yellow")


def _command(key: str, person: str | None) -> str:
    return f"itx connections connect {key}" + (f" --person {person}" if person else "")
