"""What a request does without, because its model or server has refused it."""

import re
from dataclasses import dataclass, field, replace

from itx.models.failures import TOO_LONG
from itx.models.model import ModelRequest, Part, TextPart
from itx.models.provider import Rejected, Streaming

_UNSUPPORTED = re.compile(
    r"unsupported|not?.{0,20}support|n't support|deprecated|unrecogni[sz]ed|unknown|unexpected"
    r"|not (be )?(permitted|allowed|implemented|available)|extra(neous|_forbidden)|disabled"
    r"|only be set|cannot be used|does not match|must be (verified|false|unset)",
    re.IGNORECASE,
)
_STREAM = re.compile(r"\bstream(ing)?\b", re.IGNORECASE)
_EFFORT = re.compile(r"effort|thinking|reasoning|output_config", re.IGNORECASE)
_NO_VISION = re.compile(
    r"(not|n't|that) (support|accept|take).{0,20}(image|vision|multi-?modal)(?! (format|type))"
    r"|(image(s|_url| inputs?| content)|vision).{0,20}(not |only |un)supported"
    r"|not a (multi-?modal|vision)|unknown variant .image_url|mmproj",
    re.IGNORECASE,
)
_KEPT_IMAGES = 1_000
_FOR_NO_VISION = (
    "[An image is left out here, because you are a model that cannot see images. If it matters, "
    "say so, and do not guess what it shows.]"
)
_FOR_A_REFUSAL = (
    "[An image is left out here, because your provider refused the request that held it. You "
    "cannot see it. If it matters, say so, and do not guess what it shows.]"
)


@dataclass(frozen=True)
class Concessions:
    streaming: Streaming = "with_usage"
    temperature: bool = True
    reasoning_effort: bool = True
    images: int | None = None
    """How many of the latest images are sent, if not all."""
    has_vision: bool = True
    unseen: tuple[int, ...] = field(default=(), repr=False)
    """Hashes of the latest images that the model refused on the ground that it cannot see."""

    def kept_after(self, request: ModelRequest) -> "Concessions":
        """Only the refused images stay left out, so one thread's image cannot blind another."""
        refused = [] if self.has_vision else _hashes(request)
        unseen = tuple(dict.fromkeys([*refused, *self.unseen]))[:_KEPT_IMAGES]
        return replace(self, images=None, has_vision=True, unseen=unseen)

    def starting(self, request: ModelRequest) -> "Concessions":
        is_unseen = request.image_count and set(_hashes(request)) <= set(self.unseen)
        return replace(self, images=0, has_vision=False) if is_unseen else self

    def applied_to(self, request: ModelRequest) -> ModelRequest:
        if self.images is not None:
            note = _FOR_A_REFUSAL if self.has_vision else _FOR_NO_VISION
            request = _with_latest_images(request, self.images, note)
        return request.replace(
            temperature=request.temperature if self.temperature else None,
            reasoning_effort=request.reasoning_effort if self.reasoning_effort else None,
        )

    def after(self, rejected: Rejected, sent: ModelRequest, failures: int) -> "Concessions | None":
        """What to try next, if the rejection is of something that a request can do without."""
        words = f"{rejected.code} {rejected.message[:5000]}"
        if sent.image_count and _NO_VISION.search(words):
            return replace(self, images=0, has_vision=False)
        if fewer := self._without_an_option(rejected, words, sent):
            return fewer
        # Servers word this in many ways, and some crash on an image. Left in, it would fail every
        # later request of its thread.
        keeps_crashing = rejected.status == 500 and failures > 1 and not sent.has_fallback
        is_refusal = rejected.status in (400, 413, 415, 422) and not TOO_LONG.search(words)
        if sent.image_count and (is_refusal or keeps_crashing):
            return replace(self, images=sent.image_count // 2)
        return None

    def _without_an_option(
        self, rejected: Rejected, words: str, sent: ModelRequest
    ) -> "Concessions | None":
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


def _hashes(request: ModelRequest) -> list[int]:
    parts = (part for each in request.messages for part in each.content)
    return [hash(part.base64) for part in parts if part.kind == "image"]


def _with_latest_images(request: ModelRequest, most: int, note: str) -> ModelRequest:
    left_out = iter(range(request.image_count - most))

    def kept(part: Part) -> Part:
        is_left_out = part.kind == "image" and next(left_out, None) is not None
        return TextPart(text=note) if is_left_out else part

    messages = [each.replace(content=list(map(kept, each.content))) for each in request.messages]
    return request.replace(messages=messages)


def _has_no_stream_operation(rejected: Rejected) -> bool:
    """On Bedrock, streaming has its own permission and its own path, which a gateway may lack."""
    if rejected.status == 403:
        return "InvokeModelWithResponseStream" in rejected.message
    return rejected.code == "UnknownOperationException"
