"""Slack's Web API and its files, one request at a time. The caller decides whether to retry.

slack-sdk and httpx are imported where they are used, since they would slow every cold start.
"""

import json
import logging
import re
import ssl
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from http.client import HTTPException
from urllib.error import URLError

from pydantic import Field

from itx.features.slack.events import Lenient, SentMessage
from itx.features.slack.workspaces import Workspace
from itx.platform.errors import ErrorCode, ItxError
from itx.platform.jsontext import Json, dump_json, parse_json

logger = logging.getLogger(__name__)

BOT_SCOPES = (
    "app_mentions:read",
    "channels:history",
    "channels:read",
    "chat:write",
    "files:read",
    "files:write",
    "groups:history",
    "groups:read",
    "im:history",
    "im:read",
    "im:write",
    "mpim:history",
    "mpim:read",
    "reactions:read",
    "reactions:write",
    "usergroups:read",
    "users:read",
)

# Every method takes a form, and only some take JSON. These are sent as slack-sdk sends them.
_JSON_METHODS = (
    "agents.sessions.",
    "assistant.threads.",
    "chat.appendStream",
    "chat.postEphemeral",
    "chat.postMessage",
    "chat.scheduleMessage",
    "chat.startStream",
    "chat.stopStream",
    "chat.update",
    "views.",
)
_SERVER_ERRORS = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")
_UPLOAD_SECONDS = 30
_TICKET = re.compile(r"(?<=/start\?for=)\w+\.[0-9a-f]{64}")
"""The private part of a connection's link, which an agent could otherwise read in a DM."""

# At the debug level slack-sdk logs whole messages.
_sdk_logger = logging.Logger("slack_sdk", logging.CRITICAL)


class SlackError(ItxError):
    """`reason` is Slack's own word for it. RATE_LIMITED and OFFLINE mean that nothing was done."""

    def __init__(
        self, code: ErrorCode, method: str, reason: str, retry_after: float = 0, **details: Json
    ) -> None:
        advice = f" The app needs the scope {details['needed']}." if details.get("needed") else ""
        if reason == "not_in_channel":
            advice = " Invite the app to the channel."
        if retry_after:
            advice, details["retryAfter"] = f" Try again in {retry_after:g} s.", retry_after
        message = f"Slack's {method} failed: {reason}.{advice}"
        super().__init__(code, message, {**details, "error": reason, "method": method})
        self.reason = reason
        self.retry_after = retry_after

    @property
    def is_temporary(self) -> bool:
        return self.code != "UPSTREAM"


class File(Lenient):
    id: str | None = None
    name: str | None = None
    title: str | None = None
    size: int | None = None
    is_external: bool = False
    mimetype: str = ""
    preview: str | None = None
    file_access: str | None = None
    url_private: str | None = None
    url_private_download: str | None = None
    channels: list[str] = []
    groups: list[str] = []
    ims: list[str] = []


class _Metadata(Lenient):
    event_payload: Json = None


class ListedMessage(SentMessage):
    metadata: _Metadata = Field(default_factory=_Metadata)
    reply_count: int = 0
    streaming_state: str | None = None


class _MessagePage(Lenient):
    messages: list[ListedMessage] = []


class _ResponseMetadata(Lenient):
    next_cursor: str | None = None


def messages_in(page: Json) -> list[ListedMessage]:
    return _MessagePage.model_validate(page).messages


def next_cursor(page: dict[str, Json]) -> str | None:
    return _ResponseMetadata.model_validate(page.get("response_metadata")).next_cursor


def known_methods() -> list[str]:
    """The Web API's methods as far as the installed SDK has them. Slack may have newer ones."""
    from slack_sdk import WebClient

    return [name.replace("_", ".") for name in vars(WebClient) if not name.startswith("_")]


@dataclass(frozen=True)
class SlackApi:
    url: str
    token: str = field(repr=False)
    timeout_seconds: int = 10

    @classmethod
    def of(cls, workspace: Workspace, timeout_seconds: int = 10) -> "SlackApi":
        return cls(workspace.api_url, workspace.bot_token, timeout_seconds)

    def call(self, method: str, /, **args: Json) -> dict[str, Json]:
        return self.exchange(method, args)[0]

    def pages(self, method: str, /, **args: Json) -> Iterator[dict[str, Json]]:
        seen: set[str] = set()
        while True:
            yield (page := self.call(method, **args))
            args["cursor"] = next_cursor(page)
            if not args["cursor"] or args["cursor"] in seen:
                return
            seen.add(args["cursor"])

    def conversation_with(self, user: str) -> str:
        """Where to post a direct message. An app that lacks `im:write` can post to a user's id."""
        try:
            return str(self.call("conversations.open", users=user)["channel"]["id"])
        except SlackError as error:
            if error.is_temporary:
                raise
            return user

    def exchange(
        self, method: str, args: Mapping[str, Json]
    ) -> tuple[dict[str, Json], dict[str, str]]:
        """The answer's body, and its headers with their names in lower case."""
        from slack_sdk import WebClient
        from slack_sdk.errors import SlackApiError

        if not (self.token.isascii() and self.token.isprintable()):
            raise SlackError("UPSTREAM", method, "invalid_auth")
        client = WebClient(
            self.token,
            self.url.rstrip("/") + "/",
            self.timeout_seconds,
            ssl=_tls() if self.url.startswith("https:") else None,
            logger=_sdk_logger,
            retry_handlers=[],
        )
        given = {name: value for name, value in args.items() if value is not None}
        try:
            if method.startswith(_JSON_METHODS):
                response = client.api_call(method, json=given)
            else:
                response = client.api_call(method, params={k: _field(v) for k, v in given.items()})
        except SlackApiError as error:
            response = error.response
        except URLError as error:  # urllib raises this only until the request has been sent.
            raise SlackError("OFFLINE", method, f"unreachable ({error.reason})") from None
        except (OSError, HTTPException, ValueError) as error:
            reason = f"no answer ({type(error).__name__})"
            raise SlackError("OUTCOME_UNKNOWN", method, reason) from None
        headers = {name.lower(): str(text) for name, text in response.headers.items()}
        # Text that was cut short may end in half a surrogate pair, which no store accepts.
        data = response.data if isinstance(response.data, dict) else {}
        body = parse_json(_TICKET.sub("", json.dumps(data)))
        if response.status_code != 200 or not body.get("ok"):
            raise _failure(method, response.status_code, body, headers)
        return body, headers


def _failure(
    method: str, status: int, body: dict[str, Json], headers: dict[str, str]
) -> SlackError:
    reason = str(body.get("error") or f"HTTP {status}")[:200]
    if status == 429 or reason in ("ratelimited", "rate_limited"):
        wait = headers.get("retry-after", "")
        return SlackError(
            "RATE_LIMITED", method, "ratelimited", int(wait) if wait.isdecimal() else 1
        )
    if status >= 500 or reason in _SERVER_ERRORS:
        return SlackError("OUTCOME_UNKNOWN", method, f"HTTP {status}" if status >= 500 else reason)
    details = {
        name: body[name] for name in ("needed", "errors", "response_metadata") if name in body
    }
    return SlackError("UPSTREAM", method, reason, 0, **details)


def _field(value: Json) -> str:
    """In a form, a list of ids is separated by commas, and any other structure is JSON."""
    if isinstance(value, list) and value and all(isinstance(each, str) for each in value):
        return ",".join(value)
    return value if isinstance(value, str) else dump_json(value)


@cache
def _tls() -> ssl.SSLContext:
    """Loading the trusted certificates takes longer than most requests."""
    return ssl.create_default_context()


def send_bytes(url: str, data: bytes) -> None:
    """Until the upload is completed nobody sees the file, so a failure here has no effect."""
    import httpx

    try:
        status = httpx.post(url, content=data, timeout=_UPLOAD_SECONDS).status_code
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ItxError(
            "OFFLINE", f"The file did not reach Slack: {type(error).__name__}."
        ) from None
    if status != 200:
        raise ItxError("UPSTREAM", f"Slack refused the file with HTTP {status}.")
