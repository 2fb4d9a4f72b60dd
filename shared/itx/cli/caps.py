"""`itx caps` and `itx contexts`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from itx.cli import arguments as a
from itx.cli.connection import connect
from itx.cli.groups import listing_group
from itx.cli.output import confirm_done, note, table
from itx.platform.errors import unless_gone
from itx.platform.spelling import suggestion

if TYPE_CHECKING:
    from itx.client.json_client import JsonClient

caps = listing_group("Capabilities: what scripts can call.")
contexts = listing_group("Forks of a context, and its agents' contexts.")


@caps.command("list")
def list_caps(
    agent: a.InAgent = None, context: a.InContext = None, as_json: a.AsJson = False
) -> None:
    """The capabilities of a context."""
    found = connect().items("caps.list", agent=agent, context=context)
    table(found, as_json, "name kind owner private instructions", "No capabilities.")


@caps.command("get")
def get_cap(
    name: str, agent: a.InAgent = None, context: a.InContext = None, as_json: a.AsJson = False
) -> None:
    """A capability's instructions and TypeScript declarations."""
    found = connect().call("caps.get", name=name, agent=agent, context=context)
    parts = (found["instructions"], found["declarations"], found["url"])
    confirm_done(found, as_json, "\n\n".join(filter(None, parts)))


@caps.command("search")
def search_caps(
    words: list[str],
    agent: a.InAgent = None,
    context: a.InContext = None,
    as_json: a.AsJson = False,
) -> None:
    """The calls that best match some words."""
    found = connect().call("caps.search", words=" ".join(words), agent=agent, context=context)
    table(found["matches"], as_json, "call summary", "Nothing matches.")


@caps.command("define")
def define_cap(
    name: str,
    file: Annotated[str | None, typer.Argument(help="Holds `(ctx) => object`; - is stdin.")] = None,
    instructions: Annotated[str | None, typer.Option(help="For the model: text, or @FILE.")] = None,
    mcp: Annotated[
        str | None, typer.Option(help="An MCP server's URL, in place of a file.")
    ] = None,
    header: Annotated[
        list[str] | None, typer.Option(help="For --mcp: 'Name: Bearer getSecret(\"KEY\")'.")
    ] = None,
    keep_session: Annotated[
        bool | None, typer.Option(help="For --mcp: one session for each script, not each call.")
    ] = None,
    invoke: Literal["members", "path-call"] | None = None,
    http: Annotated[
        Literal["private", "public"] | None, typer.Option(help="Serve its fetch(request).")
    ] = None,
    private: Annotated[
        bool | None, typer.Option(help="Only for agents whose presets name it.")
    ] = None,
    unset: a.Unset = None,
    check: Annotated[bool, typer.Option("--check", help="Validate, and define nothing.")] = False,
    agent: a.InAgent = None,
    context: a.InContext = None,
    as_json: a.AsJson = False,
) -> None:
    """Define or change a capability."""
    if (file and mcp) or ((header or keep_session is not None) and not mcp):
        raise typer.BadParameter(
            "Give either a file, or --mcp with any --header and --keep-session."
        )
    fields = a.given(
        instructions=instructions and a.content_argument(instructions),
        source=file and a.file_text(file),
        headers=header and dict(map(header_argument, header)),
        invoke=invoke,
        http=http,
        private=private,
    )
    fields = a.changes(fields, unset, "http headers" if mcp else "http")
    if mcp:
        headers = {"headers": fields.pop("headers") or {}} if "headers" in fields else {}
        fields["mcp"] = {"url": mcp, **headers, **a.given(keepSession=keep_session)}
    procedure = "caps.checkUpdate" if check else "caps.update"
    answer = connect().call(procedure, name=name, agent=agent, context=context, **fields)
    served = f" It is served at {answer['url']}" if answer.get("url") else ""
    confirm_done(answer, as_json, "It is valid." if check else f"Defined ctx.{name}.{served}")


@caps.command("revoke")
def revoke_cap(
    name: str, agent: a.InAgent = None, context: a.InContext = None, as_json: a.AsJson = False
) -> None:
    """Revoke one of a context's own definitions."""
    answer = connect().call("caps.revoke", name=name, agent=agent, context=context)
    confirm_done(answer, as_json, f"Revoked ctx.{name}.")


@caps.command("share")
def share_cap(
    name: str,
    ttl: Annotated[str, typer.Option(help="Such as 30m or 7d.")] = "1h",
    agent: a.InAgent = None,
    context: a.InContext = None,
    as_json: a.AsJson = False,
) -> None:
    """Print a link with which anyone can reach a capability that is served over HTTP."""
    link = connect().call(
        "caps.shareUrl", name=name, ttl_seconds=a.ttl_seconds(ttl), agent=agent, context=context
    )
    note(f"It works until {link['expiresAt']}.")
    confirm_done(link, as_json, link["url"])


@contexts.command("list")
def list_contexts(
    agent: a.InAgent = None, context: a.InContext = None, as_json: a.AsJson = False
) -> None:
    """The contexts directly below one."""
    found = connect().items("contexts.list", agent=agent, context=context)
    table(found, as_json, "id name agent defines", "No contexts below this one.")


@contexts.command("delete")
def delete_context(context: str, as_json: a.AsJson = False) -> None:
    """Delete a fork, with its definitions, its data and its own forks."""
    confirm_done(connect().call("contexts.delete", context=context), as_json, f"Deleted {context}.")


def header_argument(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon:
        raise typer.BadParameter("Write it as 'Name: value'.", param_hint="--header")
    return name.strip(), value.strip()


def unknown_capabilities(
    client: "JsonClient", names: list[str] | None, agent: str | None = None
) -> list[str]:
    """A sentence for each name that the project, and the agent, lack. The API accepts those."""
    if not names:
        return []
    project = client.call("applied.get")
    known = [*project["builtins"], *project["defined"]]
    if agent and not set(names) <= set(known):
        known += _defined_for(client, agent)
    return [
        f"The project has no capability {name}.{suggestion(name, known)}"
        for name in names
        if name not in known
    ]


def _defined_for(client: "JsonClient", agent: str) -> list[str]:
    """The names in an agent's context and those above it. An agent that is yet to be has none."""
    names: list[str] = []
    with unless_gone():
        found = client.call("agents.get", agent=agent)
        # A sub-agent gets its context only when it first works.
        if (context_id := found["contextId"]) is None and found["parent"]:
            return _defined_for(client, found["parent"])
        while context_id:
            context = client.call("contexts.get", context=context_id)
            names += context["defines"]
            context_id = context["parent"]
    return names
