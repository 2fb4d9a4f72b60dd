"""`itx agents`, `itx presets` and `itx tail`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from itx.cli import arguments as a
from itx.cli.caps import unknown_capabilities
from itx.cli.connection import connect
from itx.cli.groups import listing_group
from itx.cli.output import as_text, confirm_done, dollars, say, show, table
from itx.cli.timeline import event_line, show_event
from itx.platform.errors import ItxError

if TYPE_CHECKING:
    from itx.client.json_client import JsonClient

agents = listing_group("Agents and their threads.")
presets = listing_group("Settings that agents share.")

Policy = Literal["after-current-request", "interrupt-current-request", "dont-trigger-request"]

FallbackModels = Annotated[
    list[str] | None, typer.Option(help="A model to try if those before it fail. Repeat it.")
]
ReasoningEffort = Annotated[
    str | None, typer.Option(help="none, minimal, low, medium, high, xhigh or max.")
]
Temperature = Annotated[float | None, typer.Option(help="From 0 to 2.")]
Later = Annotated[bool, typer.Option("--later", help="Accept capabilities that do not exist yet.")]

_SETTINGS = (
    "model fallbackModels reasoningEffort temperature instructions capabilities grants limits "
    "debounceMs"
)


@agents.command("list")
def list_agents(
    prefix: str = "",
    search: Annotated[str, typer.Option(help="Words of a name or title, archived or not.")] = "",
    archived: Annotated[bool, typer.Option("--archived", help="Only the archived.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="The archived too.")] = False,
    order: Literal["name", "recent"] = "recent",
    as_json: a.AsJson = False,
) -> None:
    """The agents that are not archived."""
    which = "all" if everything or (search and not archived) else archived
    found = connect().items(
        "agents.list", prefix=prefix, search=search, archived=which, order=order
    )
    columns = "name status source tokens cost updatedAt title"
    table(found if as_json else map(_row, found), as_json, columns, "No agents. Try `itx chat`.")


@agents.command("get")
def get_agent(agent: a.Agent, as_json: a.AsJson = False) -> None:
    """An agent's status, context and usage."""
    show(connect().call("agents.get", agent=agent), as_json)


@agents.command("find")
def find_agent(permalink: str, as_json: a.AsJson = False) -> None:
    """The agent of a chat thread, by the link to any of its messages."""
    show(connect().call("agents.byPermalink", permalink=permalink), as_json)


@agents.command("send")
def send_message(
    agent: a.Agent,
    text: Annotated[str, typer.Argument(help="The message, or - for stdin.")],
    policy: Policy = "after-current-request",
    person: a.Sender = None,
    direct: a.Direct = False,
    as_json: a.AsJson = False,
) -> None:
    """Send a message and do not wait. `itx chat AGENT -m TEXT` waits."""
    text = a.file_text("-") if text == "-" else text
    sent = connect().call(
        "agents.sendMessage",
        agent=agent,
        text=text,
        policy=policy,
        person=person,
        direct=direct,
        source="cli",
    )
    confirm_done(sent, as_json, f"Sent, at offset {sent['offset']}.")


@agents.command("stop")
def stop_agent(agent: a.Agent, as_json: a.AsJson = False) -> None:
    """End an agent's turn: its model request, its scripts and its sub-agents."""
    confirm_done(connect().call("agents.stop", agent=agent), as_json, f"Stopped {agent}.")


@agents.command("archive")
def archive_agent(
    agent: a.Agent,
    after_turn: Annotated[bool, typer.Option("--after-turn", help="Let its turn end.")] = False,
    as_json: a.AsJson = False,
) -> None:
    """Take a thread out of the list."""
    answer = connect().call("agents.archive", agent=agent, after_turn=after_turn)
    later = f"{agent} will be archived when its turn ends."
    confirm_done(answer, as_json, later if answer["scheduled"] else f"Archived {agent}.")


@agents.command("unarchive")
def unarchive_agent(agent: a.Agent, as_json: a.AsJson = False) -> None:
    """Bring a thread back."""
    confirm_done(connect().call("agents.unarchive", agent=agent), as_json, f"Unarchived {agent}.")


@agents.command("delete")
def delete_agent(
    agent: a.Agent,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    as_json: a.AsJson = False,
) -> None:
    """Delete a thread for good, with its executions, schedules, tokens and sub-agents."""
    if not yes:
        typer.confirm(f"Delete {agent} for good (--yes does not ask)?", abort=True, err=True)
    confirm_done(connect().call("agents.delete", agent=agent), as_json, f"Deleted {agent}.")


@agents.command("settings")
def agent_settings(
    agent: a.Agent,
    model: str | None = None,
    fallback_model: FallbackModels = None,
    reasoning_effort: ReasoningEffort = None,
    temperature: Temperature = None,
    instructions: Annotated[str | None, typer.Option(help="Text, or @FILE.")] = None,
    changes: Annotated[
        str | None, typer.Option("--set", help="Any settings, as JSON or @FILE. Null unsets one.")
    ] = None,
    later: Later = False,
    unset: a.Unset = None,
    as_json: a.AsJson = False,
) -> None:
    """Show an agent's settings, or change some and keep the rest."""
    client = connect()
    fields = a.json_object("--set", changes or "{}")
    fields |= a.given(
        model=model,
        fallbackModels=fallback_model,
        reasoningEffort=reasoning_effort,
        temperature=temperature,
        instructions=instructions and a.content_argument(instructions),
    )
    fields = a.changes(fields, unset, _SETTINGS)
    if fields:
        if not later:
            _refuse_unknown_capabilities(client, fields, agent)
        answer = client.call("agents.updateSettings", **{**fields, "agent": agent})
    else:
        answer = client.call("agents.getSettings", agent=agent)
    show(answer if as_json else answer["effective"], as_json)


def tail(
    agent: Annotated[str, typer.Argument(help="The agent's name, or a link to its chat thread.")],
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for more.")] = False,
    last: Annotated[int, typer.Option("-n", min=0, help="Start this many events back.")] = 100,
    raw: Annotated[bool, typer.Option("--events", help="Every event, one a line.")] = False,
    as_json: a.AsJsonLines = False,
) -> None:
    """The end of an agent's thread."""
    from itx.client.following import follow_events

    client = connect()
    if "://" in agent:
        agent = client.call("agents.byPermalink", permalink=agent)["name"]
    after = max(client.call("agents.events", agent=agent, limit=1)["head"] - last, 0)
    if follow:
        events = follow_events(client, agent, after)
    else:
        events = client.items("agents.events", agent=agent, after=after)
    for event in events:
        if as_json:
            say(as_text(event, None))
        elif raw:
            say(event_line(event))
        else:
            show_event(event)


def _refuse_unknown_capabilities(
    client: "JsonClient", settings: dict[str, Any], agent: str | None = None
) -> None:
    """A list replaces the old one, so a misspelt name would drop the one that was meant."""
    from itx.agents.settings import capabilities_among

    names = [
        *_names_in(settings, "capabilities"),
        *_names_in(settings.get("grants"), "capabilities"),
        *capabilities_among(_names_in(settings, "trusted")),
    ]
    if problems := unknown_capabilities(client, names, agent):
        advice = "Nothing was changed. If it is yet to be defined, add --later."
        raise ItxError("BAD_REQUEST", " ".join([*problems, advice]))


def _names_in(fields: object, field: str) -> list[str]:
    """Anything but a list of names is passed over, since the server refuses it and says why."""
    listed = fields.get(field) if isinstance(fields, dict) else None
    if not isinstance(listed, list):
        return []
    return [each for each in listed if isinstance(each, str) and each != "*"]


def _row(agent: dict[str, Any]) -> dict[str, Any]:
    usage = agent["usage"]
    return agent | {
        "status": "archived" if agent["archived"] else agent["status"],
        "source": agent["label"] or agent["source"],
        "tokens": f"{usage['inputTokens'] + usage['outputTokens']:,}",
        "cost": dollars(usage["costMicros"]),
    }


@presets.command("list")
def list_presets(as_json: a.AsJson = False) -> None:
    """The project's presets."""
    columns = "name prefix model capabilities instructions"
    table(connect().items("presets.list"), as_json, columns, "No presets.")


@presets.command("set")
def set_preset(
    name: str,
    prefix: Annotated[str | None, typer.Option(help="For agents whose names start so.")] = None,
    model: str | None = None,
    fallback_model: FallbackModels = None,
    reasoning_effort: ReasoningEffort = None,
    temperature: Temperature = None,
    instructions: Annotated[str | None, typer.Option(help="Text, or @FILE.")] = None,
    capability: Annotated[list[str] | None, typer.Option(help="Only these capabilities.")] = None,
    settings: Annotated[str, typer.Option(help="Any other settings, as JSON or @FILE.")] = "{}",
    later: Later = False,
    unset: a.Unset = None,
    as_json: a.AsJson = False,
) -> None:
    """Create or change a preset."""
    fields = a.json_object("--settings", settings) | a.given(
        name=name,
        prefix=prefix,
        model=model,
        fallbackModels=fallback_model,
        reasoningEffort=reasoning_effort,
        temperature=temperature,
        instructions=instructions and a.content_argument(instructions),
        capabilities=capability,
    )
    fields = a.changes(fields, unset, f"prefix {_SETTINGS}")
    client = connect()
    if not later:
        _refuse_unknown_capabilities(client, fields)
    confirm_done(client.call("presets.update", **fields), as_json, f"Saved {name}.")


@presets.command("delete")
def delete_preset(name: str, as_json: a.AsJson = False) -> None:
    """Delete a preset."""
    confirm_done(connect().call("presets.delete", name=name), as_json, f"Deleted {name}.")
