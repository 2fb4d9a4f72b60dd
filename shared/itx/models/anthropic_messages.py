"""Anthropic's Messages API."""

from typing import Any

import anthropic
import httpx2
from anthropic.types import ImageBlockParam, MessageParam, TextBlockParam
from pydantic import BaseModel, NonNegativeInt

from itx.models import sdk_http
from itx.models.families import claude_reasoning, default_output_tokens
from itx.models.growing_reply import GrowingReply
from itx.models.model import ModelRequest, Part, StopReason, Usage
from itx.models.provider import NO_KEY, AttemptSockets, Streaming, missing_key
from itx.models.settings import WORKSPACE_VARIABLE, Endpoint

_ANTHROPIC_URL = "https://api.anthropic.com"
_STOP_REASONS: dict[str, StopReason] = {
    "end_turn": "end",
    "stop_sequence": "end",
    "tool_use": "tool_call",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refused",
}


class _Block(BaseModel):
    """A block of content, or a piece of one."""

    type: str
    text: str = ""
    thinking: str = ""


class _Usage(BaseModel):
    input_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None
    cache_read_input_tokens: NonNegativeInt | None = None
    cache_creation_input_tokens: NonNegativeInt | None = None


class _Message(BaseModel):
    content: list[_Block] | None
    stop_reason: str | None = None
    usage: _Usage | None = None


class _Delta(_Block):
    type: str = ""
    stop_reason: str | None = None


class _Start(BaseModel):
    usage: _Usage | None = None


class _Event(BaseModel):
    type: str
    message: _Start | None = None
    content_block: _Block | None = None
    delta: _Delta | None = None
    usage: _Usage | None = None


class AnthropicMessages:
    def __init__(self, endpoint: Endpoint) -> None:
        key = endpoint.api_key
        auth_token = None if key else endpoint.variable("ANTHROPIC_AUTH_TOKEN")
        if not (key or auth_token or endpoint.base_url):
            raise missing_key(endpoint)
        # The SDK adds /v1/messages, and people who know OpenAI's base URLs write /v1 themselves.
        url = (endpoint.base_url or _ANTHROPIC_URL).removesuffix("/messages").removesuffix("/v1")
        http_client = sdk_http.http_client(endpoint)
        self._model_id = endpoint.model_id
        self._workspace_id = endpoint.variable(WORKSPACE_VARIABLE)
        # The SDK sends a key as a bearer token; some compatible servers read only this header.
        headers = {"X-Api-Key": key} if key and url != _ANTHROPIC_URL else {}
        self._client = anthropic.Anthropic(
            api_key=None if auth_token else key or NO_KEY,
            auth_token=auth_token,
            base_url=url,
            default_headers=headers,
            max_retries=0,
            timeout=http_client.timeout,
            http_client=http_client,
        )
        if endpoint.has_own_server:
            self._workspace_id = None
            # The SDK adds ANTHROPIC_CUSTOM_HEADERS, and has no option against that.
            self._client._custom_headers = headers

    def underlying_id(self) -> str:
        return self._model_id

    def send(
        self,
        request: ModelRequest,
        streaming: Streaming,
        reply: GrowingReply,
        sockets: AttemptSockets,
    ) -> None:
        limit = request.max_output_tokens or default_output_tokens(self._model_id)
        extra = claude_reasoning(self._model_id, request.reasoning_effort, limit)
        # The SDK has no parameter for it, since the newer models take none.
        if request.temperature is not None:
            extra["temperature"] = request.temperature
        try:
            with (
                sockets.in_use(),
                self._client.messages.with_streaming_response.create(
                    model=self._model_id,
                    system=[_cached(request.system)] if request.system else anthropic.omit,
                    messages=_messages(request),
                    max_tokens=limit,
                    workspace_id=self._workspace_id or anthropic.omit,
                    stream=streaming != "off",
                    extra_body=extra,
                ) as response,
            ):
                _read(response.http_response, reply)
        except anthropic.APIStatusError as error:
            raise sdk_http.rejection(error.response) from None
        except anthropic.APIConnectionError as error:
            raise sdk_http.connection_failure(error) from None


def _messages(request: ModelRequest) -> list[MessageParam]:
    messages: list[MessageParam] = []
    for message in request.messages:
        blocks = list(map(_block, message.content))
        content: str | list[TextBlockParam | ImageBlockParam] = blocks
        if message is request.messages[-1]:
            blocks[-1]["cache_control"] = {"type": "ephemeral"}
        elif all(part.kind == "text" for part in message.content):
            content = message.text
        if message.role == "user":
            messages.append({"role": "user", "content": content})
        else:
            messages.append({"role": "assistant", "content": content})
    return messages


def _block(part: Part) -> TextBlockParam | ImageBlockParam:
    if part.kind == "text":
        return {"type": "text", "text": part.text}
    source: Any = {"type": "base64", "media_type": f"image/{part.format}", "data": part.base64}
    return {"type": "image", "source": source}


def _cached(text: str) -> TextBlockParam:
    return {"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}


def _read(response: httpx2.Response, reply: GrowingReply) -> None:
    events = sdk_http.events_of(response)
    if events is None:
        message = sdk_http.parse(response.text, response, _Message)
        for block in message.content or []:
            _add(block, reply)
        reply.usage = _usage(message.usage or _Usage())
        reply.end(message.stop_reason, _STOP_REASONS)
        return
    counts = _Usage()
    for data in events:
        event = sdk_http.parse(data, response, _Event)
        if piece := event.content_block or event.delta:
            _add(piece, reply)
        # Each count is a running total, and an event may give only some of them.
        if latest := event.message.usage if event.message else event.usage:
            given = {name: count for name, count in latest if count}
            counts = counts.model_copy(update=given)
            reply.usage = _usage(counts)
        if event.delta and event.delta.stop_reason:
            reply.end(event.delta.stop_reason, _STOP_REASONS)
        if event.type == "message_stop":
            reply.end(None, _STOP_REASONS)
            return


def _add(block: _Block, reply: GrowingReply) -> None:
    if block.type in ("text", "text_delta"):
        reply.add_text(block.text)
    elif block.type in ("thinking", "thinking_delta", "redacted_thinking"):
        reply.add_reasoning(block.thinking)
    elif block.type in ("tool_use", "input_json_delta"):
        reply.add_tool_call()


def _usage(usage: _Usage) -> Usage:
    read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
    return Usage(
        input_tokens=(usage.input_tokens or 0) + read + written,
        output_tokens=usage.output_tokens or 0,
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
