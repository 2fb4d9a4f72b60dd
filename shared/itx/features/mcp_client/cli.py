"""`itx connect mcp`, `itx mcp bridge` and `itx mcp disconnect`."""

import os
import signal
from collections.abc import Sized
from contextlib import suppress
from typing import Annotated

import typer

from itx.cli import arguments as a
from itx.cli.connection import connect
from itx.cli.output import note, say
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json

_SECRET_VARIABLE = "ITX_OAUTH_CLIENT_SECRET"


def connect_mcp(
    name: Annotated[str, typer.Argument(help="Scripts call its tools as ctx.NAME.tool(args).")],
    url: Annotated[str, typer.Argument(help="Its streamable HTTP endpoint.")],
    instructions: Annotated[str, typer.Option(help="The note that agents read about it.")] = "",
    scope: Annotated[
        list[str] | None, typer.Option(help="Ask for this, not what it suggests. Repeatable.")
    ] = None,
    client_id: Annotated[
        str | None,
        typer.Option(help=f"A client that you registered. Put its secret in {_SECRET_VARIABLE}."),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Of the redirect URI.")] = 0,
    sign_in: Annotated[
        bool, typer.Option("--sign-in", help="Even if it lists its tools to anyone.")
    ] = False,
    per_person: Annotated[
        bool, typer.Option("--per-person", help="Each person connects their own account.")
    ] = False,
    register: Annotated[
        bool, typer.Option("--register", help="Register a client, though it takes a metadata URL.")
    ] = False,
    keep_session: Annotated[
        bool | None, typer.Option(help="One session for each script, not each call.")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the link, besides printing it.")] = True,
) -> None:
    """Give the project an MCP server's tools, signing in with OAuth if it asks."""
    from itx.features.mcp_client.sign_in import SignIn

    server: dict[str, Json] = {"name": name, "url": url.strip()}
    if keep_session is not None:
        server["keep_session"] = keep_session
    if instructions:
        server["instructions"] = instructions
    secret = os.environ.get(_SECRET_VARIABLE, "").strip() or None
    with connect() as client:
        if per_person:
            chosen: dict[str, Json] = {"scopes": " ".join(scope or []).split(), "dynamic": register}
            if client_id:
                chosen |= {"client_id": client_id, "client_secret": secret}
            offered = client.call("mcp.offer", **server, **chosen)
            say(f"Defined {name}. A person's first call asks them to connect {offered['key']}.")
            note(f"Its redirect URI is {offered['redirectUri']}")
            return
        last = client.call("mcp.check", **server)
        own = None if register else last["client"]
        if own and client_id in (None, own["id"]):
            if not (client_id or own["hasSecret"]):
                secret = None  # The variable was set for some other client.
            client_id, port = own["id"], port or own["port"]
            if own["hasSecret"] and not secret:
                raise ItxError(
                    "BAD_REQUEST",
                    f"{name} signs in as the client {client_id}, which has a secret. Put that in "
                    f"{_SECRET_VARIABLE}, or give --register for a new client.",
                )
        grant = SignIn(
            server["url"],
            scopes=" ".join(scope or last["scopes"]).split(),
            client_id=client_id,
            client_secret=secret,
            document_url=None if register else last["clientDocumentUrl"],
            port=port,
            even_if_open=sign_in or last["usesOauth"],
            show_link=None if browser else _show_link,
        ).run()
        client.call("mcp.update", **server, grant=grant and grant.to_json())
        say(f"Connected {name}{'' if grant else ', which asked for no sign-in'}.")
        # This machine reached it. Scripts go through the deployment's egress, which may not.
        run = client.call("executions.run", code=f"(await ctx.{name}.listTools()).length", wait=25)
    if error := run["error"]:
        raise ItxError("OFFLINE", f"Scripts cannot use {name} yet. {error['message']}")
    if run["ok"]:
        say(f'Tools: {run["result"]}. In a script, ctx.describe("{name}") shows them.')


def _show_link(link: str) -> None:
    note(f"Open this in a browser on this machine: {link}", style=None)


def bridge(
    name: Annotated[str, typer.Argument(help="Scripts call its tools as ctx.NAME.tool(args).")],
    command: Annotated[list[str], typer.Argument(help="After --, what starts the server.")],
    env: Annotated[
        list[str] | None,
        typer.Option(help="Give it this variable: NAME for yours, or NAME=VALUE. Repeatable."),
    ] = None,
    instructions: Annotated[str, typer.Option(help="For the model: text, or @FILE.")] = "",
    private: Annotated[
        bool | None, typer.Option(help="Only for agents whose presets name it.")
    ] = None,
    agent: a.InAgent = None,
    context: a.InContext = None,
) -> None:
    """Run a stdio MCP server here, and offer it to scripts until you stop it."""
    from itx.features.mcp_client.bridge import Bridge

    def announce(tools: Sized) -> None:
        say(f"Offering ctx.{name}. Tools: {len(tools)}. Press Ctrl-C to stop.")

    variables = dict(map(_variable, env or []))
    note_text = instructions and a.content_argument(instructions)
    definition = a.given(instructions=note_text, private=private, agent=agent, context=context)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with connect() as client, suppress(KeyboardInterrupt):
        Bridge(client, name, command, variables, definition, announce).run()
        say(f"ctx.{name} has been revoked or defined again, so the bridge has stopped.")


def _variable(given: str) -> tuple[str, str]:
    name, has_value, value = given.partition("=")
    if not (has_value or name in os.environ):
        raise typer.BadParameter(f"{name} is not set. Set it, or give --env {name}=VALUE.")
    return name, value if has_value else os.environ[name]


def disconnect(name: str) -> None:
    """Delete the OAuth tokens of a server that `itx connect mcp` connected."""
    with connect() as client:
        client.call("mcp.disconnect", name=name)
    say(f"Deleted the tokens of {name}. You can also revoke itx's access at the service.")
