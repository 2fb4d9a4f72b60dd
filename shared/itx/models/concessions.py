"""What a request does without, because its model or server has refused it."""

import re
from dataclasses import dataclass, replace

from itx.models.model import ModelRequest
from itx.models.provider import Rejected, Streaming

_UNSUPPORTED = re.compile(
    r"unsupported|not?.{0,20}support|n't support|deprecated|unrecogni[sz]ed|unknown|unexpected"
    r"|not (be )?(permitted|allowed|implemented|available)|extra(neous|_forbidden)|disabled"
    r"|only be set|cannot be used|does not match|must be (verified|false|unset)",
    re.IGNORECASE,
)
_STREAM = re.compile(r"\bstream(ing)?\b", re.IGNORECASE)
_EFFORT = re.compile(r"effort|thinking|reasoning|output_config", re.IGNORECASE)


@dataclass(frozen=True)
class Concessions:
    streaming: Streaming = "with_usage"
    temperature: bool = True
    reasoning_effort: bool = True

    def applied_to(self, request: ModelRequest) -> ModelRequest:
        return request.replace(
            temperature=request.temperature if self.temperature else None,
            reasoning_effort=request.reasoning_effort if self.reasoning_effort else None,
        )

    def after(self, rejected: Rejected, sent: ModelRequest) -> "Concessions | None":
        """What to try next, if the rejection is of something that a request can do without."""
        words = f"{rejected.code} {rejected.message[:5000]}"
        if self.streaming != "off" and _has_no_stream_operation(rejected):
            return replace(self, streaming="off")
        if rejected.status not in (400, 403, 422, 500, 501) or not _UNSUPPORTED.search(words):
            return None
        if self.streaming == "with_usage" and re.search("stream_options|include_usage", words):
            return replace(self, streaming="plain")
        if sent.temperature is not None and "temperature" in words.lower():
            return replace(self, temperature=False)
        if sent.reasoning_effort and _EFFORT.search(words):
            return replace(self, reasoning_effort=False)
        if self.streaming != "off" and _STREAM.search(words):
            return replace(self, streaming="off")
        return None


def _has_no_stream_operation(rejected: Rejected) -> bool:
    """On Bedrock, streaming has its own permission and its own path, which a gateway may lack."""
    if rejected.status == 403:
        return "InvokeModelWithResponseStream" in rejected.message
    return rejected.code == "UnknownOperationException"
