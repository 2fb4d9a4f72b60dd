"""What every model takes, gives and raises, whichever provider serves it."""

import math
import threading
from collections.abc import Callable
from typing import Annotated, Literal, Protocol, Self

from pydantic import Field

from itx.platform.errors import ItxError
from itx.platform.records import Record

Role = Literal["user", "assistant"]
StopReason = Literal["end", "length", "refused", "reasoning_only", "tool_call"]
"""Only "end" is a whole answer. With "reasoning_only" the model reasoned and wrote no text. With
"tool_call" the provider took part of the reply for a tool call, which the text leaves out."""
ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
Temperature = Annotated[float, Field(ge=0, le=2)]
ModelName = Annotated[str, Field(pattern=r"^(bedrock|anthropic|openai):\S+$", max_length=300)]

MAX_FALLBACK_MODELS = 5
MAX_IMAGES = 20
"""Bedrock takes no more in a request, and above it Anthropic lowers its limit on their size."""
MAX_IMAGE_SIDE = 1_568
"""The providers would scale a larger image down themselves."""
MAX_IMAGE_BYTES = 700_000
"""With this, the most images in base64 stay under the 20 MB that Bedrock takes in a request."""
IMAGE_TOKENS = 1_600


class Usage(Record):
    """`input_tokens` includes those read from and written to the cache, on every provider."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cache_read_tokens=self.cache_read_tokens + other.cache_read_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
        )


class TextPart(Record):
    kind: Literal["text"] = "text"
    text: str


class ImagePart(Record):
    """Only a user's message may hold one."""

    kind: Literal["image"] = "image"
    format: Literal["png", "jpeg", "gif", "webp"]
    base64: str = Field(repr=False)


Part = Annotated[TextPart | ImagePart, Field(discriminator="kind")]


class Message(Record):
    role: Role
    content: list[Part]

    @classmethod
    def of(cls, role: Role, text: str) -> Self:
        return cls(role=role, content=[TextPart(text=text)])

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.content if part.kind == "text")

    @property
    def estimated_tokens(self) -> int:
        images = sum(part.kind == "image" for part in self.content)
        return estimate_tokens(self.text) + images * IMAGE_TOKENS


class Tried(Record):
    """How much of a request's allowance of attempts and of time has been used."""

    attempts: int = 0
    seconds: float = 0


class ModelRequest(Record):
    system: str
    messages: list[Message]
    max_output_tokens: int | None = None
    reasoning_effort: ReasoningEffort | None = None
    temperature: Temperature | None = None
    has_fallback: bool = False
    """Another model can take the request, so a long wait for this one is not worth it."""
    may_put_off: bool = False
    """The caller can wait without a worker, so it wants `ModelBusy` in place of a long wait."""
    tried: Tried = Tried()
    """What `ModelBusy` reported, if this request was put off before."""

    @property
    def image_count(self) -> int:
        return sum(part.kind == "image" for each in self.messages for part in each.content)


class ModelReply(Record):
    text: str
    stop_reason: StopReason
    usage: Usage


class Model(Protocol):
    @property
    def name(self) -> str:
        """Such as `openai:gpt-6.2-sol`."""

    def complete(
        self,
        request: ModelRequest,
        cancelled: threading.Event,
        on_waste: Callable[[Usage], None] | None = None,
    ) -> ModelReply:
        """Raise ModelError once retrying is of no use, or Cancelled soon after `cancelled`.

        `on_waste` is given the usage of each reply that broke off, which is billed all the same.
        """

    def stream(
        self,
        request: ModelRequest,
        cancelled: threading.Event,
        on_text: Callable[[str], None],
        on_waste: Callable[[Usage], None] | None = None,
    ) -> ModelReply:
        """As `complete`, and give `on_text` the whole text so far, twenty times a second.

        It is called on the caller's thread. The text is empty again once an attempt has failed.
        """


class Cancelled(ItxError):
    """`usage` is that of the attempt which was under way, if there was one."""

    def __init__(self, usage: Usage | None = None) -> None:
        super().__init__("CANCELLED", "The model request was cancelled.")
        self.usage = usage


class ModelError(ItxError):
    """A failure that no retry will help. Its message is for the user, and never holds a key."""


class ModelBusy(ModelError):
    """The request may succeed after `seconds`, which is too long to keep a worker for."""

    def __init__(self, error: ItxError, seconds: float, tried: Tried) -> None:
        super().__init__(error.code, error.message, error.details)
        self.seconds, self.tried = seconds, tried


class PromptTooLong(ModelError):
    """The prompt does not fit the model's context window; a shorter one may."""


def estimate_tokens(text: str) -> int:
    """A guess on the high side: code and YAML run to about three characters a token.

    Any other character counts for half a token a byte, so a CJK one counts for 1.5.
    """
    ascii_chars = len(text.encode("ascii", "ignore"))
    other_bytes = len(text.encode("utf-8", "replace")) - ascii_chars
    return math.ceil(ascii_chars / 3 + other_bytes / 2)
