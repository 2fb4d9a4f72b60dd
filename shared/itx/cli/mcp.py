"""`itx mcp config`, which connects an editor to itx's own MCP server."""

import json
import secrets
import shlex
from typing import Annotated, Literal

import typer

from itx.cli.connection import connect
from itx.cli.output import note, say
from itx.platform.errors import ItxError

_DEFAULT_CAPABILITIES = ["agents", "describe", "scripts"]


def config(
    only: Annotated[
        Literal["claude", "cursor", "codex"] | None,
        typer.Option("--client", help="Print just this one's, ready to be piped."),
    ] = None,
    agent: Annotated[
        str | None, typer.Option(help="Belong to this agent, and not to a new one.")
    ] = None,
    whole_project: Annotated[
        bool,
        typer.Option(
            "--whole-project", help="Reach every agent's thread, direct messages included."
        ),
    ] = False,
    capability: Annotated[
        list[str] | None,
        typer.Option(help="Allow only this tool, or agents, describe or scripts. Repeatable."),
    ] = None,
    sign_in: Annotated[
        bool, typer.Option("--sign-in", help="Mint nothing: the editor signs in as a person.")
    ] = False,
) -> None:
    """Mint a token for MCP, and print what Claude Code, Cursor and Codex need to use it."""
    if agent is not None and whole_project:
        raise typer.BadParameter("Give either --agent or --whole-project.")
    if sign_in and (agent is not None or whole_project or capability):
        raise typer.BadParameter("With --sign-in, the person's role says what the editor may do.")
    with connect() as client:
        if sign_in:
            return _print(_setups(f"{client.url}/mcp", None), only)
        me = client.call("whoami")
        if me.get("agent") or me.get("capabilities") is not None:
            if agent or capability or whole_project:
                why = "This token cannot mint another. Use a project's token or the admin's."
                raise ItxError("FORBIDDEN", why)
            token = client.target.token
        else:
            if agent is None and not whole_project:
                agent = f"mcp.{secrets.token_hex(4)}"
            allowed = capability or _DEFAULT_CAPABILITIES
            minted = client.call("tokens.create", agent=agent, capabilities=allowed, label="mcp")
            token = minted["token"]
            reach = f"the agent {agent}" if agent else "the whole project"
            note(f"Minted {minted['tokenId']} for {reach}, valid until {minted['expiresAt']}.")
        return _print(_setups(f"{client.url}/mcp", f"Bearer {token}"), only)


def _print(setups: dict[str, tuple[str, str]], only: str | None) -> None:
    everything = "\n\n".join(f"# {title}\n{text}" for title, text in setups.values())
    say(setups[only][1] if only else everything)


def _setups(url: str, bearer: str | None) -> dict[str, tuple[str, str]]:
    claude = ["claude", "mcp", "add", "--transport", "http", "itx", url]
    server: dict[str, object] = {"url": url}
    codex = ["[mcp_servers.itx]", f"url = {json.dumps(url)}"]
    if bearer:
        claude += ["--header", f"Authorization: {bearer}"]
        server["headers"] = {"Authorization": bearer}
        codex.append(f"http_headers = {{ Authorization = {json.dumps(bearer)} }}")
    cursor = {"mcpServers": {"itx": server}}
    return {
        "claude": ("Claude Code: run", shlex.join(claude)),
        "cursor": ("Cursor: add to ~/.cursor/mcp.json", json.dumps(cursor, indent=2)),
        "codex": ("Codex: add to ~/.codex/config.toml", "\n".join(codex)),
    }
