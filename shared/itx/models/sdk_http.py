"""What the OpenAI and Anthropic SDKs have in common: an HTTP client, events, and errors."""

from collections.abc import Iterator
from typing import TypeVar

import httpx2
from pydantic import BaseModel, ValidationError

from itx.models.provider import (
    CONNECT_SECONDS,
    AttemptFailed,
    Malformed,
    Rejected,
    TimedOut,
    Unreachable,
    watch_connections,
)
from itx.models.settings import Endpoint
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, parse_json

Body = TypeVar("Body", bound=BaseModel)

_EVENT_STREAM = "text/event-stream"
_STATUS_OF_ERROR_TYPE = {"invalid_request_error": 400, "rate_limit_error": 429}


def http_client(endpoint: Endpoint) -> httpx2.Client:
    """The client follows no redirect, which would carry `x-api-key` to a host that nobody chose."""
    return httpx2.Client(
        timeout=httpx2.Timeout(endpoint.timeout_seconds, connect=CONNECT_SECONDS),
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
        event_hooks={"request": [watch_connections]},
    )


def events_of(response: httpx2.Response) -> Iterator[str] | None:
    """The data of each server-sent event, or None for a whole body, which is then read.

    What was asked for does not tell which it is, and some servers label a stream as JSON.
    """
    if not response.headers.get("content-type", "").lower().startswith(_EVENT_STREAM):
        try:
            body = response.read()
        except httpx2.RequestError as error:
            raise _read_failure(error) from None
        if not body.lstrip().startswith((b"data:", b"event:", b":")):
            return None
        headers = {"content-type": _EVENT_STREAM}
        response = httpx2.Response(200, headers=headers, content=body, request=response.request)
    return _data_of(response)


def _data_of(response: httpx2.Response) -> Iterator[str]:
    try:
        for event in httpx2.EventSource(response):
            if event.event == "error":
                raise _rejection(event.data, response)
            if event.data.strip() and event.event != "ping":
                yield event.data
    except httpx2.SSEError:
        raise Malformed from None
    except httpx2.RequestError as error:
        raise _read_failure(error) from None


def parse(text: str, response: httpx2.Response, shape: type[Body]) -> Body:
    """Read a body or an event. The SDKs validate neither, and compatible servers vary widely."""
    body = _json_object(text)
    # A server that has already sent its 200 can only report a failure in the body.
    if body.get("error") or body.get("object") == "error":
        raise _rejection(text, response)
    if not body:
        raise Malformed
    try:
        return shape.model_validate(body)
    except ValidationError:
        raise Malformed from None


def rejection(response: httpx2.Response) -> Rejected:
    return _rejection(response.text, response)


def _rejection(text: str, response: httpx2.Response) -> Rejected:
    body = _json_object(text)
    error = body.get("error") or body
    if not isinstance(error, dict):
        error = {"message": error}
    status = response.status_code
    if response.is_success:
        by_type = _STATUS_OF_ERROR_TYPE.get(str(error.get("type")), 502)
        status = error["code"] if error.get("code") in range(400, 600) else by_type
    code = " ".join(str(error[key]) for key in ("type", "code") if error.get(key))
    plain_text = "" if text.lstrip().startswith("<") else text
    message = error.get("message") or error.get("detail") or plain_text
    return Rejected(status, code, str(message), response.headers, text)


def connection_failure(error: Exception) -> AttemptFailed:
    return _read_failure(error.__cause__)


def _read_failure(error: BaseException | None) -> AttemptFailed:
    return TimedOut() if isinstance(error, httpx2.ReadTimeout) else Unreachable()


def _json_object(text: str) -> dict[str, Json]:
    try:
        body = parse_json(text)
    except ItxError:
        return {}
    # Gemini's compatible endpoint wraps its errors in a list.
    if isinstance(body, list) and body:
        body = body[0]
    return body if isinstance(body, dict) else {}
