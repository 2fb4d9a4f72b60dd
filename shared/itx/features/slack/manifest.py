"""The manifest from which Slack creates the app."""

from urllib.parse import urlsplit

from itx.features.slack.web_api import BOT_SCOPES
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json

_EVENTS = ["app_mention", "message.channels", "message.groups", "message.im", "message.mpim"]
_AGENT_EVENTS = ["agent_session_stopped", "app_home_opened"]
_AGENT_SCOPE = "assistant:write"
"""Slack gives it to an app that is declared as an agent. itx also works without it."""
_DESCRIPTION = "An agent in every thread."
_MAX_NAME_CHARS = 35


def app_manifest(name: str, url: str | None) -> Json:
    """Without a public URL, the app uses Socket Mode."""
    if not 0 < len(name.strip()) <= _MAX_NAME_CHARS:
        raise ItxError("BAD_REQUEST", f"Slack takes a name of 1 to {_MAX_NAME_CHARS} characters.")
    if url is not None and not (url.startswith("https://") and urlsplit(url).hostname):
        raise ItxError(
            "BAD_REQUEST", "Slack needs a public https:// URL. Leave it out to use Socket Mode."
        )

    def endpoint(path: str) -> Json:
        return {"request_url": f"{url.rstrip('/')}/slack/{path}"} if url else {}

    return {
        "display_information": {"name": name, "description": _DESCRIPTION},
        "features": {
            "agent_view": {"agent_description": _DESCRIPTION},
            "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
            "bot_user": {"display_name": name, "always_online": True},
        },
        "oauth_config": {"scopes": {"bot": sorted([*BOT_SCOPES, _AGENT_SCOPE])}},
        "settings": {
            "event_subscriptions": {**endpoint("events"), "bot_events": _EVENTS + _AGENT_EVENTS},
            "interactivity": {"is_enabled": True, **endpoint("interactivity")},
            "socket_mode_enabled": url is None,
            "org_deploy_enabled": False,
            "token_rotation_enabled": False,
        },
    }
