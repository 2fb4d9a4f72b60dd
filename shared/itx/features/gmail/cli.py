"""`itx connect gmail`."""

import re
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from itx.cli import arguments as a
from itx.cli.connection import connect
from itx.cli.output import say
from itx.platform.errors import ItxError


def connect_gmail(
    client_file: Annotated[
        Path | None, typer.Argument(help="The JSON file of a Google OAuth client for desktop apps.")
    ] = None,
    agent: Annotated[
        list[str] | None,
        typer.Option(help="A prefix of the agents that may use it, or '*'. Repeat it for more."),
    ] = None,
    read_only: Annotated[
        bool | None, typer.Option("--read-only/--read-write", help="What to ask Google for.")
    ] = None,
    per_person: Annotated[
        bool, typer.Option("--per-person", help="Each connects their own. It takes a web client.")
    ] = False,
    unset: a.Unset = None,
    browser: Annotated[bool, typer.Option(help="Open Google's page.")] = True,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Where the browser returns.")] = 0,
    disconnect: Annotated[bool, typer.Option("--disconnect", help="Forget the account.")] = False,
) -> None:
    """Connect a Gmail account to the project. With no file, show the one that is connected."""
    from itx.features.gmail.account import scope_for
    from itx.features.gmail.consent import obtain_consent, read_client
    from itx.platform.ids import AGENT_PREFIX

    def show(url: str) -> None:
        say(f"Give consent on this page:\n\n{url}\n")
        if browser:
            webbrowser.open(url)

    if wrong := [each for each in agent or [] if not re.fullmatch(AGENT_PREFIX, each)]:
        raise ItxError("BAD_REQUEST", f"No agent's name can start with {wrong[0]!r}.")
    access = a.changes(a.given(agents=agent), unset, lists="agents")
    if (access or per_person) and not client_file:
        raise ItxError("BAD_REQUEST", "Name the OAuth client's JSON file too.")
    oauth_client = read_client(client_file) if client_file else None
    client = connect()
    if disconnect:
        client.call("gmail.disconnect")
    # This call also proves that the server and the token work, before anyone signs in.
    info = client.call("gmail.get")
    if oauth_client:
        if read_only is None:
            read_only = info["readOnly"] if info["connected"] else False
        if read_only is None:
            raise ItxError(
                "BAD_REQUEST",
                "itx has no record of whether this account may write. "
                "Add --read-only or --read-write.",
            )
        if per_person:
            app = oauth_client.model_dump(include={"client_id", "client_secret"})
            agents = access.get("agents", info["agents"])
            offered = client.call("gmail.offer", **app, agents=agents, read_only=read_only)
            say(f"Register this redirect URI with Google: {offered['redirectUri']}")
            info = client.call("gmail.get")
        else:
            consent = obtain_consent(oauth_client, scope_for(read_only), port, show)
            info = client.call("gmail.update", **consent.to_json(), **access, read_only=read_only)
    if not info["connected"]:
        say("Gmail is not connected.")
        return
    agents = ", ".join(info["agents"]) or "none (name some with --agent)"
    whose = f"Connected as {info['email']}" if info["email"] else "Each person connects their own"
    say(f"{whose}. Agents that may use it: {agents}")
