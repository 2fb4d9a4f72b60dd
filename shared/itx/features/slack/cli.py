"""`itx slack`."""

import sys
from typing import Annotated

import typer

from itx.cli import arguments as a
from itx.cli.connection import connect
from itx.cli.groups import listing_group
from itx.cli.output import as_text, confirm_done, say, show, table
from itx.platform.errors import ItxError

slack = typer.Typer(help="The Slack app. Start with `itx slack manifest`.", no_args_is_help=True)
channels = listing_group("The settings of Slack channels.")
slack.add_typer(channels, name="channels")

ChannelId = Annotated[str, typer.Argument(help="The channel's id, such as C0123456789.")]


@slack.command()
def manifest(
    url: Annotated[
        str | None, typer.Option(help="Where Slack can reach itx. Without it, Socket Mode.")
    ] = None,
    name: Annotated[str, typer.Option(help="What people mention.")] = "itx",
) -> None:
    """Print the manifest to paste at https://api.slack.com/apps (Create New App)."""
    from itx.features.slack.manifest import app_manifest

    say(as_text(app_manifest(name, url)))


@slack.command("connect")
def connect_workspace(
    operator: Annotated[
        list[str] | None, typer.Option(help="May run commands and approve.")
    ] = None,
    user: Annotated[list[str] | None, typer.Option(help="Only these users wake agents.")] = None,
    guest: Annotated[list[str] | None, typer.Option(help="A guest who wakes agents too.")] = None,
    channel: Annotated[list[str] | None, typer.Option(help="Only in these channels.")] = None,
    unset: a.Unset = None,
    as_json: a.AsJson = False,
) -> None:
    """Connect a workspace to the project. It asks for the bot token and the signing secret."""
    audience = a.given(operators=operator, users=user, guests=guest, channels=channel)
    audience = a.changes(audience, unset, lists="operators users guests channels")
    client = connect()
    bot_token, signing_secret = _credentials()
    connected = client.call(
        "slack.update", bot_token=bot_token, signing_secret=signing_secret, **audience
    )
    confirm_done(connected, as_json, f"Connected the workspace {connected['team']}.")


@slack.command()
def disconnect(as_json: a.AsJson = False) -> None:
    """Forget the project's workspace and its credentials."""
    confirm_done(connect().call("slack.disconnect"), as_json, "Disconnected.")


@slack.command()
def check(as_json: a.AsJson = False) -> None:
    """Check the bot token and its scopes with Slack."""
    found = connect().call("slack.check")
    if not found["connected"]:
        found["problems"] = [
            "This project has no Slack app. Set ITX_SLACK_BOT_TOKEN and ITX_SLACK_APP_TOKEN in the "
            "server's .env and restart it, or run `itx slack connect`."
        ]
    show(found, as_json)
    if found["problems"]:
        raise typer.Exit(1)


@channels.command("list")
def list_channels(as_json: a.AsJson = False) -> None:
    """The channels that have settings."""
    columns = "channel preset bots threadsPerHour approvals"
    table(connect().items("slackChannels.list"), as_json, columns, "No channel has settings.")


@channels.command("set")
def set_channel(
    channel: ChannelId,
    preset: Annotated[str | None, typer.Option(help="For the agents of its new threads.")] = None,
    bot: Annotated[list[str] | None, typer.Option(help="A bot whose posts wake an agent.")] = None,
    threads_per_hour: Annotated[int | None, typer.Option(help="The cap on new threads.")] = None,
    approvals: Annotated[
        bool | None, typer.Option(help="Ask here the approvers who cannot see a request's thread.")
    ] = None,
    unset: a.Unset = None,
    as_json: a.AsJson = False,
) -> None:
    """Change a channel's settings."""
    fields = a.given(channel=channel, preset=preset, bots=bot, threadsPerHour=threads_per_hour)
    fields |= a.given(approvals=approvals)
    fields = a.changes(fields, unset, "preset threadsPerHour", lists="bots")
    confirm_done(connect().call("slackChannels.update", **fields), as_json, f"Saved {channel}.")


@channels.command("delete")
def delete_channel(channel: ChannelId, as_json: a.AsJson = False) -> None:
    """Take a channel back to the defaults."""
    done = connect().call("slackChannels.delete", channel=channel)
    confirm_done(done, as_json, f"Deleted the settings of {channel}.")


def _credentials() -> tuple[str, str]:
    words = a.secret_input("Bot User OAuth Token").split()
    if len(words) == 1 and sys.stdin.isatty():
        words += a.secret_input("Signing Secret").split()
    if len(words) != 2:
        raise ItxError("BAD_REQUEST", "Give the bot token, then the signing secret, a line each.")
    return words[0], words[1]
