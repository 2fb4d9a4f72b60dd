"""A scripted model on loopback, speaking the OpenAI, Anthropic and Bedrock Converse formats.

    with ModelServer() as server:
        gate = Gate("Later.")
        server.say(script("return 1"), Reply("Cut o", stop="length"), Failure(500), gate)
        ...  # run the product with server.env
        gate.wait_until_reached()
        gate.release()
        assert "result: 1" in server.requests[1].last

A reply is streamed if the request asks for that. A `Stream` lets the test send each piece:

    server.say(stream := Stream())
    stream.send("Hello, ", "world.")
    stream.end()

Replies come from the queue first, then from `respond`. A request that has neither is answered with
a 400, and leaving the `with` block then fails the test.
"""

import json
import queue
import select
import socket
import threading
from base64 import b64decode
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote

from tests.support.model_streams import FORMATS

API_KEY = "sk-scripted-model-key"


def script(body):
    """The reply of a model that runs `body`."""
    return f"```js\nasync (ctx) => {{ {body} }}\n```"


@dataclass
class Reply:
    """`stop` is "end", "length", "refused", "reasoning_only", "tool_call" or "error".

    Any other is sent as it is. The cached tokens are among the input tokens.
    """

    text: str = ""
    stop: str = "end"
    input_tokens: int = 100
    output_tokens: int = 20
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning: str = ""

    def __post_init__(self):
        if self.stop == "reasoning_only":
            self.reasoning, self.text = self.reasoning or self.text or "Let me think.", ""


@dataclass
class Failure:
    """An error in the provider's own shape. `code` is its name for it."""

    status: int = 500
    message: str = "The scripted model failed."
    code: str = "scripted_error"
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    """Exactly this body: text, or a value to send as JSON."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


class HangUp:
    """Closes the connection without an answer."""


class Gate:
    """Holds `reply` until `release()`. `abandoned` is set if the client hangs up meanwhile."""

    def __init__(self, reply=""):
        self.reply = reply
        self.reached = threading.Event()
        self.released = threading.Event()
        self.abandoned = threading.Event()

    def wait_until_reached(self, timeout=60):
        assert self.reached.wait(timeout), "No model request reached the gate."

    def release(self):
        self.released.set()


class Stream:
    """A reply whose pieces the test sends, before or after the request comes.

    `abandoned` is set if the client hangs up meanwhile.
    """

    def __init__(self, *texts):
        self.steps = queue.SimpleQueue()
        self.reached = threading.Event()
        self.abandoned = threading.Event()
        self.send(*texts)

    def wait_until_reached(self, timeout=60):
        assert self.reached.wait(timeout), "No model request reached the stream."

    def send(self, *texts):
        for text in texts:
            self.steps.put(("text", text))
        return self

    def think(self, text):
        self.steps.put(("reasoning", text))
        return self

    def end(self, stop="end", **usage):
        self.steps.put(("end", Reply(stop=stop, **usage)))
        return self

    def fail(self, failure=None):
        """End with an error event, in the provider's own shape."""
        self.steps.put(("error", failure or Failure(529, "Overloaded", "overloaded_error")))
        return self

    def break_off(self, cleanly=False):
        """Close the connection. `cleanly` ends the HTTP body first, as a proxy would."""
        self.steps.put(("close", cleanly))
        return self

    @classmethod
    def of(cls, reply):
        stream, size = cls(), max(len(reply.text) // 3, 1)
        if reply.reasoning:
            stream.think(reply.reasoning)
        stream.send(*(reply.text[at : at + size] for at in range(0, len(reply.text), size)))
        stream.steps.put(("end", reply))
        stream.opening = reply
        return stream

    opening = Reply()
    """Its input tokens are those that Anthropic's first event gives."""


TOO_LONG = Failure(400, "prompt is too long: 210000 tokens > 200000 maximum")


class Turn(NamedTuple):
    role: str
    content: str


@dataclass
class Request:
    provider: str
    path: str
    headers: dict
    body: dict
    system: str
    messages: list

    @property
    def streams(self):
        return bool(self.body.get("stream")) or self.path.endswith("/converse-stream")

    @property
    def text(self):
        """The whole prompt."""
        return "\n\n".join([self.system, *(turn.content for turn in self.messages)])

    @property
    def images(self):
        """The bytes of each image, read as its provider would."""
        contents = (message["content"] for message in self.body["messages"])
        blocks = [block for each in contents if isinstance(each, list) for block in each]
        found = {
            "openai": lambda it: it["image_url"]["url"].partition(";base64,")[2],
            "anthropic": lambda it: it["source"]["data"],
            "bedrock": lambda it: it["image"]["source"]["bytes"],
        }[self.provider]
        return [
            b64decode(found(it)) for it in blocks if it.keys() & {"image_url", "source", "image"}
        ]

    @property
    def last(self):
        """The content of the last message."""
        return self.messages[-1].content


class ModelServer:
    def __init__(self):
        self.respond = None
        self.requests = []
        # With this set, Anthropic's key belongs to no workspace, and requests must name this one.
        self.workspace = None
        # OpenAI refuses an output limit that is below this.
        self.reasoning_tokens = 0
        # Bedrock's application inference profiles, each with the ARNs of its models.
        self.profiles = {}
        # True or False makes the server stream, or not, whatever it is asked.
        self.streams = None
        self._replies = deque()
        self._problems = []
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.model = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, error_type, *_):
        self._closed.set()
        self._http.shutdown()
        self._http.server_close()
        if error_type is None:
            assert not self._problems, "\n".join(self._problems)

    @property
    def env(self):
        return self.env_for("openai")

    def env_for(self, provider, model="scripted"):
        return {
            "ITX_MODEL": f"{provider}:{model}",
            "ITX_MODEL_BASE_URL": self.url + ("/v1" if provider == "openai" else ""),
            "ITX_MODEL_API_KEY": API_KEY,
        } | ({"AWS_REGION": "us-east-1"} if provider == "bedrock" else {})

    def say(self, *replies):
        """Queue texts, or Reply, Failure, Raw, HangUp, Gate and Stream objects."""
        self._replies.extend(replies)

    def wait_for_requests(self, count, timeout=60):
        with self._changed:
            arrived = self._changed.wait_for(lambda: len(self.requests) >= count, timeout)
        assert arrived, f"Expected {count} model requests, but {len(self.requests)} came."

    def _refusal_of(self, request):
        workspace = request.headers.get("anthropic-workspace-id")
        if request.provider == "anthropic" and workspace != self.workspace:
            return Failure(400, "anthropic-workspace-id is required with this API key.")
        limit = request.body.get("max_completion_tokens") or request.body.get("max_tokens")
        if request.provider == "openai" and limit and limit < self.reasoning_tokens:
            return Failure(400, "Could not finish: max_tokens or model output limit was reached.")
        return None

    def _reply_to(self, request):
        with self._changed:
            self.requests.append(request)
            self._changed.notify_all()
            if refusal := self._refusal_of(request):
                return refusal
            if self._replies:
                return self._replies.popleft()
            number = len(self.requests)
        problem = "has no scripted reply"
        try:
            if self.respond and (reply := self.respond(request)) is not None:
                return reply
        except Exception as error:
            problem = f"made `respond` raise {error!r}"
        self._problems.append(f"Model request {number} {problem}. It ends: {request.text[-500:]}")
        return Failure(400, f"Model request {number} {problem}.")


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        arn = unquote(self.path.removeprefix("/inference-profiles/"))
        if models := self.server.model.profiles.get(arn):
            self._send(Raw({"models": [{"modelArn": model} for model in models]}))
        else:
            self._send(_in_format("bedrock", Failure(403, "Denied.", "AccessDeniedException")))

    def do_POST(self):
        # Clients that are cancelled or killed hang up at any moment.
        with suppress(ConnectionError):
            length = int(self.headers["Content-Length"])
            body = self.rfile.read(length)
            if len(body) == length:
                self._answer(_read_request(self.path, self.headers, json.loads(body)))

    def _answer(self, request):
        reply = self.server.model._reply_to(request)
        while isinstance(reply, Gate):
            reply = self._hold(reply)
        streams = self.server.model.streams
        reply = Reply(reply) if isinstance(reply, str) else reply
        if isinstance(reply, Reply) and (request.streams if streams is None else streams):
            reply = Stream.of(reply)
        if isinstance(reply, Stream):
            self._stream(request, reply)
        elif not isinstance(reply, HangUp):
            self._send(_in_format(request.provider, reply))

    def _stream(self, request, stream):
        provider = request.provider
        events = FORMATS[provider](request.body)
        self.protocol_version = "HTTP/1.1"
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.send_response(200)
        self.send_header("Content-Type", events.content_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()
        self._chunk(events.start(_in_format(provider, stream.opening).body["usage"]))
        stream.reached.set()
        while not self.server.model._closed.is_set():
            try:
                kind, value = stream.steps.get(timeout=0.02)
            except queue.Empty:
                if self._client_left():
                    stream.abandoned.set()
                    return
                continue
            if kind in ("text", "reasoning"):
                self._chunk(getattr(events, kind)(value))
                continue
            if kind == "end":
                if value.stop == "tool_call":
                    self._chunk(events.tool_call())
                usage = _in_format(provider, value).body["usage"]
                self._chunk(events.end(_stop(value, provider), usage))
            elif kind == "error":
                self._chunk(events.error(value))
            if value:
                self.wfile.write(b"0\r\n\r\n")
            return

    def _chunk(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def _send(self, raw):
        is_text = isinstance(raw.body, str)
        body = (raw.body if is_text else json.dumps(raw.body)).encode()
        headers = {"Content-Type": "text/html" if is_text else "application/json"}
        self.send_response(raw.status)
        for name, value in (headers | raw.headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def _hold(self, gate):
        gate.reached.set()
        while not gate.released.wait(0.02):
            if self._client_left():
                gate.abandoned.set()
                return HangUp()
            if self.server.model._closed.is_set():
                return HangUp()
        return gate.reply

    def _client_left(self):
        poll = select.poll()
        poll.register(self.connection, select.POLLIN)
        try:
            return bool(poll.poll(0)) and not self.connection.recv(1, socket.MSG_PEEK)
        except ConnectionError:
            return True

    def log_message(self, *_):
        pass


def _read_request(path, headers, body):
    operation = path.split("/")[-1].removesuffix("-stream")
    provider = {"converse": "bedrock", "messages": "anthropic"}.get(operation, "openai")
    turns = [Turn(message["role"], _text(message["content"])) for message in body["messages"]]
    system = turns.pop(0).content if turns[0].role == "system" else _text(body.get("system", ""))
    headers = {name.lower(): value for name, value in headers.items()}
    return Request(provider, path, headers, body, system, turns)


def _text(content):
    if isinstance(content, str):
        return content
    return "\n\n".join(block["text"] for block in content if "text" in block)


def _in_format(provider, reply):
    if isinstance(reply, Raw):
        return reply
    if isinstance(reply, Failure):
        error = {"type": reply.code, "message": reply.message}
        if provider == "bedrock":
            headers = {"x-amzn-ErrorType": reply.code} | reply.headers
            return Raw({"message": reply.message}, reply.status, headers)
        if provider == "anthropic":
            return Raw({"type": "error", "error": error}, reply.status, reply.headers)
        return Raw({"error": error | {"code": reply.code}}, reply.status, reply.headers)
    render = {"openai": _openai, "anthropic": _anthropic, "bedrock": _bedrock}[provider]
    return Raw(render(reply))


_STOPS = {
    "end": ("stop", "end_turn", "end_turn"),
    "reasoning_only": ("stop", "end_turn", "end_turn"),
    "length": ("length", "max_tokens", "max_tokens"),
    "refused": ("content_filter", "refusal", "content_filtered"),
    "tool_call": ("tool_calls", "tool_use", "tool_use"),
    "error": ("error", "pause_turn", "malformed_model_output"),
}


def _stop(reply, provider):
    names = _STOPS.get(reply.stop, [reply.stop] * 3)
    return names[["openai", "anthropic", "bedrock"].index(provider)]


def _openai(reply):
    stop = _stop(reply, "openai")
    message = {"role": "assistant", "content": reply.text}
    if reply.reasoning:
        message |= {"content": reply.text or None, "reasoning_content": reply.reasoning}
    if reply.stop == "tool_call":
        call = {"id": "call_1", "type": "function", "function": {"name": "run", "arguments": "{}"}}
        message |= {"content": reply.text or None, "tool_calls": [call]}
    return {
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": stop}],
        "usage": {
            "prompt_tokens": reply.input_tokens,
            "completion_tokens": reply.output_tokens,
            "prompt_tokens_details": {
                "cached_tokens": reply.cache_read_tokens,
                "cache_write_tokens": reply.cache_write_tokens,
            },
        },
    }


def _anthropic(reply):
    stop = _stop(reply, "anthropic")
    content = [{"type": "text", "text": reply.text}] if reply.text else []
    if reply.reasoning:
        content.insert(0, {"type": "thinking", "thinking": reply.reasoning, "signature": "x"})
    if reply.stop == "tool_call":
        content.append({"type": "tool_use", "id": "call_1", "name": "run", "input": {}})
    return {
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": stop,
        "usage": {
            "input_tokens": _uncached(reply),
            "output_tokens": reply.output_tokens,
            "cache_read_input_tokens": reply.cache_read_tokens,
            "cache_creation_input_tokens": reply.cache_write_tokens,
        },
    }


def _bedrock(reply):
    stop = _stop(reply, "bedrock")
    content = [{"text": reply.text}] if reply.text else []
    if reply.reasoning:
        content.insert(0, {"reasoningContent": {"reasoningText": {"text": reply.reasoning}}})
    if reply.stop == "tool_call":
        content.append({"toolUse": {"toolUseId": "call_1", "name": "run", "input": {}}})
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": stop,
        "usage": {
            "inputTokens": _uncached(reply),
            "outputTokens": reply.output_tokens,
            "totalTokens": reply.input_tokens + reply.output_tokens,
            "cacheReadInputTokens": reply.cache_read_tokens,
            "cacheWriteInputTokens": reply.cache_write_tokens,
        },
    }


def _uncached(reply):
    return reply.input_tokens - reply.cache_read_tokens - reply.cache_write_tokens
