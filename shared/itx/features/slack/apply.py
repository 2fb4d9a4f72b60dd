"""The `slackChannels` section of a set-up."""

from itx.apply.kinds import Kind, Stage
from itx.apply.sections import HeldCalls, Section
from itx.features.slack.records import ChannelSettings

_CHANNEL = Kind(
    "Slack channel", "slackChannels", ChannelSettings, "channel", Stage.TRIGGERS, "channel"
)
SECTION = Section("slackChannels", "What wakes agents in a channel.", _CHANNEL, ChannelSettings)
HELD_CALLS = HeldCalls(
    "slack", "once it has read untrusted text, a post that loads a URL or goes outside its thread"
)
