"""A thread's status: as an agent session, or in words if the app is not declared as an agent."""

import warnings

from itx.agents.channel import Activity
from itx.features.slack.records import ThreadRoute
from itx.features.slack.web_api import SlackApi, SlackError
from itx.platform.clock import Clock

_SESSION_STATUS: dict[Activity | None, str] = {
    "thinking": "processing",
    "using tools": "processing",
    "waiting for approval": "suspended",
    None: "active",
}
_NOT_AN_AGENT = ("not_authorized", "feature_disabled", "missing_scope", "unknown_method")
_REFUSAL_SECONDS = 600
"""After this long Slack is asked again, since the app's manifest may have been updated."""

warnings.filterwarnings("ignore", "assistant.threads.setStatus is deprecated")


class Statuses:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._refused_until: dict[SlackApi, float] = {}

    def show(self, api: SlackApi, route: ThreadRoute, activity: Activity | None) -> None:
        place = {"channel_id": route.channel, "thread_ts": route.thread_ts}
        status, now = _SESSION_STATUS[activity], self._clock.monotonic()
        if self._refused_until.get(api, now) <= now:
            try:
                api.call("agents.sessions.setStatus", **place, status=status)
                return
            except SlackError as error:
                if error.is_temporary:
                    raise
                if error.reason in _NOT_AN_AGENT:
                    self._refused_until[api] = now + _REFUSAL_SECONDS
        words = f"is {activity}…" if status == "processing" else ""
        api.call("assistant.threads.setStatus", **place, status=words)
