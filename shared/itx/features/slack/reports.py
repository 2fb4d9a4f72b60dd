"""Slack's channels, as the place where a trigger's runs report."""

from dataclasses import dataclass

from itx.api.setting_checks import refuse_new
from itx.features.slack.faults import CHANNEL, id_faults
from itx.features.slack.records import AGENT_NAME, AGENT_NAME_PREFIX, SLACK
from itx.features.slack.sharing import note_shared, note_unshared
from itx.features.slack.workspaces import Workspace, Workspaces
from itx.platform.clock import Clock
from itx.platform.jsontext import Json
from itx.platform.records import Record
from itx.platform.rider import preparing
from itx.platform.store import Store, put
from itx.platform.table import Key

_LOOKUP_SECONDS = 2
"""A webhook's sender waits for the lookup."""
_LOOKUP_LASTS_SECONDS = 60


class _Lookup(Record):
    """The last time that Slack was asked whether a channel is shared."""

    at: float


@dataclass
class SlackReports:
    store: Store
    clock: Clock
    workspaces: Workspaces
    kind: str = SLACK

    def address(self, channel_id: str) -> Json:
        return {"channel": channel_id}

    def check_id(self, channel_id: str) -> None:
        refuse_new(id_faults("channel", [channel_id], CHANNEL))

    @preparing()
    def look_up_readers(self, project: str, address: Json) -> None:
        """If Slack does not answer, its last answer stands. With none, the channel is shared."""
        channel, now = address.get("channel"), self.clock.now()
        if not channel or address != self.address(channel) or channel.startswith("D"):
            return
        key = Key(f"slack-report-lookups#{project}", channel)
        last = self.store.read(key, _Lookup)
        if last and 0 <= now - last.at < _LOOKUP_LASTS_SECONDS:
            return
        if (workspace := self.workspaces.of_project(project)) is None:
            return
        is_shared = _is_shared(workspace, channel)
        if is_shared or (is_shared is None and last is None):
            note_shared(self.store, project, channel, now)
        elif is_shared is False:
            note_unshared(self.store, project, channel, now)
        self.store.write(put(key, _Lookup(at=now)))

    def home_of(self, agent: str) -> str | None:
        return "a Slack thread" if agent.startswith(AGENT_NAME_PREFIX) else None

    def channel_of(self, agent: str) -> str | None:
        return agent.split(".")[2].upper() if AGENT_NAME.fullmatch(agent) else None


def _is_shared(workspace: Workspace, channel: str) -> bool | None:
    """None if Slack will not say. The imports are late, to keep the ingress's cold start short."""
    from itx.features.slack.lookups import is_shared_outside
    from itx.features.slack.web_api import SlackApi, SlackError

    try:
        api = SlackApi.of(workspace, _LOOKUP_SECONDS)
        return is_shared_outside(api.call("conversations.info", channel=channel))
    except SlackError:
        return None
