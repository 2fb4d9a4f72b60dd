"""Connecting and checking a Slack workspace, its channels' settings, and its threads' agents."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import parse_qs, urlsplit

from pydantic import Field, PositiveInt, StringConstraints

from itx.agents.agents import Agents
from itx.agents.directory import AgentInfo, Directory
from itx.api.caller import Caller
from itx.api.doctor import Finding
from itx.api.paging import Paged, page
from itx.api.procedure import Done, Nothing, procedure
from itx.api.setting_checks import refuse_new
from itx.features.slack.faults import audience_faults, channel_faults
from itx.features.slack.records import (
    AGENT_NAME_PREFIX,
    TS,
    Audience,
    ChannelSettings,
    OneChannel,
    agent_name,
    channels_partition,
)
from itx.features.slack.web_api import BOT_SCOPES, SlackApi, SlackError
from itx.features.slack.workspaces import Workspace, Workspaces
from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.expectations import Conditional
from itx.platform.quota import Quota
from itx.platform.records import Input, Record
from itx.platform.rider import tell_rider
from itx.platform.settings import Settings
from itx.platform.store import Store, put
from itx.platform.table import Key
from itx.streams.heads import AGENT_PREFIX
from itx.streams.streams import Streams
from itx.triggers.trigger import require_preset

_MESSAGE_PATH = re.compile(r"/archives/([A-Z0-9]{2,30})/p([0-9]{1,12})([0-9]{6})/?")
_CLIENT_PATH = re.compile(r"/client/.*/thread/([A-Z0-9]{2,30})-([0-9]{1,12})\.([0-9]{6})/?")

Credential = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]


class ConnectSlack(Audience):
    bot_token: Credential = Field(repr=False)
    signing_secret: Credential = Field(repr=False)


class UpdateWorkspace(ConnectSlack):
    bot_token: Credential = Field("", repr=False)
    signing_secret: Credential = Field("", repr=False)


class WorkspaceInfo(Audience):
    team: str | None
    """Null if the server's settings connect it."""


class Diagnosis(Record):
    connected: bool
    team: str | None = None
    bot_user: str | None = None
    missing_scopes: list[str] = []
    problems: list[str] = []
    """Each says what to do. A project with no workspace has none."""


class ChannelLimits(Settings):
    max_slack_channels: PositiveInt = 10_000


class UpdateChannel(Conditional, ChannelSettings):
    pass


class ChannelPage(Record):
    channels: list[ChannelSettings]
    next: str | None


class Permalink(Input):
    permalink: str = Field(max_length=2_000, description="Of any message in the thread.")


@dataclass(frozen=True)
class WorkspaceProcedures:
    workspaces: Workspaces

    @procedure("slack.connect", "PUT /slack/workspace", audit="team")
    def connect(self, caller: Caller, args: ConnectSlack) -> WorkspaceInfo:
        """Connect the workspace that a bot token belongs to, in place of the present one."""
        return self._connect(caller, args, keep=False)

    @procedure("slack.update", "PATCH /slack/workspace", audit="team")
    def update(self, caller: Caller, args: UpdateWorkspace) -> WorkspaceInfo:
        """Change some of the workspace's lists or credentials, connecting it if need be."""
        present = self.workspaces.of_project(caller.project)
        if present and present.team:
            args = args.replace(
                bot_token=args.bot_token or present.bot_token,
                signing_secret=args.signing_secret or present.signing_secret,
            )
        return self._connect(caller, args.requiring("bot_token", "signing_secret"), keep=True)

    def _connect(self, caller: Caller, args: ConnectSlack, *, keep: bool) -> WorkspaceInfo:
        present = self.workspaces.of_project(caller.project)
        refuse_new(audience_faults(args), audience_faults(present.listed) if present else ())
        api = SlackApi(self.workspaces.settings.api_url, args.bot_token)
        try:
            team = api.call("auth.test")["team_id"]
        except SlackError as error:
            if error.is_temporary:
                raise ItxError("OFFLINE", error.message) from None
            advice = (
                "Give the Bot User OAuth Token (xoxb-…) from the app's OAuth & Permissions page."
            )
            raise ItxError("BAD_REQUEST", f"{error.message} {advice}") from None
        audience = Audience(
            **args.model_dump(exclude={"bot_token", "signing_secret"}, exclude_unset=True)
        )
        tell_rider(team=team)
        audience = self.workspaces.connect(
            caller.project, team, args.bot_token, args.signing_secret, audience, keep=keep
        )
        return WorkspaceInfo(team=team, **audience.model_dump())

    @procedure("slack.get", "GET /slack/workspace")
    def get_workspace(self, caller: Caller, _: Nothing) -> WorkspaceInfo:
        """The project's workspace and who may use it. Never its credentials."""
        workspace = self.workspaces.of_project(caller.project)
        if workspace is None:
            raise ItxError("NOT_FOUND", "No Slack workspace is connected to this project.")
        return WorkspaceInfo.model_construct(team=workspace.team, **workspace.listed.model_dump())

    @procedure("slack.disconnect", "DELETE /slack/workspace", audit=True)
    def disconnect(self, caller: Caller, _: Nothing) -> Done:
        """Forget the project's workspace and its credentials. The threads' agents stay."""
        self.workspaces.disconnect(caller.project)
        return Done()

    @procedure("slack.check", "GET /slack/check")
    def check(self, caller: Caller, _: Nothing) -> Diagnosis:
        """Ask Slack whether the bot token works and has every scope that agents need."""
        workspace = self.workspaces.of_project(caller.project)
        if workspace is None:
            return Diagnosis(connected=False)
        if not workspace.bot_token:
            return Diagnosis(connected=True, problems=["ITX_SLACK_BOT_TOKEN is not set."])
        try:
            identity, headers = SlackApi.of(workspace).exchange("auth.test", {})
        except SlackError as error:
            advice = (
                "" if error.is_temporary else " Install the app again, and give its new bot token."
            )
            return Diagnosis(connected=True, problems=[error.message + advice])
        granted = headers.get("x-oauth-scopes", ",".join(BOT_SCOPES)).replace(" ", "").split(",")
        missing = [scope for scope in BOT_SCOPES if scope not in granted]
        problems = []
        if missing:
            problems.append(f"The app lacks {', '.join(missing)}. Add them, and install it again.")
        problems += _socket_problems(workspace, self.workspaces.settings.app_token)
        problems += _audience_problems(workspace.audience)
        return Diagnosis(
            connected=True,
            team=identity.get("team_id"),
            bot_user=identity.get("user_id"),
            missing_scopes=missing,
            problems=problems,
        )

    def finding(self, caller: Caller) -> Finding:
        """The same check, as `itx doctor` reports it."""
        try:
            found = self.check(caller, Nothing())
        except ItxError as error:
            return Finding(name="slack", status="failed", detail=error.message)
        if found.problems:
            return Finding(name="slack", status="failed", detail=" ".join(found.problems))
        if not found.connected:
            detail = "Not connected. It is optional: see `itx slack --help`."
            return Finding(name="slack", status="skipped", detail=detail)
        return Finding(name="slack", status="ok", detail=f"{found.bot_user} in team {found.team}.")


@dataclass(frozen=True)
class ChannelProcedures:
    backend: Backend
    store: Store
    streams: Streams
    agents: Agents
    directory: Directory

    @procedure("slackChannels.list", "GET /slack/channels")
    def list_channels(self, caller: Caller, args: Paged) -> ChannelPage:
        """The Slack channels that have settings."""
        partition = channels_partition(caller.project)
        rows = self.store.query(partition, ChannelSettings, after=args.after)
        channels, following = page(((row.key.sort, row.value) for row in rows), args.limit)
        return ChannelPage(channels=channels, next=following)

    @procedure("slackChannels.put", "PUT /slack/channels/{channel}", audit="channel")
    def put_channel(self, caller: Caller, args: ChannelSettings) -> ChannelSettings:
        """Set a channel's preset, the bots that wake an agent there, and its cap on new threads."""
        self.store.write(put(self._checked_key(caller, args), args))
        return args

    @procedure("slackChannels.update", "PATCH /slack/channels/{channel}", audit="channel")
    def update_channel(self, caller: Caller, given: UpdateChannel) -> ChannelSettings:
        """Change some of a channel's settings."""
        args = given.only(ChannelSettings)

        def change(old: ChannelSettings | None) -> ChannelSettings:
            given.check_against("Slack channel", args.channel, old)
            return args.keeping(old)

        key = self._checked_key(caller, args)
        return self.store.update(key, ChannelSettings, change, "the channel")

    def _checked_key(self, caller: Caller, args: ChannelSettings) -> Key:
        check_channel(self.store, caller.project, args)
        require_preset(self.store, caller.project, args.preset)
        key = Key(channels_partition(caller.project), args.channel)
        if self.store.get(key, ChannelSettings) is None:
            Quota(self.backend, key.partition).admit_row(
                "The project",
                "channels with settings",
                "max_slack_channels",
                "Delete the settings of one first.",
                ChannelLimits.from_env(self.backend.env),
            )
        return key

    @procedure("slackChannels.delete", "DELETE /slack/channels/{channel}", audit="channel")
    def delete_channel(self, caller: Caller, args: OneChannel) -> Done:
        """Take a channel back to the defaults."""
        key = Key(channels_partition(caller.project), args.channel)
        missing = ItxError("NOT_FOUND", f"The channel {args.channel} has no settings.")
        self.store.delete_existing(key, missing)
        return Done()

    @procedure(
        "agents.byPermalink", "GET /slack/thread", role="viewer", capability="agents", scripts=True
    )
    def agent_by_permalink(self, caller: Caller, args: Permalink) -> AgentInfo:
        """The agent of the Slack thread that a link points into."""
        channel, thread_ts = _thread_of_permalink(args.permalink)
        for team in self._teams_with_threads(caller.project):
            thread = self.agents.thread(caller.project, agent_name(team, channel, thread_ts))
            if thread.cursor.exists and caller.reaches_agent(thread.name, thread.head):
                return self.directory.describe(thread)
        raise ItxError(
            "NOT_FOUND", f"No agent is in the thread {thread_ts} of the channel {channel}."
        )

    def _teams_with_threads(self, project: str) -> Iterator[str]:
        """A permalink names no team. This reads one agent of each, and skips the rest of them."""
        prefix, after = AGENT_PREFIX + AGENT_NAME_PREFIX, None
        while head := next(self.streams.heads(project, prefix, after), None):
            team = head.key.sort.removeprefix(prefix).partition(".")[0]
            if len(team) <= 30:
                yield team
            after = f"{prefix}{team}.~"


def _socket_problems(workspace: Workspace, app_token: str) -> Iterator[str]:
    if workspace.team is None and app_token:
        try:
            SlackApi(workspace.api_url, app_token).call("apps.connections.open")
        except SlackError as error:
            advice = " ITX_SLACK_APP_TOKEN must be an app-level token (xapp-…)."
            yield error.message + ("" if error.is_temporary else advice)
    elif not workspace.signing_secret:
        yield "No event can arrive: set ITX_SLACK_SIGNING_SECRET or ITX_SLACK_APP_TOKEN."


def _audience_problems(audience: Audience) -> Iterator[str]:
    """The settings are read leniently, since one bad id must not fail every delivery."""
    if not audience.operators:
        yield "Nobody can approve or run commands in Slack: name at least one operator."
    for field, problem in audience_faults(audience):
        yield f"ITX_SLACK_{field.upper()} takes Slack's ids, not names: {problem}"


def check_channel(store: Store, project: str, settings: ChannelSettings) -> None:
    key = Key(channels_partition(project), settings.channel)
    stored = store.get(key, ChannelSettings)
    # With a wrong id, no change to the channel's settings could take effect either.
    known = [f for f in channel_faults(stored.value) if f.field != "channel"] if stored else []
    refuse_new(channel_faults(settings), known)


def _thread_of_permalink(permalink: str) -> tuple[str, str]:
    """The channel, and the `ts` of the first message of the thread that the link points into."""
    link = permalink.strip().strip("<>").partition("|")[0].replace("&amp;", "&")
    try:
        url = urlsplit(link)
    except ValueError:
        url = urlsplit("")
    found = _MESSAGE_PATH.fullmatch(url.path) or _CLIENT_PATH.fullmatch(url.path)
    if found:
        ts = parse_qs(url.query).get("thread_ts", [f"{found[2]}.{found[3]}"])[0]
        if re.fullmatch(TS, ts):
            return found[1], ts
    raise ItxError(
        "BAD_REQUEST",
        "That is not a link to a Slack message. Choose 'Copy link' on any message of the thread: "
        "it looks like https://acme.slack.com/archives/C0123456789/p1700000000123456.",
    )
