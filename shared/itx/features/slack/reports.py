"""Slack's channels, as the place where a trigger's runs report."""

from itx.api.setting_checks import refuse_new
from itx.features.slack.faults import CHANNEL, id_faults
from itx.features.slack.records import AGENT_NAME, AGENT_NAME_PREFIX, SLACK
from itx.platform.jsontext import Json


class SlackReports:
    kind = SLACK

    def address(self, channel_id: str) -> Json:
        return {"channel": channel_id}

    def check_id(self, channel_id: str) -> None:
        refuse_new(id_faults("channel", [channel_id], CHANNEL))

    def home_of(self, agent: str) -> str | None:
        return "a Slack thread" if agent.startswith(AGENT_NAME_PREFIX) else None

    def channel_of(self, agent: str) -> str | None:
        return agent.split(".")[2].upper() if AGENT_NAME.fullmatch(agent) else None
