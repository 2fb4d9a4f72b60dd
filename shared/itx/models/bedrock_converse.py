"""Amazon Bedrock's Converse API."""

import base64
import logging
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

import boto3
import botocore
from botocore import exceptions
from botocore.awsrequest import AWSPreparedRequest, AWSResponse
from botocore.config import Config
from botocore.parsers import ResponseParserError
from pydantic import ValidationError

from itx.models.families import (
    bedrock_reasoning,
    caches_on_bedrock,
    default_output_tokens,
    is_application_profile,
    is_claude,
)
from itx.models.growing_reply import GrowingReply
from itx.models.model import ModelError, ModelRequest, Part, StopReason, Usage
from itx.models.provider import (
    CONNECT_SECONDS,
    AttemptSockets,
    Malformed,
    Rejected,
    Streaming,
    TimedOut,
    Unreachable,
)
from itx.models.settings import Endpoint
from itx.platform.records import Record

if TYPE_CHECKING:
    from mypy_boto3_bedrock_runtime import BedrockRuntimeClient

logger = logging.getLogger(__name__)

_LOOKUP_SECONDS = 5
_STOP_REASONS: dict[str, StopReason] = {
    "end_turn": "end",
    "stop_sequence": "end",
    "tool_use": "tool_call",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "content_filtered": "refused",
    "guardrail_intervened": "refused",
    "refusal": "refused",
}
_STATUS_OF_STREAM_ERROR = {"validationException": 400, "throttlingException": 429}


class _Reasoning(Record):
    text: str = ""


class _Block(Record):
    """A block of content, or a piece of one."""

    text: str = ""
    reasoning_content: _Reasoning | None = None
    tool_use: object = None


class _Message(Record):
    content: list[_Block]


class _Output(Record):
    message: _Message


class _Usage(Record):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_write_input_tokens: int = 0


class _Response(Record):
    output: _Output
    stop_reason: str | None = None
    usage: _Usage | None = None


class _Event(Record):
    """The fields of all kinds of event in a stream."""

    start: _Block | None = None
    delta: _Block | None = None
    stop_reason: str | None = None
    usage: _Usage | None = None


class BedrockConverse:
    """botocore gives no hold on a request before its headers come, so only a stream can be cut."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._cache_was_refused = False
        self._underlying_id: str | None = endpoint.model_id
        try:
            self._client: BedrockRuntimeClient = _connect(
                endpoint, "bedrock-runtime", endpoint.base_url, endpoint.timeout_seconds
            )
            self._client.meta.events.register("after-call.*.ConverseStream", _keep_raw_response)
            if is_application_profile(endpoint.model_id):
                url = endpoint.variable("AWS_ENDPOINT_URL_BEDROCK") or endpoint.base_url
                self._profiles = _connect(endpoint, "bedrock", url, _LOOKUP_SECONDS)
                self._underlying_id = None
        except (exceptions.BotoCoreError, ValueError) as error:
            raise _misconfigured(endpoint, str(error)) from None

    def underlying_id(self) -> str:
        self._underlying_id = self._underlying_id or self._look_up_profile()
        return self._underlying_id or self._endpoint.model_id

    def send(
        self,
        request: ModelRequest,
        streaming: Streaming,
        reply: GrowingReply,
        sockets: AttemptSockets,
    ) -> None:
        underlying_id = self.underlying_id()

        def converse(*, caches: bool) -> None:
            arguments = _arguments(self._endpoint.model_id, underlying_id, request, caches)
            self._converse(arguments, streaming, reply, sockets)

        if caches_on_bedrock(underlying_id) and not self._cache_was_refused:
            try:
                return converse(caches=True)
            except Rejected as rejected:
                # Support for caching varies by region as well as by model.
                is_about_cache = (
                    rejected.status in (400, 403) and "cach" in rejected.message.lower()
                )
                if reply.has_begun or not is_about_cache:
                    raise
                self._cache_was_refused = True
        return converse(caches=False)

    def _look_up_profile(self) -> str | None:
        """The id of the profile's model, its own if Bedrock will not say, or None to ask again."""
        arn = self._endpoint.model_id
        try:
            profile = self._profiles.get_inference_profile(inferenceProfileIdentifier=arn)
        except exceptions.ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] not in (400, 403, 404):
                return None
            profile = {}
        except (exceptions.BotoCoreError, ResponseParserError):
            return None
        models: list[str] = [model["modelArn"] for model in profile.get("models", [])]
        if not models:
            logger.warning(
                "The model behind %s is unknown, so it has no price or cache and its window is a "
                "guess. Allow bedrock:GetInferenceProfile on it.",
                arn,
            )
            return arn
        # A profile that routes worldwide lists a model with no region, and costs less.
        prefix = "global." if any(":bedrock:::" in model for model in models) else ""
        return prefix + models[0].rpartition("/")[2]

    def _converse(
        self,
        arguments: dict[str, Any],
        streaming: Streaming,
        reply: GrowingReply,
        sockets: AttemptSockets,
    ) -> None:
        try:
            if streaming == "off":
                _add_whole(_Response.model_validate(self._client.converse(**arguments)), reply)
            else:
                _read_stream(dict(self._client.converse_stream(**arguments)), reply, sockets)
        except exceptions.ClientError as error:
            raise _rejection(error, streaming) from None
        except exceptions.ReadTimeoutError:
            raise TimedOut from None
        except (exceptions.ConnectionError, exceptions.HTTPClientError):
            raise Unreachable from None
        except exceptions.BotoCoreError as error:
            raise _misconfigured(self._endpoint, str(error)) from None
        # botocore's parser raises the last two for JSON of the wrong shape.
        except (ValidationError, ResponseParserError, AttributeError, TypeError):
            raise Malformed from None


def _keep_raw_response(http_response: AWSResponse, parsed: dict[str, Any], **_: Any) -> None:
    """botocore's own stream cannot be ended from another thread, but urllib3's response can."""
    parsed["raw"] = http_response.raw


def _read_stream(response: dict[str, Any], reply: GrowingReply, sockets: AttemptSockets) -> None:
    raw = response["raw"]

    def shut_down() -> None:
        with suppress(OSError, ValueError, RuntimeError):  # It is closed, or was read to its end.
            raw.shutdown()

    with closing(raw):
        sockets.on_hang_up(shut_down)
        if raw.headers.get("content-type", "").startswith(("application/json", "text/")):
            # A gateway that cannot stream has answered in one piece.
            _add_whole(_Response.model_validate_json(b"".join(_received(raw.stream()))), reply)
            return
        for each in _received(iter(response["stream"])):
            if sockets.hung_up:
                return
            for fields in each.values():
                event = _Event.model_validate(fields)
                if piece := event.start or event.delta:
                    _add(piece, reply)
                if event.usage:
                    reply.usage = _usage(event.usage)
            if "messageStop" in each:
                reply.end(event.stop_reason, _STOP_REASONS)


def _received(source: Iterator[Any]) -> Iterator[Any]:
    """Once a body has begun, botocore lets through the errors of urllib3, TLS and its decoder."""
    try:
        yield from source
    except exceptions.EventStreamError:
        raise
    except Exception:
        raise Unreachable from None


def _rejection(error: exceptions.ClientError, streaming: Streaming) -> Rejected:
    problem = error.response["Error"]
    code, message = problem.get("Code") or "", problem.get("Message") or ""
    if isinstance(error, exceptions.EventStreamError):
        return Rejected(_STATUS_OF_STREAM_ERROR.get(code, 500), code, message)
    http = error.response["ResponseMetadata"]
    # Bedrock names each of its errors, so this is from a gateway that has no such path.
    if streaming != "off" and http["HTTPStatusCode"] in (404, 405, 501) and not code[:1].isalpha():
        code = "UnknownOperationException"
    return Rejected(http["HTTPStatusCode"], code, message, http["HTTPHeaders"])


def _connect(endpoint: Endpoint, service: str, url: str | None, timeout_seconds: float) -> Any:
    session: Any = boto3.Session(
        aws_access_key_id=endpoint.variable("AWS_ACCESS_KEY_ID"),
        aws_secret_access_key=endpoint.variable("AWS_SECRET_ACCESS_KEY"),
        aws_session_token=endpoint.variable("AWS_SESSION_TOKEN"),
        profile_name=endpoint.variable("AWS_PROFILE"),
        region_name=endpoint.variable("AWS_REGION") or endpoint.variable("AWS_DEFAULT_REGION"),
    )
    if not session.region_name and not endpoint.base_url:
        raise _misconfigured(endpoint, "No region is set")
    signs = not endpoint.api_key and session.get_credentials() is not None
    if not (signs or endpoint.api_key or endpoint.base_url):
        raise _misconfigured(endpoint, "No AWS credentials were found")
    client = session.client(
        service,
        region_name=session.region_name or "us-east-1",
        endpoint_url=url,
        config=Config(
            # Left to choose, botocore would send the process's Bedrock API key to any server.
            signature_version="v4" if signs else botocore.UNSIGNED,
            connect_timeout=CONNECT_SECONDS,
            read_timeout=timeout_seconds,
            retries={"total_max_attempts": 1},
            max_pool_connections=64,
            # A NAT gateway forgets a connection that stays silent while the model thinks.
            tcp_keepalive=True,
        ),
    )

    # botocore takes a Bedrock API key from os.environ alone, which all clients share.
    def add_key(request: AWSPreparedRequest, **_: Any) -> None:
        request.headers["Authorization"] = f"Bearer {endpoint.api_key}"

    if endpoint.api_key:
        client.meta.events.register("before-send", add_key)
    return client


def _misconfigured(endpoint: Endpoint, cause: str) -> ModelError:
    return ModelError(
        "BAD_REQUEST",
        f"The model {endpoint.name} cannot be used. {endpoint.redact(cause).rstrip('.')}. "
        "Bedrock needs AWS_REGION, and AWS credentials (such as AWS_PROFILE) or a Bedrock API key "
        f"in {endpoint.key_variable}.",
    )


def _arguments(
    model_id: str, underlying_id: str, request: ModelRequest, caches: bool
) -> dict[str, Any]:
    cache_point = [{"cachePoint": {"type": "default"}}] if caches else []
    messages: list[dict[str, Any]] = [
        {"role": each.role, "content": list(map(_block, each.content))} for each in request.messages
    ]
    messages[-1]["content"] += cache_point
    limit = request.max_output_tokens or default_output_tokens(underlying_id)
    config: dict[str, float] = {}
    # Other makers' ceilings differ too much for one default, so Bedrock's own applies to them.
    if request.max_output_tokens or is_claude(underlying_id):
        config["maxTokens"] = limit
    if request.temperature is not None:
        config["temperature"] = request.temperature
    arguments = {
        "modelId": model_id,
        "messages": messages,
        "system": request.system and [{"text": request.system}, *cache_point],
        "inferenceConfig": config,
        "additionalModelRequestFields": bedrock_reasoning(
            underlying_id, request.reasoning_effort, limit
        ),
    }
    return {name: value for name, value in arguments.items() if value}


def _block(part: Part) -> dict[str, Any]:
    if part.kind == "text":
        return {"text": part.text}
    return {"image": {"format": part.format, "source": {"bytes": base64.b64decode(part.base64)}}}


def _add_whole(response: _Response, reply: GrowingReply) -> None:
    for block in response.output.message.content:
        _add(block, reply)
    reply.usage = _usage(response.usage or _Usage())
    reply.end(response.stop_reason, _STOP_REASONS)


def _add(block: _Block, reply: GrowingReply) -> None:
    if block.reasoning_content:
        reply.add_reasoning(block.reasoning_content.text)
    if block.tool_use:
        reply.add_tool_call()
    reply.add_text(block.text)


def _usage(usage: _Usage) -> Usage:
    read, written = usage.cache_read_input_tokens, usage.cache_write_input_tokens
    return Usage(
        input_tokens=usage.input_tokens + read + written,
        output_tokens=usage.output_tokens,
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
