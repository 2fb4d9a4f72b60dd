"""The bytes of each provider's stream, for the scripted model."""

import json
import struct
from zlib import crc32


class OpenAiEvents:
    content_type = "text/event-stream; charset=utf-8"

    def __init__(self, request):
        self._has_usage = request.get("stream_options", {}).get("include_usage")

    def start(self, usage):
        return self._delta({"role": "assistant", "content": ""})

    def text(self, text):
        return self._delta({"content": text})

    def reasoning(self, text):
        return self._delta({"reasoning_content": text})

    def tool_call(self):
        call = {"index": 0, "id": "call_1", "function": {"name": "run", "arguments": "{}"}}
        return self._delta({"tool_calls": [call]})

    def end(self, stop, usage):
        counts = self._data({"choices": [], "usage": usage}) if self._has_usage else b""
        return self._delta({}, stop) + counts + b"data: [DONE]\n\n"

    def error(self, failure):
        return self._data({"error": {"type": failure.code, "message": failure.message}})

    def _delta(self, delta, stop=None):
        choice = {"index": 0, "delta": delta, "finish_reason": stop}
        return self._data({"object": "chat.completion.chunk", "choices": [choice], "usage": None})

    def _data(self, value):
        return f"data: {json.dumps(value)}\n\n".encode()


class AnthropicEvents:
    content_type = "text/event-stream; charset=utf-8"

    def __init__(self, request):
        self._index, self._open = -1, None

    def start(self, usage):
        message = {"role": "assistant", "content": [], "usage": usage | {"output_tokens": 1}}
        return self._event("message_start", message=message) + self._event("ping")

    def text(self, text):
        return self._piece({"type": "text", "text": ""}, {"type": "text_delta", "text": text})

    def reasoning(self, text):
        delta = {"type": "thinking_delta", "thinking": text}
        return self._piece({"type": "thinking", "thinking": ""}, delta)

    def tool_call(self):
        block = {"type": "tool_use", "id": "call_1", "name": "run", "input": {}}
        return self._piece(block, {"type": "input_json_delta", "partial_json": "{}"})

    def end(self, stop, usage):
        delta = self._event("message_delta", delta={"stop_reason": stop}, usage=usage)
        return self._close() + delta + self._event("message_stop")

    def error(self, failure):
        return self._event("error", error={"type": failure.code, "message": failure.message})

    def _piece(self, block, delta):
        events = b""
        if self._open != block:
            events = self._close()
            self._index, self._open = self._index + 1, block
            events += self._event("content_block_start", index=self._index, content_block=block)
        return events + self._event("content_block_delta", index=self._index, delta=delta)

    def _close(self):
        return self._event("content_block_stop", index=self._index) if self._open else b""

    def _event(self, kind, **fields):
        return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


class BedrockEvents:
    content_type = "application/vnd.amazon.eventstream"

    def __init__(self, request):
        pass

    def start(self, usage):
        return self._event("messageStart", role="assistant")

    def text(self, text):
        return self._event("contentBlockDelta", contentBlockIndex=1, delta={"text": text})

    def reasoning(self, text):
        delta = {"reasoningContent": {"text": text}}
        return self._event("contentBlockDelta", contentBlockIndex=0, delta=delta)

    def tool_call(self):
        start = {"toolUse": {"toolUseId": "call_1", "name": "run"}}
        return self._event("contentBlockStart", contentBlockIndex=2, start=start)

    def end(self, stop, usage):
        return (
            self._event("contentBlockStop", contentBlockIndex=1)
            + self._event("messageStop", stopReason=stop)
            + self._event("metadata", usage=usage, metrics={"latencyMs": 1})
        )

    def error(self, failure):
        kinds = {400: "validationException", 429: "throttlingException"}
        kind = kinds.get(failure.status, "modelStreamErrorException")
        headers = {":message-type": "exception", ":exception-type": kind}
        return self._frame(headers, {"message": failure.message})

    def _event(self, kind, **fields):
        return self._frame({":message-type": "event", ":event-type": kind}, fields)

    def _frame(self, headers, payload):
        """AWS's binary framing: two lengths and their checksum, headers, payload and a checksum."""
        head = b"".join(
            bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(text)) + text.encode()
            for name, text in (headers | {":content-type": "application/json"}).items()
        )
        body = json.dumps(payload).encode()
        prelude = struct.pack(">II", 16 + len(head) + len(body), len(head))
        frame = prelude + struct.pack(">I", crc32(prelude)) + head + body
        return frame + struct.pack(">I", crc32(frame))


FORMATS = {"openai": OpenAiEvents, "anthropic": AnthropicEvents, "bedrock": BedrockEvents}
