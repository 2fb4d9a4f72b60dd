"""OpenAI's Chat Completions, and the many servers that copy it."""

import re

import httpx2
import openai
from openai.types.chat import ChatCompletionContentPartParam, ChatCompletionMessageParam
from pydantic import BaseModel, Field, NonNegativeInt

from itx.models import sdk_http
from itx.models.growing_reply import GrowingReply
from itx.models.model import ModelRequest, Part, StopReason, Usage
from itx.models.provider import NO_KEY, AttemptSockets, Rejected, Streaming, missing_key
from itx.models.settings import Endpoint

_OPENAI_URL = "https://api.openai.com/v1"
_STOP_REASONS: dict[str, StopReason] = {
    "stop": "end",
    # Compatible servers have their own words for a normal end.
    "eos": "end",
    "eos_token": "end",
    "end_turn": "end",
    "stop_sequence": "end",
    "tool_calls": "tool_call",
    "function_call": "tool_call",
    "max_tokens": "length",
    "length": "length",
    "model_length": "length",
    "content_filter": "refused",
}
_UNKNOWN_PARAMETER = re.compile(
    "unsupported|not supported|unrecognized|unknown|not permitted|extra_forbidden", re.IGNORECASE
)


class _Part(BaseModel):
    type: str = "text"
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: object = None
    reasoning_content: object = None
    reasoning_details: object = None
    tool_calls: object = None
    function_call: object = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _PromptDetails(BaseModel):
    cached_tokens: NonNegativeInt | None = None
    cache_write_tokens: NonNegativeInt | None = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None
    prompt_tokens_details: _PromptDetails | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


class _ChunkChoice(BaseModel):
    delta: _Message | None = None
    finish_reason: str | None = None


class _Chunk(BaseModel):
    choices: list[_ChunkChoice] | None = None
    usage: _Usage | None = None


class OpenAiChat:
    """The server caches a prompt without being asked, as long as its start stays the same."""

    def __init__(self, endpoint: Endpoint) -> None:
        if not endpoint.api_key and not endpoint.base_url:
            raise missing_key(endpoint)
        base_url = (endpoint.base_url or _OPENAI_URL).removesuffix("/chat/completions")
        http_client = sdk_http.http_client(endpoint)
        self._model_id = endpoint.model_id
        self._client = openai.OpenAI(
            api_key=endpoint.api_key or NO_KEY,
            base_url=base_url,
            organization=endpoint.variable("OPENAI_ORG_ID"),
            project=endpoint.variable("OPENAI_PROJECT_ID"),
            max_retries=0,
            timeout=http_client.timeout,
            http_client=http_client,
        )
        if endpoint.has_own_server:
            # The SDK takes these from the process's environment, and has no option against that.
            self._client.organization = self._client.project = None
            self._client._custom_headers = {}
        # OpenAI's reasoning models refuse `max_tokens`; many other servers know no other name.
        self._uses_max_tokens = base_url != _OPENAI_URL

    def underlying_id(self) -> str:
        return self._model_id

    def send(
        self,
        request: ModelRequest,
        streaming: Streaming,
        reply: GrowingReply,
        sockets: AttemptSockets,
    ) -> None:
        uses_max_tokens = self._uses_max_tokens
        with sockets.in_use():
            try:
                self._create(request, streaming, reply, uses_max_tokens)
                return
            except Rejected as rejected:
                is_about_limit = request.max_output_tokens and _refuses_limit_name(rejected)
                if reply.has_begun or not is_about_limit:
                    raise
            self._create(request, streaming, reply, not uses_max_tokens)
        self._uses_max_tokens = not uses_max_tokens

    def _create(
        self,
        request: ModelRequest,
        streaming: Streaming,
        reply: GrowingReply,
        uses_max_tokens: bool,
    ) -> None:
        limit = request.max_output_tokens or openai.omit
        try:
            with self._client.chat.completions.with_streaming_response.create(
                model=self._model_id,
                messages=_messages(request),
                max_tokens=limit if uses_max_tokens else openai.omit,
                max_completion_tokens=openai.omit if uses_max_tokens else limit,
                reasoning_effort=request.reasoning_effort or openai.omit,
                temperature=openai.omit if request.temperature is None else request.temperature,
                stream=streaming != "off",
                stream_options={"include_usage": True}
                if streaming == "with_usage"
                else openai.omit,
            ) as response:
                _read(response.http_response, reply)
        except openai.APIStatusError as error:
            rejected = sdk_http.rejection(error.response)
            # OpenAI can answer with a 400 when reasoning has used up the output limit.
            if rejected.status != 400 or "output limit was reached" not in rejected.message:
                raise rejected from None
            reply.usage = Usage(output_tokens=request.max_output_tokens or 0)
            reply.end("length", _STOP_REASONS)
        except openai.APIConnectionError as error:
            raise sdk_http.connection_failure(error) from None


def _refuses_limit_name(rejected: Rejected) -> bool:
    return (
        rejected.status in (400, 422)
        and bool(re.search("max_(completion_)?tokens", rejected.message))
        and bool(_UNKNOWN_PARAMETER.search(rejected.message))
    )


def _messages(request: ModelRequest) -> list[ChatCompletionMessageParam]:
    messages: list[ChatCompletionMessageParam] = []
    if request.system:
        messages.append({"role": "system", "content": request.system})
    for message in request.messages:
        if message.role == "assistant":
            messages.append({"role": "assistant", "content": message.text})
        elif all(part.kind == "text" for part in message.content):
            # Many compatible servers take only a string.
            messages.append({"role": "user", "content": message.text})
        else:
            messages.append({"role": "user", "content": list(map(_part, message.content))})
    return messages


def _part(part: Part) -> ChatCompletionContentPartParam:
    if part.kind == "text":
        return {"type": "text", "text": part.text}
    url = f"data:image/{part.format};base64,{part.base64}"
    return {"type": "image_url", "image_url": {"url": url}}


def _read(response: httpx2.Response, reply: GrowingReply) -> None:
    events = sdk_http.events_of(response)
    if events is None:
        completion = sdk_http.parse(response.text, response, _Completion)
        whole = completion.choices[0]
        _add(whole.message, reply)
        _count(completion.usage, reply)
        reply.end("content_filter" if whole.message.refusal else whole.finish_reason, _STOP_REASONS)
        return
    refusal = None
    for data in events:
        if data.startswith("[DONE]"):
            if reply.has_begun:
                reply.end(refusal, _STOP_REASONS)
            return
        chunk = sdk_http.parse(data, response, _Chunk)
        _count(chunk.usage, reply)
        for choice in (chunk.choices or [])[:1]:
            if choice.delta:
                _add(choice.delta, reply)
                refusal = "content_filter" if choice.delta.refusal else refusal
            if choice.finish_reason:
                reply.end(refusal or choice.finish_reason, _STOP_REASONS)


def _add(message: _Message, reply: GrowingReply) -> None:
    content = message.content
    parts = content if isinstance(content, list) else [_Part(text=content or "")]
    reasoning = message.reasoning or message.reasoning_content or message.reasoning_details
    if reasoning or any(part.type in ("thinking", "reasoning") for part in parts):
        reply.add_reasoning(reasoning if isinstance(reasoning, str) else "")
    text = "".join(part.text for part in parts if part.type == "text")
    reply.add_text(text or message.refusal or "")
    if message.tool_calls or message.function_call:
        reply.add_tool_call()


def _count(usage: _Usage | None, reply: GrowingReply) -> None:
    if usage:
        cache = usage.prompt_tokens_details or _PromptDetails()
        reply.usage = Usage(
            input_tokens=usage.prompt_tokens or 0,
            output_tokens=usage.completion_tokens or 0,
            cache_read_tokens=cache.cached_tokens or 0,
            cache_write_tokens=cache.cache_write_tokens or 0,
        )
