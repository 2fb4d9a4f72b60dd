"""What `search`, `read` and `send` take."""

from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from itx.contexts.arguments import Arguments
from itx.features.gmail.addresses import Mailboxes, one_line

MAX_FOUND = 500

Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,100}$")]
Query = Annotated[str, Field(max_length=2_000)]
_Paths = Annotated[list[str], BeforeValidator(lambda it: [it] if isinstance(it, str) else it)]


class SearchOptions(Arguments):
    synonyms: ClassVar[dict[str, str]] = {"maxResults": "limit"}
    limit: int | None = Field(None, ge=1, le=MAX_FOUND)


class ReadOptions(Arguments):
    attachments: bool | None = None


class Letter(Arguments):
    synonyms: ClassVar[dict[str, str]] = {"body": "text", "files": "attachments"}
    to: Mailboxes = []
    cc: Mailboxes = []
    bcc: Mailboxes = []
    sender: Mailboxes = Field([], alias="from")
    reply_to: Mailboxes = []
    # A header's line holds 998 characters, and a subject with no spaces cannot be folded.
    subject: Annotated[str, Field(max_length=900), AfterValidator(one_line)] | None = None
    text: str
    html: str | None = None
    attachments: _Paths = Field([], max_length=20)
    in_reply_to: Id | None = None
    thread_id: Id | None = None

    @property
    def is_reply(self) -> bool:
        return bool(self.in_reply_to or self.thread_id)

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        if not (self.to or self.cc or self.bcc):
            raise ValueError("give `to`. For a reply, that is the message's replyTo ?? from")
        if self.subject is None and not self.is_reply:
            raise ValueError("give `subject`, or `inReplyTo` with the id of a message to answer")
        if len(self.sender) > 1:
            raise ValueError("`from` is one address")
        return self
